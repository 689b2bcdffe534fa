"""Replacing a run, and writing one on a disk that fills up or has no locks."""

import errno
import os
import shutil

import pytest

from agents import PpoConfig, load_agent, train
from taxi_il.training.locations import BEST, LAST, METRICS, PARAMS
from taxi_il.training.replacement import lock_run
from taxi_il.training.run_folder import read_metrics, read_params
from taxi_il.utils.errors import InputError
from tests.support.disks import files_limited_to
from tests.support.runs import contents, tiny, write_task


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    task = write_task(tmp_path_factory.mktemp("task"))
    return lambda out, **settings: tiny("ppo", **{"task": task, "out": out, "n_timesteps": 32} | settings)


@pytest.fixture(scope="module")
def three_seeds(config, tmp_path_factory):
    return train(config(tmp_path_factory.mktemp("old"), seeds=(0, 1, 2)))


@pytest.fixture
def group(three_seeds, tmp_path):
    return shutil.copytree(three_seeds, tmp_path / "group")


@pytest.mark.parametrize(("seeds", "replaced"), [((1,), {"seed1"}), ((2, 0), {"seed0", "seed2"}), ((), {"."})])
def test_overwrite_replaces_only_the_runs_that_the_command_makes(config, group, seeds, replaced):
    train(config(group))
    (group / "seed1/notes.txt").write_text("mine")
    before = contents(group)
    train(config(group, seeds=seeds, learning_rate=0.02, overwrite=True))
    after = contents(group)
    assert after.keys() == before.keys()
    assert {path.parent.as_posix() for path in after if after[path] != before[path]} == replaced
    assert {read_params(group / run)["learning_rate"] for run in replaced} == {0.02}
    assert (group / "seed1/notes.txt").read_text() == "mine"


def test_an_older_run_never_silently_stands_for_a_newer_one_in_its_folder(config, group, tmp_path, recwarn):
    def fine_tuned_from(init, **settings):
        run = train(tiny("ppo_finetune", init=init, out=tmp_path / "tuned", n_timesteps=32, overwrite=True, **settings))
        return read_params(run)["init"]

    train(config(group))
    assert fine_tuned_from(group) == str(group)
    with pytest.raises(
        InputError, match=rf"--init {group / BEST} for the newer or --init .*seed1/{BEST} for the older"
    ):
        fine_tuned_from(group, seeds=(1,))

    train(config(group, seeds=(1,), overwrite=True))
    assert fine_tuned_from(group, seeds=(1,)) == str(group / "seed1")
    assert fine_tuned_from(group / BEST) == str(group / BEST)
    for seeds in ((), (7,)):
        with pytest.raises(InputError, match=rf"--init .*seed1/{BEST} for the newer"):
            fine_tuned_from(group, seeds=seeds)
    assert not [warning for warning in recwarn if "newer" in str(warning.message)]
    with pytest.warns(UserWarning, match="stands for its own run.*seed1 beside it is newer"):
        load_agent(group)


def test_overwrite_spares_a_seed_in_training_and_the_clone(config, group):
    before = contents(group)
    with pytest.raises(InputError, match="seed2 is the run to start from"):
        train(tiny("ppo_finetune", init=group / "seed2", out=group, seeds=(0, 2), overwrite=True))
    with lock_run(group / "seed2"):
        with pytest.raises(InputError, match=r"another trainer is writing .*seed2"):
            train(config(group, seeds=(0, 2), overwrite=True))
        assert contents(group) == before
        train(config(group, seeds=(0,), overwrite=True))


def test_a_resume_leaves_another_programs_metrics_alone(config, tmp_path):
    (tmp_path / METRICS).write_text("mine")
    with pytest.raises(InputError, match="no run to resume"):
        train(config(tmp_path, resume=True))
    assert (tmp_path / METRICS).read_text() == "mine"


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS], ids=errno.errorcode.get)
def test_a_mount_without_locks_trains_and_resumes(config, group, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    train(config(group, seeds=(2, 3), overwrite=True))
    train(PpoConfig(out=group, seeds=(2, 3), resume=True, n_timesteps=64, device="cpu"))
    assert [read_metrics(group / run)[-1]["steps"] for run in ("seed2", "seed3")] == [64, 64]


@pytest.mark.parametrize("failing", [PARAMS, BEST, LAST])
def test_a_full_disk_costs_no_old_run(config, group, failing):
    before, room = contents(group), (group / "seed0" / failing).stat().st_size * 9 // 10
    with pytest.raises(InputError, match=r"cannot write .*File too large.*replaced nothing"), files_limited_to(room):
        train(config(group, seeds=(0, 1), learning_rate=0.02, overwrite=True))
    assert contents(group) == before


def test_a_full_disk_under_tensorboard_is_one_line_and_the_run_resumes(config, tmp_path, capfd):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    (tmp_path / "tensorboard").touch()  # in the way of the events' folder, so that they alone cannot be written
    with pytest.raises(InputError, match=r"cannot write .*tfevents"):
        train(config(tmp_path, tensorboard=True))
    assert capfd.readouterr().err == ""
    (tmp_path / "tensorboard").unlink()
    train(PpoConfig(out=tmp_path, resume=True, device="cpu"))
    scalars = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("eval_return")
    assert [(scalar.step, scalar.value) for scalar in scalars] == [
        (row["steps"], pytest.approx(row["eval_return"])) for row in read_metrics(tmp_path)
    ]
