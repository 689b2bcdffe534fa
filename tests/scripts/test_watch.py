import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from agents import BfsAgent, PpoConfig
from scripts import watch
from tests.support.watched import (
    BLIND_COUNTDOWN,
    COUNTDOWN,
    EASY,
    PAIR,
    SLOW_FOR_BFS,
    tiny_run,
    write_starts,
    write_task,
)

CORRIDOR = ["--task", "corridor.toml", "--starts", "starts.json"]


@pytest.fixture(autouse=True)
def pauses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_task(Path("corridor.toml"))
    write_starts(Path("starts.json"), EASY, SLOW_FOR_BFS, EASY)
    taken = []
    monkeypatch.setattr("taxi_il.reports.terminal.time.sleep", taken.append)
    return taken


@pytest.fixture
def shown(capsys):
    def run(*words):
        watch.main([*words, "--device", "cpu"])
        return capsys.readouterr().out

    return run


def test_a_pipe_gets_every_frame_side_by_side_with_no_codes_or_delays(shown, pauses):
    text = shown("bfs", "optimal", *CORRIDOR)
    assert re.match(r"corridor, episode 0\n\nbfs +optimal\n", text)
    assert re.search(r"\|T0:P0:P1:P2:  \| +\|T0:P0:P1:P2:  \|", text)
    assert re.findall(r"^step (\d+)", text, re.MULTILINE) == list("0123456")
    assert text.count("step 6, return 294, solved") == 2
    assert "\x1b" not in text
    assert not pauses


@pytest.mark.parametrize(("columns", "frames"), [(120, 7), (40, 14)])
def test_a_terminal_gets_an_animation_that_fits_across_it(shown, pauses, monkeypatch, columns, frames):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(columns))
    text = shown("bfs", "optimal", *CORRIDOR)
    assert len(pauses) == frames
    assert text.count("\x1b[5F") == frames // 7 * 6
    assert max(map(len, re.sub(r"\x1b\[[\d;?]*\w", "", text).splitlines())) <= columns


def test_worst_plays_the_largest_loss_first(shown):
    text = shown("optimal", "bfs", *CORRIDOR, "--worst", "--episodes", "2")
    assert re.findall(r"episode (\d+)", text) == ["1", "0"]
    assert re.search(r"step 8, return 292, solved +step 10, return 290, solved", text)


def test_with_none_named_the_best_run_stands_between_teacher_and_optimum(shown, monkeypatch):
    def act(agent, obs):
        """The wider network plays well, and the others only drive south."""
        return BfsAgent(agent.domain).act(obs) * (agent.architecture.width == 16)

    monkeypatch.setattr("agents.agent.Agent.act", act)
    for name, width in (("a", 8), ("b", 16), ("c", 8)):
        tiny_run(task="corridor.toml", features="symbolic", width=width, out=f"checkpoints/corridor/{name}")
    assert shown(*CORRIDOR).splitlines()[2].split() == ["bfs", "checkpoints/corridor/b", "optimal"]


def test_a_gif_has_a_frame_for_each_step_and_a_panel_for_each_policy(shown):
    shown("bfs", *CORRIDOR, "--gif", "one.gif")
    shown("bfs", "optimal", *CORRIDOR, "--episodes", "2", "--gif", "new/two.gif")
    with Image.open("one.gif") as one, Image.open("new/two.gif") as two:
        assert (one.format, one.n_frames, two.n_frames) == ("GIF", 7, 7 + 11)
        assert two.width == pytest.approx(2 * one.width, abs=10)


@pytest.mark.parametrize(("env_id", "total"), [(COUNTDOWN, 1), (PAIR, 2)])
def test_an_external_run_is_shown_by_its_own_rendering(shown, env_id, total):
    run = str(tiny_run(PpoConfig, env_id=env_id, eval_episodes=1, width=8))
    text = shown(run, "--worst")
    assert text.endswith(f"step 0, return 0\n1 left\nstep 1, return {total}, ended\n0 left\n\n")
    shown(run, "--worst", "--gif", "run.gif")
    with Image.open("run.gif") as gif:
        assert gif.n_frames == 2
        assert (np.array(gif.convert("RGB")).max(-1) < 8).sum() == 30 * 40


def test_an_environment_that_cannot_render_gets_a_line_for_each_step(shown):
    text = shown("--env-id", BLIND_COUNTDOWN, "--worst")
    assert text.endswith("random\nstep 0, return 0\nstep 1, return 1, ended\n\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--env-id", BLIND_COUNTDOWN, "--gif", "a.gif"], "has no rgb_array rendering"),
        (["nowhere", "--gif", "starts.json/a.gif"], "cannot write starts.json/a.gif"),
        ([*CORRIDOR, "--episodes", "4"], "--starts holds 3"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_no_file(words, message):
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        watch.main(words)
    assert not Path("a.gif").exists()


@pytest.mark.parametrize(("script", "flag"), [("watch.py", "--worst"), ("evaluate.py", "--report")])
def test_help_does_not_import_torch(script, flag):
    command = [sys.executable, "-X", "importtime", Path(watch.__file__).with_name(script), "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert flag in result.stdout
    assert not re.search(r"\| +(torch|numba|matplotlib)$", result.stderr, re.MULTILINE)
