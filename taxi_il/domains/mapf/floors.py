"""A task's maps as arrays. Each has a rim of walls as wide as a robot sees, and all are padded to one size."""

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from taxi_il.domains.mapf.maps import BLOCKED, GOALS, STARTS, symbols_of
from taxi_il.domains.mapf.settings import MAX_CELLS, Place, Start
from taxi_il.evaluation.wording import counted
from taxi_il.grid import neighbours_of, regions_of
from taxi_il.utils.errors import InputError

RADIUS = 5
"""Of a robot's view."""


class Floors:
    """Arrays are [maps, cells], and a cell is `(row + RADIUS) * width + col + RADIUS`."""

    def __init__(self, maps: Sequence[str]) -> None:
        self.symbols = [symbols_of(text) for text in maps]
        height, width = np.max([own.shape for own in self.symbols], 0).tolist()
        if len(maps) * height * width > MAX_CELLS:
            raise InputError(f"{len(maps):,} maps of up to {height} by {width} are over the limit, {MAX_CELLS:,} cells")
        self.height, self.width = height + 2 * RADIUS, width + 2 * RADIUS
        padded = np.full((len(maps), self.height, self.width), BLOCKED)
        for whole, own in zip(padded, self.symbols, strict=True):
            whole[RADIUS : RADIUS + own.shape[0], RADIUS : RADIUS + own.shape[1]] = own
        self.blocked = (padded == BLOCKED).reshape(len(maps), -1)
        self.num_maps, self.num_cells = self.blocked.shape
        # The rims keep the maps apart, so one search finds the regions of them all.
        joined = neighbours_of(padded.reshape(-1, self.width) == BLOCKED)
        self.regions = regions_of(joined).reshape(self.blocked.shape)
        self.neighbours = (joined % self.num_cells).reshape(len(maps), -1, 4)
        self.ways = (self.neighbours != np.arange(self.num_cells)[:, None]).sum(-1, dtype=np.uint8)
        """How many moves are possible from each cell."""
        self.is_goal = np.isin(padded, list(GOALS)).reshape(self.blocked.shape)
        self.goals_in_reach = np.bincount(self.regions[self.is_goal], minlength=self.blocked.size)[self.regions]
        self.is_start = np.isin(padded, list(STARTS)).reshape(self.blocked.shape) & (self.goals_in_reach > self.is_goal)
        self.checksums = np.array([1 + zlib.crc32(text.encode()) % (2**15 - 1) for text in maps], np.int16)

    def cell_at(self, row: Any, col: Any) -> Any:
        return (row + RADIUS) * self.width + col + RADIUS

    def places(self, cells: np.ndarray) -> np.ndarray:
        """[..., 2]: rows and columns."""
        return np.stack(np.divmod(cells, self.width), -1) - RADIUS

    @cached_property
    def goal_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Each map's goal cells in order of region, and for every cell the index at which its region's begin."""
        keys = np.where(self.is_goal, self.regions, self.blocked.size)
        order = keys.argsort(1, kind="stable")
        firsts = [np.searchsorted(key[own], at) for key, own, at in zip(keys, order, self.regions, strict=True)]
        return order, np.array(firsts)

    def check_room(self, robots: int, is_lifelong: bool) -> None:
        for index, (is_start, regions) in enumerate(zip(self.is_start, self.regions, strict=True)):
            which = f"map {index + 1} of {self.num_maps}" if self.num_maps > 1 else "the map"
            _, firsts, starts = np.unique(regions[is_start], return_index=True, return_counts=True)
            too_few = f"{which} has too few cells for {counted(robots, 'robot')} (num_agents)"
            if starts.sum() < robots:
                raise InputError(f"{too_few}: {starts.sum():,} are start cells from which another goal can be reached")
            goals = np.minimum(starts, self.goals_in_reach[index, is_start][firsts]).sum()
            if not is_lifelong and goals < robots:
                raise InputError(f"{too_few}: each needs a goal cell of its own, and {goals:,} can be reached")

    def cells_of(self, start: Start, robots: int, is_lifelong: bool) -> tuple[list[int], list[list[int]]]:
        """Where the robots of a given start stand, and their goals."""
        if self.num_maps > 1:
            raise InputError("it needs a task with one map")
        if not len(start.agents) == len(start.goals) == robots:
            raise InputError(f"it has {len(start.agents)} agents and goals for {len(start.goals)}, not {robots}")
        cells = [self._free_cell(place, f"agent_{robot}") for robot, place in enumerate(start.agents)]
        goals = [[self._free_cell(at, f"agent_{robot}'s goal") for at in own] for robot, own in enumerate(start.goals)]
        for robot, own in enumerate(goals):
            if (is_apart := self.regions[0, own] != self.regions[0, cells[robot]]).any():
                raise InputError(f"agent_{robot} cannot reach its goal {list(start.goals[robot][is_apart.argmax()])}")
        for what, own in ("stand on", cells), ("have the goal", [] if is_lifelong else [own[0] for own in goals]):
            if len(shared := np.flatnonzero(np.bincount(np.array(own, int)) > 1)):
                raise InputError(f"several robots {what} {self.places(shared[0]).tolist()}")
        return cells, goals

    def _free_cell(self, place: Place, what: str) -> int:
        (row, col), (height, width) = place, self.symbols[0].shape
        if not (0 <= row < height and 0 <= col < width) or self.symbols[0][row, col] == BLOCKED:
            raise InputError(f"{what} is at {list(place)}, which is not a free cell of the map")
        return self.cell_at(row, col)
