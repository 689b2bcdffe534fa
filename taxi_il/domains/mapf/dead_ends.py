"""The parts of a map that have one way in and out. Pushing alone cannot clear them, so traffic jams there."""

import numpy as np

from taxi_il.domains.mapf.floors import Floors
from taxi_il.grid import STAY, regions_of

_UP, _DOWN, _LEFT, _RIGHT = range(4)


def dead_end_exits(floors: Floors) -> np.ndarray:
    """[maps, cells] of uint8: the move that leads out of a dead end, or `STAY` for a cell that is in none.

    A dead end is whatever a bridge, a move without an alternative, parts from the largest piece of its region.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    cells = np.arange(floors.blocked.size)
    joined = (floors.neighbours + cells[:: floors.num_cells, None, None]).reshape(-1, STAY)
    pieces, regions = (
        regions_of(np.where(_bridges(joined, floors.width), cells[:, None], joined)),
        floors.regions.ravel(),
    )
    by_size = np.lexsort((-np.bincount(pieces)[pieces], regions))
    largest = pieces[by_size[np.searchsorted(regions[by_size], regions)]]
    links = csr_array((np.ones(joined.size), joined.ravel(), np.arange(0, joined.size + 1, STAY)))
    depths = dijkstra(links, indices=np.flatnonzero(pieces == largest), min_only=True)
    return np.where(depths > 0, depths[joined].argmin(1), STAY).astype(np.uint8).reshape(floors.blocked.shape)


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
