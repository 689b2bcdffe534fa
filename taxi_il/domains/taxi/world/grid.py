"""A map's text, checked, and its geometry. Cells are numbered `row * width + col`.

`taxi_il.grid` is imported where it is used, since it brings torch and Numba, which drawing and `--help` do without.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taxi_il.domains.taxi.world import maps
from taxi_il.utils.errors import InputError, unknown

MAX_CELLS = 10_000
MOVES = {"south": (1, 0), "north": (-1, 0), "east": (0, 1), "west": (0, -1)}


@dataclass(frozen=True)
class Grid:
    rows: tuple[str, ...]

    @classmethod
    def named(cls, name: str) -> "Grid":
        if name.strip().upper() not in maps.__all__:
            raise unknown("map", name, maps.__all__)
        return cls.parse(getattr(maps, name.strip().upper()))

    @classmethod
    def parse(cls, lines: Sequence[str]) -> "Grid":
        """Check a map's lines. Blank lines, spaces around a line and letter case do not matter."""
        numbered = [(number, line.strip().upper()) for number, line in enumerate(lines, 1) if line.strip()]
        for number, line in numbered:
            if '"' in line or "'" in line:
                raise InputError(
                    f"line {number} has quotes, as in Python source; keep just the rows: no quotes, commas or brackets"
                )
        if len(numbered) < 3:
            raise InputError("a map needs a top border, at least one row and a bottom border")
        length = len(numbered[0][1])
        check_size(len(numbered) - 2, length // 2)
        _check_border(*numbered[0], length)
        for number, line in numbered[1:-1]:
            _check_row(number, line, length)
        _check_border(*numbered[-1], length)
        return cls(tuple(line for _, line in numbered))

    @classmethod
    def of_cells(cls, symbols: np.ndarray, walls: np.ndarray) -> "Grid":
        """Both are [height, width]. `walls` flags the cells that have one on their east side."""
        border = "+" + "-" * (2 * symbols.shape[1] - 1) + "+"
        cells_and_gaps = np.char.add(symbols, np.where(walls, "|", ":"))
        return cls((border, *("|" + "".join(row)[:-1] + "|" for row in cells_and_gaps), border))

    @property
    def height(self) -> int:
        return len(self.rows) - 2

    @property
    def width(self) -> int:
        return len(self.rows[0]) // 2

    @cached_property
    def symbols(self) -> np.ndarray:
        """Each cell's character: a space, X, F or G."""
        return np.array([symbol for row in self.rows[1:-1] for symbol in row[1::2]])

    @cached_property
    def free_cells(self) -> np.ndarray:
        return np.flatnonzero(self.symbols != "X")

    @cached_property
    def neighbours(self) -> np.ndarray:
        """[cells, moves]: where each move leads. A move into an obstacle leads to the cell itself."""
        from taxi_il.grid import neighbours_of

        walls = [[gap == "|" for gap in row[2::2]] for row in self.rows[1:-1]]
        return neighbours_of(self.symbols.reshape(self.height, -1) == "X", walls, MOVES.values())

    def free_cell(self, row: int, col: int) -> int:
        """The number of a cell that something is to stand on."""
        if not (0 <= row < self.height and 0 <= col < self.width) or self.rows[row + 1][2 * col + 1] == "X":
            raise InputError(f"({row}, {col}) is not a free cell of the {self.height}x{self.width} map")
        return row * self.width + col

    def distances(self, goals: np.ndarray | None = None) -> np.ndarray:
        """[goals, cells] of int16. By default every cell is a goal."""
        from taxi_il.grid import distances_to

        return distances_to(self.neighbours, goals)

    def steps_across(self) -> int:
        """To drive between the two cells that are furthest apart, and serve a stop there."""
        from taxi_il.grid import diameter

        return diameter(self.neighbours) + 1

    def check_connected(self) -> None:
        from taxi_il.grid import regions_of

        regions, (first, *others) = regions_of(self.neighbours), self.free_cells.tolist()
        if apart := [cell for cell in others if regions[cell] != regions[first]]:
            there, here = divmod(apart[0], self.width), divmod(first, self.width)
            raise InputError(f"the map's cell {there} cannot be reached from cell {here} (row, col)")


def check_size(height: int, width: int) -> None:
    if height * width > MAX_CELLS:
        raise InputError(f"the map has {height * width:,} cells; the limit is {MAX_CELLS:,}")


def _check_length(number: int, line: str, length: int) -> None:
    if len(line) != length:
        raise InputError(f"line {number} has {len(line)} characters, but the top border has {length}")


def _check_border(number: int, line: str, length: int) -> None:
    _check_length(number, line, length)
    if length < 3 or length % 2 == 0 or line != "+" + "-" * (length - 2) + "+":
        raise InputError(f"line {number} should be a border such as +---+, with an odd number of dashes")


def _check_row(number: int, line: str, length: int) -> None:
    _check_length(number, line, length)
    for column, symbol in enumerate(line):
        allowed = "|" if column in (0, length - 1) else " XFG" if column % 2 else ":|"
        if symbol not in allowed:
            raise InputError(f"line {number}, character {column + 1}: expected one of {list(allowed)}, not {symbol!r}")
