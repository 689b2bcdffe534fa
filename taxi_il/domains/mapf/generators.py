"""Random maps, mazes and warehouses. `RandomState` never changes its numbers, so a stored task keeps its maps."""

from functools import lru_cache

import numpy as np
from numpy.random import RandomState

from taxi_il.domains.mapf.maps import BLOCKED, text_of
from taxi_il.grid import MOVES

_ATTEMPTS_PER_MAP = 8


def _random(chance: RandomState, size: int | None, density: float | None) -> np.ndarray:
    shape = (size, size) if size else tuple(chance.randint(17, 22, 2))
    return np.where(chance.rand(*shape) < (chance.uniform(0.1, 0.3) if density is None else density), BLOCKED, ".")


def _maze(chance: RandomState, size: int | None, density: float | None) -> np.ndarray:
    """Walls grow from post to post, where posts are the cells of odd row and column. They never close a room."""
    height, width = (size, size) if size else 17 + 2 * chance.randint(3, size=2)
    walls = np.zeros((height, width), bool)
    wanted = walls.size * (chance.triangular(0.05, 0.37, 0.39) if density is None else density)
    built, posts = 0, [(row, col) for row in range(1, height - 1, 2) for col in range(1, width - 1, 2)]
    for index in chance.permutation(len(posts)):
        row, col = posts[index]
        if built >= wanted or walls[row, col]:
            continue
        walls[row, col], built, heading = True, built + 1, chance.randint(4)
        for _ in range(chance.randint(2, 12)):
            heading = heading if chance.rand() < 0.5 else chance.randint(4)
            down, right = MOVES[heading]
            next_row, next_col = row + 2 * down, col + 2 * right
            if not (0 < next_row < height - 1 and 0 < next_col < width - 1):
                if chance.rand() < 0.5:  # it joins the rim and ends, since a second joint would cut the map in two
                    walls[row + down, col + right], built = True, built + 1
                    break
            elif not walls[next_row, next_col]:
                walls[row + down, col + right] = walls[next_row, next_col] = True
                row, col, built = next_row, next_col, built + 2
    return np.where(walls, BLOCKED, ".")


def _warehouse(chance: RandomState, size: int | None, density: float | None) -> np.ndarray:
    """Rows of shelves, with goals along both sides of each. Robots start at the two ends."""
    floor = max(size - 15, 4) if size else chance.randint(28, 38)
    shelf = min(chance.randint(7, 14), floor - 1)
    blocks, rows = max(round(floor / (shelf + 1)), 1), max((size - 1) // 4, 1) if size else chance.randint(7, 10)
    aisle, beside, shelves = ("!@@!@@!" + f"{symbol * shelf}!" * blocks + "@@!@@!" for symbol in "!$#")
    return np.array([list(row) for row in [aisle, *[beside, shelves, beside, aisle] * rows]])


GENERATORS = {"random": _random, "mazes": _maze, "warehouse": _warehouse}


@lru_cache(maxsize=8)
def generated(generator: str, count: int, size: int | None, density: float | None, seed: int) -> tuple[str, ...]:
    """No two are alike, so there are fewer than `count` if the generator runs out."""
    chance, maps = RandomState(seed), dict[str, None]()
    for _ in range(_ATTEMPTS_PER_MAP * count):
        if len(maps) < count:
            maps[text_of(GENERATORS[generator](chance, size, density))] = None
    return tuple(maps)
