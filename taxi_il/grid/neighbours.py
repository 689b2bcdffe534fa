"""Which cells of a grid lead to which. Cells are numbered `row * width + col`."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array
from taxi_il.utils.errors import InputError

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
"""Up, down, left and right, as steps in row and column."""
STAY = len(MOVES)


def neighbours_of(
    blocked: ArrayLike, east_walls: ArrayLike | None = None, moves: Iterable[tuple[int, int]] = MOVES
) -> np.ndarray:
    """[cells, moves] of int32: where each move leads. One that is not possible leads to the cell itself.

    `blocked` and `east_walls` are [height, width] flags; the second marks the cells with a wall on their east side.
    """
    free, moves = ~_flags("blocked", blocked), tuple(moves)
    walls = np.zeros_like(free) if east_walls is None else _flags("east_walls", east_walls)
    if walls.shape != free.shape:
        raise InputError(f"east_walls has the shape {walls.shape}, but blocked has {free.shape}")
    if sorted(map(tuple, moves)) != sorted(MOVES):
        raise InputError(f"moves should be {MOVES} in any order, not {moves}")
    (height, width), rimmed = free.shape, np.pad(free, 1)
    cells = np.arange(free.size, dtype=np.int32).reshape(free.shape)
    columns = []
    for down, right in moves:
        is_open = free & rimmed[1 + down : 1 + down + height, 1 + right : 1 + right + width]
        if right:
            is_open &= ~(walls if right > 0 else np.roll(walls, 1, axis=1))
        columns.append(np.where(is_open, cells + int(down * width + right), cells).ravel())
    return np.stack(columns, axis=1)


@compiled
def cell_after(neighbours: Array, cell: int, move: int) -> int:
    """`move` may be `STAY`."""
    return cell if move == STAY else neighbours[cell, move]


def regions_of(neighbours: ArrayLike) -> np.ndarray:
    """[cells]: a number for each, shared by those that can reach each other. A blocked cell is a region of its own."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    table = checked_neighbours(neighbours)
    row_starts = np.arange(0, table.size + 1, len(MOVES), dtype=np.int32)
    links = csr_array((np.ones(table.size), table.ravel(), row_starts), shape=(len(table), len(table)))
    return connected_components(links, directed=False)[1]


def largest_region(blocked: ArrayLike, east_walls: ArrayLike | None = None) -> np.ndarray:
    """[height, width]: flags for the largest set of free cells that can reach each other."""
    free = ~_flags("blocked", blocked)
    regions = regions_of(neighbours_of(blocked, east_walls)).reshape(free.shape)
    return free & (regions == np.bincount(regions[free], minlength=1).argmax())


def checked_neighbours(neighbours: ArrayLike) -> np.ndarray:
    table = np.asarray(neighbours)
    if table.ndim != 2 or table.shape[1] != len(MOVES) or not table.size:
        raise InputError(f"neighbours should be [cells, {len(MOVES)}], from neighbours_of, not {list(table.shape)}")
    return checked_indices("neighbours", table, len(table))


def checked_indices(name: str, values: ArrayLike, stop: int) -> np.ndarray:
    """A copy as int32, for compiled code, which checks no index itself."""
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{name} should be whole numbers, not {array.dtype}")
    if array.size and not 0 <= array.min() <= array.max() < stop:
        raise InputError(f"{name} should be from 0 to {stop - 1}, not {array[(array < 0) | (array >= stop)][0]}")
    return array.astype(np.int32, order="C")


def _flags(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise InputError(f"{name} should be [height, width] of booleans, not {list(array.shape)} of {array.dtype}")
    return array != 0
