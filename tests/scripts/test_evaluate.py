import base64
import csv
import html
import json
import re
import resource
import shutil
import subprocess
import warnings
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from agents import BfsAgent, FinetuneConfig, PpoConfig
from agents.evaluation.validation_starts import is_clone_unchanged, validation_baselines
from scripts import watch
from scripts.evaluate import main
from taxi_il.evaluation.stored_runs import StoredRun
from taxi_il.training.checkpoints import load_checkpoint, save_checkpoint
from taxi_il.training.run_folder import read_metrics
from tests.support.runs import contents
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


LABEL = r"[λ=0.9] a_b & 50% <i>|#*é*$\x{"


def test_labels_name_the_rows_and_the_curves_and_stay_text():
    shutil.copytree(RUN, "lr=0.1")
    policies = ["Nearest first=bfs", f"{LABEL}=lr=0.1", "lr=0.1", "Clone=checkpoints/corridor/dagger", "Best=optimal"]
    main([*policies, "--starts", "starts.json", "--table", "new/table.md", "--plot", "new/curves.svg"])
    lines = Path("new/table.md").read_text(encoding="utf-8").splitlines()
    header, _, *rows = (line[2:-2].split(" | ") for line in lines if line.startswith("|"))
    escaped = r"\[λ=0.9\] a_b &amp; 50% &lt;i&gt;\|\#\*é\*\$\\x{"
    seeds = ["Clone/seed0", "Clone/seed1", "Clone (mean of 2 seeds)"]
    assert [row[0] for row in rows] == ["Nearest first", escaped, "lr=0.1", *seeds, "Best"]
    best = dict(zip(header, rows[-1], strict=True))
    assert (best["steps"], best["steps vs Nearest first"]) == ("7 ± 13", "-1 ± 13")
    words = {*ElementTree.parse("new/curves.svg").getroot().itertext()}
    assert {"Nearest first", "Best", "Clone (2 seeds)"} <= words

    main([f"{LABEL}={RUN}", "--episodes", "1", "--plot", "curves.svg"])
    assert LABEL in ElementTree.parse("curves.svg").getroot().itertext()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_and_the_pdf_compile_into_a_paper():
    others = ['*^~汉ąß"--=random', f"{LABEL}=bfs"]
    main([f"PPO={RUN}", *others, "--episodes", "2", "--table", "table.tex", "--plot", "curves.pdf"])
    assert b"/Type3" not in Path("curves.pdf").read_bytes()
    paper = r"\documentclass{article}\begin{document}\input{table}\pdfximage{curves.pdf}\end{document}"
    result = subprocess.run(["pdflatex", "-halt-on-error", paper], capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout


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


def test_an_external_environment_gets_a_table_and_curves():
    page = report(str(tiny_run(PpoConfig, env_id=COUNTDOWN, eval_episodes=1, width=8)), "--episodes", "4")
    assert re.findall('<th scope="col">(.*?)</th>', page) == ["policy", "features", "actions", "return", "steps"]
    assert page.count("<img") == 1
    (row,) = csv_rows()
    assert row["mean_return"] == row["mean_steps"]


def test_the_curves_baselines_play_the_runs_own_validation_starts(monkeypatch):
    monkeypatch.setattr("agents.agent.Agent.act", lambda self, obs: BfsAgent(self.domain).act(obs))
    run = tiny_run(task="pickup3", seed=3, out="plays_like_bfs")
    played = validation_baselines(json.loads((run / "params.json").read_text()))
    assert played["bfs"]["steps"] == read_metrics(run)[0]["eval_steps"]
    assert played["optimal"]["steps"] <= played["bfs"]["steps"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([RUN, "--task", "pickup3"], "trained on corridor .* does not fit pickup3"),
        (["nowhere"], "no policy at nowhere"),
        (["optimal", "--env-id", COUNTDOWN], "has no built-in expert"),
        ([RUN, "--starts", "starts.json", "--episodes", "3"], "--starts holds 2"),
        (["--starts", "starts.json", "--env-id", COUNTDOWN], "takes no --starts"),
        (["A=nowhere"], "no policy at nowhere"),
        (["A=bfs", "A=random"], "'A' is the label of both bfs and random"),
        (["=bfs"], "should be LABEL=POLICY"),
        (["A="], "should be LABEL=POLICY"),
        (["--table", "table.csv"], "should end in .md or .tex"),
        (["--plot", "curves.png"], "should end in .svg or .pdf"),
        (["bfs", "--task", "corridor.toml", "--plot", "curves.svg"], "--plot has no curve to draw"),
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


def test_a_clone_that_was_overwritten_is_left_out_of_the_curves_with_a_note(capsys):
    assert is_clone_unchanged(StoredRun.read(Path(RUN))) is True
    tiny_run(task="corridor.toml", dagger=True, features="symbolic", seeds=(0, 1), learning_rate=0.1, overwrite=True)
    note = f"leave out what came before {RUN}: checkpoints/corridor/dagger/seed0 no longer holds the policy"
    assert note in report(RUN, "--episodes", "1")
    assert note in capsys.readouterr().out


def test_the_clone_of_a_run_without_a_checksum_is_known_by_its_score():
    stored = load_checkpoint(Path(RUN, "last.safetensors"))
    stored["clone"]["checksum"] = None
    save_checkpoint(Path(RUN, "last.safetensors"), stored)
    run = StoredRun.read(Path(RUN))
    assert is_clone_unchanged(run) is True
    taught = {"n_timesteps": 640, "updates_per_iteration": 4, "overwrite": True}
    tiny_run(task="corridor.toml", features="symbolic", out=run.params["init"], **taught)
    assert is_clone_unchanged(run) is False


def test_a_report_does_without_most_of_the_params():
    for params in Path("checkpoints").rglob("params.json"):
        kept = {
            name: value for name, value in json.loads(params.read_text()).items() if name in ("init", "task_definition")
        }
        params.write_text(json.dumps(kept))
    assert "against seconds of training" in report(RUN, "--episodes", "1", "--x-axis", "seconds")


@pytest.mark.parametrize(
    ("command", "words"),
    [(main, ["--report", "out"]), (main, ["--json", "out/a.json"]), (watch.main, ["--gif", "out/a.gif"])],
)
def test_a_limit_on_file_size_gets_one_line_and_leaves_the_old_files_whole(command, words):
    Path("out").mkdir()
    for name in ("report.html", "comparison.json", "comparison.csv", "curves.png", "a.json", "a.gif"):
        Path("out", name).write_text("old")
    before, limits = contents(Path("out")), resource.getrlimit(resource.RLIMIT_FSIZE)
    real_open = Path.open

    def open_under_limit(path, mode="r", *arguments, **keywords):
        """Only from the first write on, since the limit would also strike pytest's own files."""
        if mode in ("w", "wb", "xb"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
        return real_open(path, mode, *arguments, **keywords)

    try:
        with (
            pytest.MonkeyPatch.context() as patch,
            pytest.raises(SystemExit, match=r"^error: cannot write out/\w+\.\w+: File too large"),
        ):
            patch.setattr(Path, "open", open_under_limit)
            command(["bfs", "--task", "corridor.toml", "--episodes", "1", *words])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(Path("out")) == before


@pytest.mark.parametrize("command", [main, watch.main])
def test_threads_apply_while_policies_play(command, monkeypatch):
    seen, act, wanted = set(), BfsAgent.act, torch.get_num_threads() + 1
    monkeypatch.setattr(BfsAgent, "act", lambda self, obs: seen.add(torch.get_num_threads()) or act(self, obs))
    command(["bfs", "--task", "corridor.toml", "--episodes", "1", "--threads", str(wanted)])
    assert seen == {wanted}


@pytest.mark.parametrize(
    ("command", "words", "warning"),
    [
        (main, ["bfs", "--x-axis", "labels"], "--x-axis does nothing without --report"),
        (main, ["bfs", "--task", "corridor.toml", "--starts", "starts.json", "--seed", "1"], "seed does nothing"),
        (main, ["random", "--task", "balance_beam", "--cross-play"], "cross_play does nothing with one policy"),
        (watch.main, ["cramped_room", "--worst"], "--worst does nothing"),
    ],
)
def test_a_flag_that_does_nothing_gets_a_warning(command, words, warning):
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match=warning):
        command([*words, "--episodes", "1"])
