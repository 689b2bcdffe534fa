"""Tuned defaults. They were chosen on validation starts, never on the starts that results are reported on."""

import math
from typing import Any

from agents.taxi.fleet_tuned import fleet_defaults
from agents.taxi.one_taxi_tuned import has_tank, one_taxi_changes, suits_fuel_network
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.features.preprocessors import sees_the_fleet
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS, Task
from taxi_il.training.config import TrainingConfig

Settings = dict[str, Any]

_SYMBOLIC_TASKS = {"pickup3", "windy3"}

_NETWORKS: dict[str, Settings] = {
    "symbolic": {"width": 64, "depth": 1},
    "routes": {"width": 48, "depth": 3},
    "fuel": {"width": 32, "depth": 3},
    "grid": {"width": 128, "depth": 2},
    "flat": {"width": 256, "depth": 2},
    "pixels": {"width": 128, "depth": 3},
}
_TAXI: Settings = {"eval_every": 1_000_000, "eval_episodes": 2000, "clip_grad_norm": 1.0, "horizon": 32}

_IMITATION: Settings = {"num_envs": 256, "batch_size": 256, "learning_rate": 3e-3, "buffer_capacity": 50_000}
# An untrained `routes` network already plays much as bfs does, so cloning bfs for longer gains nothing.
_BRIEF: Settings = {"n_timesteps": 16_000, "eval_episodes": 500}
_IMITATION_BY_FEATURES: dict[str, Settings] = {
    "symbolic": {"n_timesteps": 700_000, "batch_size": 512, "learning_rate": 1e-2, "buffer_capacity": 100_000},
    "routes": {"n_timesteps": 80_000},
    "fuel": _BRIEF,
    "grid": {"n_timesteps": 1_500_000},
    "flat": {"n_timesteps": 1_500_000},
    # An image is about 100 kB, so few are kept, and few are handled at once.
    "pixels": {
        "n_timesteps": 1_000_000,
        "num_envs": 64,
        "batch_size": 128,
        "buffer_capacity": 4096,
        "learning_rate": 2e-3,
    },
}

# Fresh steps cost less than a second pass over old ones, hence one epoch.
_PPO: Settings = {
    "num_envs": 512,
    "batch_size": 1024,
    "n_epochs": 1,
    "gae_lambda": 0.85,
    "learning_rate": 3e-3,
    "n_timesteps": 3_000_000,
}
# The objective is the undiscounted number of steps: discounting a large bonus would favour the nearest stop. A failure
# costs more than any tour, but not so much that a few of them drown the rest.
_FEWEST_STEPS: Settings = {"gamma": 1.0, "shape_rewards": True, "clip_reward": 60.0}
# A network that cannot yet find its way almost never finishes, so it needs the bonus itself to learn from.
_FIND_THE_WAY: Settings = {"gamma": 0.95, "scale_rewards": True, "entropy_coef": 0.01}
_ROUTES_PPO: Settings = {"eval_episodes": 1000, "shuffle_run_length": 8, "gae_lambda": 0.9, "learning_rate": 2e-3}
_PIXELS_PPO: Settings = {"num_envs": 64, "batch_size": 256, "n_timesteps": 300_000}
# So few steps cannot repay the cost of exploring, and go to mending the loops that the clone falls into.
_PIXELS_FINETUNING: Settings = {"logit_temperature": 1.0, "learning_rate": 1e-4, "critic_warmup": 24}

_NETWORK_BY_TASK: dict[str, Settings] = {
    "pickup8": {"width": 32, "depth": 2},
    "deliver3": {"width": 32, "depth": 2},
    "deliver5": {"width": 32},
    "fuel3": {"width": 32},
    "fleet2": {"width": 32, "depth": 2},
    "search3": {"memory": 64},
}
_IMITATION_BY_TASK: dict[str, Settings] = {
    "pickup3": {"n_timesteps": 400_000},
    "pickup8": _BRIEF,
    "deliver3": _BRIEF,
    "deliver5": _BRIEF,
    "fuel3": _BRIEF,
    "fleet2": {"n_timesteps": 200_000},
    "search3": {"n_timesteps": 500_000},
}
_PPO_BY_TASK: dict[str, Settings] = {
    # More validation starts, to tell a policy that loops once in a thousand episodes from one that does not.
    "pickup3": {"n_timesteps": 5_000_000, "eval_episodes": 3000},
    "pickup8": {"n_timesteps": 2_000_000},
    "deliver3": {"n_timesteps": 2_000_000},
    "deliver5": {"n_timesteps": 3_000_000},
    "windy3": {"n_timesteps": 2_000_000},
    "fuel3": {"n_timesteps": 7_000_000, "learning_rate": 1e-3, "gae_lambda": 0.85},
    "fleet2": {"n_timesteps": 2_000_000, "num_envs": 256, "batch_size": 512, "gae_lambda": 0.85},
    "general": {"n_timesteps": 4_000_000},
    # No teacher shows how to search, so the clone must be moved boldly, and the bonus itself says what was found.
    "search3": _FIND_THE_WAY
    | {"gamma": 0.97, "shape_rewards": False, "clip_reward": 0.0, "entropy_coef": 0.02, "learning_rate": 2e-3}
    | {"critic_warmup": 4, "logit_temperature": 1.0, "num_envs": 256, "n_timesteps": 5_000_000},
}

_USUAL_PAIRS = 100
"""The settings above suit up to this many pairs of stops, counted over all taxis."""
_SMALLEST: Settings = {
    "num_envs": 16,
    "batch_size": 32,
    "buffer_capacity": 4096,
    "n_timesteps": 8192,
    "eval_every": 4096,
}


def tuned_settings(domain: TaxiDomain, config: TrainingConfig) -> Settings:
    task, features = domain.task, config.features or default_features(domain.task)
    if features == "fleet":
        objective = {} if config.trainer == "bc" else _FEWEST_STEPS
        return _for_backend(fleet_defaults(config.trainer, task) | objective, config.backend)
    settings = task_defaults(config.trainer, task, features, config.backend) | {"features": features}
    changes = one_taxi_changes(config, task, features, _name_of(task))
    return settings | {name: value for name, value in _shrunk_to_fit(_TAXI | changes, task).items() if name in changes}


def default_features(task: Task) -> str:
    is_fleet = task.options.num_taxis > 1 and sees_the_fleet(task) and not (task.has_images or task.has_view)
    return "fleet" if is_fleet else _usual_features(task)


def _usual_features(task: Task) -> str:
    """Those that the settings by task in this file were tuned with."""
    if task.has_images or task.has_view:
        return "pixels" if task.has_images else "grid"
    if _name_of(task) in _SYMBOLIC_TASKS:
        return "symbolic"
    return "fuel" if suits_fuel_network(task) else "routes"


def task_defaults(trainer: str, task: Task, features: str, backend: str) -> Settings:
    usual = _usual_features(task)
    is_tuned = features == usual or (features, usual) == ("routes", "fuel")
    name = (_name_of(task) or _most_alike(task, features)) if is_tuned else ""
    settings = _TAXI | _NETWORKS[features] | _NETWORK_BY_TASK.get(name, {})
    if trainer == "bc":
        settings |= _IMITATION | _IMITATION_BY_FEATURES[features] | _IMITATION_BY_TASK.get(name, {})
    else:
        settings |= _ppo_defaults(trainer == "ppo_finetune", features) | _PPO_BY_TASK.get(name, {})
    return _for_backend(_shrunk_to_fit(settings, task), backend)


def _for_backend(settings: Settings, backend: str) -> Settings:
    if backend == "multi_taxi":
        # Its worlds are stepped one by one, so many of them gain nothing.
        settings |= {"num_envs": 16, "horizon": settings["horizon"] * settings["num_envs"] // 16, "eval_episodes": 200}
    return settings


def _ppo_defaults(finetunes: bool, features: str) -> Settings:
    if features == "pixels":
        return _ppo_defaults(finetunes, "grid") | _PIXELS_PPO | (_PIXELS_FINETUNING if finetunes else {})
    if features in ("routes", "fuel"):
        return (
            _PPO | _FEWEST_STEPS | _ROUTES_PPO | ({"critic_warmup": 8, "logit_temperature": 2.0} if finetunes else {})
        )
    if not finetunes:
        return _PPO | _FIND_THE_WAY
    # A CNN or an MLP has its order and its navigation in the same weights, and must be moved gently.
    gentle = {"logit_temperature": 2.0, "learning_rate": 2e-4, "critic_warmup": 32}
    return (
        _PPO | _FEWEST_STEPS | ({"logit_temperature": 10.0, "critic_warmup": 8} if features == "symbolic" else gentle)
    )


def _shrunk_to_fit(settings: Settings, task: Task) -> Settings:
    """A step's cost grows with the pairs of stops. Keep a large task within a small one's memory and time."""
    pairs = task.options.num_taxis * max(options.num_passengers for options in task.variants) ** 2
    factor = 2 ** max(0, math.floor(math.log2(pairs / _USUAL_PAIRS)))
    shrunk = {name: max(settings[name] // factor, least) for name, least in _SMALLEST.items() if name in settings}
    # Larger tasks also have longer episodes.
    return settings | shrunk | {"eval_episodes": max(settings["eval_episodes"] // factor**2, 8)}


def _most_alike(task: Task, features: str) -> str:
    """The named task whose settings suit a user's own, if the general ones do not."""
    if features not in ("routes", "fuel"):
        return "search3" if features == "grid" else ""
    if task.options.num_taxis > 1:
        return "fleet2"
    return "fuel3" if has_tank(task) else ""


def _name_of(task: Task) -> str:
    """A task file that only shares a named task's name does not get its settings."""
    is_named = task.name in NAMED_TASKS and task == Task.from_definition(task.name, NAMED_TASKS[task.name])
    return task.name if is_named else ""
