import errno
import itertools
import os
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from agents import ImitationConfig, PpoConfig, load_agent, train
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.locations import BEST, LAST, METRICS, PARAMS
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError, Interrupted
from tests.support.runs import (
    TASK,
    Killed,
    after_iteration,
    assert_same_run,
    contents,
    kill,
    press_ctrl_c,
    same_tensors,
    tiny,
    weights,
    write_task,
)

TRAINERS = ["bc", "dagger", "ppo", "ppo_finetune"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("unbroken")


@pytest.fixture(scope="module")
def config(home):
    """Makes a trainer's config. Its unbroken run is in `home / trainer`."""
    task = write_task(home)

    def make(trainer, out, **settings):
        source = {"init": home / "dagger"} if trainer == "ppo_finetune" else {"task": task}
        return tiny(trainer, **source | {"out": out} | settings)

    for trainer in TRAINERS:
        train(make(trainer, home / trainer))
    return make


@pytest.fixture
def run(config, home, tmp_path):
    """A finished PPO run."""
    return shutil.copytree(home / "ppo", tmp_path / "run")


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_run_that_is_stopped_and_then_killed_ends_like_an_unbroken_one(config, home, tmp_path, trainer):
    with after_iteration(3, press_ctrl_c), pytest.raises(Interrupted, match="step 96"):
        train(config(trainer, tmp_path))
    assert load_checkpoint(tmp_path / LAST)["progress"]["steps"] == 96
    with after_iteration(5, kill), pytest.raises(Killed):
        train(config(trainer, tmp_path, resume=True))
    assert load_checkpoint(tmp_path / LAST)["progress"]["steps"] == 128
    assert not same_tensors(weights(tmp_path), weights(home / trainer))
    with (tmp_path / METRICS).open("a") as file:
        file.write('{"steps": 19')

    train(type(config(trainer, tmp_path))(out=tmp_path, resume=True, device="cpu"))

    assert_same_run(tmp_path, home / trainer)
    assert [row["steps"] for row in read_metrics(tmp_path)] == list(range(0, 193, 32))


def test_dagger_stores_each_label_once_across_a_resume(config, tmp_path):
    with after_iteration(3, kill), pytest.raises(Killed):
        train(config("dagger", tmp_path, buffer_capacity=1000))
    train(config("dagger", tmp_path, buffer_capacity=1000, resume=True))
    assert [row["labels"] for row in read_metrics(tmp_path)[1:]] == list(range(32, 193, 32))


def test_fine_tuning_resumes_after_its_clone_is_gone(config, home, tmp_path):
    clone = shutil.copytree(home / "dagger", tmp_path / "clone")
    with after_iteration(3, kill), pytest.raises(Killed):
        train(config("ppo_finetune", tmp_path / "run", init=clone))
    shutil.rmtree(clone)
    assert_same_run(train(config("ppo_finetune", tmp_path / "run", init=clone, resume=True)), home / "ppo_finetune")


def test_resume_with_no_run_starts_afresh_and_says_so(config, home, tmp_path, caplog):
    with caplog.at_level("INFO", "taxi_il"):
        assert_same_run(train(config("ppo", tmp_path / "new", resume=True)), home / "ppo")
    assert "no checkpoint to resume from" in caplog.text


@pytest.mark.parametrize("replaces_a_run", [False, True])
def test_a_kill_after_any_write_at_the_start_is_resumed(config, tmp_path, monkeypatch, replaces_a_run):
    short = {"n_timesteps": 32}
    expected, old = train(config("ppo", tmp_path / "new", **short)), tmp_path / "old"
    train(config("bc", old, seed=7, **short))

    def counted(method, writes_left):
        def write_then_die(*arguments, **keywords):
            method(*arguments, **keywords)
            if next(writes_left) == 0:
                kill()

        return write_then_die

    for survived in itertools.count():
        out, writes_left = tmp_path / str(survived), itertools.count(survived, -1)
        if replaces_a_run:
            shutil.copytree(old, out)
        try:
            with monkeypatch.context() as patch:
                for name in ("replace", "unlink"):
                    patch.setattr(Path, name, counted(getattr(Path, name), writes_left))
                train(config("ppo", out, overwrite=replaces_a_run, **short))
            break
        except Killed:
            assert_same_run(train(PpoConfig(out=out, resume=True, device="cpu")), expected)
    assert survived >= 9


def test_resuming_an_overwrite_of_several_seeds_replaces_the_later_ones_too(config, tmp_path):
    train(config("ppo", tmp_path / "runs", seeds=(0, 1), learning_rate=0.1, n_timesteps=32))
    new = {"seeds": (0, 1), "n_timesteps": 64}
    # In the first seed's last iteration, so the stop must not be lost between the two.
    with after_iteration(2, press_ctrl_c), pytest.raises(Interrupted, match="seed0"):
        train(config("ppo", tmp_path / "runs", overwrite=True, **new))
    train(config("ppo", tmp_path / "runs", resume=True, **new))
    assert_same_run(tmp_path / "runs/seed1", train(config("ppo", tmp_path / "alone", seed=1, n_timesteps=64)))
    with pytest.raises(InputError, match="--resume --seeds 0 1"):
        train(PpoConfig(out=tmp_path / "runs", resume=True))


def test_resuming_a_finished_run_changes_nothing(config, run):
    before = contents(run)
    train(config("ppo", run, resume=True))
    assert contents(run) == before


def test_a_resume_may_raise_the_budget_but_not_take_it_below_what_was_done(config, home, run):
    train(config("ppo", run, resume=True, n_timesteps=250))
    assert read_metrics(run)[:7] == read_metrics(home / "ppo")
    assert [row["steps"] for row in read_metrics(run)[7:]] == [224, 256]
    assert PpoConfig.read_params(run / PARAMS)["n_timesteps"] == 250
    with pytest.raises(InputError, match=r"n_timesteps is 64, but .* has had 256"):
        train(config("ppo", run, resume=True, n_timesteps=64))


def test_a_resume_may_not_contradict_the_run(config, home, run, tmp_path):
    before, edited_task = contents(run), write_task(tmp_path, TASK.replace("12", "13"))
    for trainer, settings, message in [
        ("ppo", {"learning_rate": 0.5}, r"started with learning_rate 0\.01, not 0\.5"),
        ("ppo", {"seed": 1}, "started with seed 0, not 1"),
        ("ppo", {"task": "pickup3"}, "trained on small .* pickup3"),
        ("ppo", {"task": edited_task}, "trained on small as its params.json defines it"),
        ("ppo", {"overwrite": True}, "not both"),
        ("bc", {}, "for ppo, not bc"),
    ]:
        with pytest.raises(InputError, match=message):
            train(config(trainer, run, resume=True, **settings))
    assert contents(run) == before
    with pytest.raises(InputError, match="started with init"):
        train(config("ppo_finetune", home / "ppo_finetune", init=home / "bc", resume=True))


def test_resume_alone_finds_the_default_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with after_iteration(3, kill), pytest.raises(Killed):
        train(tiny("dagger"))
    run = train(ImitationConfig(resume=True, device="cpu"))
    assert run == Path("checkpoints/pickup3/dagger")
    assert read_metrics(run)[-1]["steps"] == 192


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        (LAST, None, "no last.safetensors to resume from"),
        (PARAMS, None, "no params.json to resume from"),
        (LAST, f"ppo/{BEST}", "a policy alone"),
        (LAST, f"bc/{LAST}", "does not fit this run"),
        (METRICS, f"ppo/{PARAMS}", "metrics.jsonl: "),
    ],
)
def test_a_run_with_a_missing_or_swapped_file_is_refused_and_kept(config, home, run, name, source, message):
    (run / name).unlink()
    if source:
        shutil.copy(home / source, run / name)
    before = contents(run)
    with pytest.raises(InputError, match=message):
        train(config("ppo", run, resume=True))
    assert contents(run) == before


def test_an_external_environment_resumes_with_its_progress_and_statistics(tmp_path):
    settings = {"env_id": "CartPole-v1", "out": tmp_path}
    with after_iteration(3, press_ctrl_c), pytest.raises(Interrupted):
        train(tiny("ppo", **settings))
    before = read_metrics(tmp_path)
    train(tiny("ppo", resume=True, **settings))
    assert read_metrics(tmp_path)[:4] == before
    assert [row["steps"] for row in read_metrics(tmp_path)] == list(range(0, 193, 32))
    assert weights(tmp_path)["moments.count"] == 192


@pytest.mark.parametrize("failing", ["checkpoint", "metrics"])
def test_a_full_disk_stops_the_run_and_keeps_its_checkpoint(config, home, tmp_path, monkeypatch, failing):
    real_open = Path.open

    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def open_but_not_to_append(path, *mode, **keywords):
        return no_space() if "a" in mode else real_open(path, *mode, **keywords)

    def fill_disk():
        if failing == "checkpoint":
            monkeypatch.setattr(os, "fsync", no_space)
        else:
            monkeypatch.setattr(Path, "open", open_but_not_to_append)

    with after_iteration(3, fill_disk), pytest.raises(InputError, match=r"cannot write .*No space left"):
        train(config("ppo", tmp_path))
    monkeypatch.undo()
    assert {path.name for path in contents(tmp_path)} == {BEST, LAST, METRICS, PARAMS}
    assert load_checkpoint(tmp_path / LAST)["progress"]["steps"] == 64
    assert_same_run(train(config("ppo", tmp_path, resume=True)), home / "ppo")


@pytest.mark.parametrize("wrapper", [gymnasium.wrappers.TransformReward, gymnasium.wrappers.TransformObservation])
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, wrapper):
    factors = [1.0]
    space = {} if wrapper is gymnasium.wrappers.TransformReward else {"observation_space": None}

    def make_env():
        return wrapper(gymnasium.make("CartPole-v1"), lambda value: value * factors[-1], **space)

    with after_iteration(3, lambda: factors.append(np.nan)), pytest.raises(InputError, match=r"(?i)nan"):
        train(tiny("ppo", out=tmp_path), make_env=make_env)
    assert load_checkpoint(tmp_path / LAST)["progress"]["steps"] == 64
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())
    assert load_agent(tmp_path)(np.zeros(4, np.float32)) in (0, 1)


def test_a_second_trainer_cannot_write_a_running_run(config, home, tmp_path):
    refused = []

    def intrude():
        for flag in ("resume", "overwrite"):
            with pytest.raises(InputError, match="another trainer is writing"):
                train(config("ppo", tmp_path, **{flag: True}))
            refused.append(flag)

    with after_iteration(3, intrude):
        train(config("ppo", tmp_path))
    assert refused == ["resume", "overwrite"]
    assert_same_run(tmp_path, home / "ppo")


def test_a_second_ctrl_c_stops_at_once(config, tmp_path):
    with after_iteration(3, lambda: (press_ctrl_c(), press_ctrl_c())), pytest.raises(KeyboardInterrupt) as stopped:
        train(config("ppo", tmp_path))
    assert not isinstance(stopped.value, Interrupted)
    assert load_checkpoint(tmp_path / LAST)["progress"]["steps"] == 64
