"""Distances on a map of any size, within a memory budget."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from taxi_il.grid.distances import MAX_TABLE_BYTES, distance_type, search
from taxi_il.grid.neighbours import checked_indices, checked_neighbours
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

NOT_HELD = -1
_MOST_CELLS_FOR_ALL_PAIRS = 4096
"""All their searches take about a tenth of a second."""
_ENTRIES_AT_A_TIME = 2**23
"""Searches run on the CPU, and this bounds the memory that they need besides the tables."""


class DistanceCache:
    """A table for each goal in use. Kernels read `tables[slots[goal], cell]`, once `load` has been given that goal.

    Both tensors stay in place, so a kernel can be bound to them once. A small map has all its pairs from the start.

    `neighbours` may be [maps, cells, moves], and a goal is then `map * cells + cell`. `costs`, shaped alike, gives
    each of the `MOVES` a cost from 1 to 255 in place of 1.
    """

    def __init__(
        self,
        neighbours: ArrayLike,
        max_bytes: int = MAX_TABLE_BYTES,
        device: torch.device = CPU,
        costs: ArrayLike | None = None,
    ) -> None:
        given = np.asarray(neighbours)
        self._neighbours = maps = np.array([checked_neighbours(own) for own in (given if given.ndim == 3 else [given])])
        self._costs = None if costs is None else _checked_costs(costs, given.shape).reshape(maps.shape)
        kinds = (distance_type(own, None if self._costs is None else self._costs[at]) for at, own in enumerate(maps))
        self._dtype, num_cells, num_goals = np.result_type(*set(kinds)), maps.shape[1], len(maps) * maps.shape[1]
        self._bytes_per_goal = num_cells * self._dtype.itemsize
        self.capacity = int(min(max_bytes // self._bytes_per_goal, num_goals))
        self._check_room(1)
        self.tables = torch.empty(self.capacity, num_cells, dtype=getattr(torch, self._dtype.name), device=device)
        self.slots = torch.full((num_goals,), NOT_HELD, dtype=torch.int32, device=device)
        self._slots = np.full(num_goals, NOT_HELD, np.int32)
        self._goals, self._last_used = np.full(self.capacity, NOT_HELD), np.zeros(self.capacity, np.int64)
        self._loads = self._added = 0
        if self.capacity == num_goals <= _MOST_CELLS_FOR_ALL_PAIRS:
            self.load(np.arange(num_goals))

    def load(self, goals: ArrayLike | Tensor) -> None:
        """Hold the tables of all these goals, in place of those that were asked for longest ago."""
        given = goals.cpu().numpy() if isinstance(goals, Tensor) else goals
        wanted = checked_indices("goals", given, len(self._slots)).ravel()
        if len(wanted) > self.capacity:
            self._check_room(len(np.unique(wanted)))
        slots, self._loads = self._slots[wanted], self._loads + 1
        self._last_used[slots[slots != NOT_HELD]] = self._loads
        missing = np.unique(wanted[slots == NOT_HELD])
        at_a_time = _ENTRIES_AT_A_TIME // self.tables.shape[1] + 1
        for first in range(0, len(missing), at_a_time):
            self._add(missing[first : first + at_a_time])

    def _add(self, goals: np.ndarray) -> None:
        tables = torch.from_numpy(search(self._neighbours, goals, self._dtype, self._costs))
        slots, self._added = np.arange(self._added, self._added + len(goals)), self._added + len(goals)
        if self._added > self.capacity:
            slots = np.argpartition(self._last_used, len(goals) - 1)[: len(goals)]
        evicted = self._goals[slots]
        self._slots[evicted[evicted != NOT_HELD]] = NOT_HELD
        self._slots[goals], self._goals[slots], self._last_used[slots] = slots, goals, self._loads
        self.tables[torch.from_numpy(slots)] = tables.to(self.tables.device)
        self.slots.copy_(torch.from_numpy(self._slots))

    def _check_room(self, num_goals: int) -> None:
        if num_goals > self.capacity:
            raise InputError(
                f"max_bytes has room for the distances to {max(self.capacity, 0):,} goals; "
                f"{num_goals:,} at once need {num_goals * self._bytes_per_goal:,} bytes"
            )


def _checked_costs(costs: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    table = checked_indices("costs", costs, 256).astype(np.uint8)
    if table.shape != shape or not table.all():
        raise InputError(f"costs should be shaped {list(shape)}, like the neighbours, and be 1 or more")
    return table
