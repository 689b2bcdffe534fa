"""Tuned defaults for Gymnasium and PettingZoo environments."""

from typing import Any

from taxi_il.domains.outside.domain import OutsideDomain
from taxi_il.training.config import TrainingConfig

Settings = dict[str, Any]

# A second thread only slows networks this small.
_OUTSIDE: Settings = {"features": "flat", "normalize_observations": True, "threads": 1}
_SMALLEST_PICTURE = 32
"""Pixels along a side. A smaller array of bytes is more likely a grid of codes, and is read flat unless asked."""
_PIXELS: Settings = {"features": "pixels", "normalize_observations": False, "threads": 0, "width": 128}
_PPO_BY_ID: dict[str, Settings] = {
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


def tuned_settings(domain: OutsideDomain, config: TrainingConfig) -> Settings:
    reads_pixels = _features(domain, config) == "pixels"
    if config.trainer == "bc":
        cloning = {"n_timesteps": 50_000, "eval_every": 10_000, "horizon": 128, "learning_rate": 3e-3}
        return _OUTSIDE | cloning | (_PIXELS | {"buffer_capacity": 10_000} if reads_pixels else {})
    settings = _OUTSIDE | {"scale_rewards": True} | (_PIXELS | {"n_epochs": 4} if reads_pixels else {})
    return settings | _PPO_BY_ID.get(domain.name, {})


def _features(domain: OutsideDomain, config: TrainingConfig) -> str:
    image = domain.codec.image
    is_picture = image and image.is_all and sorted(image.shape)[-2] >= _SMALLEST_PICTURE
    return config.features or ("pixels" if is_picture and not config.normalize_observations else "flat")
