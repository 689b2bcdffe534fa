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
        for entry in range(len(row)):
            row[entry] = rules.background[entry]
        if rules.step_limit - world.steps < URGENT_STEPS:
            for cell in range(rules.num_cells):
                row[cell * NUM_PLANES + URGENCY] = 1
        for player in range(rules.num_players):
            at, facing = world.poses[player] // 4 * NUM_PLANES, world.poses[player] % 4
            row[at + (OBSERVER if player == observer else OTHERS)] = 1
            row[at + (OBSERVER_FACING if player == observer else OTHERS_FACING) + facing] = 1
    for place in range(rules.num_places):
        if world.items[place] != NOTHING:
            cell = world.poses[place] // 4 if place < rules.num_players else rules.cell_of[place]
            in_pot = rules.num_players <= place < rules.first_counter
            for observer in range(rules.num_players):
                _show(rules, world.items[place], in_pot, rows[observer, cell * NUM_PLANES :])


@compiled
def _show(rules: Rules, item: int, in_pot: bool, planes: Array) -> None:
    onions, tomatoes, tick = parts_of(item)
    if item < SOUP:
        planes[LOOSE_DISH if item == DISH else LOOSE_ONION if item == ONION else LOOSE_TOMATO] = 1
    elif tick == IDLE:
        planes[IDLE_ONIONS], planes[IDLE_TOMATOES] = onions, tomatoes
    else:
        planes[SOUP_ONIONS], planes[SOUP_TOMATOES] = onions, tomatoes
        planes[TIME_LEFT], planes[READY] = time_left(rules, item) if in_pot else 0, time_left(rules, item) <= 0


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
