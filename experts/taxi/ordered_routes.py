"""Routes under `pickup_order` and `dropoff_order`, by insertion and relocation.

An order makes one taxi wait for another, so each trial is timed over the whole fleet. That costs far more than timing
one route, which is why tasks without orders have a search of their own.
"""

import numpy as np

from experts.taxi.routes import NEVER, add_stops, as_int64, clear_routes, remove_passenger, route_cost, stop_cell
from taxi_il.domains.taxi.sim.records import NOBODY
from taxi_il.domains.taxi.sim.rules import is_waiting
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled, compiled_for_cpu
from taxi_il.sim.records import Array, Record, Rules, World

MAX_ORDERED_PASSENGERS = 20
_MAX_PASSES = 3
_PENDING = -1


@compiled
def _rank(rules: Rules, stop: int) -> int:
    return rules.ranks[stop >> 1].dropoff if stop & 1 else rules.ranks[stop >> 1].pickup


@compiled
def _link_stops(rules: Rules, world: World, owners: Array, before: Array) -> None:
    """For each stop, the latest one ahead of it in its order among those being routed, or `NOBODY`."""
    for stop in range(len(before)):
        before[stop], latest = NOBODY, 0
        for other in range(stop & 1, len(before), 2):
            is_routed = owners[other >> 1] != NOBODY and (other & 1 or is_waiting(world.passengers[other >> 1]))
            if is_routed and latest < _rank(rules, other) < _rank(rules, stop):
                before[stop], latest = other, _rank(rules, other)


@compiled
def _schedule(world: World, distances: Array, routes: Array, before: Array, times: Array, places: Array) -> float:
    """Set each route's `steps`, with its waits, and return the plan's cost: infinite if taxis wait for each other."""
    for stop in range(len(times)):
        times[stop] = _PENDING
    left, cost = 0, 0.0
    for taxi in range(len(routes)):
        places[taxi], routes[taxi].steps, left = 0, int(not world.taxis[taxi].engine_on), left + routes[taxi].length
    while left:
        was_left = left
        for taxi in range(len(routes)):
            route = routes[taxi]
            for place in range(places[taxi], route.length):
                stop = route.stops[place]
                opens = 0 if before[stop] == NOBODY else times[before[stop]]
                cell = stop_cell(world, route.stops[place - 1]) if place else world.taxis[taxi].cell
                way = distances[stop_cell(world, stop), cell]
                if opens == _PENDING or way == UNREACHABLE:
                    break
                times[stop] = route.steps = max(route.steps + way, opens) + 1
                # Among plans that finish alike, the one that serves early has slack for traffic.
                places[taxi], left, cost = place + 1, left - 1, cost + route.steps
        if left == was_left:
            return np.inf
    for taxi in range(len(routes)):
        cost += route_cost(routes[taxi].steps)
    return cost


@compiled
def _has_seats(rules: Rules, world: World, taxi: int, route: Record) -> bool:
    load = world.taxis[taxi].load
    for place in range(route.length):
        load += -1 if route.stops[place] & 1 else 1
        if load > rules.taxis[taxi].max_capacity:
            return False
    return True


@compiled
def _best_insertion(
    rules: Rules, world: World, distances: Array, routes: Array, before: Array, times: Array, places: Array, who: int
) -> tuple[float, int, int, int]:
    """The plan's cost, the taxi, and the places of the pickup and the drop-off."""
    carrier, best = world.passengers[who].carrier, (np.inf, 0, 0, 0)
    for taxi in range(len(routes)):
        route = routes[taxi]
        if world.taxis[taxi].dead or (carrier != NOBODY and carrier != taxi):
            continue
        for pickup_at in range(route.length + 1 if carrier == NOBODY else 1):
            for dropoff_at in range(pickup_at, (pickup_at if rules.pickup_only else route.length) + 1):
                add_stops(rules, world, route, who, pickup_at, dropoff_at)
                fits = _has_seats(rules, world, taxi, route)
                cost = _schedule(world, distances, routes, before, times, places) if fits else np.inf
                remove_passenger(route, who)
                if cost < best[0]:
                    best = cost, taxi, pickup_at, dropoff_at
                if not fits:  # a longer ride would not fit either
                    break
    return best


@compiled_for_cpu
def search_ordered_routes(rules: Rules, world: World, distances: Array, routes: Array, queue: Array) -> None:
    """Route the passengers in `queue`, in that order. Where one cannot be fitted in, `steps` are `NEVER`."""
    owners, places = np.full(as_int64(rules.num_passengers), NOBODY), np.empty(len(routes), np.int64)
    before, times = np.empty(2 * len(owners), np.int64), np.empty(2 * len(owners), np.int64)
    clear_routes(routes)
    cost = np.inf
    for sweep in range(1 + _MAX_PASSES):
        previous = cost
        for who in queue:
            if sweep:
                remove_passenger(routes[owners[who]], who)
            else:
                owners[who] = 0
                _link_stops(rules, world, owners, before)
            cost, taxi, pickup_at, dropoff_at = _best_insertion(
                rules, world, distances, routes, before, times, places, who
            )
            if cost == np.inf:
                routes[0].steps = NEVER
                return
            add_stops(rules, world, routes[taxi], who, pickup_at, dropoff_at)
            owners[who] = taxi
        if sweep and cost >= previous:
            break
    _schedule(world, distances, routes, before, times, places)
