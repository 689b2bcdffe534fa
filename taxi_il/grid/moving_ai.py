"""The `.map` and `.scen` files of the MovingAI benchmarks (https://movingai.com/benchmarks/formats.html)."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from taxi_il.grid.neighbours import neighbours_of, regions_of
from taxi_il.utils.errors import InputError, read_text, validating

MAX_SIDE = 1024
_PASSABLE, _BLOCKED = ".GSE", "@OTW"
"""`E` is a station in the maps of the League of Robot Runners."""
_HEADER_KEYS = ("TYPE", "HEIGHT", "WIDTH")
_NUMBER = re.compile(r"[0-9]{1,18}")
_SCENARIO_COLUMNS = "bucket, map, width, height, start x, start y, goal x, goal y, length"

Numbered = list[tuple[int, str]]


@dataclass(frozen=True, eq=False)
class MovingAiMap:
    symbols: np.ndarray
    """[height, width]: each cell's character, in upper case."""
    name: str | None = None
    """Its file's name without the suffix, which its scenarios repeat."""

    @property
    def blocked(self) -> np.ndarray:
        return np.isin(self.symbols, list(_BLOCKED))

    @classmethod
    def parse(cls, text: str, name: str | None = None) -> "MovingAiMap":
        """Blank lines, spaces around a line and letter case do not matter."""
        numbered = _numbered_lines(text.upper())
        sizes, rows = _read_header(numbered)
        (height_line, height), (width_line, width) = sizes["HEIGHT"], sizes["WIDTH"]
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
        parsed = cls(np.array([row for _, row in rows]).view("U1").reshape(height, width), name)
        if parsed.blocked.all():
            raise InputError(f"the map has no passable cell ({', '.join(_PASSABLE)})")
        return parsed


def read_map(path: str | Path) -> MovingAiMap:
    text = read_text(Path(path))
    with validating(path):
        return MovingAiMap.parse(text, Path(path).stem)


def read_scenario(path: str | Path, grid: MovingAiMap, num_agents: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """[agents] each: the cells of the starts and of the goals, from the first `num_agents` lines, or from all."""
    if num_agents is not None and num_agents < 1:
        raise InputError(f"num_agents should be 1 or more, not {num_agents}")
    text = read_text(Path(path))
    with validating(path):
        (number, version), *lines = _numbered_lines(text)
        if not re.fullmatch(r"version\s+1(\.0)?", version, re.IGNORECASE):
            raise InputError(f"line {number} should be `version 1`, not {version!r:.40}")
        if len(lines) < (num_agents or 1):
            raise InputError(f"it has {len(lines):,} agents, and needs {num_agents or 1:,} (num_agents)")
        blocked = grid.blocked
        regions, line_by_start, goals = regions_of(neighbours_of(blocked)), dict[int, int](), []
        for number, line in lines[:num_agents]:
            with validating(f"line {number}"):
                start, goal = _read_agent(line, grid.name, blocked)
                if regions[start] != regions[goal]:
                    raise InputError("the goal cannot be reached from the start")
                if start in line_by_start:
                    raise InputError(f"the start is also that of line {line_by_start[start]}")
            line_by_start[start] = number
            goals.append(goal)
    return np.array(list(line_by_start), np.int32), np.array(goals, np.int32)


def _numbered_lines(text: str) -> Numbered:
    numbered = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    if not numbered:
        raise InputError("it is empty")
    return numbered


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
            if len(values) != 1 or not _NUMBER.fullmatch(values[0]) or int(values[0]) == 0:
                raise InputError(f"line {number}: the {key.lower()} should be a whole number, 1 or more")
            if int(values[0]) > MAX_SIDE:
                raise InputError(f"line {number}: the {key.lower()} is {int(values[0]):,}; the limit is {MAX_SIDE:,}")
            sizes[key] = number, int(values[0])
    raise InputError(f"it ends at line {numbered[-1][0]}, without the line `map` and the rows")


def _read_agent(line: str, map_name: str | None, blocked: np.ndarray) -> tuple[int, int]:
    """The cells of its start and its goal. The map's name may have spaces in it, so columns count from the end."""
    columns = line.split()
    if len(columns) < 9 or not all(map(_NUMBER.fullmatch, columns[-7:-1])):
        raise InputError(f"expected {_SCENARIO_COLUMNS}, split by tabs and with whole coordinates, not {line!r:.80}")
    named = " ".join(columns[1:-7])
    width, height, start_x, start_y, goal_x, goal_y = map(int, columns[-7:-1])
    if (height, width) != blocked.shape:
        raise InputError(
            f"it is for {named}, {width} wide and {height} high, "
            f"but the map is {blocked.shape[1]} wide and {blocked.shape[0]} high"
        )
    # A Windows path splits at both kinds of slash.
    if map_name and PureWindowsPath(named.lower()).name.removesuffix(".map") != map_name.lower():
        raise InputError(f"it is for {named}, not {map_name}; if that is the same map, give its file that name")
    for role, x, y in (("start", start_x, start_y), ("goal", goal_x, goal_y)):
        if x >= width or y >= height or blocked[y, x]:
            raise InputError(f"the {role} (x {x}, y {y}) is not a free cell of the map")
    return start_y * width + start_x, goal_y * width + goal_x
