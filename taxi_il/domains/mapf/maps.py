"""Users' maps, and the one form in which a task keeps them: text in POGEMA's symbols, a line for each row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from taxi_il.grid.moving_ai import MAX_SIDE, MovingAiMap, read_map, read_scenario
from taxi_il.utils.errors import InputError, read_text, unknown, validating

BLOCKED, STARTS, GOALS, SYMBOLS = "#", ".@", ".$", ".#!@$"
MOVING_AI_SUFFIX, SET_SUFFIXES = ".map", (".yaml", ".yml")
_SET_FORM = "expected each map's name, a colon and a |, and its rows indented below"


def checked_map(given: str | Sequence[str]) -> str:
    """From one text or a list of rows. Spaces and blank lines do not matter."""
    if not (isinstance(given, str) or (isinstance(given, Sequence) and all(isinstance(row, str) for row in given))):
        raise InputError(f"a map should be rows of text, not {given!r:.60}")
    lines = (given if isinstance(given, str) else "\n".join(given)).removeprefix("\ufeff").splitlines()
    rows = ["".join(line.split()) for line in lines if line.strip()]
    if not rows:
        raise InputError("the map is empty")
    if max(len(rows), len(rows[0])) > MAX_SIDE:
        raise InputError(f"the map is {len(rows):,} by {len(rows[0]):,}; the limit is {MAX_SIDE:,} a side")
    for number, row in enumerate(rows, 1):
        if wrong := row.strip(SYMBOLS):
            raise InputError(f"row {number} of the map has {wrong[0]!r}; the symbols are {' '.join(SYMBOLS)}")
        if len(row) != len(rows[0]):
            raise InputError(f"row {number} of the map has {len(row)} cells, but the first has {len(rows[0])}")
    return "\n".join(rows)


def symbols_of(text: str) -> np.ndarray:
    """[height, width] of characters."""
    rows = text.split("\n")
    return np.array(rows).view("U1").reshape(len(rows), -1)


def text_of(symbols: np.ndarray) -> str:
    return "\n".join(map("".join, symbols.tolist()))


def with_files_read(keys: dict[str, Any], folder: Path = Path()) -> dict[str, Any]:
    """A task's keys, with `maps` and `start` in place of `map`, `map_name` and `scenario`."""
    keys = dict(keys)
    source, name, scenario = (keys.pop(key, None) for key in ("map", "map_name", "scenario"))
    if source is None:
        if name or scenario:
            raise InputError(f"{'map_name' if name else 'scenario'} needs a map")
        return keys
    if "maps" in keys or (scenario and "start" in keys):
        raise InputError("give map or maps, not both" if "maps" in keys else "give scenario or start, not both")
    # No map has a letter in it, and every file's name has one.
    is_name = isinstance(source, str) and "\n" not in source and any(map(str.isalpha, source))
    path = folder / source if is_name or isinstance(source, Path) else None
    grid = read_map(path) if path and path.suffix.lower() == MOVING_AI_SUFFIX else None
    if path and path.suffix.lower() in SET_SUFFIXES:
        named = _read_set(path)
        if name is not None and str(name) not in named:
            raise unknown("map_name", name, named)
        maps = list(named.values()) if name is None else [named[str(name)]]
    elif name is not None:
        raise InputError("map_name chooses among the maps of a YAML file, and map is not one")
    elif grid:
        maps = [_from_moving_ai(grid)]
    else:
        with validating(path):
            maps = [checked_map(read_text(path) if path else source)]
    if scenario:
        if len(maps) > 1:
            raise InputError("a scenario is for one map; choose it with map_name")
        grid = grid or MovingAiMap(np.where(symbols_of(maps[0]) == BLOCKED, "@", "."))
        count = keys.get("num_agents")
        cells = read_scenario(folder / str(scenario), grid, count if isinstance(count, int) else None)
        starts, goals = (np.stack(np.divmod(own, grid.symbols.shape[1]), -1) for own in cells)
        keys["start"] = {"agents": starts.tolist(), "goals": goals[:, None].tolist()}
    return keys | {"maps": maps}


def _read_set(path: Path) -> dict[str, str]:
    """From YAML's nodes, since its values hide a repeated name, and rows that were joined for want of a |."""
    text, maps = read_text(path), dict[str, str]()
    with validating(path):
        try:
            root = yaml.compose(text, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise InputError(f"not valid YAML: {' '.join(str(error).split())}; {_SET_FORM}") from None
        if not (isinstance(root, yaml.MappingNode) and root.value):
            raise InputError(_SET_FORM)
        for key, rows in root.value:
            with validating(f"line {key.start_mark.line + 1}"):
                if getattr(rows, "style", None) in (None, ">"):
                    raise InputError(_SET_FORM)
                if (name := str(key.value)) in maps:
                    raise InputError(f"there is already a map called {name!r}")
                maps[name] = checked_map(rows.value)
    return maps


def _from_moving_ai(grid: MovingAiMap) -> str:
    """In the maps of the League of Robot Runners, goals are the stations and the shelves."""
    is_goal = np.isin(grid.symbols, ["E", "S"]) | ~(grid.symbols == "E").any()
    return text_of(np.where(grid.blocked, BLOCKED, np.where(is_goal, ".", "@")))
