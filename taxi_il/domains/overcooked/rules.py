"""Overcooked's rules, for the simulator on CPU and CUDA and for the planner. docs/overcooked.md states them."""

from taxi_il.domains.overcooked.grid import COUNTER, DISHES, FLOOR, HATCH, ONIONS, POT, TOMATOES
from taxi_il.domains.overcooked.items import (
    DISH,
    IDLE,
    NOTHING,
    ONE_TICK,
    ONION,
    SOUP,
    TOMATO,
    make_soup,
    recipe_of,
    size_of,
    tick_of,
    with_ingredient,
)
from taxi_il.domains.overcooked.settings import OLD_DYNAMICS_SIZE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World
from taxi_il.sim.stepping import Result
from taxi_il.sim.streams import draw_below, draw_fraction

STAY, INTERACT, NUM_ACTIONS = 4, 5, 6
"""The actions before these are the four directions."""


@compiled
def start(rules: Rules, world: World) -> None:
    if world.is_arranged:
        return
    world.steps = rules.first_step
    for player in range(rules.num_players):
        world.poses[player] = rules.first_poses[player]
    for place in range(rules.num_places):
        world.items[place] = rules.first_items[place]
    if rules.random_start_positions:
        _scatter_players(rules, world)
    if rules.random_start_items > 0:
        _scatter_items(rules, world)


@compiled
def advance(rules: Rules, world: World, actions: Array, out: Result) -> bool:
    for player in range(rules.num_players):
        slips = rules.action_noise > 0 and draw_fraction(world) < rules.action_noise
        world.actions[player] = draw_below(world, NUM_ACTIONS) if slips else actions[player]
    play(rules, world.poses, world.items[: rules.num_places], world.actions, world.sparse, world.shaped)
    for player in range(rules.num_players):
        for teammate in range(rules.num_players):
            out.reward[teammate] += world.sparse[player]
            out.shaped_reward[teammate] += world.shaped[player]
    return False


@compiled
def play(rules: Rules, poses: Array, items: Array, actions: Array, sparse: Array, shaped: Array) -> None:
    """One step. It writes each player's own rewards in `sparse` and `shaped`."""
    active_pots = _count_active_pots(rules, items)
    for player in range(rules.num_players):
        sparse[player], shaped[player] = 0.0, 0.0
        if actions[player] == INTERACT:
            sparse[player], shaped[player] = _interact(rules, player, poses[player], items, active_pots)
    _move(rules, poses, actions)
    _cook(rules, items)


@compiled
def faced_cell(rules: Rules, pose: int) -> int:
    return pose // 4 + rules.offsets[pose % 4]


@compiled
def time_left(rules: Rules, soup: int) -> int:
    """Of a soup that is not idle. It is ready at 0 or less."""
    return rules.time_to_cook[recipe_of(soup)] - tick_of(soup)


@compiled
def _interact(rules: Rules, player: int, pose: int, items: Array, active_pots: int) -> tuple[float, float]:
    """Returns the sparse and the shaped reward."""
    cell, held = faced_cell(rules, pose), items[player]
    terrain, place = rules.terrain[cell], rules.place_at[cell]
    if terrain == POT:
        return 0.0, _use_pot(rules, player, place, items)
    if terrain == COUNTER and (held == NOTHING or items[place] == NOTHING):
        items[player], items[place] = items[place], held
    elif terrain == ONIONS and held == NOTHING:
        items[player] = ONION
    elif terrain == TOMATOES and held == NOTHING:
        items[player] = TOMATO
    elif terrain == DISHES and held == NOTHING:
        is_useful = _needs_a_dish(rules, items, active_pots)
        items[player] = DISH
        return 0.0, rules.dish_reward if is_useful else 0.0
    elif terrain == HATCH and held >= SOUP:
        items[player] = NOTHING
        return rules.payment[recipe_of(held)], 0.0
    return 0.0, 0.0


@compiled
def _use_pot(rules: Rules, player: int, pot: int, items: Array) -> float:
    """Returns the shaped reward."""
    held, soup = items[player], items[pot]
    if tick_of(soup) != IDLE:
        if held == DISH and time_left(rules, soup) <= 0:
            items[player], items[pot] = soup, NOTHING
            return rules.soup_reward
    elif ONION <= held <= TOMATO and size_of(soup) < rules.pot_size:
        items[player], items[pot] = NOTHING, with_ingredient(soup, held)
        return rules.placement_reward
    elif held == NOTHING and soup != NOTHING and not rules.old_dynamics:
        items[pot] += ONE_TICK
    return 0.0


@compiled
def _count_active_pots(rules: Rules, items: Array) -> int:
    """As in Overcooked-AI, a full pot that waits to be started is not one."""
    count = 0
    for soup in items[rules.num_players : rules.first_counter]:
        count += soup != NOTHING and (tick_of(soup) != IDLE or size_of(soup) < rules.pot_size)
    return count


@compiled
def _needs_a_dish(rules: Rules, items: Array, active_pots: int) -> bool:
    for item in items[rules.first_counter :]:
        if item == DISH:
            return False
    return rules.num_players == 2 and int(items[0] == DISH) + int(items[1] == DISH) < active_pots


@compiled
def _aim(rules: Rules, pose: int, action: int) -> int:
    cell = pose // 4
    ahead = cell + rules.offsets[action] if action < STAY else cell
    return ahead if rules.terrain[ahead] == FLOOR else cell


@compiled
def _move(rules: Rules, poses: Array, actions: Array) -> None:
    """As in Overcooked-AI, one collision stops every player."""
    collides = False
    for player in range(1, rules.num_players):
        aim = _aim(rules, poses[player], actions[player])
        for other in range(player):
            others_aim = _aim(rules, poses[other], actions[other])
            collides |= aim == others_aim or (aim == poses[other] // 4 and others_aim == poses[player] // 4)
    for player in range(rules.num_players):
        if actions[player] < STAY:
            cell = poses[player] // 4 if collides else _aim(rules, poses[player], actions[player])
            poses[player] = 4 * cell + actions[player]


@compiled
def _cook(rules: Rules, items: Array) -> None:
    for pot in range(rules.num_players, rules.first_counter):
        if rules.old_dynamics and tick_of(items[pot]) == IDLE and size_of(items[pot]) == OLD_DYNAMICS_SIZE:
            items[pot] += ONE_TICK
        if tick_of(items[pot]) != IDLE and time_left(rules, items[pot]) > 0:
            items[pot] += ONE_TICK


@compiled
def _scatter_players(rules: Rules, world: World) -> None:
    for player in range(rules.num_players):
        is_taken = True
        while is_taken:
            world.poses[player] = 4 * rules.floors[draw_below(world, rules.num_floors)]
            is_taken = False
            for other in range(player):
                is_taken |= world.poses[other] == world.poses[player]


@compiled
def _scatter_items(rules: Rules, world: World) -> None:
    chance = rules.random_start_items
    for pot in range(rules.num_players, rules.first_counter):
        if draw_fraction(world) < chance:
            world.items[pot] = _draw_soup(world) + (ONE_TICK if draw_fraction(world) < chance else 0)
    for player in range(rules.num_players):
        if draw_fraction(world) < chance:
            fifth = draw_below(world, 5)
            world.items[player] = DISH if fifth == 0 else ONION
            if fifth == 1:
                soup = _draw_soup(world)
                world.items[player] = soup + ONE_TICK * time_left(rules, soup)


@compiled
def _draw_soup(world: World) -> int:
    onions = 1 + int(draw_below(world, 3))
    return make_soup(onions, int(draw_below(world, 4 - onions)), IDLE)
