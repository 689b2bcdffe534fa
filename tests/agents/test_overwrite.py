"""Replacing an experiment, and writing a run on a disk that fills up."""

import shutil

import pytest

from agents import PpoConfig, train
from taxi_il.errors import InputError
from taxi_il.training.locations import BEST, LAST, METRICS, PARAMS
from taxi_il.training.replacement import lock_run
from taxi_il.training.run_folder import read_metrics
from tests.support.disks import files_limited_to
from tests.support.runs import contents, tiny, write_task

FILES = {BEST, LAST, METRICS, PARAMS}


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


def names(folder):
    return {path.as_posix() for path in contents(folder)}


def test_overwrite_leaves_the_new_runs_and_the_users_own_files(config, group):
    own = {"seed2/notes.txt", "seed9/params.json", f"seed2_kept/{BEST}"}
    for name in own:
        (group / name).parent.mkdir(exist_ok=True)
        (group / name).write_text("mine")
    train(config(group, seeds=(0, 1), overwrite=True))
    assert names(group) == own | {f"seed{seed}/{name}" for seed in (0, 1) for name in FILES}
    train(config(group, overwrite=True))
    assert names(group) == own | FILES
    assert not (group / "seed0").exists()
    train(config(group, seeds=(5,), overwrite=True))
    assert names(group) == own | {f"seed5/{name}" for name in FILES}


def test_a_linked_seed_loses_its_link_and_not_its_files(config, group, tmp_path):
    before = contents(group)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/seed2").symlink_to(group / "seed2")
    train(config(tmp_path / "mine", overwrite=True))
    assert not (tmp_path / "mine/seed2").exists()
    assert contents(group) == before


def test_without_overwrite_seeds_are_added_and_a_run_that_would_hide_them_gets_a_warning(config, group, recwarn):
    before = contents(group)
    train(config(group, seeds=(3,)))
    assert not recwarn
    with pytest.warns(UserWarning, match="both a single run and runs of several seeds"):
        train(config(group))
    assert contents(group).items() > before.items()


def test_overwrite_spares_a_seed_in_training_and_the_clone(config, group):
    before = contents(group)
    with pytest.raises(InputError, match="seed2 is the run to start from"):
        train(tiny("ppo_finetune", init=group / "seed2", out=group, overwrite=True))
    lock = lock_run(group / "seed2")
    with pytest.raises(InputError, match=r"another trainer is writing .*seed2"):
        train(config(group, seeds=(0,), overwrite=True))
    lock.release()
    assert contents(group) == before


@pytest.mark.parametrize("failing", [PARAMS, BEST, LAST])
def test_a_full_disk_costs_no_old_run(config, group, failing):
    before, room = contents(group), (group / "seed0" / failing).stat().st_size - 100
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
