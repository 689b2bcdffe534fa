"""Posts: the cells at which an idle taxi may wait. They cover the map evenly, whatever the demand."""

from functools import lru_cache

import numpy as np

from taxi_il.domains.taxi.world.grid import Grid

MAX_POSTS = 64


@lru_cache(maxsize=4)
def posts_of(grid: Grid) -> np.ndarray:
    """Each is the cell that brings the map's cells nearest to a post, given those before it: greedy k-medians.

    Stored weights are by post, so this choice is part of the checkpoint's format.
    """
    cells = grid.free_cells[:: -(-len(grid.free_cells) // (16 * MAX_POSTS))]
    # Squared, so that no corner is left far from all of them.
    distances = grid.distances(cells)[:, cells].astype(np.int64) ** 2
    nearest, posts = distances.max(0) + 1, []
    for _ in range(min(MAX_POSTS, len(cells))):
        posts.append(np.minimum(distances, nearest).sum(1).argmin())
        nearest = np.minimum(distances[posts[-1]], nearest)
    return cells[posts]
