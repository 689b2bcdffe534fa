"""What a route costs under demand, where the aim is to keep people from waiting, and not to finish soon."""

import math

from experts.taxi.routes import add_stops, stop_cell
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Record, Rules, World

_DROPOFF_WEIGHT = 0.25
"""Of a step until a drop-off, against 1 for a step until a pickup. A freed seat is there for the next caller."""


@compiled
def _weight(stop: int) -> float:
    return _DROPOFF_WEIGHT if stop & 1 else 1.0


@compiled
def waiting_cost(world: World, distances: Array, taxi: int, route: Record) -> float:
    cost, steps, cell = 0.0, 0, world.taxis[taxi].cell
    for place in range(route.length):
        target = stop_cell(world, route.stops[place])
        steps, cell = steps + distances[target, cell] + 1, target
        cost += _weight(route.stops[place]) * steps
    return cost


@compiled
def insert_for_least_waiting(rules: Rules, world: World, distances: Array, taxi: int, route: Record, who: int) -> None:
    """Add a passenger's stops where they raise `waiting_cost` least. A detour delays every stop after it."""
    own, boards = world.taxis[taxi], world.passengers[who].carrier == NOBODY
    origin, end = stop_cell(world, 2 * who), stop_cell(world, 2 * who + 1)
    seats, load, cell, steps, later = rules.taxis[taxi].max_capacity, own.load, own.cell, 0, 0.0
    for place in range(route.length):
        later += _weight(route.stops[place])
    least, pickup_at, dropoff_at = math.inf, 0, 0
    open_rise, open_at = math.inf if boards else 0.0, 0  # the best pickup since the taxi was last full
    for place in range(route.length + 1):
        after = NOWHERE if place == route.length else stop_cell(world, route.stops[place])
        direct, rejoin = (0, 0) if after == NOWHERE else (distances[after, cell], distances[after, end])
        if boards and load >= seats:
            open_rise = math.inf
        to_end = distances[end, cell] + 1
        rise = open_rise + _DROPOFF_WEIGHT * (steps + to_end) + later * (to_end + rejoin - direct)
        if rise < least:
            least, pickup_at, dropoff_at = rise, open_at, place
        if boards and load < seats:
            to_origin = distances[origin, cell] + 1
            to_end = to_origin + distances[end, origin] + 1
            rise = steps + to_origin + _DROPOFF_WEIGHT * (steps + to_end) + later * (to_end + rejoin - direct)
            if rise < least:
                least, pickup_at, dropoff_at = rise, place, place
            if after != NOWHERE:
                rise = steps + to_origin + (later + _DROPOFF_WEIGHT) * (to_origin + distances[after, origin] - direct)
                if rise < open_rise:
                    open_rise, open_at = rise, place
        if after != NOWHERE:
            stop = route.stops[place]
            if not boards and load >= seats and not stop & 1:
                break  # that pickup needs this rider's seat
            load, cell, steps, later = load + (-1 if stop & 1 else 1), after, steps + direct + 1, later - _weight(stop)
    add_stops(rules, world, route, who, pickup_at, dropoff_at)
