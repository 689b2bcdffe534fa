"""The tables by which the search judges a kitchen's state.

The unit is one errand: an ingredient put in a pot, a pot started, a soup put on a dish, or a soup served. An errand
that is n steps from done counts as `discount ** n` of one.
"""

from typing import NamedTuple

import numpy as np
import torch

from experts.overcooked.distances import Distances
from taxi_il.domains.overcooked.domain import Overcooked
from taxi_il.domains.overcooked.grid import DISHES, HATCH, ONIONS, POT, TOMATOES
from taxi_il.domains.overcooked.items import DISH, NUM_RECIPES, ONION, SOUP, TOMATO, ingredients_in
from taxi_il.domains.overcooked.settings import OLD_DYNAMICS_SIZE
from taxi_il.sim.records import Array

SERVING_ERRANDS = 2
"""From a ready pot: a dish, and the hatch."""
STEPS_PER_INGREDIENT = 3
"""A guess at how long a pot takes to fill, for the time when it will need a dish."""
_SUPPLY_OF = {ONION: ONIONS, TOMATO: TOMATOES, DISH: DISHES}
_MOST_FOR_OTHER_ORDERS = 0.9
"""Of the errands that they take, so that the search keeps to its aim."""


class Strategy(NamedTuple):
    recipe: int
    """The order to aim for."""
    discount: float
    tick: float
    """What a step of cooking counts for."""
    foresight: float
    """What an ingredient counts for while its pot still holds the soup before."""
    haste: float
    """The weight of each earlier step's score. Without it, a search that is redone at every step could put work off."""


class Guide(NamedTuple):
    """The first six hold `discount ** steps`."""

    to_pot: Array
    """[pots, poses + cells]: for a held item, and for one on a counter."""
    to_hatch: Array
    """[poses + cells]"""
    fetching: Array
    """[pots, kinds, poses]: for an empty hand that takes that kind from a supply, and brings it to the pot."""
    from_supply: Array
    """[pots, kinds]: the same for a cook who stands at the best supply."""
    to_place: Array
    """[places, poses]: for walking to a pot or a counter and using it."""
    waiting: Array
    """[steps]"""
    worth: Array
    """[recipes]: of a served soup."""
    idle_worth: Array
    """[recipes]: of a pot with these contents."""
    missing: Array
    """[recipes, kinds]: the onions and tomatoes that these contents lack, for the best soup that they can become."""
    cook_time: Array
    """[recipes]: of that soup."""
    tick: float
    foresight: float
    haste: float


class Steps(NamedTuple):
    """As in `Guide`, in steps."""

    to_pot: np.ndarray
    to_hatch: np.ndarray
    fetching: np.ndarray
    from_supply: np.ndarray
    to_place: np.ndarray


def steps_in(kitchen: Overcooked) -> Steps:
    grid = kitchen.grid
    distances, pots = Distances(grid, kitchen.reach.floor), grid.cells(POT)
    to_pot = np.array([distances.to_deliver([pot] if pot in kitchen.reach.recipes else []) for pot in pots])
    fetching = np.full((len(pots), SOUP, distances.num_poses), np.inf)
    for pot, delivery in enumerate(to_pot):
        for kind, supply in _SUPPLY_OF.items():
            fetching[pot, kind] = distances.to_fetch(grid.cells(supply), delivery)[: distances.num_poses]
    to_place = np.full((kitchen.num_players + len(grid.surfaces), distances.num_poses), np.inf)
    for place, cell in enumerate(grid.surfaces, start=kitchen.num_players):
        if cell in grid.within_reach:
            to_place[place] = distances.to_use([cell])[: distances.num_poses]
    return Steps(to_pot, distances.to_deliver(grid.cells(HATCH)), fetching, fetching.min(-1), to_place)


def guide_for(kitchen: Overcooked, steps: Steps, strategy: Strategy) -> Guide:
    settings, cookable = kitchen.settings, kitchen.reach.cookable
    payments, recipes = settings.payments(), settings.possible_recipes()
    is_supplied = np.any([(0, 0), *map(ingredients_in, cookable)], axis=0)

    def errands(recipe: int) -> float:
        filling = sum(ingredients_in(recipe)) + (not settings.old_dynamics)
        return filling + strategy.tick * settings.time_of(recipe) + SERVING_ERRANDS

    def can_become(contents: int, recipe: int) -> bool:
        """A start may put in a pot what the kitchen does not supply, so only what is missing must be at hand."""
        lacking, size = np.subtract(ingredients_in(recipe), ingredients_in(contents)), sum(ingredients_in(recipe))
        fits = size <= settings.max_num_ingredients or recipe == contents
        starts = size == OLD_DYNAMICS_SIZE or not settings.old_dynamics
        return bool(fits and starts and ((lacking == 0) | (lacking > 0) & is_supplied).all())

    worth, idle_worth = np.zeros((2, NUM_RECIPES))
    missing, cook_time = np.zeros((NUM_RECIPES, SOUP), np.int64), np.zeros(NUM_RECIPES, np.int64)
    for recipe, payment in payments.items():
        in_proportion = errands(strategy.recipe) * payment / payments[strategy.recipe]
        worth[recipe] = min(in_proportion, _MOST_FOR_OTHER_ORDERS * errands(recipe))
    worth[strategy.recipe] = errands(strategy.recipe)
    for contents in (0, *recipes):
        onions, tomatoes = ingredients_in(contents)
        options = [recipe for recipe in recipes if can_become(contents, recipe)]
        best = max(options, key=lambda recipe: worth[recipe] - errands(recipe), default=contents)
        idle_worth[contents] = worth[best] - errands(best) + onions + tomatoes
        missing[contents, ONION : TOMATO + 1] = np.subtract(ingredients_in(best), (onions, tomatoes))
        cook_time[contents] = settings.time_of(best)
    waits = np.arange(max(map(settings.time_of, recipes)) + STEPS_PER_INGREDIENT * settings.largest_soup + 3)
    # Rounded, so that ties fall the same way whichever library takes the powers.
    discounted = ((strategy.discount**own).astype(np.float32).astype(np.float64) for own in (*steps, waits))
    tables = map(torch.from_numpy, (*discounted, worth, idle_worth, missing, cook_time))
    return Guide._make([*tables, strategy.tick, strategy.foresight, strategy.haste])
