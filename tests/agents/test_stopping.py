import logging
import runpy
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numba.core import event

from agents import train
from agents.agent import Agent
from agents.algorithms.ppo import PpoLearner
from taxi_il.training import loop
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.locations import LAST
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import Interrupted
from tests.support.runs import after_iteration, assert_same_run, contents, same_tensors, tiny, weights, write_task


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    task = write_task(tmp_path_factory.mktemp("task"))
    return lambda out, **settings: tiny("ppo", task=task, out=out, **settings)


@pytest.fixture(scope="module")
def unbroken(config, tmp_path_factory):
    return train(config(tmp_path_factory.mktemp("unbroken")))


def terminate():
    signal.raise_signal(signal.SIGTERM)


def steps_saved(run):
    return load_checkpoint(run / LAST)["progress"]["steps"]


def terminate_in_evaluation(patch, number):
    """Only an evaluation resets the agent. Nothing may follow the signal."""
    resets = []

    def reset(agent):
        resets.append(agent)
        if len(resets) == number:
            terminate()
            pytest.fail("the evaluation went on")

    patch.setattr(Agent, "reset", reset)


@pytest.mark.parametrize(("evaluation", "steps"), [(2, 64), (4, 192)])
def test_a_stop_breaks_off_an_evaluation_and_a_resume_makes_it_up(config, unbroken, tmp_path, evaluation, steps):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted, match=f"step {steps}"):
        terminate_in_evaluation(patch, evaluation)
        train(config(tmp_path))
    assert steps_saved(tmp_path) == steps
    assert_same_run(train(config(tmp_path, resume=True)), unbroken)


def test_a_stop_in_the_first_evaluation_keeps_the_old_run_and_does_not_advise_resuming_it(
    config, tmp_path, monkeypatch
):
    before = contents(train(config(tmp_path, n_timesteps=32)))
    terminate_in_evaluation(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt) as stopped:
        train(config(tmp_path, overwrite=True, seed=1))
    assert not isinstance(stopped.value, Interrupted)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("shortened", "signals"), [("GRACE_SECONDS", 1), ("_ECHO_SECONDS", 2)])
def test_sigterm_ends_a_run_that_hangs(config, tmp_path, monkeypatch, shortened, signals):
    monkeypatch.setattr(f"taxi_il.training.stopping.{shortened}", 0.05 if signals == 1 else 0)

    def hang():
        for _ in range(signals):
            terminate()
        time.sleep(5)
        pytest.fail("it was not woken")

    with after_iteration(3, hang), pytest.raises(KeyboardInterrupt):
        train(config(tmp_path))
    assert steps_saved(tmp_path) == 64
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_one_sigterm_that_arrives_twice_still_saves(config, tmp_path, monkeypatch):
    monkeypatch.setattr("taxi_il.training.stopping._ECHO_SECONDS", 60)
    with after_iteration(3, lambda: (terminate(), terminate())), pytest.raises(Interrupted, match="step 96"):
        train(config(tmp_path))


def test_only_a_long_evaluation_shows_progress(config, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "taxi_il")
    train(config(tmp_path / "quick", n_timesteps=32))
    assert "Evaluating" not in caplog.text
    monkeypatch.setattr("taxi_il.evaluation.progress.SECONDS_BETWEEN_LINES", 0)
    train(config(tmp_path / "long", n_timesteps=32))
    assert "0 of 4 episodes are done, and 4 are at step 1 of at most 12." in caplog.text


def test_the_callback_gets_a_copy_of_every_row_and_only_true_stops(config, unbroken, tmp_path):
    rows = []

    def log(row):
        rows.append(dict(row))
        row.clear()
        return 17

    assert_same_run(train(config(tmp_path), callback=log), unbroken)
    assert rows == read_metrics(tmp_path)


@pytest.mark.parametrize(
    ("flag", "logged"), [(bool, [0]), (np.bool_, [0, 32, 64]), (torch.tensor, [0, 32, 64, 96, 96])]
)
def test_a_run_that_the_callback_stops_is_evaluated_saved_and_resumable(config, unbroken, tmp_path, flag, logged):
    steps = logged[-1]
    rows = []
    run = train(config(tmp_path), callback=lambda row: rows.append(row) or flag(row["steps"] == steps))
    assert (run, rows, steps_saved(run)) == (tmp_path, read_metrics(run), steps)
    assert [row["steps"] for row in rows] == logged
    assert "eval_return" in rows[-1]
    assert same_tensors(weights(train(config(run, resume=True))), weights(unbroken))


def test_an_exception_from_the_callback_leaves_a_run_to_resume(config, unbroken, tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(config(tmp_path), callback=lambda row: 1 / (row["steps"] - 96))
    assert steps_saved(tmp_path) == 96
    assert_same_run(train(config(tmp_path, resume=True)), unbroken)


def test_the_callback_stops_each_seed_on_its_own(config, tmp_path):
    assert train(config(tmp_path, seeds=(0, 1)), callback=lambda row: row["steps"] == 64) == tmp_path
    assert [steps_saved(tmp_path / name) for name in ("seed0", "seed1")] == [64, 64]


def test_the_example_stops_once_it_is_good_enough(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples/callback.py"), run_name="__main__")
    assert names["history"][-1]["eval_solved"] >= 0.9
    assert steps_saved(names["run"]) < 300_000


def test_the_seconds_leave_out_compiling(config, tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(event, "timer", lambda: clock[0])
    iterate = PpoLearner.iterate

    def compile_and_iterate(*arguments):
        with event.trigger_event("numba:compiler_lock"):
            clock[0] += 20
        clock[0] += 1
        return iterate(*arguments)

    monkeypatch.setattr(PpoLearner, "iterate", compile_and_iterate)
    rows = read_metrics(train(config(tmp_path)))
    assert [row["seconds"] for row in rows] == list(range(len(rows)))
