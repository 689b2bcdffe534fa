"""The records that the kernels work on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from taxi_il.domains.overcooked.grid import FLOOR, MAX_PLAYERS, MAX_SIDE, POT, Grid
from taxi_il.domains.overcooked.items import NUM_RECIPES
from taxi_il.domains.overcooked.observation import NUM_PLANES, TERRAIN
from taxi_il.domains.overcooked.settings import KitchenSettings
from taxi_il.domains.overcooked.states import State
from taxi_il.sim.records import record

_CAPACITIES = (128, MAX_SIDE**2)
"""Tables are padded to one of these numbers of cells, so that kitchens share their compiled kernels."""


def world_fields(grid: Grid) -> np.dtype:
    """`actions`, `sparse` and `shaped` are each player's own, in the latest step."""
    each_player = (MAX_PLAYERS,)
    return record(
        flags="is_arranged",
        sparse=("f8", each_player),
        shaped=("f8", each_player),
        actions=("i4", each_player),
        poses=("i4", each_player),
        items=("i4", (_capacity(grid),)),
    )


def tables(settings: KitchenSettings, grid: Grid, first: State) -> dict[str, Any]:
    def padded(values: Iterable[int], length: int = _capacity(grid)) -> np.ndarray:
        table = np.fromiter(values, np.int32)
        return np.pad(table, (0, length - len(table)))

    players, payments = len(grid.starts), settings.payments()
    places = {cell: place for place, cell in enumerate(grid.surfaces, start=players)}
    background = np.zeros((_capacity(grid), NUM_PLANES), np.int8)
    for cell, terrain in enumerate(grid.terrain):
        background[cell, TERRAIN + terrain] = terrain != FLOOR
    recipes, pots = settings.possible_recipes(), len(grid.cells(POT))
    return {
        "num_cells": len(grid.terrain),
        "num_floors": len(grid.cells(FLOOR)),
        "num_places": players + len(places),
        "first_counter": players + pots,
        "places_within_reach": players + pots + len(grid.within_reach & set(grid.surfaces[pots:])),
        "offsets": np.array(grid.offsets, np.int32),
        "terrain": padded(grid.terrain),
        "floors": padded(grid.cells(FLOOR)),
        "place_at": padded(places.get(cell, 0) for cell in range(len(grid.terrain))),
        "cell_of": padded([0] * players + grid.surfaces),
        "first_poses": padded(first.poses, MAX_PLAYERS),
        "first_items": padded(first.items),
        "first_step": settings.start_state.timestep if settings.start_state else 0,
        "payment": np.array([payments.get(recipe, 0) for recipe in range(NUM_RECIPES)], np.float64),
        "time_to_cook": np.array([settings.time_of(own) * (own in recipes) for own in range(NUM_RECIPES)], np.int32),
        "placement_reward": float(settings.shaping.PLACEMENT_IN_POT_REW),
        "dish_reward": float(settings.shaping.DISH_PICKUP_REWARD),
        "soup_reward": float(settings.shaping.SOUP_PICKUP_REWARD),
        "pot_size": settings.max_num_ingredients,
        "largest_soup": settings.largest_soup,
        "old_dynamics": settings.old_dynamics,
        "random_start_positions": settings.random_start_positions,
        "random_start_items": float(settings.random_start_items),
        "action_noise": float(settings.action_noise),
        "step_limit": settings.step_limit,
        "background": background.ravel(),
    }


def _capacity(grid: Grid) -> int:
    """There are never more places than cells, since each player stands on a cell that is not a surface."""
    return next(capacity for capacity in _CAPACITIES if len(grid.terrain) <= capacity)
