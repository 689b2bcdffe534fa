"""Finds the steps in which a vector environment only reset a world.

In Gymnasium's default mode, `NextStep`, the row after an episode's end shows its final observation, and the action in
that row is ignored. In the other modes, that row begins the next episode.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium.vector import AutoresetMode

from taxi_il.datasets.arrays import OBSERVATIONS, Arrays, root_of
from taxi_il.utils.errors import InputError

AUTORESET_MODE = "autoreset_mode"
_CLEAR_RATIO = 2


def without_reset_steps(worlds: Sequence[Arrays], mode: AutoresetMode | None) -> list[Arrays]:
    """Without a `mode`, the observations must show it."""
    resets_late = mode is AutoresetMode.NEXT_STEP if mode else _resets_a_step_late(worlds)
    return [_without_rows_after_ends(world) if resets_late else world for world in worlds]


def _rows_after_ends(world: Arrays) -> np.ndarray:
    return np.cumsum(world.episode_lengths or [], dtype=np.int64)[:-1]


def _without_rows_after_ends(world: Arrays) -> Arrays:
    if not world.episode_lengths:
        return world
    first, *later = world.episode_lengths
    by_name = {name: np.delete(array, _rows_after_ends(world), axis=0) for name, array in world.by_name.items()}
    return replace(world, by_name=by_name, episode_lengths=[first, *(length - 1 for length in later if length > 1)])


def _resets_a_step_late(worlds: Sequence[Arrays]) -> bool:
    """A reset changes an observation far more than a step does. It comes just before the row after an end, or after."""
    if not any(len(_rows_after_ends(world)) for world in worlds):
        return False
    before = after = 0.0
    for world in worlds:
        rows, changes = _rows_after_ends(world), _changes(world)
        rows = rows[rows < len(changes)]
        before, after = before + changes[rows - 1].sum(), after + changes[rows].sum()
    if max(before, after) <= _CLEAR_RATIO * min(before, after):
        raise InputError(
            "its observations do not show whether the step after an episode's end only resets the world; add "
            f'{AUTORESET_MODE}="NextStep" to the file if it does, as by default in Gymnasium, and else "SameStep"'
        )
    return after > before


def _changes(world: Arrays) -> np.ndarray:
    """How much each observation differs from the next, with every entry measured by its own mean change."""
    total = np.zeros(world.steps - 1)
    for name, array in world.by_name.items():
        if root_of(name) == OBSERVATIONS and len(total):
            with np.errstate(invalid="ignore", over="ignore"):  # a number that is not finite is named later
                changes = np.abs(np.diff(array.reshape(world.steps, -1).astype(np.float32), axis=0))
                total += np.nansum(changes / changes.mean(0), axis=1)
    return total
