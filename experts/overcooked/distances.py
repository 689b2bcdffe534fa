"""How many steps it takes to walk to things, and to bring things to a pot or a hatch, if no cook is in the way."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from taxi_il.domains.overcooked.grid import COUNTER, FLOOR, Grid

_HANDOVER_STEPS = 2
"""What waiting for the other cook is taken to add to passing an item over a counter."""


class Distances:
    """An array of them has an entry for each pose, and then for an item that lies on each cell. Infinity is never."""

    def __init__(self, grid: Grid, inhabited: set[int]) -> None:
        self._grid, self.num_poses = grid, 4 * len(grid.terrain)
        self._walking = [
            (4 * cell + facing, 4 * (ahead if grid.terrain[ahead] == FLOOR else cell) + direction, 1)
            for cell in grid.cells(FLOOR)
            for facing in range(4)
            for direction, ahead in enumerate(grid.around(cell))
        ]
        self._facing: dict[int, list[int]] = {}
        for cell in grid.cells(FLOOR):
            for facing, ahead in enumerate(grid.around(cell)):
                self._facing.setdefault(ahead, []).append(4 * cell + facing)
        at_counters = [(pose, self.num_poses + cell) for cell in grid.cells(COUNTER) for pose in self._poses_at([cell])]
        self._taking = [(counter, pose, 1) for pose, counter in at_counters if pose // 4 in inhabited]
        self._passing = [(pose, counter, 1 + _HANDOVER_STEPS) for pose, counter in at_counters if grid.starts[1:]]

    def to_use(self, cells: list[int]) -> np.ndarray:
        """To walk to any of `cells`, and interact with it."""
        return self._to_goals(self._walking, dict.fromkeys(self._poses_at(cells), 1))

    def to_deliver(self, cells: list[int]) -> np.ndarray:
        """To get the item that is held, or that lies there, into any of `cells`."""
        return self._to_goals(self._walking + self._taking + self._passing, dict.fromkeys(self._poses_at(cells), 1))

    def to_fetch(self, supplies: list[int], delivery: np.ndarray) -> np.ndarray:
        """To take an item from any of `supplies`, and then make that delivery."""
        return self._to_goals(self._walking, {pose: 1 + delivery[pose] for pose in self._poses_at(supplies)})

    def _poses_at(self, cells: list[int]) -> list[int]:
        return [pose for cell in cells for pose in self._facing.get(cell, [])]

    def _to_goals(self, edges: list[tuple[int, int, int]], steps_left: dict[int, float]) -> np.ndarray:
        end = self.num_poses + len(self._grid.terrain)
        last_edges = [(pose, end, steps) for pose, steps in steps_left.items() if np.isfinite(steps)]
        origins, targets, steps = np.array([*edges, *last_edges]).T
        backwards = coo_array((steps, (targets.astype(np.int32), origins.astype(np.int32))), shape=(end + 1, end + 1))
        return dijkstra(backwards.tocsr(), indices=end)[:end]
