"""The fewest moves between cells, by breadth-first search."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from taxi_il.grid.neighbours import checked_indices, checked_neighbours, regions_of
from taxi_il.sim.kernels import Kernel, compiled, compiled_for_cpu
from taxi_il.sim.records import Array
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

UNREACHABLE = 30_000
"""The distance between cells with no path, in a table of int16."""
_UNREACHABLE_IN_INT32 = 2**30
MAX_TABLE_BYTES = 2**31
_CELLS_PER_THREAD = 100_000
"""Searching fewer is not worth waking another thread."""


@compiled
def unreachable_in(distances: Array) -> int:
    """What this table holds where there is no path. It is more than any distance there."""
    return UNREACHABLE if distances.itemsize == 2 else _UNREACHABLE_IN_INT32


@compiled
def fill_distances(neighbours: Array, goal: int, distances: Array, queue: Array) -> None:
    """Write each cell's distance to `goal`. `distances` is [cells] of `distance_type`, and `queue` is as long."""
    unreachable = unreachable_in(distances)
    for cell in range(len(distances)):
        distances[cell] = unreachable
    distances[goal], queue[0], head, tail = 0, goal, 0, 1
    while head < tail:
        # Unsigned, which spares each access the check for an index from the end.
        here, head = np.uint32(queue[np.uint32(head)]), head + 1
        distance = distances[here] + 1
        if distance == unreachable:  # the type is too narrow, and going on would overrun the queue
            return
        for move in range(neighbours.shape[1]):
            beside = np.uint32(neighbours[here, move])
            if distances[beside] == unreachable:
                distances[beside], queue[np.uint32(tail)], tail = distance, beside, tail + 1


@compiled_for_cpu
def _search_from_goal(index: int, neighbours: Array, goals: Array, tables: Array) -> None:
    fill_distances(neighbours, goals[index], tables[index], np.empty(len(neighbours), np.int32))


SEARCH = Kernel(_search_from_goal)


def search(neighbours: np.ndarray, goals: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`distances_to`, for arrays that have been checked."""
    tables = np.empty((len(goals), len(neighbours)), dtype)
    arrays = map(torch.from_numpy, (neighbours, goals.astype(np.int32), tables))
    SEARCH.bind(CPU, len(goals), *arrays, worlds_per_thread=_CELLS_PER_THREAD // len(neighbours) + 1)()
    return tables


def distance_type(neighbours: ArrayLike) -> np.dtype:
    """int16, unless the map may have a shortest path too long for it. Then int32."""
    table, narrow, wide = checked_neighbours(neighbours), np.dtype(np.int16), np.dtype(np.int32)
    if len(table) <= UNREACHABLE:
        return narrow
    _, first_cells, sizes = np.unique(regions_of(table), return_index=True, return_counts=True)
    distances = search(table, first_cells[sizes > UNREACHABLE], wide)
    # Any two cells of a region are joined by way of its first.
    longest = 2 * distances[distances < _UNREACHABLE_IN_INT32].max(initial=0)
    return narrow if longest < UNREACHABLE else wide


def distances_to(neighbours: ArrayLike, goals: ArrayLike | None = None) -> np.ndarray:
    """[goals, cells] of `distance_type`. By default every cell is a goal."""
    table = checked_neighbours(neighbours)
    cells = checked_indices("goals", np.arange(len(table)) if goals is None else goals, len(table))
    dtype = distance_type(table)
    if (size := cells.size * len(table) * dtype.itemsize) > MAX_TABLE_BYTES:
        raise InputError(
            f"distances to {cells.size:,} goals from {len(table):,} cells would take {size / 2**30:.1f} GiB, and the "
            f"limit is {MAX_TABLE_BYTES // 2**30}; use a DistanceCache"
        )
    return search(table, cells.ravel(), dtype).reshape(*cells.shape, len(table))


def diameter(neighbours: ArrayLike) -> int:
    """The longest distance between two cells that can reach each other.

    A search from one cell bounds every other's eccentricity, its distance to the cell furthest from it. Searches
    from outlying cells find long ways, and those from central ones rule out longer, so few are needed.
    """
    table = checked_neighbours(neighbours)
    regions, dtype = regions_of(table), distance_type(table)
    lower, upper = np.zeros_like(regions), np.bincount(regions)[regions] - 1
    while (upper > lower.max()).any():
        outlying = upper.argmax()
        region = regions == regions[outlying]
        unsettled = np.flatnonzero((lower < upper) & region)
        for distances in search(table, np.array([outlying, unsettled[lower[unsettled].argmin()]]), dtype):
            ways = distances[region].astype(np.int32)
            lower[region] = np.maximum(lower[region], np.maximum(ways, ways.max() - ways))
            upper[region] = np.minimum(upper[region], ways.max() + ways)
    return int(lower.max())
