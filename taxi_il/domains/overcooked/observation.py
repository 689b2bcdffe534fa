"""Overcooked-AI's lossless observation: [x, y, plane], flattened into a row."""

import numpy as np
from gymnasium import spaces
from torch import Tensor

from taxi_il.domains.overcooked.grid import Grid
from taxi_il.domains.overcooked.items import DISH, IDLE, NOTHING, ONE_TICK, ONION, SOUP, TOMATO, make_soup, parts_of
from taxi_il.domains.overcooked.rules import time_left
from taxi_il.domains.overcooked.settings import KitchenSettings
from taxi_il.domains.overcooked.states import MOST_TICKS_OVER
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World

OBSERVER, OTHERS, OBSERVER_FACING, OTHERS_FACING, TERRAIN = 0, 1, 2, 6, 10
IDLE_ONIONS, IDLE_TOMATOES, SOUP_ONIONS, SOUP_TOMATOES, TIME_LEFT, READY = range(16, 22)
LOOSE_DISH, LOOSE_ONION, LOOSE_TOMATO, URGENCY, NUM_PLANES = range(22, 27)
URGENT_STEPS = 40


def observation_space(settings: KitchenSettings, grid: Grid) -> spaces.Box:
    """In bytes, unless a soup cooks for longer than one holds."""
    low, high = (np.full((grid.width, grid.height, NUM_PLANES), bound) for bound in (0, 1))
    high[..., IDLE_ONIONS:TIME_LEFT] = settings.largest_soup
    longest = max(map(settings.time_of, settings.possible_recipes()))
    low[..., TIME_LEFT], high[..., TIME_LEFT] = -MOST_TICKS_OVER, longest
    return spaces.Box(low, high, dtype=np.int8 if longest <= np.iinfo(np.int8).max else np.int16)


def as_the_other_sees(rows: Tensor) -> Tensor:
    """In a kitchen of two."""
    own, others = range(OBSERVER_FACING, OTHERS_FACING), range(OTHERS_FACING, TERRAIN)
    planes = [OTHERS, OBSERVER, *others, *own, *range(TERRAIN, NUM_PLANES)]
    return rows.unflatten(-1, (-1, NUM_PLANES))[..., planes].flatten(-2)


@compiled
def observe(rules: Rules, world: World, rows: Array) -> None:
    for observer in range(rules.num_players):
        row = rows[observer]
        for entry in range(rules.num_cells * NUM_PLANES):
            row[entry] = rules.background[entry]
        if rules.step_limit - world.steps < URGENT_STEPS:
            for cell in range(rules.num_cells):
                _put(row, cell, URGENCY, 1)
        for player in range(rules.num_players):
            cell, facing = world.poses[player] >> 2, world.poses[player] & 3
            _put(row, cell, OBSERVER if player == observer else OTHERS, 1)
            _put(row, cell, (OBSERVER_FACING if player == observer else OTHERS_FACING) + facing, 1)
            _show(world.items[player], row, cell)
        for pot in range(rules.num_players, rules.first_counter):
            _show_pot(rules, world.items[pot], row, rules.cell_of[pot])
        for counter in range(rules.first_counter, rules.num_places):
            if counter < rules.places_within_reach or world.items[counter] != NOTHING:
                _show(world.items[counter], row, rules.cell_of[counter])


@compiled
def _put(row: Array, cell: int, plane: int, value: int) -> None:
    row[np.uint64(cell * NUM_PLANES + plane)] = value  # unsigned, or it would be checked for an index from the end


@compiled
def _show(item: int, row: Array, cell: int) -> None:
    if item < SOUP:
        # An empty place gets a 0, since a branch on that would be hard to predict.
        _put(row, cell, LOOSE_DISH + (item == ONION) + 2 * (item == TOMATO), item != NOTHING)
    else:
        onions, tomatoes, _ = parts_of(item)
        _put(row, cell, SOUP_ONIONS, onions)
        _put(row, cell, SOUP_TOMATOES, tomatoes)
        _put(row, cell, READY, 1)


@compiled
def _show_pot(rules: Rules, soup: int, row: Array, cell: int) -> None:
    onions, tomatoes, tick = parts_of(soup)
    has_started, left = tick != IDLE, time_left(rules, soup)
    _put(row, cell, SOUP_ONIONS if has_started else IDLE_ONIONS, onions)
    _put(row, cell, SOUP_TOMATOES if has_started else IDLE_TOMATOES, tomatoes)
    _put(row, cell, TIME_LEFT, left * has_started)
    _put(row, cell, READY, has_started & (left <= 0))


@compiled
def item_at(rules: Rules, row: Array, cell: int) -> int:
    """The item that a row shows in a cell. A ready soup is read as one that has just become ready."""
    planes = row[cell * NUM_PLANES :]
    if planes[IDLE_ONIONS] or planes[IDLE_TOMATOES]:
        return make_soup(int(planes[IDLE_ONIONS]), int(planes[IDLE_TOMATOES]), IDLE)
    if planes[SOUP_ONIONS] or planes[SOUP_TOMATOES]:
        soup = make_soup(int(planes[SOUP_ONIONS]), int(planes[SOUP_TOMATOES]), 0)
        return soup + ONE_TICK * max(time_left(rules, soup) - max(int(planes[TIME_LEFT]), 0), 0)
    return DISH if planes[LOOSE_DISH] else ONION if planes[LOOSE_ONION] else TOMATO if planes[LOOSE_TOMATO] else NOTHING


@compiled
def facing_at(row: Array, cell: int, first_plane: int) -> int:
    """Of the player whom the four planes from `first_plane` show in a cell, or -1 if they show none."""
    for facing in range(4):
        if row[cell * NUM_PLANES + first_plane + facing]:
            return facing
    return -1
