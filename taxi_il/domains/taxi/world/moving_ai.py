"""The `.map` format of the MovingAI benchmarks (https://movingai.com/benchmarks/formats.html)."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from taxi_il.domains.taxi.world.grid import MAX_CELLS, Grid, check_size
from taxi_il.utils.errors import InputError

_PASSABLE, _BLOCKED = ".GS", "@OTW"
_HEADER_KEYS = ("TYPE", "HEIGHT", "WIDTH")

Numbered = list[tuple[int, str]]


def is_moving_ai(text: str) -> bool:
    return bool(re.match(r"\s*(type|height|width)\s+\w", text, re.IGNORECASE))


def parse_moving_ai(lines: Sequence[str]) -> Grid:
    """Only the largest connected region stays free, so that every start can be solved. Cells keep their places."""
    from scipy.ndimage import label

    numbered = [(number, line.strip().upper()) for number, line in enumerate(lines, 1) if line.strip()]
    free = _read_cells(numbered)
    regions, count = label(free)
    if not count:
        raise InputError(f"the map has no passable cell ({', '.join(_PASSABLE)})")
    largest = regions == np.bincount(regions[free]).argmax()
    if count > 1:
        warnings.warn(
            f"{(free & ~largest).sum():,} of the map's {free.sum():,} passable cells cannot be reached from its "
            "largest region, so they count as blocked",
            stacklevel=2,
        )
    return Grid.of_cells(np.where(largest, " ", "X"), walls=np.zeros_like(free))


def _read_cells(numbered: Numbered) -> np.ndarray:
    """[height, width]: which cells are passable."""
    sizes, rows = _read_header(numbered)
    (height_line, height), (width_line, width) = sizes["HEIGHT"], sizes["WIDTH"]
    if (height - 1) * (width - 1) > MAX_CELLS:
        check_size(height, width)
    for number, row in rows:
        if wrong := row.strip(_PASSABLE + _BLOCKED):
            raise InputError(
                f"line {number}, character {row.index(wrong[0]) + 1}: "
                f"expected one of {list(_PASSABLE + _BLOCKED)}, not {wrong[0]!r}"
            )
        if len(row) != width:
            raise InputError(f"line {number} has {len(row)} cells, but line {width_line} gives a width of {width}")
    if len(rows) != height:
        raise InputError(
            f"line {height_line} gives a height of {height}, but the map has {len(rows)} rows, "
            f"up to line {numbered[-1][0]}"
        )
    free = np.isin([list(row) for _, row in rows], list(_PASSABLE))
    if free.size > MAX_CELLS and not (free[-1].any() or free[:, -1].any()):
        # Its outer wall alone puts the common 161x63 warehouse past the limit. Without these two sides, no cell moves.
        return free[:-1, :-1]
    check_size(height, width)
    return free


def _read_header(numbered: Numbered) -> tuple[dict[str, tuple[int, int]], Numbered]:
    """The height and the width, each after the number of its line; and the lines that follow the header."""
    sizes: dict[str, tuple[int, int]] = {}
    for index, (number, line) in enumerate(numbered):
        key, *values = line.split()
        if line == "MAP":
            if missing := {"HEIGHT", "WIDTH"} - sizes.keys():
                raise InputError(
                    f"line {number} begins the map, but no line before it gives the {min(missing).lower()}"
                )
            return sizes, numbered[index + 1 :]
        if key not in _HEADER_KEYS:
            raise InputError(f"line {number} should begin with type, height, width or map")
        if key != "TYPE":
            if len(values) != 1 or not values[0].isdecimal() or int(values[0]) == 0:
                raise InputError(f"line {number}: the {key.lower()} should be a whole number, 1 or more")
            sizes[key] = number, int(values[0])
    raise InputError(f"it ends at line {numbered[-1][0]}, without the line `map` and the rows")
