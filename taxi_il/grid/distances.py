"""The fewest moves between cells, or the cheapest."""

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
def fill_costs(neighbours: Array, costs: Array, goal: int, distances: Array, order: Array) -> int:
    """Like `fill_distances`, where each of the `MOVES` costs 1 to 255. Returns how many cells can reach the goal.

    `order` gets those cells, the nearest first. This is Dijkstra's search with a bucket for each distance.
    """
    distances[:] = unreachable_in(distances)
    buckets, entries = np.zeros(256, np.uint32), np.empty((4 * len(neighbours) + 2, 2), np.uint32)
    distances[goal], buckets[0], entries[1, 0], entries[1, 1] = 0, 1, goal, 0
    made, taken, reached, distance = 1, 0, 0, 0
    while taken < made:
        entry = buckets[distance & 255]
        if not entry:
            distance += 1
            continue
        here, buckets[distance & 255], taken = entries[entry, 0], entries[entry, 1], taken + 1
        if distances[here] < distance:  # a shorter way was found since
            continue
        order[reached], reached = here, reached + 1
        for move in range(4):
            beside = np.uint32(neighbours[here, move])
            further = distance + costs[beside, move ^ 1]
            if further < distances[beside]:
                made += 1
                entries[made, 0], entries[made, 1] = beside, buckets[further & 255]
                distances[beside], buckets[further & 255] = further, made
    return reached


@compiled_for_cpu
def _search_from_goal(index: int, maps: Array, costs: Array, goals: Array, tables: Array) -> None:
    at, goal = divmod(goals[index], maps.shape[1])
    if len(costs):
        fill_costs(maps[at], costs[at], goal, tables[index], np.empty(maps.shape[1], np.int32))
    else:
        fill_distances(maps[at], goal, tables[index], np.empty(maps.shape[1], np.int32))


SEARCH = Kernel(_search_from_goal)


def search(neighbours: np.ndarray, goals: np.ndarray, dtype: np.dtype, costs: np.ndarray | None = None) -> np.ndarray:
    """`distances_to`, for arrays that have been checked. They may be several maps' too, as in `DistanceCache`."""
    cells = neighbours.shape[-2]
    tables, maps = np.empty((len(goals), cells), dtype), neighbours.reshape(-1, cells, neighbours.shape[-1])
    prices = np.empty((0, 0, 0), np.uint8) if costs is None else costs.reshape(maps.shape)
    arrays = map(torch.from_numpy, (maps, prices, goals.astype(np.int32), tables))
    SEARCH.bind(CPU, len(goals), *arrays, worlds_per_thread=_CELLS_PER_THREAD // cells + 1)()
    return tables


def distance_type(neighbours: ArrayLike, costs: np.ndarray | None = None) -> np.dtype:
    """int16, unless the map may have a shortest path too long for it. Then int32."""
    table, narrow, wide = checked_neighbours(neighbours), np.dtype(np.int16), np.dtype(np.int32)
    most_cells = UNREACHABLE // (1 if costs is None else int(costs.max()))
    if len(table) <= most_cells:
        return narrow
    _, first_cells, sizes = np.unique(regions_of(table), return_index=True, return_counts=True)
    # Any two cells of a region are joined by way of its first.
    there_and_back = costs, None if costs is None else costs[table, np.arange(table.shape[1]) ^ 1]
    legs = (search(table, first_cells[sizes > most_cells], wide, own) for own in there_and_back)
    longest = sum(leg[leg < _UNREACHABLE_IN_INT32].max(initial=0) for leg in legs)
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
