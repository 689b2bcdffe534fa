"""The settings that suit kitchens."""

from typing import Any

_SHARED: dict[str, Any] = {"width": 128, "depth": 2, "horizon": 32, "eval_episodes": 32, "action_noise": 0.05}
_CLONING = _SHARED | {
    "num_envs": 128,
    "n_timesteps": 200_000,
    "eval_every": 40_000,
    "batch_size": 512,
    "updates_per_iteration": 200,
    "buffer_capacity": 400_000,
    "learning_rate": 5e-3,
}
_PPO = _SHARED | {
    "num_envs": 512,
    "batch_size": 2048,
    "n_epochs": 1,
    "n_timesteps": 10_000_000,
    "eval_every": 1_000_000,
    "learning_rate": 1e-3,
    "entropy_coef": 0.01,
    "gae_lambda": 0.9,
}


def settings(domain: Any, config: Any) -> dict[str, Any]:
    if config.trainer == "bc":
        return _CLONING
    return _PPO | (
        {"shape_rewards": True} if config.trainer == "ppo" else {"critic_warmup": 24, "logit_temperature": 1.5}
    )
