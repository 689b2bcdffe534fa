"""Which policy a run keeps, and what it says of fine-tuning."""

import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import gymnasium
import numpy as np
import pytest

from agents import FinetuneConfig, ImitationConfig, PpoConfig, compare, load_agent, train, training
from agents.algorithms import finetuning
from agents.experiment.planning import plan_experiments
from scripts import evaluate
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.locations import BEST
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import Interrupted
from tests.support.runs import assert_same_run, press_ctrl_c, same_tensors, tiny, weights, write_task


class Bandit(gymnasium.Env):
    """One step. Action 1 pays `edge` more than action 0, under noise."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, edge):
        self.edge = edge

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), self.edge * action + self.np_random.normal(size=2)[action], True, False, {}


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "taxi_il")


def fine_tune(edge, out="tuned", **settings):
    """From a clone of action 0. PPO is always paid for action 1, and evaluation pays `edge` for it."""
    small = {"num_envs": 4, "horizon": 8, "batch_size": 32, "eval_episodes": 2, "device": "cpu"}
    if not Path("clone").exists():
        clone = ImitationConfig(**small, n_timesteps=32, updates_per_iteration=2, learning_rate=1e-3, out="clone")
        train(clone, make_env=lambda: Bandit(-5), expert=lambda obs: 0)
    build = training.build_learner

    def build_with_edge(*arguments):
        learner = build(*arguments)
        for env in learner.env.envs:
            env.edge = 5
        return learner

    config = FinetuneConfig(**small, n_timesteps=256, learning_rate=0.01, logit_temperature=2, init="clone", out=out)
    with patch.object(training, "build_learner", build_with_edge):
        return train(config.changed(**settings), make_env=lambda: Bandit(edge))


def test_a_clear_gain_is_kept_and_said_in_the_last_line(caplog):
    run = fine_tune(edge=3)
    assert (load_agent("clone")(np.ones(1)), load_agent(run)(np.ones(1))) == (0, 1)
    assert "On 50 fresh starts" in caplog.messages[-1]
    assert " ± " in caplog.messages[-1]
    assert caplog.messages[-1].endswith(f": a gain. Kept the fine-tuned policy as {run / BEST}.")


def test_a_checkpoint_that_won_validation_by_luck_loses_to_the_clone(caplog):
    for seed in range(10):
        rows = read_metrics(run := fine_tune(edge=0, seed=seed, overwrite=True))
        if rows[-1]["eval_return"] > rows[0]["eval_return"]:
            break
    assert rows[-1]["eval_return"] > rows[0]["eval_return"]
    assert same_tensors(weights(run, BEST), weights(Path("clone"), BEST))
    assert caplog.messages[-1].endswith(f": no gain beyond noise. Kept the starting policy as {run / BEST}.")


def test_a_run_stopped_in_its_comparison_holds_the_clone_and_resumes_without_it(caplog):
    whole, line = fine_tune(edge=3), caplog.messages[-1]
    with patch.object(finetuning, "evaluate", lambda *_: press_ctrl_c()), pytest.raises(Interrupted):
        fine_tune(edge=3, out="broken")
    assert same_tensors(weights(Path("broken"), BEST), weights(Path("clone"), BEST))
    shutil.rmtree("clone")
    for _ in range(2):
        train(FinetuneConfig(out="broken", resume=True), make_env=lambda: Bandit(3))
        assert caplog.messages[-1] == line.replace("as tuned", "as broken")
    assert_same_run(Path("broken"), whole)


def test_the_table_the_json_and_the_report_give_one_paired_difference(tmp_path, capsys):
    train(tiny("dagger", task=write_task(tmp_path), out="clone"))
    tuned = train(tiny("ppo_finetune", init="clone", out="tuned"))
    shutil.copy("clone/last.safetensors", "other.safetensors")
    shutil.copy(tuned / "last.safetensors", tuned / BEST)
    Path("clone").rename("moved")  # it is known by its weights
    evaluate.main(["other.safetensors", "moved", "tuned", "--episodes", "200", "--sample", "--report"])
    written = json.loads(Path("report/comparison.json").read_text())
    *_, clone, row = written["policies"]
    change = row["steps_vs_clone"]
    assert (row["clone"], clone["clone"], clone["steps_vs_clone"]) == ("moved", None, None)
    assert change["value"] == pytest.approx(row["mean_steps"]["value"] - clone["mean_steps"]["value"])
    assert change["high"] > change["value"]
    line = (
        f"From moved to tuned, fine-tuning changed the mean steps by {change['value']:+.3f} "
        f"± {change['high'] - change['value']:.3f}"
    )
    assert written["notes"][0].startswith(line)
    assert line in capsys.readouterr().out
    assert line in Path("report/report.html").read_text()


def test_a_clone_that_was_replaced_is_not_taken_for_the_start(tmp_path):
    train(tiny("dagger", task=write_task(tmp_path), out="clone"))
    train(tiny("ppo_finetune", init="clone", out="tuned"))
    assert "fine-tuning changed the mean steps by +0.000" in str(compare(["clone", "tuned"], episodes=5))
    train(tiny("dagger", task=write_task(tmp_path), out="clone", seed=1, overwrite=True))
    assert "fine-tuning" not in str(compare(["clone", "tuned"], episodes=5))


def test_seeds_from_unlike_clones_are_not_averaged(tmp_path):
    clones = tiny("dagger", task=write_task(tmp_path), out="clones", seeds=(0, 1), n_timesteps=32)
    tuned = tiny("ppo_finetune", init="clones", out="tuned", seeds=(0, 1), n_timesteps=128)
    train(clones)
    train(tuned)
    train(clones.changed(seeds=(1,), learning_rate=0.5, overwrite=True))
    assert "tuned (mean of 2 seeds)" in str(compare("tuned", episodes=2))
    train(tuned.changed(seeds=(1,), overwrite=True))
    assert "they differ in the settings of their clones" in str(compare("tuned", episodes=2))


@pytest.mark.parametrize(
    ("last", "best_steps"),
    [
        ([120] * 4, 64),  # the best return is not the best score
        ([99, 101, 99, 102], 192),  # behind by noise alone, and trained for longer
        ([100.5] * 4, 64),  # behind on every start
        ([50, 150, 50, 190], 64),  # too far behind for four noisy episodes to excuse
    ],
)
def test_where_steps_are_the_score_they_choose_the_checkpoint(tmp_path, last, best_steps):
    played = iter([(190, 0), (100, 0), (140, 100), (last, 50)])
    evaluate = training.evaluate

    def scripted(*arguments):
        episodes, (steps, paid) = evaluate(*arguments), next(played)
        return replace(episodes, steps=np.full(4, steps), returns=np.full(4, paid), outcomes=np.ones(4))

    with patch.object(training, "evaluate", scripted):
        run = train(tiny("dagger", task=write_task(tmp_path), out="run"))
    assert load_checkpoint(run / "last.safetensors")["progress"]["best_steps"] == best_steps


@pytest.mark.parametrize(
    "config",
    [
        ImitationConfig(dagger=True),
        ImitationConfig(task="fleet4", dagger=True),
        ImitationConfig(task="deliver5", dagger=True, expert="optimal"),
        ImitationConfig(task="hanabi_small", dagger=True),
        FinetuneConfig(init="pickup3"),
        FinetuneConfig(init="fleet8"),
        PpoConfig(env_id="CartPole-v1", n_timesteps=20_000),
    ],
)
def test_a_curve_has_at_least_eight_points_by_default(config):
    settled = plan_experiments(config)[0].config
    assert settled.n_timesteps // max(settled.eval_every, settled.num_envs * settled.horizon) >= 8
