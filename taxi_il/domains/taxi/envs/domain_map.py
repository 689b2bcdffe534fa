"""A map as the object that multi-taxi's `domain_map` attribute is."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from taxi_il.domains.taxi.world.enums import FuelType
from taxi_il.domains.taxi.world.grid import MOVES, Grid
from taxi_il.utils.errors import InputError
from taxi_il.utils.validation import plain


class Location(NamedTuple):
    row: int
    col: int

    def next_row(self) -> "Location":
        return Location(self.row + 1, self.col)

    def prev_row(self) -> "Location":
        return Location(self.row - 1, self.col)

    def next_col(self) -> "Location":
        return Location(self.row, self.col + 1)

    def prev_col(self) -> "Location":
        return Location(self.row, self.col - 1)

    def adjacent(self) -> list["Location"]:
        """South, north, east and west, whether or not the map has them."""
        return [Location(self.row + down, self.col + right) for down, right in MOVES.values()]


class FuelStation(NamedTuple):
    location: Location
    fuel_type: FuelType


class DomainMap:
    """Indexing it reads the map's text, borders and gaps included. A location is a cell's (row, col)."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.map_height, self.map_width = grid.height, grid.width
        self.num_locations, self.num_free_locations = len(grid.symbols), len(grid.free_cells)

    @cached_property
    def domain_map(self) -> np.ndarray:
        """The text's characters, [lines, columns]."""
        characters = np.array([list(row) for row in self._grid.rows], object)
        characters.flags.writeable = False
        return characters

    def location_to_domain_map_idx(self, row: int, col: int) -> tuple[int, int]:
        return row + 1, 2 * col + 1

    def iter_locations(self) -> Iterator[Location]:
        return map(Location._make, np.ndindex(self.map_height, self.map_width))

    def iter_free_locations(self) -> Iterator[Location]:
        return (Location(*divmod(cell, self.map_width)) for cell in self._grid.free_cells.tolist())

    def sample_free_locations(self, n: int, distinct: bool = True, rng: Any = np.random) -> np.ndarray:
        """[n, 2]"""
        if distinct and n > self.num_free_locations:
            raise InputError(f"the map has {self.num_free_locations} free cells, too few for {n} distinct ones")
        return np.stack(np.divmod(rng.choice(self._grid.free_cells, n, replace=not distinct), self.map_width), axis=1)

    def get_map_value_at_location(self, location: tuple[int, int]) -> str:
        return self[self.location_to_domain_map_idx(*location)]

    def hit_obstacle(self, transition_start: tuple[int, int], transition_end: tuple[int, int]) -> bool:
        """Whether a wall, a blocked cell or the border stops a move from a free cell to one beside it."""
        cell, targets = self._grid.free_cell(*transition_start), Location(*transition_start).adjacent()
        end = Location(*transition_end)
        return end in targets and bool(self._grid.neighbours[cell, targets.index(end)] == cell)

    def fuel_station_at_location(self, location: tuple[int, int]) -> FuelStation | None:
        symbol = self.get_map_value_at_location(location)
        return next((FuelStation(Location(*location), fuel) for fuel in FuelType if fuel.value == symbol), None)

    def at_fuel_station(self, location: tuple[int, int], fuel_type: FuelType) -> bool:
        return self.get_map_value_at_location(location) == plain(fuel_type)

    def __getitem__(self, index: Any) -> Any:
        return self.domain_map[index]

    def __str__(self) -> str:
        return "\n".join(self._grid.rows)
