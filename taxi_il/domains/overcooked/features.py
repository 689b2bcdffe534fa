"""`kitchen` features: what one cook's observation says, without the terrain and the empty entries, one-hot.

They hold no distance and no advice. In order: the observer, the other cooks, each pot, and each counter within reach.
"""

from typing import Any

import torch

from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.overcooked.grid import MARKS
from taxi_il.domains.overcooked.items import IDLE, NOTHING, SOUP, kind_of, parts_of
from taxi_il.domains.overcooked.observation import OBSERVER_FACING, OTHERS_FACING, facing_at, item_at
from taxi_il.domains.overcooked.rules import faced_cell, time_left
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules
from taxi_il.utils.hardware import CPU

NOTE = "kitchen features restate a cook's own observation one-hot, with what it faces. They hold no distance or plan."
_KINDS, _TERRAINS = SOUP + 1, len(MARKS)
_TIME_STEPS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 19, 24, 32, 48)
"""A cooking pot has a flag for each of these that its time left is within."""
_NUM_TIME_STEPS = len(_TIME_STEPS)


def kitchen_features(domain: Any, device: torch.device) -> Preprocessor:
    rules = domain.rules(CPU).numpy()[0]
    cook = 4 * rules["num_floors"] + 2 * _KINDS + _TERRAINS
    pots = (rules["first_counter"] - rules["num_players"]) * (2 * rules["largest_soup"] + 1 + _NUM_TIME_STEPS)
    counters = (rules["places_within_reach"] - rules["first_counter"]) * SOUP
    return domain.reader(_read, (int(2 * cook + pots + counters),), torch.uint8, device)


@compiled
def _read(rules: Rules, row: Array, out: Array) -> None:
    at = _read_cooks(rules, row, OBSERVER_FACING, out)
    at += _read_cooks(rules, row, OTHERS_FACING, out[at:])
    for pot in range(rules.num_players, rules.first_counter):
        at += _read_pot(rules, item_at(rules, row, rules.cell_of[pot]), out[at:])
    for counter in range(rules.first_counter, rules.places_within_reach):
        item = item_at(rules, row, rules.cell_of[counter])
        if item != NOTHING:
            out[at + kind_of(item) - 1] = 1
        at += SOUP


@compiled
def _read_cooks(rules: Rules, row: Array, facing_plane: int, out: Array) -> int:
    """Their poses, what they hold, and the item and the terrain that they face. Returns how many entries that takes."""
    held = 4 * rules.num_floors
    for floor in range(rules.num_floors):
        cell = rules.floors[floor]
        facing = facing_at(row, cell, facing_plane)
        if facing >= 0:
            ahead = faced_cell(rules, 4 * cell + facing)
            out[4 * floor + facing] = 1
            out[held + kind_of(item_at(rules, row, cell))] = 1
            out[held + _KINDS + kind_of(item_at(rules, row, ahead))] = 1
            out[held + 2 * _KINDS + rules.terrain[ahead]] = 1
    return held + 2 * _KINDS + _TERRAINS


@compiled
def _read_pot(rules: Rules, soup: int, out: Array) -> int:
    onions, tomatoes, tick = parts_of(soup)
    for count in range(rules.largest_soup):
        out[2 * count], out[2 * count + 1] = onions > count, tomatoes > count
    started = 2 * rules.largest_soup
    if tick != IDLE:
        out[started] = 1
        for index in range(_NUM_TIME_STEPS):
            out[started + 1 + index] = time_left(rules, soup) <= _TIME_STEPS[index]
    return started + 1 + _NUM_TIME_STEPS
