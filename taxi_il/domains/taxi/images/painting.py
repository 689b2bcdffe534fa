"""The two kernels that draw images: one copies the empty map a line at a time, and one adds what stands on it."""

from typing import NamedTuple

import numpy as np

from taxi_il.domains.taxi.features.view import read_views
from taxi_il.domains.taxi.images.lattice import CELL_WIDTH, Lattice
from taxi_il.domains.taxi.images.look import (
    DEAD_TAXI,
    ENGINE_OFF,
    FIRST_PASSENGER,
    OTHER_TAXI,
    OWN_TAXI,
    SPENT_FUEL,
    WALL_WIDTH,
)
from taxi_il.domains.taxi.sim.records import NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.rules import has_arrived, is_waiting
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array, Rules, World

_CELL_BYTES = 3 * CELL_WIDTH
_INNER_WIDTH = CELL_WIDTH - 2 * WALL_WIDTH


class Canvas(NamedTuple):
    """Images to fill, and what to fill them with."""

    images: Array
    """[envs, taxis, height, 3 * width], for the taxis from `first_taxi` on. Only the lattice is drawn."""
    is_wanted: Array
    """[envs]: the other worlds' images are left as they are."""
    first_taxi: int
    lattice: Lattice
    follows_taxi: bool
    empty_maps: Array
    """[variants, pixel rows, 3 * pixel columns]"""
    palettes: Array
    """[variants, colours, 3]"""


@compiled
def _corner(canvas: Canvas, row: int, col: int) -> tuple[int, int]:
    """The map's cell at the lattice's top left, for a taxi at (`row`, `col`)."""
    if canvas.follows_taxi:
        return row - canvas.lattice.rows // 2, col - canvas.lattice.cols // 2
    return 0, 0


@Kernel
@compiled
def paint_map_line(index: int, obs: Array, canvas: Canvas) -> None:
    """`index` counts the lattice's lines in all images, which gives a GPU enough threads."""
    lattice, taxis = canvas.lattice, canvas.images.shape[1]
    lines = lattice.rows * lattice.cell_height
    env = np.int64(index) // (taxis * lines)
    if not canvas.is_wanted[env]:
        return
    taxi, y = np.int64(index) // lines - env * taxis, np.int64(index) % lines
    line, seen = canvas.images[env, taxi, lattice.top + y], obs[env, canvas.first_taxi + taxi]
    variants, map_height, map_bytes = canvas.empty_maps.shape
    top, left = _corner(canvas, seen[0], seen[1])
    # Indices are unsigned, since a check for one from the end would keep these loops from being vectorised.
    if canvas.follows_taxi:
        for byte in range(len(line)):
            line[np.uint64(byte)] = 0
    map_y = y + top * lattice.cell_height
    if 0 <= map_y < map_height:
        source = canvas.empty_maps[obs[env, 0, obs.shape[2] - 1] if variants > 1 else 0, map_y]
        first, stop = max(left * _CELL_BYTES, 0), min((left + lattice.cols) * _CELL_BYTES, map_bytes)
        to = first + 3 * lattice.left - left * _CELL_BYTES
        for byte in range(stop - first):
            line[np.uint64(to) + np.uint64(byte)] = source[np.uint64(first) + np.uint64(byte)]


@compiled
def _fill(
    rules: Rules, world: World, taxi: int, canvas: Canvas, image: Array, cell: int, box: tuple[int, ...], colour: int
) -> None:
    """Colour a part of a cell, if it is in view. `box` is the cell's half, and two distances from its west wall."""
    if cell == NOWHERE:
        return
    lattice, own, (half, start, stop) = canvas.lattice, rules.cells[world.taxis[taxi].cell], box
    top, left = _corner(canvas, own.row, own.col)
    row, col = rules.cells[cell].row - top, rules.cells[cell].col - left
    if 0 <= row < lattice.rows and 0 <= col < lattice.cols:
        shade = canvas.palettes[world.variant, colour]
        red, green, blue = shade[0], shade[1], shade[2]
        first_y = lattice.top + (2 * row + half) * lattice.cell_height // 2
        first_x = lattice.left + col * CELL_WIDTH + WALL_WIDTH
        for y in range(first_y, first_y + lattice.cell_height // 2):
            for x in range(first_x + start, first_x + stop):
                image[y, 3 * x], image[y, 3 * x + 1], image[y, 3 * x + 2] = red, green, blue


@compiled
def _paint_passengers(rules: Rules, world: World, taxi: int, canvas: Canvas, image: Array) -> None:
    """Of several in one place the lowest id shows, but the destination of the taxi's own rider comes first."""
    lower_left, lower_right = (1, 0, _INNER_WIDTH // 2), (1, _INNER_WIDTH // 2, _INNER_WIDTH)
    for riders_turn in range(2):
        for number in range(rules.num_passengers - 1, -1, -1):
            passenger, colour = world.passengers[number], FIRST_PASSENGER + 2 * number
            if (passenger.carrier == taxi) != (riders_turn == 1):
                continue
            if is_waiting(passenger):
                _fill(rules, world, taxi, canvas, image, passenger.cell, lower_left, colour)
            if not rules.pickup_only and not has_arrived(passenger):
                _fill(rules, world, taxi, canvas, image, passenger.destination, lower_right, colour + 1 - riders_turn)


@compiled
def _paint_taxis(rules: Rules, world: World, taxi: int, canvas: Canvas, image: Array) -> None:
    for number in range(rules.num_taxis):
        other = world.taxis[number]
        if number != taxi and not (other.dead and rules.clear_dead_taxis):
            colour = DEAD_TAXI if other.dead else OTHER_TAXI
            _fill(rules, world, taxi, canvas, image, other.cell, (0, 0, _INNER_WIDTH), colour)
    own, tank = world.taxis[taxi], rules.taxis[taxi].max_fuel
    gauge = _INNER_WIDTH if own.dead or tank == UNLIMITED else (_INNER_WIDTH * own.fuel + tank - 1) // tank
    colour = DEAD_TAXI if own.dead else OWN_TAXI if own.engine_on else ENGINE_OFF
    _fill(rules, world, taxi, canvas, image, own.cell, (0, 0, gauge), colour)
    _fill(rules, world, taxi, canvas, image, own.cell, (0, gauge, _INNER_WIDTH), SPENT_FUEL)


@Kernel
@compiled
def paint_contents(index: int, variants: Array, worlds: Array, obs: Array, canvas: Canvas) -> None:
    if canvas.is_wanted[index]:
        world = worlds[index]
        rules = read_views(variants, world, obs[index])
        for nth in range(canvas.images.shape[1]):
            _paint_passengers(rules, world, canvas.first_taxi + nth, canvas, canvas.images[index, nth])
            _paint_taxis(rules, world, canvas.first_taxi + nth, canvas, canvas.images[index, nth])
