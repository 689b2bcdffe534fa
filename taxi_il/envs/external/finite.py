"""Stops NaN and infinity from an external environment before they reach a score or a network's weights."""

import warnings
from typing import Any

import numpy as np
from gymnasium import spaces

from taxi_il.envs.external.actions import leaves
from taxi_il.utils.errors import InputError

_ADVICE = "look for NaN in the environment's observations and rewards"
_LARGEST = np.finfo(np.float32).max


def check_rewards(rewards: np.ndarray) -> None:
    if not (is_finite := np.isfinite(rewards)).all():
        raise InputError(f"a reward is {rewards[~is_finite][0]}; {_ADVICE}")


def check_observations(rows: np.ndarray, space: spaces.Space) -> None:
    """An infinity that `space` allows may be meant, as for a sensor that sees nothing, so it is not refused."""
    if np.isfinite(rows).all():
        return
    flat: list[Any] = [spaces.flatten_space(leaf) for leaf in leaves(space)]
    low, high = np.concatenate([box.low for box in flat]), np.concatenate([box.high for box in flat])
    rows = rows[:, : len(low)]
    is_allowed = np.isfinite(rows) | (np.isposinf(rows) & (high >= _LARGEST)) | (np.isneginf(rows) & (low <= -_LARGEST))
    if not is_allowed.all():
        row, entry = np.argwhere(~is_allowed)[0]
        raise InputError(f"entry {entry} of an observation is {rows[row, entry]}; {_ADVICE}")
    warnings.warn(
        "an observation is infinite, which a network cannot learn from, and can play only with normalize_observations; "
        f"if that is not meant, {_ADVICE}",
        stacklevel=1,
    )
