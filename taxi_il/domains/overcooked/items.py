"""An item is one integer, so that a kitchen is cheap to copy and to compare.

A soup is its recipe and its tick. A recipe counts onions in its low four bits, and tomatoes in the four above.
"""

from taxi_il.sim.kernels import compiled

NOTHING, ONION, TOMATO, DISH, SOUP = range(5)
"""The kinds. Each but the last is also the item itself."""
NAMES = {ONION: "onion", TOMATO: "tomato", DISH: "dish"}
IDLE = -1
"""The tick of a soup that has not begun to cook."""
MOST_OF_ONE_INGREDIENT = 15
NUM_RECIPES = (MOST_OF_ONE_INGREDIENT + 1) ** 2
ONE_TICK = SOUP * NUM_RECIPES
_ONE_TOMATO = MOST_OF_ONE_INGREDIENT + 1


def recipe_with(onions: int, tomatoes: int) -> int:
    return onions + tomatoes * _ONE_TOMATO


def ingredients_in(recipe: int) -> tuple[int, int]:
    """Onions, and tomatoes."""
    return recipe % _ONE_TOMATO, recipe // _ONE_TOMATO


def soup_with(onions: int, tomatoes: int, tick: int) -> int:
    return SOUP * (onions + tomatoes * _ONE_TOMATO) + (tick - IDLE) * ONE_TICK


def soup_parts(soup: int) -> tuple[int, int, int]:
    """Onions, tomatoes, and the tick."""
    recipe = soup % ONE_TICK // SOUP
    return recipe % _ONE_TOMATO, recipe // _ONE_TOMATO, soup // ONE_TICK + IDLE


# Python code calls the plain functions above, and kernels these.
make_soup, parts_of = compiled(soup_with), compiled(soup_parts)


@compiled
def kind_of(item: int) -> int:
    return min(item, SOUP)


@compiled
def recipe_of(soup: int) -> int:
    return soup % ONE_TICK // SOUP


@compiled
def tick_of(soup: int) -> int:
    """An empty pot counts as idle."""
    return soup // ONE_TICK + IDLE


@compiled
def size_of(soup: int) -> int:
    onions, tomatoes, _ = parts_of(soup)
    return onions + tomatoes


@compiled
def with_ingredient(soup: int, ingredient: int) -> int:
    return soup + SOUP * (1 if ingredient == ONION else _ONE_TOMATO)
