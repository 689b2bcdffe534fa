"""`kitchen` features: what one cook's observation says, without the terrain and the empty entries, one-hot.

They hold no distance and no advice. In order: the observer, the other cooks, each pot, and each counter within reach.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.overcooked.grid import MARKS
from taxi_il.domains.overcooked.items import IDLE, NOTHING, SOUP, kind_of, parts_of
from taxi_il.domains.overcooked.observation import (
    IDLE_ONIONS,
    LOOSE_DISH,
    LOOSE_ONION,
    LOOSE_TOMATO,
    NUM_PLANES,
    OBSERVER_FACING,
    OTHERS_FACING,
    SOUP_ONIONS,
    TIME_LEFT,
    facing_at,
    item_at,
)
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
    shape = (int(2 * cook + pots + counters),)
    return domain.reader(_read, shape, torch.uint8, device, from_observation=partial(_read_tensors, rules))


def _read_tensors(rules: Rules, rows: Tensor) -> Tensor:
    """`_read` for an exported file, which cannot hold compiled code."""
    planes = rows.float().unflatten(-1, (-1, NUM_PLANES))
    has_soup = planes[..., IDLE_ONIONS:TIME_LEFT].sum(-1, keepdim=True).clamp(max=1)
    items = torch.cat([planes[..., [LOOSE_ONION, LOOSE_TOMATO, LOOSE_DISH]], has_soup], -1)
    kinds = torch.cat([1 - items.sum(-1, keepdim=True), items], -1)
    floors = rules["floors"][: rules["num_floors"]]
    ahead = (floors[:, None] + rules["offsets"]).ravel()
    terrains = torch.tensor(np.eye(_TERRAINS, dtype=np.float32)[rules["terrain"][ahead]])
    parts = []
    for first in (OBSERVER_FACING, OTHERS_FACING):
        poses = planes[:, :, floors.tolist(), first : first + 4].flatten(2)[:, :, None]
        held, faced = kinds[:, :, floors.repeat(4).tolist()], kinds[:, :, ahead.tolist()]
        parts += [poses, poses @ held, poses @ faced, poses @ terrains]
    cells = rules["cell_of"].tolist()
    for cell in cells[rules["num_players"] : rules["first_counter"]]:
        pot = planes[:, :, cell, None]
        cooking = pot[..., SOUP_ONIONS:TIME_LEFT]
        counts = pot[..., IDLE_ONIONS:SOUP_ONIONS] + cooking - torch.arange(int(rules["largest_soup"]))[:, None]
        started = cooking.sum(-1, keepdim=True)
        parts += [counts, started, started * (pot[..., TIME_LEFT, None] <= torch.tensor(_TIME_STEPS))]
    parts += [items[:, :, cell] for cell in cells[rules["first_counter"] : rules["places_within_reach"]]]
    return torch.cat([part.flatten(2) for part in parts], -1) > 0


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
