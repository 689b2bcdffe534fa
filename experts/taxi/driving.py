"""Turns routes into actions.

Who should give way depends on what comes after, so a few fixed orders of priority are each played ahead through the
traffic rules, and the one that finishes soonest is followed. The same orders are on offer at the next step, so the
choice can only change for a better one. Ranking taxis by the work they have left instead would have two of them push
each other back in turn along a corridor.
"""

import math
from typing import NamedTuple

from torch import Tensor

from experts.taxi.detours import around_wrecks
from experts.taxi.right_of_way import AT_WORK, CAN_WAIT, IDLE, priority_to_refuel
from experts.taxi.routes import NEVER, as_int64, can_serve, driving_steps, makespan, route_cost, stop_cell
from experts.taxi.traffic import book_cells, follow_bookings, run_in_traffic, stay_action
from taxi_il.domains.taxi.sim.observe import read_world
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.stops import mark_way, service_action
from taxi_il.domains.taxi.sim.tables import Atlas, TaskTables
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import Kernel, compiled, compiled_for_cpu, compiled_once
from taxi_il.sim.records import Array, Record, Records, Rules, World

_PRIORITY_ORDERS = 16
_HORIZON = 40
_TO_STATION = -1
"""The place in its route of a taxi that refuels before its first stop."""


class Fleet(NamedTuple):
    """One world's maps and routes, and room to book its cells."""

    distances: Array
    stations: Array
    routes: Array
    plans: Array
    scratch: Array


def drive_routes(tables: TaskTables, obs: Tensor, routes: Records) -> Tensor:
    """[envs, taxis, actions]: the actions that follow `routes` safely. All wait where there is no plan.

    Sets `may_oscillate` on the route of a taxi that is pushed back.
    """
    return run_in_traffic(tables, drive, obs, routes, tables.spare_worlds(len(obs)))


@compiled
def _scramble(order: int, taxi: int) -> int:
    """A fixed pseudo-random byte. The first order goes by id."""
    mixed = (order * 64 + taxi + 1) * 0x2C1B3C6D & 0x7FFFFFFF
    return ((mixed ^ mixed >> 15) * 0x297A2D39 >> 20) & 0xFF if order else 0


@compiled
def _nearest_station(rules: Rules, world: World, distances: Array, stations: Array, taxi: int) -> int:
    own, nearest, least = world.taxis[taxi], NOWHERE, UNREACHABLE
    if own.fuel != UNLIMITED and not own.dead:
        for station in stations[rules.taxis[taxi].station_kind]:
            if station != NOWHERE and distances[station, own.cell] < least:
                nearest, least = station, distances[station, own.cell]
    return nearest


@compiled
def _aim(rules: Rules, world: World, fleet: Fleet, taxi: int, order: int) -> None:
    """Set the taxi's goal and priority. With nothing left to do it waits at a station, since waiting burns fuel."""
    distances, route, place, plan = fleet.distances, fleet.routes[taxi], fleet.plans[taxi].place, fleet.plans[taxi]
    cell, rank = world.taxis[taxi].cell, _scramble(order, taxi)
    plan.prefers_across, plan.keeps_booking, plan.station = rank & 1, place < route.length, NOWHERE
    plan.goal, plan.priority, plan.passenger = cell, IDLE, NOBODY
    if place == _TO_STATION:
        plan.goal = plan.station = route.station
        plan.priority = max(priority_to_refuel(rules, world, taxi, distances[plan.goal, cell]), AT_WORK - rank)
    elif place < route.length:
        plan.goal = stop_cell(world, route.stops[place])
        if can_serve(rules, world, taxi, route.stops[place]):
            plan.passenger, plan.priority = route.stops[place] >> 1, AT_WORK - rank
        elif plan.goal != cell:
            plan.priority = CAN_WAIT - rank
    else:
        plan.station = _nearest_station(rules, world, distances, fleet.stations, taxi)
        if plan.station != NOWHERE:
            plan.goal = plan.station
            plan.priority = priority_to_refuel(rules, world, taxi, distances[plan.goal, cell])


@compiled
def _start_routes(fleet: Fleet) -> None:
    for taxi in range(len(fleet.routes)):
        plan = fleet.plans[taxi]
        plan.place, plan.finish = 0 if fleet.routes[taxi].station == NOWHERE else _TO_STATION, 0


@compiled
def _steps_left(world: World, distances: Array, route: Record, place: int, cell: int) -> int:
    steps = 0
    if place == _TO_STATION:
        steps, place, cell = distances[route.station, cell] + 1, 0, route.station
    return steps + driving_steps(world, distances, route, place, cell)


@compiled
def _advance(rules: Rules, world: World, distances: Array, taxi: int, plan: Record) -> bool:
    """Play a taxi's step. Returns whether it served its stop or refuelled."""
    own = world.taxis[taxi]
    is_there = own.cell == plan.goal and (plan.next_cell == NOWHERE or plan.next_cell == own.cell)
    if own.fuel != UNLIMITED:
        own.fuel = rules.taxis[taxi].max_fuel if is_there and plan.station != NOWHERE else own.fuel - 1
    if plan.next_cell != NOWHERE:
        own.cell = plan.next_cell
    elif own.cell != plan.goal:  # it cannot collide
        for cell in rules.cells[own.cell].neighbours:
            if distances[plan.goal, cell] < distances[plan.goal, own.cell]:
                own.cell = cell
                break
    own.engine_on = True
    if is_there and plan.passenger != NOBODY:
        passenger = world.passengers[plan.passenger]
        boards = passenger.carrier == NOBODY
        passenger.carrier, passenger.cell = taxi if boards else NOBODY, own.cell
        own.load += 1 if boards else -1
    return is_there and (plan.passenger != NOBODY or plan.station != NOWHERE)


@compiled_once
def _book_step(rules: Rules, world: World, fleet: Fleet, order: int) -> None:
    for taxi in range(rules.num_taxis):
        _aim(rules, world, fleet, taxi, order)
    book_cells(rules, world, fleet.distances, fleet.plans, fleet.scratch)


@compiled
def _copy_world(rules: Rules, source: World, target: World) -> None:
    """As much of it as an observation shows."""
    for taxi in range(rules.num_taxis):
        own, copy = source.taxis[taxi], target.taxis[taxi]
        copy.cell, copy.fuel, copy.load, copy.engine_on, copy.dead = (
            own.cell,
            own.fuel,
            own.load,
            own.engine_on,
            own.dead,
        )
    for index in range(rules.num_passengers):
        own, copy = source.passengers[index], target.passengers[index]
        copy.cell, copy.destination, copy.carrier = own.cell, own.destination, own.carrier


@compiled_once
def _play_ahead(rules: Rules, start: World, world: World, fleet: Fleet, order: int, horizon: int) -> tuple[int, float]:
    """When the last taxi would finish, and the total cost, if traffic ended after `horizon` steps. `world` is spare."""
    distances, _, routes, plans, _ = fleet
    _copy_world(rules, start, world)
    _start_routes(fleet)
    for step in range(horizon):
        _book_step(rules, world, fleet, order)
        is_busy = False
        for taxi in range(len(routes)):
            plan = plans[taxi]
            serves = _advance(rules, world, distances, taxi, plan)
            if plan.place < routes[taxi].length:
                plan.place, plan.finish, is_busy = plan.place + serves, step + 1, True
        if not is_busy:
            break
    last, total = 0, 0.0
    for taxi in range(len(routes)):
        plan = plans[taxi]
        finish = plan.finish + _steps_left(world, distances, routes[taxi], plan.place, world.taxis[taxi].cell)
        last, total = max(last, finish), total + route_cost(finish)
    return last, total


@compiled
def _best_order(rules: Rules, world: World, spare: World, fleet: Fleet, horizon: int) -> int:
    chosen, soonest, least = as_int64(0), as_int64(UNLIMITED), math.inf
    unhindered = _play_ahead(rules, world, spare, fleet, chosen, as_int64(0))[0]
    if rules.has_pickup_order or rules.has_dropoff_order:
        unhindered = makespan(fleet.routes)  # with the waits
    for order in range(_PRIORITY_ORDERS):
        last, total = _play_ahead(rules, world, spare, fleet, order, min(horizon, soonest))
        if last < soonest or (last == soonest and total < least):
            chosen, soonest, least = order, last, total
        if soonest <= unhindered:
            break
    return chosen


@compiled
def book_best_order(rules: Rules, world: World, spare: World, fleet: Fleet, horizon: int) -> None:
    """Aim each taxi along its route and book its next cell, in the order that plays out best over `horizon` steps."""
    order = _best_order(rules, world, spare, fleet, horizon) if rules.has_collisions else as_int64(0)
    _start_routes(fleet)
    _book_step(rules, world, fleet, order)


@compiled
def _idle_action(rules: Rules, world: World, taxi: int) -> int:
    """A pickup, which is how a taxi without standby waits, could take a passenger from a better taxi."""
    own_rules, action = rules.taxis[taxi], stay_action(rules, world, taxi)
    is_empty = world.taxis[taxi].load == 0 and not rules.pickup_only
    return own_rules.dropoff_action if action == own_rules.pickup_action and is_empty else action


@Kernel
@compiled_for_cpu
def drive(
    index: int,
    variants: Array,
    worlds: Array,
    obs: Array,
    atlas: Atlas,
    all_routes: Array,
    spares: Array,
    all_plans: Array,
    all_scratch: Array,
    best: Array,
) -> None:
    world, routes, plans, scratch = worlds[index], all_routes[index], all_plans[index], all_scratch[index]
    rules = read_world(variants, world, obs[index])
    if makespan(routes) >= NEVER:
        for taxi in range(rules.num_taxis):
            best[index, taxi, stay_action(rules, world, taxi)] = True
        return
    roads, distances = around_wrecks(variants, world, atlas.distances[world.variant])
    fleet = Fleet(distances, atlas.stations[world.variant], routes, plans, scratch)
    book_best_order(roads[0], world, spares[index], fleet, as_int64(_HORIZON))
    for taxi in range(rules.num_taxis):
        plan, action = plans[taxi], _idle_action(rules, world, taxi)
        if plan.passenger != NOBODY:
            action = service_action(rules, world, taxi, plan.passenger)
        elif plan.station != NOWHERE:
            action = rules.taxis[taxi].refuel_action
        mark_way(rules, world, taxi, distances, plan.goal, action, best[index, taxi])
        if plan.passenger != NOBODY and plan.next_cell != NOWHERE:
            # Pushed back, it may trade routes with the taxi that pushed it, and push that one back in turn.
            routes[taxi].may_oscillate |= (
                distances[plan.goal, plan.next_cell] > distances[plan.goal, world.taxis[taxi].cell]
            )
    # By the real rules, since a taxi may wait by driving into a wall, and must not take a wreck for one.
    follow_bookings(rules, world, plans, scratch, best[index])
