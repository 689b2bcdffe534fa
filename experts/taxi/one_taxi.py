"""Dynamic programming for one taxi.

A *status* has a digit for each passenger: waiting, aboard, and (unless pickup only) arrived. Serving a passenger
raises the status, so statuses are solved from the highest down. For each, `stops[status]` holds where each passenger
can be served next, followed by the stations, and `costs[status]` holds the steps still to go

- with deterministic actions, on reaching each stop with each amount of fuel: between stops, a shortest path is best;
- with stochastic actions, from each cell, found by value iteration.
"""

from typing import NamedTuple

import numpy as np

from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, UNLIMITED, Kind
from taxi_il.domains.taxi.sim.rules import has_arrived, is_waiting
from taxi_il.domains.taxi.sim.stops import open_stop, service_action, stops_left
from taxi_il.domains.taxi.sim.tables import Atlas
from taxi_il.domains.taxi.world.options import Options
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled, compiled_for_cpu
from taxi_il.sim.records import Array, Rules, World

_WAITING, _ABOARD, _ARRIVED = 0, 1, 2
_CONVERGED = 1e-8
_TIE = 1e-6
_MAX_SWEEPS = 20_000


class Solved(NamedTuple):
    """Many worlds' tables, and the slot of each world that is rated."""

    costs: Array
    stops: Array
    slots: Array


def table_shape(options: Options) -> tuple[int, int, int]:
    """Statuses, places and fuel levels."""
    taxi, symbols = options.taxis[0], options.domain_map.symbols
    stops = options.num_passengers + (int((symbols == taxi.fuel_type).sum()) if taxi.max_fuel else 0)
    places = max(stops, len(symbols)) if options.is_stochastic else stops
    return (2 if options.pickup_only else 3) ** options.num_passengers, places, (taxi.max_fuel or 0) + 1


@compiled
def _base(rules: Rules) -> int:
    return 2 if rules.pickup_only else 3


@compiled
def _status_of(rules: Rules, world: World) -> int:
    status = 0
    for index in range(rules.num_passengers - 1, -1, -1):
        passenger = world.passengers[index]
        status = status * _base(rules) + (
            _WAITING if is_waiting(passenger) else _ARRIVED if has_arrived(passenger) else _ABOARD
        )
    return status


@compiled
def _suppose(rules: Rules, world: World, status: int, present: int, origins: Array) -> bool:
    """Put the passengers as `status` has them. False if it cannot follow from the `present` status."""
    base = _base(rules)
    world.taxis[0].load = 0
    for index in range(rules.num_passengers):
        digit, passenger = status % base, world.passengers[index]
        if digit < present % base:
            return False
        passenger.carrier = 0 if digit == _ABOARD else NOBODY
        passenger.cell = passenger.destination if digit == _ARRIVED else origins[index]
        world.taxis[0].load += digit == _ABOARD
        status, present = status // base, present // base
    return world.taxis[0].load <= rules.taxis[0].max_capacity


@compiled
def _survives(rules: Rules, cell: int, fuel: int) -> bool:
    own_rules = rules.taxis[0]
    coasts_in = own_rules.can_refuel_on_empty and rules.cells[cell].station_kind == own_rules.station_kind
    return own_rules.max_fuel == UNLIMITED or fuel > 0 or (fuel == 0 and coasts_in)


@compiled
def _by_best_stop(rules: Rules, distances: Array, costs: Array, stops: Array, cell: int, fuel: int) -> float:
    has_tank = rules.taxis[0].max_fuel != UNLIMITED
    least = np.inf
    for place in range(len(stops)):
        stop = stops[place]
        if stop == NOWHERE or distances[stop, cell] == UNREACHABLE:
            continue
        left = fuel - distances[stop, cell] if has_tank else 0
        if _survives(rules, stop, left):
            least = min(least, distances[stop, cell] + costs[place, left])
    return least


@compiled
def _steps_to_go(
    rules: Rules, distances: Array, costs: Array, stops: Array, status: int, cell: int, fuel: int
) -> float:
    if status == _base(rules) ** rules.num_passengers - 1:
        # A taxi that fumbles must outlive its last pickup, or its riders are back on the street.
        return np.inf if rules.taxis[0].passenger_fumble and not _survives(rules, cell, max(fuel, 0)) else 0.0
    if rules.taxis[0].is_stochastic:
        return costs[status, cell, 0]
    return _by_best_stop(rules, distances, costs[status], stops[status], cell, max(fuel, 0))


@compiled
def _after_serving(rules: Rules, world: World, stops: Array, status: int, cell: int, action: int) -> int:
    for index in range(rules.num_passengers):
        if stops[status, index] == cell and service_action(rules, world, 0, index) == action:
            return status + _base(rules) ** index
    return status


@compiled
def _solve_stops(rules: Rules, distances: Array, costs: Array, stops: Array, status: int) -> None:
    has_tank = rules.taxis[0].max_fuel != UNLIMITED
    full = rules.taxis[0].max_fuel if has_tank else 0
    costs[status] = np.inf
    for index in range(rules.num_passengers):
        stop, after = stops[status, index], status + _base(rules) ** index
        if stop != NOWHERE:
            for fuel in range(full + 1):
                costs[status, index, fuel] = 1 + _steps_to_go(rules, distances, costs, stops, after, stop, fuel - 1)
    improved = has_tank
    while improved:  # one station may be the way to the next
        improved = False
        for place in range(rules.num_passengers, stops.shape[1]):
            if stops[status, place] != NOWHERE:
                cost = 1 + _by_best_stop(rules, distances, costs[status], stops[status], stops[status, place], full)
                if cost < costs[status, place, 0]:
                    costs[status, place], improved = cost, True


@compiled
def _look_ahead(rules: Rules, cell: int, served: Array, values: Array, after: Array) -> None:
    """Fill `after` with the steps to go once each action has been performed on `cell`."""
    for action in range(len(after)):
        target = rules.cells[cell].neighbours[action] if rules.actions[0, action].kind == Kind.MOVE.value else cell
        after[action] = served[cell, action] if served[cell, action] >= 0 else values[target]


@compiled_for_cpu
def _rule_out_traps(rules: Rules, served: Array, values: Array, cells: Array) -> None:
    """Give infinity to the cells from which no way of choosing is sure to serve a stop. Theirs would rise for ever."""
    after, after_hopeful = np.empty(served.shape[1]), np.empty(served.shape[1])
    while True:
        hopeful = np.full(len(values), np.inf)  # has the values of the cells that may reach a stop without a risk
        grows = True
        while grows:
            grows = False
            for cell in cells:
                if hopeful[cell] == values[cell]:
                    continue
                _look_ahead(rules, cell, served, values, after)
                _look_ahead(rules, cell, served, hopeful, after_hopeful)
                for chosen in range(len(after)):
                    for performed in range(len(after)):
                        may_advance = rules.chances[0, chosen, performed] > 0 and after_hopeful[performed] < np.inf
                        if may_advance and _expected_steps(rules, chosen, after) < np.inf:
                            hopeful[cell], grows = values[cell], True
        is_settled = True
        for cell in cells:
            is_settled &= hopeful[cell] == values[cell]
            values[cell] = hopeful[cell]
        if is_settled:
            return


@compiled_for_cpu
def _solve_cells(rules: Rules, world: World, distances: Array, costs: Array, stops: Array, status: int) -> bool:
    """Returns whether the values settled."""
    num_cells, num_actions = rules.height * rules.width, rules.taxis[0].num_actions
    values = costs[status, :, 0]
    # The steps to go after an action that serves a passenger.
    served = np.full((num_cells, np.int64(num_actions)), -1.0)
    values[:] = np.inf
    for index in range(rules.num_passengers):
        stop = stops[status, index]
        if stop != NOWHERE:
            onward = _steps_to_go(rules, distances, costs, stops, status + _base(rules) ** index, stop, 0)
            served[stop, service_action(rules, world, 0, index)] = onward
            for cell in range(num_cells):
                if distances[stop, cell] != UNREACHABLE:
                    values[cell] = min(values[cell], distances[stop, cell] + 1 + onward)
    # The values start as lower bounds and rise. Sweeping outwards from the stops carries news far in one pass.
    outwards = np.argsort(values[:num_cells])
    _rule_out_traps(rules, served, values, outwards)
    after = np.empty(num_actions)
    for _ in range(_MAX_SWEEPS):
        largest_rise = 0.0
        for cell in outwards:
            if values[cell] == np.inf:
                continue
            _look_ahead(rules, cell, served, values, after)
            least = np.inf
            for action in range(num_actions):
                least = min(least, _expected_steps(rules, action, after))
            largest_rise, values[cell] = max(largest_rise, least - values[cell]), least
        if largest_rise < _CONVERGED:
            return True
    return False


@compiled
def _expected_steps(rules: Rules, chosen: int, after: Array) -> float:
    steps = 1.0
    for performed in range(len(after)):
        if rules.chances[0, chosen, performed] > 0:
            steps += rules.chances[0, chosen, performed] * after[performed]
    return steps


@observing_kernel
@compiled_for_cpu
def solve(
    index: int, rules: Rules, world: World, atlas: Atlas, all_costs: Array, all_stops: Array, settled: Array
) -> None:
    costs, stops = all_costs[index], all_stops[index]
    distances, own_rules, present = atlas.distances[world.variant], rules.taxis[0], _status_of(rules, world)
    origins = np.array([passenger.cell for passenger in world.passengers])
    for status in range(_base(rules) ** rules.num_passengers - 2, present - 1, -1):
        if not _suppose(rules, world, status, present, origins):
            continue
        stops[status] = NOWHERE
        for number in range(rules.num_passengers):
            stops[status, number] = open_stop(rules, world, 0, number)
        for number, station in enumerate(atlas.stations[world.variant, own_rules.station_kind]):
            if own_rules.max_fuel != UNLIMITED and station != NOWHERE:
                stops[status, rules.num_passengers + number] = station
        if own_rules.is_stochastic:
            settled[index] &= _solve_cells(rules, world, distances, costs, stops, status)
        else:
            _solve_stops(rules, distances, costs, stops, status)


@compiled_for_cpu
def _steps_after_each_action(rules: Rules, world: World, distances: Array, costs: Array, stops: Array) -> Array:
    """With the engine on. An intermediate drop-off never helps here, so it counts as a wasted step."""
    own, own_rules, present = world.taxis[0], rules.taxis[0], _status_of(rules, world)
    after = np.empty(own_rules.num_actions)
    for action in range(len(after)):
        kind = rules.actions[0, action].kind
        cell = rules.cells[own.cell].neighbours[action] if kind == Kind.MOVE.value and own.fuel > 0 else own.cell
        refuels = kind == Kind.REFUEL.value and rules.cells[cell].station_kind == own_rules.station_kind
        status = _after_serving(rules, world, stops, present, own.cell, action)
        after[action] = _steps_to_go(
            rules, distances, costs, stops, status, cell, own_rules.max_fuel if refuels else own.fuel - 1
        )
    return after


@compiled_for_cpu
def _rate_actions(index: int, rules: Rules, world: World, atlas: Atlas, solved: Solved, out: tuple[Array, ...]) -> None:
    costs, stops, slot = solved.costs, solved.stops, solved.slots[index]
    best, steps = out[:2]
    own, own_rules = world.taxis[0], rules.taxis[0]
    totals = np.full(own_rules.num_actions, np.inf)
    if _status_of(rules, world) == _base(rules) ** rules.num_passengers - 1:
        totals[:] = 1  # an episode that starts solved still takes a step to end
    elif not own.dead:
        after = _steps_after_each_action(rules, world, atlas.distances[world.variant], costs[slot], stops[slot])
        for action in range(len(totals)):
            totals[action] = _expected_steps(rules, action, after)
    steps[index] = totals.min()
    for action in range(len(totals)):
        is_best, is_move = totals[action] <= steps[index] + _TIE, rules.actions[0, action].kind == Kind.MOVE.value
        best[index, 0, action] = is_best and (own.engine_on or not is_move)
    if not own.engine_on and steps[index] > stops_left(rules, world):
        # There is driving to do, and starting the engine costs the same step at any time before it.
        best[index, 0, own_rules.engine_on_action] = True
        steps[index] += 1


rate_actions = observing_kernel(_rate_actions)


@compiled_for_cpu
def _steps_without_turning_back(
    rules: Rules, world: World, distances: Array, costs: Array, stops: Array, action: int
) -> float:
    """The steps to go by way of the best stop that `action` serves or drives towards. Infinity if there is none."""
    own, own_rules, present = world.taxis[0], rules.taxis[0], _status_of(rules, world)
    kind = rules.actions[0, action].kind
    if kind == Kind.REFUEL.value and rules.cells[own.cell].station_kind == own_rules.station_kind:
        return 1 + _steps_to_go(rules, distances, costs, stops, present, own.cell, own_rules.max_fuel)
    if kind != Kind.MOVE.value:
        status = _after_serving(rules, world, stops, present, own.cell, action)
        if status == present:
            return np.inf
        return 1 + _steps_to_go(rules, distances, costs, stops, status, own.cell, own.fuel - 1)
    onward, ahead = rules.cells[own.cell].neighbours[action], stops[present].copy()
    for place, stop in enumerate(ahead):
        if stop != NOWHERE and distances[stop, onward] >= distances[stop, own.cell]:
            ahead[place] = NOWHERE
    return _by_best_stop(rules, distances, costs[present], ahead, own.cell, max(own.fuel, 0))


@observing_kernel
@compiled_for_cpu
def rate_regrets(index: int, rules: Rules, world: World, atlas: Atlas, solved: Solved, out: tuple[Array, ...]) -> None:
    _rate_actions(index, rules, world, atlas, solved, out)
    costs, stops, slot = solved.costs, solved.stops, solved.slots[index]
    best, steps, regrets = out
    distances, own_rules = atlas.distances[world.variant], rules.taxis[0]
    for action in range(own_rules.num_actions):
        if best[index, 0, action]:
            regrets[index, 0, action] = 0
        elif own_rules.is_stochastic:
            after = _steps_after_each_action(rules, world, distances, costs[slot], stops[slot])
            regrets[index, 0, action] = _expected_steps(rules, action, after) - steps[index]
        elif world.taxis[0].engine_on:
            total = _steps_without_turning_back(rules, world, distances, costs[slot], stops[slot], action)
            regrets[index, 0, action] = total - steps[index]
