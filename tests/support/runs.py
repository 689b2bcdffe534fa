"""Runs of a few hundred steps, with every setting that matters named, and ways to break them off."""

import signal
from contextlib import contextmanager
from unittest.mock import patch

import torch

from agents import FinetuneConfig, ImitationConfig, PpoConfig
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.locations import BEST, LAST
from taxi_il.training.run_folder import RunFolder, read_metrics

TASK = 'domain_map = "SMALL_NO_OBS_MAP"\nnum_passengers = 1\npickup_only = true\nstep_limit = 12\n'
STEPS_PER_ITERATION = 32

_SHARED = {
    "device": "cpu",
    "threads": 1,
    "compile": False,
    "optimizer": "adam",
    "num_envs": 4,
    "horizon": 8,
    "n_timesteps": 6 * STEPS_PER_ITERATION,
    "eval_every": 2 * STEPS_PER_ITERATION,
    "eval_episodes": 4,
    "batch_size": 16,
    "learning_rate": 0.01,
    "anneal_learning_rate": True,
}
_NETWORK = {"features": "flat", "width": 4, "depth": 1, "normalize_observations": True}
# The buffer wraps round in the third iteration.
_IMITATION = _NETWORK | {"expert": "bfs", "updates_per_iteration": 2, "buffer_capacity": 80}
_PPO = {"n_epochs": 2, "gamma": 0.9, "scale_rewards": True, "target_kl": 0.0, "critic_warmup": 0}
_TRAINERS = {
    "bc": (ImitationConfig, _IMITATION),
    "dagger": (ImitationConfig, _IMITATION | {"dagger": True, "beta_decay": 0.8}),
    "ppo": (PpoConfig, _NETWORK | _PPO),
    "ppo_finetune": (FinetuneConfig, _PPO | {"kl_anchor": 0.5, "critic_warmup": 2, "logit_temperature": 2.0}),
}


def write_task(folder, text=TASK):
    path = folder / "small.toml"
    path.write_text(text)
    return str(path)


def tiny(trainer, **settings):
    kind, own = _TRAINERS[trainer]
    return kind(**_SHARED | own | settings)


def flags_of(config):
    words = []
    for name, value in config.given().items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}", *map(str, value if isinstance(value, tuple) else [value])]
    return words


def same_tensors(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def weights(run, name=LAST):
    return load_checkpoint(run / name)["model"]


def untimed_metrics(run):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in read_metrics(run)]


def assert_same_run(run, expected):
    assert same_tensors(weights(run), weights(expected))
    assert same_tensors(weights(run, BEST), weights(expected, BEST))
    assert untimed_metrics(run) == untimed_metrics(expected)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


class Killed(BaseException):
    """Stands in for `kill -9`: nothing in the trainer catches it."""


def kill():
    raise Killed


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@contextmanager
def after_iteration(iteration, event):
    """Call `event` once the iteration's metrics are written, and before its checkpoints are."""
    log = RunFolder.log

    def log_then_act(folder, row):
        log(folder, row)
        if row["steps"] == iteration * STEPS_PER_ITERATION:
            event()

    with patch.object(RunFolder, "log", log_then_act):
        yield
