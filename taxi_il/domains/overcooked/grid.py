"""A kitchen's floor plan."""

from collections.abc import Sequence
from functools import cached_property

from taxi_il.utils.errors import InputError

MAX_SIDE, MAX_PLAYERS = 32, 9
MARKS = "PXOTDS "
POT, COUNTER, ONIONS, TOMATOES, DISHES, HATCH, FLOOR = range(len(MARKS))
"""In the order of the observation's planes."""
DIRECTIONS = ((0, -1), (0, 1), (1, 0), (-1, 0))
"""North, south, east and west, as steps in x and y."""

_DIGITS = "123456789"
_NEEDED = {"P": "pot (P)", "D": "dish supply (D)", "S": "serving hatch (S)", "OT": "onion or tomato supply (O or T)"}


class Grid:
    """Cell (x, y) has the number `x * height + y`, as in an observation. A pose is `4 * cell + facing`."""

    def __init__(self, rows: Sequence[str]) -> None:
        _check(rows)
        self.width, self.height = len(rows[0]), len(rows)
        marks = "".join(rows[y][x] for x in range(self.width) for y in range(self.height))
        self.terrain = [FLOOR if mark in _DIGITS else MARKS.index(mark) for mark in marks]
        self.starts = [marks.index(digit) for digit in _DIGITS if digit in marks]
        self.offsets = [dx * self.height + dy for dx, dy in DIRECTIONS]

    def cell(self, x: int, y: int) -> int:
        if not (0 <= x < self.width and 0 <= y < self.height):
            raise InputError(f"({x}, {y}) is outside the grid, which is {self.width} wide and {self.height} high")
        return x * self.height + y

    def position(self, cell: int) -> tuple[int, int]:
        return divmod(cell, self.height)

    def cells(self, terrain: int) -> list[int]:
        return [cell for cell, own in enumerate(self.terrain) if own == terrain]

    def around(self, floor: int) -> list[int]:
        return [floor + offset for offset in self.offsets]

    @cached_property
    def within_reach(self) -> set[int]:
        return {cell for floor in self.cells(FLOOR) for cell in self.around(floor)}

    @cached_property
    def surfaces(self) -> list[int]:
        """The cells that can hold an item: the pots, the counters beside a floor cell, and then the other counters."""
        return self.cells(POT) + sorted(self.cells(COUNTER), key=lambda cell: cell not in self.within_reach)

    def room_of(self, floor: int) -> set[int]:
        """The floor that can be walked to from there."""
        room, edge = {floor}, [floor]
        while edge:
            found = {cell for cell in self.around(edge.pop()) if self.terrain[cell] == FLOOR} - room
            room |= found
            edge += found
        return room


def rows_of(text: str) -> list[str]:
    return [row.strip() for row in text.splitlines() if row.strip()]


def _check(rows: Sequence[str]) -> None:
    if not rows:
        raise InputError("has no rows")
    width, text = len(rows[0]), "".join(rows)
    if max(width, len(rows)) > MAX_SIDE:
        raise InputError(f"is {width} cells wide and {len(rows)} high; the limit is {MAX_SIDE} each way")
    for y, row in enumerate(rows):
        where = f"row {y + 1} ({row!r:.40})"
        if len(row) != width:
            hint = "; blanks at a row's ends are dropped, so the rim cannot be floor" if len(row) < width else ""
            raise InputError(f"{where} has {len(row)} cells, but row 1 has {width}{hint}")
        for x, mark in enumerate(row):
            if mark not in MARKS + _DIGITS:
                raise InputError(f"{where} has the unknown mark {mark!r}; use X, P, O, T, D, S, 1 to 9 and spaces")
            if mark in f" {_DIGITS}" and (x in (0, width - 1) or y in (0, len(rows) - 1)):
                raise InputError(f"{where} has floor on the rim, in column {x + 1}; close it with a counter (X)")
            if mark in _DIGITS and text.index(mark) != y * width + x:
                raise InputError(f"{where} has a second start for player {mark}")
    players = max(1, sum(digit in text for digit in _DIGITS))
    if missing := [digit for digit in _DIGITS[:players] if digit not in text]:
        raise InputError(f"has no start {missing[0]}; number the players from 1 up, without a gap")
    for marks, name in _NEEDED.items():
        if not any(mark in text for mark in marks):
            raise InputError(f"has no {name}")
