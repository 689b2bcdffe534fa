"""Tuned defaults. Later layers win: the kind of features, then the named task or environment id."""

from typing import Any

from taxi_il.world.tasks import NAMED_TASKS, Task

Settings = dict[str, Any]

_SYMBOLIC_TASKS = {"pickup3", "windy3"}

_NETWORKS: dict[str, Settings] = {
    "symbolic": {"width": 64, "depth": 1},
    "routes": {"width": 48, "depth": 2},
    "grid": {"width": 128, "depth": 2},
    "flat": {"width": 256, "depth": 2},
}
_TAXI: Settings = {"eval_episodes": 2000, "clip_grad_norm": 1.0}
_TAXI_IMITATION: Settings = {
    "num_envs": 256,
    "horizon": 32,
    "batch_size": 512,
    "learning_rate": 1e-2,
    "n_timesteps": 1_000_000,
    "eval_every": 200_000,
}
_TAXI_PPO: Settings = {
    "num_envs": 512,
    "horizon": 32,
    "batch_size": 1024,
    "n_epochs": 1,
    "gamma": 1.0,
    "gae_lambda": 0.85,
    "shape_rewards": True,
    "clip_reward": 60.0,
    "learning_rate": 2e-3,
    "n_timesteps": 3_000_000,
    "eval_every": 250_000,
}

_BY_FEATURES: dict[tuple[str, str], Settings] = {
    ("bc", "routes"): {
        "n_timesteps": 80_000,
        "eval_every": 40_000,
        "learning_rate": 3e-3,
        "batch_size": 256,
        "buffer_capacity": 50_000,
    },
    ("bc", "grid"): {"learning_rate": 3e-3, "batch_size": 256, "buffer_capacity": 50_000},
    ("ppo", "routes"): {"shuffle_run_length": 8},
    ("ppo_finetune", "routes"): {"shuffle_run_length": 8, "critic_warmup": 8, "logit_temperature": 2.0},
    ("ppo_finetune", "symbolic"): {"critic_warmup": 8, "logit_temperature": 3.0},
}

_BY_TASK: dict[tuple[str, str], Settings] = {}

_OUTSIDE: Settings = {"features": "flat", "normalize_observations": True, "threads": 1}
_BY_ID: dict[str, Settings] = {
    "CartPole-v1": {
        "n_timesteps": 160_000,
        "num_envs": 16,
        "horizon": 128,
        "n_epochs": 4,
        "learning_rate": 1e-3,
        "eval_every": 20_000,
    },
    "LunarLander-v3": {
        "num_envs": 16,
        "n_epochs": 6,
        "gamma": 0.999,
        "gae_lambda": 0.97,
        "learning_rate": 1e-3,
        "entropy_coef": 0.005,
        "eval_episodes": 64,
    },
    "BipedalWalker-v3": {"num_envs": 16, "learning_rate": 6e-4, "clip_reward": 10.0, "eval_episodes": 24},
}


def default_features(task: Task) -> str:
    return "symbolic" if _name_of(task) in _SYMBOLIC_TASKS else "routes"


def task_defaults(trainer: str, task: Task, features: str, backend: str) -> Settings:
    settings = _TAXI | _NETWORKS[features] | (_TAXI_IMITATION if trainer == "bc" else _TAXI_PPO)
    settings |= _BY_FEATURES.get((trainer, features), {})
    if features == default_features(task):
        settings |= _BY_TASK.get((trainer, _name_of(task)), {})
    return settings


def outside_defaults(trainer: str, env_id: str) -> Settings:
    if trainer == "bc":
        return _OUTSIDE | {"n_timesteps": 50_000, "eval_every": 10_000, "horizon": 128, "learning_rate": 3e-3}
    return _OUTSIDE | {"scale_rewards": True} | _BY_ID.get(env_id, {})


def _name_of(task: Task) -> str:
    """A task file that only shares a named task's name does not get its settings."""
    is_named = task.name in NAMED_TASKS and task == Task.from_definition(task.name, NAMED_TASKS[task.name])
    return task.name if is_named else ""
