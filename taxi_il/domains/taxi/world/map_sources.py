"""The forms that `domain_map` can take."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from taxi_il.domains.taxi.world import maps
from taxi_il.domains.taxi.world.grid import MAX_CELLS, Grid, check_size
from taxi_il.utils.errors import InputError, read_text, validating


def read_map(value: Any, folder: Path = Path()) -> Grid:
    """From a map's name, its text or its lines in either format, or the path of its file from `folder`."""
    if isinstance(value, Grid):
        return value
    if hasattr(value, "domain_map"):  # an environment's map object
        return Grid.parse(["".join(row) for row in value.domain_map])
    if isinstance(value, list) and all(isinstance(row, str) for row in value):
        return _parse(value)
    if not isinstance(value, str):
        raise InputError("should be a map's name, the path of its file or a list of its rows")
    if "\n" in value:
        return _parse(value.splitlines())
    path = folder / value.strip()
    if value.strip().upper() in maps.__all__ or not (path.suffix or path.is_file()):
        return Grid.named(value)
    lines = read_text(path).splitlines()
    with validating(path):
        return _parse(lines)


def is_moving_ai(text: str) -> bool:
    return bool(re.match(r"\s*(type|height|width)\s+\w", text, re.IGNORECASE))


def _parse(lines: list[str]) -> Grid:
    # A file that the user opened and read may still begin with its BOM.
    lines = [line.removeprefix("\ufeff") for line in lines]
    text = "\n".join(lines)
    return _parse_moving_ai(text) if is_moving_ai(text) else Grid.parse(lines)


def _parse_moving_ai(text: str) -> Grid:
    """Only the largest connected region stays free, so that every start can be solved. Cells keep their places."""
    from taxi_il.grid import MovingAiMap, largest_region

    free = ~MovingAiMap.parse(text).blocked
    if (len(free) - 1) * (free.shape[1] - 1) <= MAX_CELLS < free.size and not (free[-1].any() or free[:, -1].any()):
        # Its outer wall alone puts the common 161x63 warehouse past the limit. Without these two sides, no cell moves.
        free = free[:-1, :-1]
    check_size(*free.shape)
    largest = largest_region(~free)
    if apart := (free & ~largest).sum():
        warnings.warn(
            f"{apart:,} of the map's {free.sum():,} passable cells cannot be reached from its largest region, "
            "so they count as blocked",
            stacklevel=2,
        )
    return Grid.of_cells(np.where(largest, " ", "X"), walls=np.zeros_like(free))
