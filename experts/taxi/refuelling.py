"""How long a route takes once its taxi refuels at the best moments."""

import numpy as np

from experts.taxi.routes import NEVER, as_int64, driving_steps, stop_cell
from taxi_il.domains.taxi.sim.records import NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.stops import stops_left, to_nearest_station
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled, compiled_for_cpu
from taxi_il.sim.records import Array, Record, Rules, World

_MOST_RESERVE = 8


@compiled
def _reserve(rules: Rules, taxi: int) -> int:
    """The fuel to keep for the detours that wind and traffic make."""
    own_rules = rules.taxis[taxi]
    if own_rules.is_stochastic:
        return own_rules.max_fuel // 3
    return min(own_rules.max_fuel // 6, _MOST_RESERVE) if own_rules.can_collide else 0


@compiled
def _fuel_at_end(rules: Rules, world: World, distances: Array, stations: Array, taxi: int, route: Record) -> int:
    """A taxi that finishes before the others must still reach a station."""
    way = to_nearest_station(distances, stations, stop_cell(world, route.stops[route.length - 1]))
    ends_episode = route.length == stops_left(rules, world)
    # Riders who got out of a dry taxi would have to be picked up again.
    to_stop = int(rules.pickup_only and rules.taxis[taxi].passenger_fumble)
    return _reserve(rules, taxi) + (to_stop if ends_episode or way == UNREACHABLE else way + 1)


@compiled
def _on_one_tank(
    world: World,
    distances: Array,
    stations: Array,
    route: Record,
    onward: Array,
    start: tuple[int, int, int],
    margins: tuple[int, int],
) -> tuple[int, int]:
    """The steps to finish from `start`, a (place in the route, cell, fuel), and the station to visit at once, if any.

    `margins` holds the least fuel with which to reach a station, and with which to end.
    """
    (first, cell, fuel), (at_station, at_end) = start, margins
    least, visit, steps = NEVER, NOWHERE, 0
    for place in range(first, route.length):
        for number in range(len(stations)):
            station = stations[number]
            if station != NOWHERE and distances[station, cell] <= min(fuel - steps - at_station, UNREACHABLE - 1):
                total = steps + distances[station, cell] + 1 + onward[place, number]
                if total < least:
                    least, visit = total, station if place == first else NOWHERE
        target = stop_cell(world, route.stops[place])
        steps, cell = steps + distances[target, cell] + 1, as_int64(target)
        if steps > fuel:
            return least, visit
    return (steps, NOWHERE) if fuel - steps >= at_end else (least, visit)


@compiled_for_cpu
def _add_refuelling(rules: Rules, world: World, distances: Array, stations: Array, taxi: int, route: Record) -> None:
    """Choose where to refuel, by dynamic programming from the route's end."""
    own, own_rules = world.taxis[taxi], rules.taxis[taxi]
    fuel, at_end = own.fuel - int(not own.engine_on), _fuel_at_end(rules, world, distances, stations, taxi, route)
    if fuel - route.steps >= at_end:
        return
    to_survive = int(not own_rules.can_refuel_on_empty)
    margins = to_survive + _reserve(rules, taxi), at_end
    onward = np.full((as_int64(route.length), len(stations)), NEVER)  # having just refuelled, before each stop
    for place in range(route.length - 1, -1, -1):
        improved = True
        while improved:  # one station may be the way to the next
            improved = False
            for number in range(len(stations)):
                if stations[number] != NOWHERE:
                    start = place, as_int64(stations[number]), as_int64(own_rules.max_fuel)
                    steps = _on_one_tank(world, distances, stations, route, onward, start, margins)[0]
                    if steps < onward[place, number]:
                        onward[place, number], improved = steps, True
    # A taxi that has eaten into its reserve may spend the rest on the way to the nearest station.
    way = to_nearest_station(distances, stations, own.cell)
    if fuel - way >= to_survive:
        fuel = max(fuel, way + margins[0])
    start = as_int64(0), as_int64(own.cell), fuel
    route.steps, route.station = _on_one_tank(world, distances, stations, route, onward, start, margins)


@compiled_for_cpu
def time_route(rules: Rules, world: World, distances: Array, stations: Array, taxi: int, route: Record) -> None:
    """Set the route's `steps` and `station`. `stations` is [station kinds, most stations]."""
    own = world.taxis[taxi]
    route.steps, route.station = driving_steps(world, distances, route, 0, own.cell), NOWHERE
    if 0 < route.steps < NEVER and own.fuel != UNLIMITED:
        _add_refuelling(rules, world, distances, stations[rules.taxis[taxi].station_kind], taxi, route)
    if 0 < route.steps < NEVER:
        route.steps += int(not own.engine_on)
