"""Good routes for any number of taxis and passengers: cheapest insertion, then relocations and swaps."""

import numpy as np

from experts.taxi.refuelling import time_route
from experts.taxi.routes import (
    NEVER,
    add_stops,
    as_int64,
    clear_routes,
    makespan,
    remove_passenger,
    route_cost,
    stop_cell,
)
from experts.taxi.waiting import insert_for_least_waiting, waiting_cost
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE
from taxi_il.domains.taxi.sim.rules import is_waiting
from taxi_il.sim.kernels import compiled, compiled_for_cpu
from taxi_il.sim.records import Array, Record, Rules, World

_MAX_PASSES = 4
_GAIN = 1 - 1e-9
"""A change must beat rounding."""


@compiled
def _copy(source: Record, target: Record) -> None:
    # Assigning the whole record would compile to an instruction for each of its bytes.
    target.length, target.steps, target.station = source.length, source.steps, source.station
    target.cost = source.cost
    for place in range(source.length):
        target.stops[place] = source.stops[place]


@compiled
def _insert(rules: Rules, world: World, distances: Array, taxi: int, route: Record, passenger: int) -> None:
    """Add the passenger's stops where they lengthen the drive least, in one sweep along the route."""
    own, boards = world.taxis[taxi], world.passengers[passenger].carrier == NOBODY
    origin = stop_cell(world, 2 * passenger)
    end = origin if rules.pickup_only else stop_cell(world, 2 * passenger + 1)
    seats, load, cell = rules.taxis[taxi].max_capacity, own.load, own.cell
    least, pickup_at, dropoff_at = NEVER, 0, 0
    open_detour, open_at = NEVER if boards else 0, 0  # the best pickup since the taxi was last full
    for place in range(route.length + 1):
        after = NOWHERE if place == route.length else stop_cell(world, route.stops[place])
        rejoin = 0 if after == NOWHERE else distances[after, end] - distances[after, cell]
        if load >= seats and boards:
            open_detour = NEVER
        else:
            if open_detour + distances[end, cell] + rejoin < least and not rules.pickup_only:
                least, pickup_at, dropoff_at = open_detour + distances[end, cell] + rejoin, open_at, place
            if boards:
                if distances[origin, cell] + distances[end, origin] + rejoin < least:
                    least = distances[origin, cell] + distances[end, origin] + rejoin
                    pickup_at = dropoff_at = place
                if after != NOWHERE:
                    detour = distances[origin, cell] + distances[after, origin] - distances[after, cell]
                    if detour < open_detour:
                        open_detour, open_at = detour, place
            elif load >= seats and after != NOWHERE and not route.stops[place] & 1:
                break  # the next pickup needs this rider's seat
        if after != NOWHERE:
            load, cell = load + (-1 if route.stops[place] & 1 else 1), after
    add_stops(rules, world, route, passenger, pickup_at, dropoff_at)


@compiled_for_cpu
def _change(
    rules: Rules, world: World, distances: Array, stations: Array, taxi: int, route: Record, leaves: int, joins: int
) -> float:
    """Take one passenger out of the route and put one in; either may be `NOBODY`. Returns the route's cost."""
    if leaves != NOBODY:
        remove_passenger(route, leaves)
    if joins != NOBODY and rules.has_demand:
        insert_for_least_waiting(rules, world, distances, taxi, route, joins)
    elif joins != NOBODY:
        _insert(rules, world, distances, taxi, route, joins)
    time_route(rules, world, distances, stations, taxi, route)
    route.cost = waiting_cost(world, distances, taxi, route) if rules.has_demand else route_cost(route.steps)
    return route.cost


@compiled_for_cpu
def _relocate(
    rules: Rules, world: World, distances: Array, stations: Array, routes: Array, trials: Array, owners: Array, who: int
) -> bool:
    """Give a passenger to the taxi, and the place in its route, that cost least. Returns whether that is a change."""
    # `trials` has a route for each taxi, then the best so far, then the one being tried.
    owner, carrier, nobody = owners[who], world.passengers[who].carrier, as_int64(NOBODY)
    chosen, least, without = nobody, np.inf, 0.0
    if owner != NOBODY:
        _copy(routes[owner], trials[owner])
        without = _change(rules, world, distances, stations, owner, trials[owner], who, nobody)
        least = _GAIN * routes[owner].cost - without
    for taxi in range(len(routes)):
        if carrier == taxi or (carrier == NOBODY and not world.taxis[taxi].dead):
            _copy(trials[owner] if taxi == owner else routes[taxi], trials[-1])
            before = without if taxi == owner else routes[taxi].cost
            rise = _change(rules, world, distances, stations, taxi, trials[-1], nobody, who) - before
            if rise < least:
                chosen, least = taxi, rise
                _copy(trials[-1], trials[-2])
    if chosen == NOBODY:
        return False
    if owner != NOBODY:
        _copy(trials[owner], routes[owner])
    _copy(trials[-2], routes[chosen])
    owners[who] = chosen
    return True


@compiled_for_cpu
def _swap(
    rules: Rules, world: World, distances: Array, stations: Array, routes: Array, trials: Array, owners: Array, who: int
) -> bool:
    """Trade a waiting passenger for another taxi's, at the first trade that pays."""
    taxi = owners[who]
    for other in range(len(owners)):
        partner = owners[other]
        if partner != taxi and is_waiting(world.passengers[other]):
            allowed = _GAIN * (routes[taxi].cost + routes[partner].cost)
            _copy(routes[taxi], trials[taxi])
            _copy(routes[partner], trials[partner])
            cost = _change(rules, world, distances, stations, partner, trials[partner], other, who)
            if cost < allowed:
                cost += _change(rules, world, distances, stations, taxi, trials[taxi], who, other)
            if cost < allowed:
                _copy(trials[taxi], routes[taxi])
                _copy(trials[partner], routes[partner])
                owners[who], owners[other] = partner, taxi
                return True
    return False


@compiled_for_cpu
def search_routes(rules: Rules, world: World, distances: Array, stations: Array, routes: Array, queue: Array) -> None:
    """Route the passengers in `queue`, in that order. Some taxi must be alive, and no dead one may owe a drop-off."""
    owners, trials = np.full(as_int64(rules.num_passengers), NOBODY), np.empty(len(routes) + 2, routes.dtype)
    clear_routes(routes)
    for sweep in range(1 + _MAX_PASSES):
        changed = False
        for who in queue:
            changed |= _relocate(rules, world, distances, stations, routes, trials, owners, who)
            matters = rules.has_demand or routes[owners[who]].steps == makespan(routes)
            if sweep and matters and is_waiting(world.passengers[who]):
                changed |= _swap(rules, world, distances, stations, routes, trials, owners, who)
        if not changed:
            return
