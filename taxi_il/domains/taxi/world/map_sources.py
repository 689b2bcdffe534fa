"""The forms that `domain_map` can take."""

from pathlib import Path
from typing import Any

from taxi_il.domains.taxi.world import maps
from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.domains.taxi.world.moving_ai import is_moving_ai, parse_moving_ai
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


def _parse(lines: list[str]) -> Grid:
    # A file that the user opened and read may still begin with its BOM.
    lines = [line.removeprefix("\ufeff") for line in lines]
    return parse_moving_ai(lines) if is_moving_ai("\n".join(lines)) else Grid.parse(lines)
