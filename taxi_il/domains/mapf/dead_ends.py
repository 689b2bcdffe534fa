"""The parts of a map that have one way in and out. Pushing alone cannot clear them, so traffic jams there."""

import numpy as np

from taxi_il.domains.mapf.floors import Floors
from taxi_il.grid import STAY, regions_of

_UP, _DOWN, _LEFT, _RIGHT = range(4)


def dead_ends(floors: Floors) -> tuple[np.ndarray, np.ndarray]:
    """Each [maps, cells]: the move that leads out of a dead end, or `STAY` outside one; and the cell at its way out.

    A dead end is whatever a bridge, a move without an alternative, parts from the largest piece of its region.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    cells, regions = np.arange(floors.blocked.size), floors.regions.ravel()
    joined = (floors.neighbours + cells[:: floors.num_cells, None, None]).reshape(-1, STAY)
    pieces = regions_of(np.where(_bridges(joined, floors.width), cells[:, None], joined))
    largest = pieces[_least_of_each(regions, -np.bincount(pieces)[pieces])]
    links = csr_array((np.ones(joined.size), joined.ravel(), np.arange(0, joined.size + 1, STAY)))
    depths = dijkstra(links, indices=np.flatnonzero(pieces == largest), min_only=True)
    exits = np.where(depths > 0, depths[joined].argmin(1), STAY).astype(np.uint8)
    gates = (_least_of_each(pieces, depths) % floors.num_cells).astype(np.int32)
    return exits.reshape(floors.blocked.shape), gates.reshape(floors.blocked.shape)


def _least_of_each(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each cell, the cell of its group with the least value."""
    order = np.lexsort((values, groups))
    return order[np.searchsorted(groups[order], groups)]


def _bridges(neighbours: np.ndarray, width: int) -> np.ndarray:
    """[cells, moves]. A move is a bridge if the walls on its two sides are joined, so that nothing can go round."""
    cells = np.arange(len(neighbours))
    is_shut = neighbours == cells[:, None]
    # A cell's number also stands for its top left corner. Two corners are joined where no move passes between them.
    corners = np.repeat(cells[:, None], STAY, 1)
    corners[:, _DOWN] = np.where(is_shut[:, _LEFT], cells + width, cells) % len(cells)
    corners[:, _RIGHT] = np.where(is_shut[:, _UP], cells + 1, cells) % len(cells)
    walls = regions_of(corners)
    above, beside = walls == np.roll(walls, -1), walls == np.roll(walls, -width)
    return np.stack([above, np.roll(above, -width), beside, np.roll(beside, -1)], 1)
