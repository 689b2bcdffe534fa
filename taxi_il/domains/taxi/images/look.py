"""The colours of image observations, and the picture of an empty map."""

import colorsys

import numpy as np

from taxi_il.domains.taxi.images.lattice import CELL_WIDTH
from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.domains.taxi.world.options import Options

WALL_WIDTH = 2
"""In each of the two cells that a wall parts."""

OWN_TAXI, ENGINE_OFF, SPENT_FUEL, OTHER_TAXI, DEAD_TAXI, FIRST_PASSENGER = range(6)
_TAXI_COLOURS = [(255, 224, 0), (255, 255, 176), (144, 96, 0), (0, 208, 255), (136, 136, 136)]
_ROAD, _LINE, _WALL = (40, 40, 48), (56, 56, 66), (255, 255, 255)
_GROUND = {" ": _ROAD, "X": _WALL, "F": (64, 112, 72), "G": (72, 80, 128)}
"""Stations are greyer than any passenger's colour, so that a mark shows on them."""
_GOLDEN_RATIO = 0.618034


def palette(options: Options, num_passengers: int) -> np.ndarray:
    """[colours, 3]: the taxis', then two for each passenger: its own, and a dim one.

    Passengers share one colour where nothing in the rules tells them apart, so that a network need not learn each.
    """
    named = any(taxi.specify_passenger_pickup for taxi in options.taxis)
    are_alike = options.pickup_only and not options.pickup_order and not named
    hues = [0.0 if are_alike else index * _GOLDEN_RATIO % 1 for index in range(num_passengers)]
    passengers = [colorsys.hsv_to_rgb(hue, 0.85, value) for hue in hues for value in (255, 140)]
    return np.array([*_TAXI_COLOURS, *passengers]).astype(np.uint8)


def empty_map(grid: Grid, cell_height: int) -> np.ndarray:
    """[pixel rows, pixel columns, 3]. A cell's pixels depend on no other cell, so a crop reveals nothing beyond it."""
    picture = np.empty((grid.height, cell_height, grid.width, CELL_WIDTH, 3), np.uint8)
    for row, col in np.ndindex(grid.height, grid.width):
        west, symbol, east = grid.rows[row + 1][2 * col : 2 * col + 3]
        cell = picture[row, :, col]
        cell[:] = _GROUND[symbol]
        if symbol == " ":
            cell[-1] = cell[:, -1] = _LINE
        if west == "|":
            cell[:, :WALL_WIDTH] = _WALL
        if east == "|":
            cell[:, -WALL_WIDTH:] = _WALL
    return picture.reshape(grid.height * cell_height, grid.width * CELL_WIDTH, 3)
