"""Which soups a kitchen's cooks can make and serve, by walking and by passing things over counters."""

from typing import NamedTuple

from taxi_il.domains.overcooked.grid import COUNTER, DISHES, FLOOR, HATCH, ONIONS, POT, TOMATOES, Grid
from taxi_il.domains.overcooked.items import ingredients_in
from taxi_il.domains.overcooked.settings import OLD_DYNAMICS_SIZE, USUAL_HORIZON, KitchenSettings
from taxi_il.domains.overcooked.states import State


class Reach(NamedTuple):
    floor: set[int]
    """Where a cook can be."""
    recipes: dict[int, set[int]]
    """For the cell of each pot whose soups can be served: the recipes that can be cooked in it."""
    why_no_soup: str | None

    @property
    def cookable(self) -> set[int]:
        """The recipes that some pot can cook."""
        return set().union(*self.recipes.values())


def reach_of(settings: KitchenSettings, grid: Grid, first: State) -> Reach:
    starts = [pose // 4 for pose in first.poses]
    floor: set[int] = set()
    teams: list[set[int]] = []
    """What the cooks who share counters can touch between them."""
    for start in grid.cells(FLOOR) if settings.random_start_positions else starts:
        if start not in floor:
            floor |= (room := grid.room_of(start))
            touched = {cell for own in room for cell in grid.around(own)}
            joined = [team for team in teams if any(grid.terrain[cell] == COUNTER for cell in team & touched)]
            teams = [team for team in teams if team not in joined] + [touched.union(*joined)]
    recipes = {}
    for pot in grid.cells(POT):
        at_hand = [{grid.terrain[cell] for cell in team} for team in teams if pot in team]
        if any({DISHES, HATCH} <= terrains for terrains in at_hand):
            recipes[pot] = _cookable(settings, set().union(*at_hand))
    return Reach(
        floor, recipes, _why_no_soup(settings, {grid.terrain[cell] for team in teams for cell in team}, recipes)
    )


def _cookable(settings: KitchenSettings, terrains: set[int]) -> set[int]:
    def is_cookable(onions: int, tomatoes: int) -> bool:
        is_supplied = (ONIONS in terrains or not onions) and (TOMATOES in terrains or not tomatoes)
        starts = not settings.old_dynamics or onions + tomatoes == OLD_DYNAMICS_SIZE
        return is_supplied and starts and onions + tomatoes <= settings.max_num_ingredients

    return {recipe for recipe in settings.possible_recipes() if is_cookable(*ingredients_in(recipe))}


def _why_no_soup(settings: KitchenSettings, touched: set[int], recipes: dict[int, set[int]]) -> str | None:
    for terrain, name in ((POT, "a pot (P)"), (DISHES, "the dishes (D)"), (HATCH, "a serving hatch (S)")):
        if terrain not in touched:
            return f"no cook can reach {name}"
    if not recipes:
        return "no dish can be brought to a pot and on to a serving hatch"
    payments = settings.payments()
    orders = payments.keys() & set().union(*recipes.values())
    if not orders:
        return "the ingredients of no order can be brought to a pot"
    if not (paying := [recipe for recipe in orders if payments[recipe] > 0]):
        return "no order that can be cooked pays anything"
    # A short horizon, as for a trial run, is no fault of the kitchen's.
    if min(map(settings.time_of, paying)) >= max(settings.step_limit, USUAL_HORIZON):
        return f"every order cooks for longer than the horizon of {settings.step_limit} steps"
    return None
