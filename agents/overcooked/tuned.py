"""The settings that suit kitchens."""

from typing import Any

from agents.experiment.footprint import feature_size, rollout_bytes
from taxi_il.domains.overcooked.grid import FLOOR

_ACTION_NOISE = 0.05
"""With one start and no chance, a network that trained without noise would know one path and nothing beside it."""
_SHARED: dict[str, Any] = {"width": 128, "depth": 2, "horizon": 32, "eval_episodes": 32}
_CLONING = _SHARED | {
    "num_envs": 64,
    "batch_size": 512,
    "updates_per_iteration": 100,
    "buffer_capacity": 400_000,
    "learning_rate": 5e-3,
}
_PPO = _SHARED | {
    "num_envs": 512,
    "batch_size": 2048,
    "n_epochs": 1,
    "learning_rate": 2e-3,
    "entropy_coef": 0.02,
    "gae_lambda": 0.9,
}
_SETTINGS = {
    "bc": _CLONING,
    "ppo": _PPO | {"shape_rewards": True, "n_epochs": 2, "batch_size": 1024},
    "ppo_finetune": _PPO | {"critic_warmup": 24, "logit_temperature": 3.0},
}
_STEPS = {"bc": 100_000, "ppo": 4_000_000, "ppo_finetune": 4_000_000}
_EVALUATIONS, _SMALL_FLOOR, _MOST_GROWTH = 20, 16, 4
_ROLLOUT_BYTES, _BUFFER_BYTES = 2**30, 2**29
"""What the defaults may take. An observation grows with the grid, and there is one for each cook."""


def settings(domain: Any, config: Any) -> dict[str, Any]:
    """A kitchen with more floor trains for longer."""
    growth = min(max(len(domain.grid.cells(FLOOR)) / _SMALL_FLOOR, 1), _MOST_GROWTH)
    steps = round(growth * _STEPS[config.trainer])
    is_offline = getattr(config, "is_offline", False)
    noise = {} if is_offline else {"action_noise": domain.action_noise or _ACTION_NOISE}
    tuned = _SETTINGS[config.trainer] | noise | {"n_timesteps": steps, "eval_every": steps // _EVALUATIONS}
    return tuned | _sizes_that_fit(domain, config.features or domain.first_features, tuned)


def _sizes_that_fit(domain: Any, features: str, tuned: dict[str, Any]) -> dict[str, int]:
    """By fixed budgets and not by the free memory, so that a command trains alike on every machine."""
    num_envs = _halved(tuned["num_envs"], _ROLLOUT_BYTES // rollout_bytes(domain, features, tuned["horizon"], 0))
    if "buffer_capacity" in tuned:
        capacity = _halved(tuned["buffer_capacity"], _BUFFER_BYTES // feature_size(domain, features))
        return {"num_envs": num_envs, "buffer_capacity": capacity}
    return {"num_envs": num_envs, "batch_size": min(tuned["batch_size"], num_envs * tuned["horizon"])}


def _halved(count: int, most: int) -> int:
    while count > max(most, 1):
        count //= 2
    return count
