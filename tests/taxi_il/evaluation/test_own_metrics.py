"""A user's domain whose episodes never end by themselves, and whose score disagrees with its return."""

import csv
import json
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from agents import FinetuneConfig, ImitationConfig, compare, load_agent, train
from agents.evaluation.validation_starts import validation_baselines
from experts import compiled_expert
from scripts import evaluate, watch
from taxi_il import CompiledDomain, InputError, Metric, Scoring, compiled, draw_below, record, register_domain
from taxi_il.domains import registry
from taxi_il.reports.curve_points import CurveOptions
from taxi_il.reports.curves import curves_figure
from taxi_il.reports.spread import spread_figure
from taxi_il.training.run_folder import read_metrics

SERVE, REST = 0, 1
ODD_NAME = r"=<b>$\nonsense{$"
QUICK = {"task": "counter", "num_envs": 32, "horizon": 8, "batch_size": 64, "width": 8, "eval_episodes": 20}
QUICK |= {"device": "cpu", "threads": 1, "learning_rate": 0.05}


@compiled
def start(rules, world):
    world.size, world.served, world.waited = 1 + draw_below(world, 3), 0, 0


@compiled
def advance(rules, world, actions, out):
    world.served += actions[0] == SERVE
    world.waited += world.size * (1 + actions[0])
    out.reward[0] = actions[0] == REST
    return False


@compiled
def observe(rules, world, rows):
    rows[0, 0] = 0


@compiled
def always_serve(rules, row, best):
    best[SERVE] = True


def cost(function):
    return Metric(function, higher_is_better=False)


class Counter(CompiledDomain):
    """A clerk is paid for resting, which doubles the wait of a party of one to three."""

    kind = "counter"
    tasks: ClassVar = {"counter": {"step_limit": 8}}
    experts: ClassVar = {"optimal": compiled_expert(always_serve)}
    world = record("size served waited")
    start, advance, observe = start, advance, observe
    observation_space = spaces.MultiDiscrete([2])
    num_actions = 2
    scoring = Scoring(
        metrics={
            "mean_wait": cost(lambda worlds: worlds.waited / worlds.steps / 100),
            "throughput": Metric(lambda worlds: worlds.served / worlds.steps, higher_is_better=True),
            "party": cost(lambda worlds: worlds.size),
            ODD_NAME: cost(lambda worlds: np.where(worlds.size > 1, worlds.served / worlds.served, np.nan)),
        },
        score="mean_wait",
    )


@pytest.fixture(scope="module", autouse=True)
def registered(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("counter"))
        register_domain(Counter)
        yield
        del registry.DOMAINS["counter"]


@pytest.fixture(scope="module")
def runs(registered):
    """A clone that serves, and one that rests."""
    clone = train(ImitationConfig(n_timesteps=512, eval_every=256, seeds=(0, 1), out=Path("clone"), **QUICK))
    settings = {"n_timesteps": 256, "out": Path("rester")}
    return clone, train(ImitationConfig(**settings, **QUICK), expert=lambda obs: REST)


def test_each_metric_has_its_interval_and_its_paired_difference():
    comparison = compare({"rests": lambda obs: REST}, "counter", episodes=2100, device="cpu")  # two batches
    party = comparison.episodes["rests"].own_metrics["party"]
    assert (len(party), set(party)) == (2100, {1, 2, 3})
    expert, rests = json.loads(json.dumps(comparison.as_json(), allow_nan=False))["policies"]
    low, high = stats.ttest_1samp(party / 100, 0).confidence_interval()
    wait = pytest.approx({"value": party.mean() / 100, "low": low, "high": high})
    assert expert["metrics"]["mean_wait"] == wait
    assert rests["metrics_vs_expert"]["mean_wait"] == wait
    assert (expert["metrics"]["throughput"]["value"], rests["metrics"]["throughput"]["value"]) == (1, 0)
    assert (expert["metrics"][ODD_NAME]["value"], rests["metrics"][ODD_NAME]) == (1, None)
    text = str(comparison)
    assert f"{ODD_NAME} leaves out {(party == 1).sum()} episodes" in text
    assert "mean_wait vs optimal" in text
    assert f"+{party.mean() / 100:.5f} ± {(high - low) / 2:.5f}" in text


def test_the_worst_episodes_and_the_spread_go_by_the_score():
    comparison = compare({"rests": lambda obs: REST}, "counter", episodes=50, device="cpu")
    party = comparison.episodes["rests"].own_metrics["party"]
    for name in ("rests", "optimal"):
        assert party[comparison.worst_episodes(name, 3)].tolist() == [3, 3, 3]
    figure = spread_figure(comparison)
    bars = {round(100 * bar.get_center()[0]): bar.get_height() for bar in figure.axes[0].patches if bar.get_height()}
    assert bars == {size: (party == size).mean() for size in (1, 2, 3)}
    assert figure.get_supxlabel() == "mean_wait more than optimal"


def test_a_run_keeps_the_best_score_though_its_return_rises():
    config = ImitationConfig(n_timesteps=2048, eval_every=256, out=Path("spoiled"), **QUICK)
    answers = iter([SERVE] * 256)
    run = train(config, expert=lambda obs: next(answers, REST))
    rows = read_metrics(run)
    assert (rows[1]["eval_return"], rows[-1]["eval_return"]) == (0, 8)
    assert rows[-1]["eval_mean_wait"] == pytest.approx(2 * rows[1]["eval_mean_wait"])
    assert (load_agent(run)([0]), load_agent(run / "last")([0])) == (SERVE, REST)


def test_fine_tuning_is_judged_by_the_score(monkeypatch):
    """The reward pays for resting, so PPO gains only under a score that asks for long waits."""
    clone = train(ImitationConfig(n_timesteps=256, out=Path("weak"), **QUICK | {"learning_rate": 0.002}))
    settings = QUICK | {"init": clone, "n_timesteps": 8192, "eval_every": 1024}
    run = train(FinetuneConfig(out=Path("kept"), **settings))
    assert (load_agent(run)([0]), load_agent(run / "last")([0])) == (SERVE, REST)

    scoring = Scoring(metrics={"served": cost(lambda worlds: worlds.served)}, score="served")
    monkeypatch.setattr(Counter, "scoring", scoring)
    saved = compare([clone, train(FinetuneConfig(out=Path("gained"), **settings))], episodes=5).as_json()
    assert "changed the mean served by -8.000 ± 0.000 (paired, 95%), from 8.00 to 0.00: a gain" in saved["notes"][0]
    assert saved["policies"][-1]["metrics_vs_clone"]["served"]["value"] == -8


def test_the_report_has_every_metric_and_its_name_stays_text(runs):
    evaluate.main([*map(str, runs), "--episodes", "30", "--device", "cpu", "--report"])
    page = Path("report/report.html").read_text()
    assert ODD_NAME not in page
    assert '<th scope="col">=&lt;b&gt;$' in page
    assert "<b>clone/seed0</b>: ended after 8 steps, with a mean_wait of 0.0" in page
    with Path("report/comparison.csv").open() as file:
        _, seed, _, mean, rester = csv.DictReader(file)
    assert (mean["seeds"], mean["mean_wait"], mean["mean_wait_vs_expert"]) == ("2", seed["mean_wait"], "0.0")
    assert (mean[f"'{ODD_NAME}"], rester[f"'{ODD_NAME}"]) == ("1.0", "")


def test_the_main_panel_is_the_score_with_the_experts_level(runs):
    figure = curves_figure({"rester": runs[1:]}, validation_baselines, CurveOptions(scoring=Counter.scoring))
    main, rows = figure.axes[0], read_metrics(runs[1])
    level, curve = main.lines
    assert main.get_title("left") == "counter: mean_wait"
    assert list(curve.get_ydata()) == [row["eval_mean_wait"] for row in rows]
    assert level.get_ydata()[0] == pytest.approx(rows[-1]["eval_mean_wait"] / 2)
    assert {"mean return", "mean throughput"} <= {axes.get_title("left") for axes in figure.axes}


def test_watching_shows_the_run_with_the_best_score(runs, capsys, monkeypatch):
    monkeypatch.setattr("agents.evaluation.lineup.runs_of", lambda *_: ["rester", "clone"])
    watch.main(["--task", "counter", "--device", "cpu"])
    shown = capsys.readouterr().out
    assert shown.splitlines()[2].split() == ["clone/seed0", "optimal"]
    assert "step 8, return 0, mean_wait 0.0" in shown


def test_no_metric_can_take_the_name_of_a_built_in_column():
    for name in compare("random", "counter", episodes=2).rows()[0].estimates():
        if not name.startswith(tuple(Counter.scoring.metrics)):
            with pytest.raises(InputError, match="second column"):
                Scoring(metrics={name: cost(len)})


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"metrics": {"steps": cost(len)}}, "second column 'steps'"),
        ({"metrics": {"wait": cost(len), "wait low": cost(len)}}, "second column 'wait_low'"),
        ({"metrics": {"fell": cost(len)}, "outcomes": ("won", "fell")}, "second column 'fell'"),
        ({"metrics": {"a\nb": cost(len)}}, "one line of text"),
        ({"metrics": {"wait": len}}, r"should be Metric\(function"),
        ({"metrics": [cost(len)]}, "should be a dict"),
        ({"metrics": {"wait": cost(len)}, "score": "wiat"}, "should be 'return' or 'wait', not 'wiat'"),
        ({"metrics": {"wait": cost(len)}, "score": "wait", "minimizes_steps": True}, "should be 'steps'"),
    ],
)
def test_a_bad_declaration_is_refused(declared, message):
    with pytest.raises(InputError, match=message):
        Scoring(**declared)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda worlds: worlds.waited.mean(), r"one number for each world, shaped \(4,\), not \(\)"),
        (lambda worlds: worlds.wated, "raised AttributeError.*wated"),
        (lambda worlds: worlds.waited / 0, "is infinite"),
        (lambda worlds: 0 * worlds.waited / 0, "a score needs a value in every one"),
    ],
)
def test_a_bad_value_is_refused(function, message, monkeypatch):
    monkeypatch.setattr(Counter, "scoring", Scoring(metrics={"wait": cost(function)}, score="wait"))
    with pytest.raises(InputError, match=message):
        compare("random", "counter", episodes=4, device="cpu")
