"""A taxi's route: the stops that it will serve, in order, and how long they take.

Stop `2 * p` picks up passenger `p`, and stop `2 * p + 1` drops them off. Distances are always read as
`distances[stop or station, from]`, since a table of detours corrects only those rows.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.stops import open_stop
from taxi_il.domains.taxi.world.options import MAX_PASSENGERS
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Record, Rules, World, record

ROUTE = record("length steps station", "may_oscillate", cost="f8", stops=("i2", (2 * MAX_PASSENGERS,)))
"""`steps` includes refuelling. `station` is where to refuel before the first stop, or `NOWHERE`.

`cost` is what local search minimises the sum of. `may_oscillate` marks a plan that the next step's might undo.
"""
NEVER = UNLIMITED
"""The steps of a route that cannot be driven."""
as_int64 = cast(Callable[[int], int], np.int64)
"""Numba needs one integer type throughout a heap or a dict, and compiles a function anew for each type it is given."""


@compiled
def route_cost(steps: int) -> float:
    """What a route adds to a plan's cost. Finishing time alone has many ties, among which taxis would oscillate."""
    return float(steps) ** 6


@compiled
def stop_cell(world: World, stop: int) -> int:
    passenger = world.passengers[stop >> 1]
    return passenger.destination if stop & 1 else passenger.cell


@compiled
def can_serve(rules: Rules, world: World, taxi: int, stop: int) -> bool:
    """Whether the orders let a taxi serve its next stop now."""
    has_orders = rules.has_pickup_order or rules.has_dropoff_order
    return not has_orders or open_stop(rules, world, taxi, stop >> 1) != NOWHERE


@compiled
def clear_routes(routes: Array) -> None:
    for taxi in range(len(routes)):
        routes[taxi].length, routes[taxi].steps, routes[taxi].station, routes[taxi].cost = 0, 0, NOWHERE, 0.0


@compiled
def _put_stop(route: Record, place: int, stop: int) -> None:
    for later in range(route.length, place, -1):
        route.stops[later] = route.stops[later - 1]
    route.stops[place] = stop
    route.length += 1


@compiled
def add_stops(rules: Rules, world: World, route: Record, who: int, pickup_at: int, dropoff_at: int) -> None:
    if not rules.pickup_only:
        _put_stop(route, dropoff_at, 2 * who + 1)
    if world.passengers[who].carrier == NOBODY:
        _put_stop(route, pickup_at, 2 * who)


@compiled
def remove_passenger(route: Record, passenger: int) -> None:
    kept = 0
    for place in range(route.length):
        route.stops[kept] = route.stops[place]
        kept += route.stops[place] >> 1 != passenger
    route.length = kept


@compiled
def makespan(routes: Array) -> int:
    longest = 0
    for taxi in range(len(routes)):
        longest = max(longest, routes[taxi].steps)
    return longest


@compiled
def driving_steps(world: World, distances: Array, route: Record, first: int, cell: int) -> int:
    """The steps from `cell` through the stops from `first` on, without refuelling."""
    steps = 0
    for place in range(first, route.length):
        target = stop_cell(world, route.stops[place])
        if distances[target, cell] == UNREACHABLE:
            return NEVER
        steps, cell = steps + distances[target, cell] + 1, target
    return steps
