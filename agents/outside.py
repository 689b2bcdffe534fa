"""Tuned defaults for Gymnasium and PettingZoo environments."""

from typing import Any

from agents.config import PpoConfig
from taxi_il.domains.external.domain import ExternalDomain
from taxi_il.envs.external.actions import VectorActionSpace
from taxi_il.training.config import TrainingConfig

Settings = dict[str, Any]

# A second thread only slows networks this small.
_OUTSIDE: Settings = {"features": "flat", "normalize_observations": True, "threads": 1}
_SMALLEST_PICTURE = 32
"""Pixels along a side. A smaller array of bytes is more likely a grid of codes, and is read flat unless asked."""
_PIXELS: Settings = {"features": "pixels", "normalize_observations": False, "threads": 0, "width": 128}
_LOG_STD_TRAVEL, _LARGEST_LOG_STD_STEP = 8.0, 0.01
"""What the steps of a Gaussian's log deviation should add up to over a run, and how large one may be."""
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


def tuned_settings(domain: ExternalDomain, config: TrainingConfig) -> Settings:
    reads_pixels = _features(domain, config) == "pixels"
    if config.trainer == "bc":
        cloning = {"n_timesteps": 50_000, "eval_every": 10_000, "horizon": 128, "learning_rate": 3e-3}
        return _OUTSIDE | cloning | (_PIXELS | {"buffer_capacity": 10_000} if reads_pixels else {})
    settings = _OUTSIDE | {"scale_rewards": True} | (_PIXELS | {"n_epochs": 4} if reads_pixels else {})
    settings |= _PPO_BY_ID.get(domain.name, {})
    actions = domain.codec.action_space
    if isinstance(config, PpoConfig) and isinstance(actions, VectorActionSpace) and actions.box_columns:
        settings["log_std_gain"] = _log_std_gain(config.with_defaults(settings))
    return settings


def _log_std_gain(config: PpoConfig) -> float:
    """Enough for the noise to narrow within the run. From the default budget up, that is 1.

    Samples are clipped to the bounds, so while the noise is wide the best mean lies beyond the best action, often
    at a bound. A policy whose noise never narrowed would play that mean.
    """
    gradient_steps = config.n_timesteps * config.n_epochs / min(config.batch_size, config.num_envs * config.horizon)
    step = min(_LOG_STD_TRAVEL / gradient_steps, _LARGEST_LOG_STD_STEP)
    return max(round(step / config.learning_rate, 1), 1.0)


def _features(domain: ExternalDomain, config: TrainingConfig) -> str:
    image = domain.codec.image
    is_picture = image and image.is_all and sorted(image.shape)[-2] >= _SMALLEST_PICTURE
    return config.features or ("pixels" if is_picture and not config.normalize_observations else "flat")
