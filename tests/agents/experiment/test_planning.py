import json
import logging
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from agents import FinetuneConfig, ImitationConfig, PpoConfig, load_agent, train
from agents.experiment.planning import plan_experiments
from taxi_il.evaluation.episodes import Episodes
from taxi_il.training.locations import BEST, PARAMS
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError
from tests.support.runs import TASK, assert_same_run, contents, same_tensors, tiny, weights, write_task


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="module")
def clone(task, tmp_path_factory):
    return train(tiny("dagger", task=task, out=tmp_path_factory.mktemp("clone")))


def test_a_run_from_before_its_task_file_was_edited_gets_a_warning(clone, task, tmp_path, recwarn):
    load_agent(clone, env=task)
    assert not recwarn
    with pytest.warns(UserWarning, match="differs in step_limit$"):
        load_agent(clone, env=write_task(tmp_path, TASK.replace("= 12", "= 13")))


def test_dying_early_is_not_logged_as_being_quick(tmp_path):
    task = write_task(tmp_path, "max_steps = 1\nnum_passengers = 2\npickup_only = true\nstep_limit = 12\n")
    first = read_metrics(train(tiny("ppo", task=task, out=tmp_path / "run", n_timesteps=1)))[0]
    assert (first["eval_solved"], first["eval_steps"]) == (0, 12)


def test_a_flag_beats_the_config_file_which_beats_the_tuned_defaults(tmp_path):
    file = tmp_path / "some.json"
    file.write_text('{"horizon": 22, "n_epochs": 22}')
    class_default = PpoConfig().horizon
    (experiment,) = plan_experiments(PpoConfig(config=file, horizon=class_default, out=tmp_path / "run"))
    config = experiment.config
    assert (config.horizon, config.n_epochs, config.batch_size) == (class_default, 22, 1024)


@pytest.mark.parametrize("trainer", ["dagger", "ppo", "ppo_finetune"])
def test_params_are_strict_json_and_rerun_the_experiment_without_the_task_file(tmp_path, clone, trainer):
    task = write_task(tmp_path, TASK + "max_fuel = inf\n")
    config = tiny(trainer, task=task, out=tmp_path / "first", seed=5, **({"init": clone} if "_" in trainer else {}))
    first = train(config)
    Path(task).unlink()

    params = json.loads((first / PARAMS).read_text(), parse_constant=pytest.fail)
    again = train(type(config)(config=first / PARAMS, out=tmp_path / "again", device="cpu"))

    assert (params["format_version"], params["seed"], params["task"]) == (2, 5, "small")
    assert_same_run(again, first)
    assert (again / PARAMS).read_text() == (first / PARAMS).read_text()


@pytest.mark.parametrize(("budget", "steps"), [(1, 32), (32, 32), (33, 64)])
def test_the_budget_is_rounded_up_to_whole_iterations(task, tmp_path, budget, steps):
    last = read_metrics(train(tiny("ppo", task=task, out=tmp_path, n_timesteps=budget)))[-1]
    assert last["steps"] == steps
    assert {"policy_loss", "eval_return"} <= last.keys()


def test_each_seed_makes_the_run_that_it_would_alone(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short = {"task": task, "n_timesteps": 32}
    for trainer in ("dagger", "ppo", "ppo_finetune"):
        group = train(tiny(trainer, seeds=(0, 1, 2), **short))
        assert group == Path("checkpoints/small", trainer)
        assert sorted(path.name for path in group.iterdir()) == ["seed0", "seed1", "seed2"]
        assert_same_run(group / "seed2", train(tiny(trainer, seed=2, out=tmp_path / trainer, **short)))
        assert not same_tensors(weights(group / "seed0"), weights(group / "seed1"))
    assert FinetuneConfig.read_params(group / "seed1" / PARAMS)["init"] == Path("checkpoints/small/dagger/seed1")


def test_a_single_seed_in_seeds_gets_its_own_folder_and_may_share_one_clone(clone, tmp_path):
    run = train(tiny("ppo_finetune", init=clone, seeds=(3,), out=tmp_path, n_timesteps=32))
    assert run == tmp_path / "seed3"
    assert FinetuneConfig.read_params(run / PARAMS)["seed"] == 3


def test_the_best_checkpoint_is_the_policy_of_the_best_evaluation(task, tmp_path, monkeypatch):
    settings = {"task": task, "anneal_learning_rate": False}
    until_best = train(tiny("ppo", out=tmp_path / "short", n_timesteps=64, **settings))
    returns = iter([0.0, 5.0, 1.0, 4.0])
    monkeypatch.setattr("agents.training.evaluate", lambda *_: Episodes(*np.array([[next(returns)], [1], [0]])))
    run = train(tiny("ppo", out=tmp_path / "long", **settings))
    assert same_tensors(weights(run, BEST), weights(until_best))
    assert not same_tensors(weights(run, BEST), weights(run))


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(task, clone, tmp_path):
    run = shutil.copytree(clone, tmp_path / "run")
    (run / "tensorboard").mkdir()
    (run / "tensorboard/notes.txt").write_text("mine")
    before = contents(run)
    with pytest.raises(InputError, match=r"already holds a run.*--resume.*--overwrite"):
        train(tiny("ppo", task=task, out=run))
    assert contents(run) == before
    train(tiny("ppo", task=task, out=run, overwrite=True))
    assert_same_run(run, train(tiny("ppo", task=task, out=tmp_path / "fresh")))
    assert (run / "tensorboard/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("trainer", "settings", "message"),
    [
        ("ppo", {"num_envs": 10**12}, "GB are free; lower num_envs"),
        ("ppo", {"horizon": 10**12}, "GB are free; lower num_envs or horizon"),
        ("bc", {"buffer_capacity": 10**13}, "GB are free; lower .*capacity"),
        ("bc", {"buffer_capacity": 10**6, "batch_size": 10**6, "width": 4096}, "GB are free; lower batch_size"),
        ("bc", {"batch_size": 81}, "batch_size"),
        ("bc", {"task": "pickup4"}, "unknown task"),
        ("bc", {"features": "symbolic"}, "normalize_observations"),
        ("ppo", {"env_id": "CartPole-v1"}, "not both"),
        ("ppo", {"seeds": (1, 1)}, "twice"),
        ("ppo", {"seeds": (1,), "seed": 2}, "not both"),
        ("ppo_finetune", {"init": "nowhere"}, "no policy at nowhere"),
    ],
)
def test_a_bad_command_touches_no_folder(task, clone, tmp_path, monkeypatch, trainer, settings, message):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 4 * 10**9}))
    run = shutil.copytree(clone, tmp_path / "run")
    for out in (run, tmp_path / "new"):
        with pytest.raises(InputError, match=message):
            train(tiny(trainer, **{"task": task, "out": out, "overwrite": True} | settings))
    assert contents(run) == contents(clone)
    assert not (tmp_path / "new").exists()


def test_fine_tuning_refuses_what_does_not_fit_its_clone(clone, tmp_path):
    for settings, message in [
        ({"task": "pickup3", "out": tmp_path}, "trained on small .* does not fit pickup3"),
        ({"width": 8, "out": tmp_path}, "width comes from .* which has 4, not 8"),
        ({"out": clone, "overwrite": True}, "is the run to start from"),
    ]:
        with pytest.raises(InputError, match=message):
            train(tiny("ppo_finetune", init=clone, **settings))
    assert load_agent(clone).domain.name == "small"


def test_cuda_without_a_gpu_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="finds no CUDA GPU"):
        train(tiny("ppo", device="cuda", out=tmp_path))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", 0),
        ("learning_rate", float("nan")),
        ("learning_rate", 1e300),
        ("horizon", 1.5),
        ("width", 0),
        ("seeds", (-1,)),
        ("features", "voxels"),
        ("horizn", 8),
    ],
)
@pytest.mark.parametrize("kind", [ImitationConfig, FinetuneConfig])
def test_a_bad_value_in_python_is_a_value_error_that_names_the_setting(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})


def test_tensorboard_gets_each_scalar_once_even_when_turned_on_at_a_resume(task, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(tiny("ppo", task=task, out=tmp_path, n_timesteps=64))
    for budget in (96, 128):
        train(tiny("ppo", task=task, out=tmp_path, n_timesteps=budget, resume=True, tensorboard=True))
    scalars = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("entropy")
    assert [(scalar.step, scalar.value) for scalar in scalars] == [
        (row["steps"], pytest.approx(row["entropy"])) for row in read_metrics(tmp_path)[1:]
    ]


def test_tensorboard_without_its_extra_says_how_to_get_it(task, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(InputError, match=r"pip install .*\[tensorboard\]"):
        train(tiny("ppo", task=task, out=tmp_path / "run", tensorboard=True))
    assert not (tmp_path / "run").exists()


def test_a_log_file_gets_a_line_for_each_evaluation_and_no_bar(task, tmp_path, capsys, caplog):
    caplog.set_level(logging.INFO, "taxi_il")
    train(tiny("ppo", task=task, out=tmp_path))
    assert capsys.readouterr().err == ""
    assert [line.split()[1] for line in caplog.messages if line.startswith("Step")] == ["0", "64", "128", "192"]


def test_a_terminal_gets_a_bar_with_the_return_and_the_speed(task, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    train(tiny("ppo", task=task, out=tmp_path))
    last = capsys.readouterr().err.split("\r")[-1]
    assert all(part in last for part in ("192/192", "steps/s", "eval_return"))
