import base64
import csv
import html
import json
import re
import shutil
from pathlib import Path

import pytest

from agents import BfsAgent, FinetuneConfig, PpoConfig
from agents.validation_starts import validation_baselines
from scripts.evaluate import main
from taxi_il.training.run_folder import read_metrics
from tests.support.watched import COUNTDOWN, EASY, SLOW_FOR_BFS, tiny_run, write_starts, write_task


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder in which two seeds of DAgger and then PPO were run on corridor.toml."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        task = write_task(Path("corridor.toml"))
        tiny_run(task=task, dagger=True, features="symbolic", seeds=(0, 1))
        tiny_run(FinetuneConfig, task=task, seeds=(0, 1))
    return folder


@pytest.fixture(autouse=True)
def workplace(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "work"))
    write_starts(Path("starts.json"), EASY, SLOW_FOR_BFS)


RUN = "checkpoints/corridor/ppo_finetune/seed0"


def report(*words):
    main([*words, "--report", "out/report", "--device", "cpu"])
    return Path("out/report/report.html").read_text(encoding="utf-8").replace("<wbr>", "")


def csv_rows():
    with Path("out/report/comparison.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_with_none_named_the_report_covers_the_tasks_runs(capsys):
    page = report("--task", "corridor.toml", "--starts", "starts.json", "--json", "new/table.json")
    saved = json.loads(Path("new/table.json").read_text())
    names = [policy["name"] for policy in saved["policies"]]
    seeds = ["/seed0", "/seed1", " (mean of 2 seeds)"]
    runs = [f"checkpoints/corridor/{trainer}{seed}" for trainer in ("dagger", "ppo_finetune") for seed in seeds]
    assert names == ["random", "bfs", *runs, "optimal"] == re.findall('<th scope="row">(.*?)</th>', page)
    assert (saved["episodes"], saved["mean_optimal_steps"]) == (2, 7)
    assert saved == json.loads(Path("out/report/comparison.json").read_text())
    assert [float(row["gap"]) for row in csv_rows()] == [policy["gap"]["value"] for policy in saved["policies"]]
    assert re.search(r"^bfs .* 8\.00 ± .* 14\.29% ± ", capsys.readouterr().out, re.MULTILINE)

    links = re.findall(r'(?:src|href)="(.*?)"', page)
    pictures = [base64.b64decode(link.removeprefix("data:image/png;base64,"), validate=True) for link in links]
    assert len(pictures) == 6  # the curves, the spread, and two episodes beside the optimum
    assert pictures[0] == Path("out/report/curves.png").read_bytes()
    assert "<b>optimal</b>: solved after 8 steps" in page


def test_a_runs_name_stays_text():
    name = r'=1+<img src=x onerror="a">$\b{$'
    shutil.copytree(RUN, name)
    page = report(name, "--episodes", "1")
    assert "<img src=x" not in page
    assert name in html.unescape(page)
    assert [row["name"] for row in csv_rows()] == ["bfs", f"'{name}"]


def test_a_report_does_without_metrics_and_without_an_optimum():
    Path(RUN, "metrics.jsonl").unlink()
    Path("out/report").mkdir(parents=True)
    Path("out/report/curves.png").write_bytes(b"an earlier report's")
    page = report(RUN, "--task", write_task(Path("costly.toml"), reward_table={"STEP": -2}), "--episodes", "2")
    assert "no exact optimum" in page
    assert "None of these policies has training metrics" in page
    assert "<b>bfs</b>: solved after" in page
    assert not Path("out/report/curves.png").exists()
    assert [row["gap"] for row in csv_rows()] == ["", ""]


def test_an_outside_environment_gets_a_table_and_curves():
    page = report(str(tiny_run(PpoConfig, env_id=COUNTDOWN, eval_episodes=1, width=8)), "--episodes", "4")
    assert re.findall('<th scope="col">(.*?)</th>', page) == ["policy", "features", "return", "steps"]
    assert page.count("<img") == 1
    (row,) = csv_rows()
    assert row["mean_return"] == row["mean_steps"]


def test_the_curves_baselines_play_the_runs_own_validation_starts(monkeypatch):
    monkeypatch.setattr("agents.agent.Agent.act", lambda self, obs: BfsAgent(self.domain).act(obs))
    run = tiny_run(task="pickup3", seed=3, out="plays_like_bfs")
    played = validation_baselines(json.loads((run / "params.json").read_text()))
    assert played["bfs"].steps.mean() == read_metrics(run)[0]["eval_steps"]
    assert (played["optimal"].steps <= played["bfs"].steps).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([RUN, "--task", "pickup3"], "trained on corridor .* does not fit pickup3"),
        (["nowhere"], "no policy at nowhere"),
        (["optimal", "--env-id", COUNTDOWN], "has no built-in expert"),
        ([RUN, "--starts", "starts.json", "--episodes", "3"], "--starts holds 2"),
        (["--starts", "starts.json", "--env-id", COUNTDOWN], "takes no --starts"),
        (["--episodes", "0"], "episodes: should be greater"),
        (["--json", "checkpoints"], "cannot write checkpoints: Is a directory"),
        (["--report", "starts.json"], "cannot write .*starts.json is a file, not a folder"),
    ],
)
def test_bad_input_gets_a_message_before_any_table(words, message, capsys):
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        main(words)
    assert capsys.readouterr().out == ""


def test_a_failed_command_leaves_its_targets_as_they_were():
    Path("old.json").write_text("kept")
    for target in ("old.json", "new.json"):
        with pytest.raises(SystemExit):
            main(["nowhere", "--json", target])
    assert Path("old.json").read_text() == "kept"
    assert not Path("new.json").exists()
