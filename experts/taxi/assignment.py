"""Who serves which stops, in what order. It knows nothing of traffic, but for the dead taxis that block the way."""

import numpy as np
from torch import Tensor

from experts.taxi.detours import around_wrecks
from experts.taxi.exact_routes import MAX_EXACT_PASSENGERS, optimise_routes
from experts.taxi.local_search import search_routes
from experts.taxi.ordered_routes import MAX_ORDERED_PASSENGERS, search_ordered_routes
from experts.taxi.routes import NEVER, ROUTE, makespan
from taxi_il.domains.taxi.sim.observe import read_world
from taxi_il.domains.taxi.sim.records import NOBODY, UNLIMITED
from taxi_il.domains.taxi.sim.rules import is_waiting, jobs_left
from taxi_il.domains.taxi.sim.tables import Atlas, TaskTables
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import Kernel, compiled, compiled_for_cpu
from taxi_il.sim.records import Array, Records, Rules, World

_FEW_TAXIS = 4
"""More taxis than this hardly ever all oscillate at once, and the first to serve a stop ends it."""


def assign_routes(tables: TaskTables, obs: Tensor, relaxed: bool = False) -> Records:
    """[envs, taxis] of `ROUTE`, on the CPU. Where no plan was found, some route's `steps` are `NEVER`.

    `relaxed` routes are the quickest there are once fuel, engines, orders and dead taxis in the way are left out.
    """
    routes = Records(tuple(obs.shape[:2]), ROUTE, tables.device)
    tables.run(assign, obs, tables.atlas, routes, relaxed)
    if not relaxed and any(options.pickup_order or options.dropoff_order for options in tables.variants):
        tables.run(assign_in_order, obs, tables.atlas, routes)
    return routes


@compiled
def _is_lost(rules: Rules, world: World) -> bool:
    alive, stranded = 0, 0
    for taxi in range(rules.num_taxis):
        alive += not world.taxis[taxi].dead
        stranded += world.taxis[taxi].load if world.taxis[taxi].dead and not rules.pickup_only else 0
    return (alive == 0 and jobs_left(rules, world) > 0) or stranded > 0


@compiled
def _has_tanks(rules: Rules, world: World) -> bool:
    tanks = 0
    for taxi in range(rules.num_taxis):
        tanks += world.taxis[taxi].fuel != UNLIMITED
    return tanks > 0


@compiled
def _is_affordable(rules: Rules, world: World) -> bool:
    """Whether to plan exactly. Driving does not change the answer, or taxis could oscillate between two plans."""
    if rules.has_demand:  # the exact search is for finishing soonest
        return False
    jobs, alive = 0, 0
    for taxi in range(rules.num_taxis):
        own = world.taxis[taxi]
        jobs = max(jobs, 0 if rules.pickup_only else own.load)
        alive += not own.dead
    for index in range(rules.num_passengers):
        jobs += is_waiting(world.passengers[index])
    # The more taxis, the shorter their routes. With a tank, every order of the stops is tried.
    if _has_tanks(rules, world):
        return jobs <= min(3 + alive, 6)
    return jobs <= min((8 if rules.pickup_only else 6) + alive, MAX_EXACT_PASSENGERS)


@compiled
def _may_oscillate(rules: Rules, world: World) -> bool:
    alive = 0
    for taxi in range(rules.num_taxis):
        if rules.taxis[taxi].is_stochastic:  # chance breaks any circle
            return False
        alive += not world.taxis[taxi].dead
    return alive <= _FEW_TAXIS or rules.has_pickup_order or rules.has_dropoff_order


@compiled_for_cpu
def _insertion_queue(rules: Rules, world: World, distances: Array, follows_orders: bool) -> Array:
    """The unfinished passengers: riders, then by the orders, then the longest trips. Driving does not change it."""
    queue, keys, count = np.empty(rules.num_passengers, np.int64), np.empty(rules.num_passengers, np.int64), 0
    for index in range(rules.num_passengers):
        passenger, ranks = world.passengers[index], rules.ranks[index]
        if is_waiting(passenger):
            keys[index] = 0 if rules.pickup_only else -distances[passenger.destination, passenger.cell]
        elif passenger.carrier != NOBODY and not rules.pickup_only:
            keys[index] = -UNLIMITED
        else:
            continue
        if follows_orders:
            keys[index] += 2 * UNREACHABLE * (ranks.dropoff or ranks.pickup or len(keys) + 1)
        place, count = count, count + 1
        while place > 0 and keys[queue[place - 1]] > keys[index]:
            queue[place], place = queue[place - 1], place - 1
        queue[place] = index
    return queue[:count]


@Kernel
@compiled_for_cpu
def assign(
    index: int, variants: Array, worlds: Array, obs: Array, atlas: Atlas, all_routes: Array, relaxed: bool
) -> None:
    world, routes = worlds[index], all_routes[index]
    rules = read_world(variants, world, obs[index])
    distances, stations = atlas.distances[world.variant], atlas.stations[world.variant]
    routes[0].steps = NEVER
    if _is_lost(rules, world) or (not relaxed and (rules.has_pickup_order or rules.has_dropoff_order)):
        return
    if relaxed:
        for taxi in range(rules.num_taxis):
            world.taxis[taxi].fuel, world.taxis[taxi].engine_on = UNLIMITED, True
    else:
        distances = around_wrecks(variants, world, distances)[1]
    search_routes(rules, world, distances, stations, routes, _insertion_queue(rules, world, distances, False))
    if relaxed or (makespan(routes) < NEVER and _is_affordable(rules, world)):
        optimise_routes(rules, world, distances, stations, routes, not relaxed)
    else:
        routes[0].may_oscillate = _may_oscillate(rules, world)


@Kernel
@compiled_for_cpu
def assign_in_order(index: int, variants: Array, worlds: Array, obs: Array, atlas: Atlas, all_routes: Array) -> None:
    """Plans the worlds that have orders. It cannot tell how much fuel the waits would burn."""
    world, routes = worlds[index], all_routes[index]
    rules = read_world(variants, world, obs[index])
    if _is_lost(rules, world) or _has_tanks(rules, world) or not (rules.has_pickup_order or rules.has_dropoff_order):
        return
    distances = around_wrecks(variants, world, atlas.distances[world.variant])[1]
    queue = _insertion_queue(rules, world, distances, True)
    if len(queue) <= MAX_ORDERED_PASSENGERS:
        search_ordered_routes(rules, world, distances, routes, queue)
        routes[0].may_oscillate = _may_oscillate(rules, world)
