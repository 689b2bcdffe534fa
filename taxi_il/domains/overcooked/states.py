"""A kitchen's state as kernels hold it, and as users write it.

Kernels hold a pose for each player, and an item for each place. The places are the players' hands, and then the grid's
`surfaces`. A snapshot has `players`, each [x, y, facing, item], and `objects`, each [x, y, item].
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from taxi_il.domains.overcooked.grid import DIRECTIONS, FLOOR, POT, Grid
from taxi_il.domains.overcooked.items import IDLE, NAMES, NOTHING, SOUP, recipe_with, soup_parts, soup_with
from taxi_il.domains.overcooked.settings import KitchenSettings, StartItem
from taxi_il.utils.errors import InputError, validating
from taxi_il.utils.validation import Checked

MOST_TICKS_OVER = 127
"""How far past its cook time a given soup's tick may be. The observation may have one byte for the difference."""


class State(NamedTuple):
    poses: list[int]
    items: list[int]


class _Snapshot(Checked):
    players: tuple[tuple[int, int, int, Any], ...]
    objects: tuple[tuple[int, int, Any], ...] = ()


def snapshot_of(grid: Grid, poses: Sequence[int], items: Sequence[int]) -> dict[str, list[Any]]:
    def written(item: int) -> Any:
        return list(soup_parts(item)) if item >= SOUP else NAMES.get(item)

    players = len(grid.starts)
    poses, items = np.asarray(poses).tolist()[:players], np.asarray(items).tolist()
    lying = sorted((cell, item) for cell, item in zip(grid.surfaces, items[players:], strict=False) if item)
    return {
        "players": [[*grid.position(pose // 4), pose % 4, written(items[player])] for player, pose in enumerate(poses)],
        "objects": [[*grid.position(cell), written(item)] for cell, item in lying],
    }


def state_of(settings: KitchenSettings, grid: Grid, snapshot: Mapping[str, Any]) -> State:
    checked, players = _Snapshot.model_validate(snapshot), len(grid.starts)
    if len(checked.players) != players:
        raise InputError(f"it has {len(checked.players)} players, but the grid has {players}")
    state = State([], [NOTHING] * (players + len(grid.surfaces)))
    for player, (x, y, facing, held) in enumerate(checked.players):
        with validating(f"player {player}"):
            cell = grid.cell(x, y)
            if grid.terrain[cell] != FLOOR or any(pose // 4 == cell for pose in state.poses):
                raise InputError(f"({x}, {y}) is not a free floor cell")
            if not 0 <= facing < len(DIRECTIONS):
                raise InputError(f"a facing is from 0 to 3, not {facing}")
            state.poses.append(4 * cell + facing)
            state.items[player] = NOTHING if held is None else _item(settings, held, in_pot=False)
    for x, y, item in checked.objects:
        with validating(f"the object at ({x}, {y})"):
            cell = grid.cell(x, y)
            if cell not in grid.surfaces or state.items[place := players + grid.surfaces.index(cell)]:
                raise InputError("that is not an empty pot or counter")
            state.items[place] = _item(settings, item, in_pot=grid.terrain[cell] == POT)
    return state


def first_state(settings: KitchenSettings, grid: Grid) -> State:
    """The layout's `start_state`, or else empty-handed players on their digits."""
    given = settings.start_state
    if not given:
        return state_of(settings, grid, {"players": [[*grid.position(cell), 0, None] for cell in grid.starts]})
    with validating("start_state"):
        for player in given.players:
            if player.orientation not in DIRECTIONS:
                raise InputError(f"an orientation is one step along x or y, not {list(player.orientation)}")
        if any(item.position is None for item in given.objects):
            raise InputError("each of its objects needs a position")
        players = [
            [*own.position, DIRECTIONS.index(own.orientation), own.held_object and _as_in_snapshot(own.held_object)]
            for own in given.players
        ]
        objects = [[*(item.position or ()), _as_in_snapshot(item)] for item in given.objects]
        return state_of(settings, grid, {"players": players, "objects": objects})


def _as_in_snapshot(item: StartItem) -> Any:
    names = [ingredient.name for ingredient in item.ingredients]
    if not set(names) <= {"onion", "tomato"}:
        raise InputError("a soup's _ingredients are onions and tomatoes")
    return [names.count("onion"), names.count("tomato"), item.cooking_tick] if item.name == "soup" else item.name


def _item(settings: KitchenSettings, written: Any, in_pot: bool) -> int:
    if written in NAMES.values() and not in_pot:
        return next(item for item, name in NAMES.items() if name == written)
    if not (isinstance(written, list) and len(written) == 3 and all(type(part) is int for part in written)):
        others = "" if in_pot else '"onion", "tomato", "dish" or '
        raise InputError(f"expected {others}a soup as [onions, tomatoes, tick], not {written!r:.60}")
    onions, tomatoes, tick = written
    if min(onions, tomatoes) < 0 or not 1 <= onions + tomatoes <= settings.largest_soup:
        raise InputError(f"a soup has 1 to {settings.largest_soup} ingredients, not {onions} and {tomatoes}")
    time = settings.time_of(recipe_with(onions, tomatoes))
    if not in_pot and tick < time:
        raise InputError(f"a soup outside a pot must be ready, which this one is at tick {time}, not {tick}")
    if not IDLE <= tick <= time + MOST_TICKS_OVER:
        raise InputError(f"this soup's tick should be from {IDLE} to {time + MOST_TICKS_OVER}, not {tick}")
    return soup_with(onions, tomatoes, tick)
