"""The nearest-first expert. It plans from the observation alone, on the CPU or the GPU."""

from typing import Any

import torch
from torch import Tensor

from experts.taxi.expert import TaxiExpert, taxi_domain_of
from experts.taxi.right_of_way import AT_WORK, IDLE, priority_to_refuel
from experts.taxi.traffic import book_cells, follow_bookings, run_in_traffic, stay_action
from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.rules import has_arrived, is_waiting, jobs_left
from taxi_il.domains.taxi.sim.stops import mark_way, open_stop, service_action, to_nearest_station
from taxi_il.domains.taxi.sim.tables import Atlas
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World
from taxi_il.utils.hardware import resolve_device


class BfsAgent(TaxiExpert):
    """Drives to the nearest passenger or destination that it may serve, by a shortest path.

    `env` is one of our environments, one of multi-taxi's, or a task's name or file.
    """

    def __init__(self, env: Any, device: str | torch.device = "cpu") -> None:
        domain = taxi_domain_of(env)
        self.codec, self._tables = domain.codec, domain.tables(resolve_device(device))
        self.stays_on_device = self._tables.device.type == "cuda"

    def best_actions(self, obs: Tensor) -> Tensor:
        return run_in_traffic(self._tables, plan_world, obs)


@compiled
def _is_claimed(rules: Rules, plans: Array, index: int, other_than: int) -> bool:
    claims = 0
    for taxi in range(rules.num_taxis):
        claims += taxi != other_than and plans[taxi].passenger == index
    return claims > 0


@compiled
def _would_jam(rules: Rules, world: World, taxi: int, plans: Array, boarding: int) -> bool:
    """Whether, once `boarding` and the other taxis' claims are aboard, the drop-off order would lack a free seat."""
    seats = 0
    for other in range(rules.num_taxis):
        seats += 0 if world.taxis[other].dead else rules.taxis[other].max_capacity
    if not rules.has_dropoff_order or seats >= rules.num_passengers:
        return False
    last_needed = 0  # the highest pickup rank that must have boarded by then
    for rank in range(1, rules.num_passengers + 1):
        due = NOBODY
        for index in range(rules.num_passengers):
            if rules.ranks[index].dropoff == rank and not has_arrived(world.passengers[index]):
                due = index
        if due == NOBODY:
            continue
        last_needed = max(last_needed, rules.ranks[due].pickup)
        held = 0
        for index in range(rules.num_passengers):
            passenger = world.passengers[index]
            if rules.ranks[index].dropoff > rank and not has_arrived(passenger):
                boards = index == boarding or 0 < rules.ranks[index].pickup < last_needed
                held += passenger.carrier != NOBODY or boards or _is_claimed(rules, plans, index, taxi)
        if held >= seats:
            return True
    return False


@compiled
def _wanted_stop(rules: Rules, world: World, taxi: int, plans: Array, index: int) -> int:
    stop = open_stop(rules, world, taxi, index)
    may_jam = rules.has_dropoff_order and stop != NOWHERE and is_waiting(world.passengers[index])
    return NOWHERE if may_jam and _would_jam(rules, world, taxi, plans, index) else stop


@compiled
def _fuel_for(rules: Rules, taxi: int, moves: int, moves_from_station: int) -> int:
    """The fuel to drive that far and have some left.

    Wind and traffic make detours, so they get a reserve. It is at most half of what a full tank has to spare on the
    same trip from the nearest station, or a small tank would never set out.
    """
    own_rules = rules.taxis[taxi]
    if not (own_rules.is_stochastic or own_rules.can_collide):
        return moves + 1
    return moves + 1 + min(moves // 2 + 4, max(own_rules.max_fuel - moves_from_station - 1, 0) // 2)


@compiled
def _fuel_to_serve(rules: Rules, world: World, taxi: int, atlas: Atlas, origin: int, index: int, stop: int) -> int:
    """The fuel to serve a passenger from `origin`, and then reach a station unless that was the last job."""
    distances, stations = atlas.distances[world.variant], atlas.stations[world.variant, rules.taxis[taxi].station_kind]
    is_last = (rules.pickup_only or world.passengers[index].carrier == taxi) and jobs_left(rules, world) == 1
    to_station = to_nearest_station(distances, stations, stop)
    onward = 0 if is_last else 1 + to_station
    return _fuel_for(rules, taxi, distances[stop, origin] + onward, to_station + onward)


@compiled
def _station_to_visit(rules: Rules, world: World, taxi: int, atlas: Atlas, plans: Array) -> int:
    """The station in range that best serves some stop, or else comes closest to one. `NOWHERE` if none is in range."""
    own, own_rules, distances = world.taxis[taxi], rules.taxis[taxi], atlas.distances[world.variant]
    stations = atlas.stations[world.variant, own_rules.station_kind]
    to_nearest = to_nearest_station(distances, stations, own.cell)
    chosen, least = NOWHERE, UNLIMITED
    for station in stations:
        if station == NOWHERE or distances[station, own.cell] >= own.fuel + int(own_rules.can_refuel_on_empty):
            continue
        way_there = distances[station, own.cell]
        cost = 4 * UNREACHABLE + way_there
        for index in range(rules.num_passengers):
            stop = _wanted_stop(rules, world, taxi, plans, index)
            if stop != NOWHERE:
                serves = _fuel_to_serve(rules, world, taxi, atlas, station, index, stop) <= own_rules.max_fuel
                cost = min(cost, distances[station, stop] + (way_there if serves else 2 * UNREACHABLE))
        if _fuel_for(rules, taxi, way_there, to_nearest + way_there) > own.fuel:  # it would eat into the reserve
            cost = 5 * UNREACHABLE + way_there
        if cost < least:
            chosen, least = station, cost
    return chosen


@compiled
def _cost(rules: Rules, world: World, taxi: int, atlas: Atlas, plans: Array, index: int) -> int:
    """How far the taxi is from serving a passenger, or `UNREACHABLE` if it should not go."""
    own = world.taxis[taxi]
    stop = _wanted_stop(rules, world, taxi, plans, index)
    if stop == NOWHERE or _is_claimed(rules, plans, index, taxi):
        return UNREACHABLE
    station = plans[taxi].station
    # Having just refuelled with nowhere better to go, the taxi can only try.
    can_gain = station != NOWHERE and not (station == own.cell and own.fuel == rules.taxis[taxi].max_fuel)
    if (
        can_gain
        and _fuel_to_serve(rules, world, taxi, atlas, own.cell, index, stop) + int(not own.engine_on) > own.fuel
    ):
        return UNREACHABLE
    return atlas.distances[world.variant, stop, own.cell]


@compiled
def _assign(rules: Rules, world: World, atlas: Atlas, plans: Array) -> None:
    """Pair taxis with passengers, the closest pair first."""
    for taxi in range(rules.num_taxis):
        plans[taxi].passenger = NOBODY
    for taxi in range(rules.num_taxis):
        has_tank = rules.taxis[taxi].max_fuel != UNLIMITED
        plans[taxi].station = _station_to_visit(rules, world, taxi, atlas, plans) if has_tank else NOWHERE
    for _ in range(rules.num_taxis):
        nearest_taxi, nearest_passenger, least = NOBODY, NOBODY, UNREACHABLE
        for taxi in range(rules.num_taxis):
            if plans[taxi].passenger == NOBODY and not world.taxis[taxi].dead:
                for index in range(rules.num_passengers):
                    cost = _cost(rules, world, taxi, atlas, plans, index)
                    if cost < least:
                        nearest_taxi, nearest_passenger, least = taxi, index, cost
        if nearest_taxi == NOBODY:
            return
        plans[nearest_taxi].passenger = nearest_passenger


@compiled
def _is_jammed(rules: Rules, world: World, taxi: int, plans: Array) -> bool:
    """Whether riders hold seats that the drop-off order needs, and this taxi may put some out to free them."""
    can_unload = world.taxis[taxi].load > 0 and not rules.no_intermediate_dropoff
    return can_unload and _would_jam(rules, world, taxi, plans, NOBODY)


@compiled
def _mark_best(rules: Rules, world: World, taxi: int, atlas: Atlas, plans: Array, best: Array) -> None:
    own, plan, distances = world.taxis[taxi], plans[taxi], atlas.distances[world.variant]
    plan.goal, plan.priority = own.cell, IDLE
    if plan.passenger != NOBODY:
        plan.goal, plan.priority = open_stop(rules, world, taxi, plan.passenger), AT_WORK
        # Seats were counted for the assigned passengers, so two taxis may not both swap theirs for one as near.
        may_swap = rules.num_taxis == 1 or not rules.has_dropoff_order
        for index in range(rules.num_passengers):
            is_as_near = may_swap and _cost(rules, world, taxi, atlas, plans, index) == distances[plan.goal, own.cell]
            if index == plan.passenger or is_as_near:
                action = service_action(rules, world, taxi, index)
                mark_way(rules, world, taxi, distances, open_stop(rules, world, taxi, index), action, best)
    elif not own.dead and _is_jammed(rules, world, taxi, plans):
        last = NOBODY
        for index in range(rules.num_passengers):
            if world.passengers[index].carrier == taxi and (
                last == NOBODY or rules.ranks[index].dropoff > rules.ranks[last].dropoff
            ):
                last = index
        best[service_action(rules, world, taxi, last)] = True
    elif not own.dead and plan.station != NOWHERE:
        plan.goal = plan.station
        plan.priority = priority_to_refuel(rules, world, taxi, distances[plan.goal, own.cell])
        mark_way(rules, world, taxi, distances, plan.goal, rules.taxis[taxi].refuel_action, best)
    else:
        best[stay_action(rules, world, taxi)] = True


@observing_kernel
@compiled
def plan_world(index: int, rules: Rules, world: World, atlas: Atlas, plans: Array, scratch: Array, best: Array) -> None:
    _assign(rules, world, atlas, plans[index])
    for taxi in range(rules.num_taxis):
        _mark_best(rules, world, taxi, atlas, plans[index], best[index, taxi])
    if rules.has_collisions:
        book_cells(rules, world, atlas.distances[world.variant], plans[index], scratch[index])
        follow_bookings(rules, world, plans[index], scratch[index], best[index])
