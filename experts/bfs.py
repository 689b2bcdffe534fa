"""The nearest-first expert. It plans from the observation alone, on the CPU or the GPU."""

from typing import Any

import torch
from torch import Tensor

from experts.expert import Expert
from experts.traffic import PLAN, keep_apart
from taxi_il.envs.domains import taxi_domain_of
from taxi_il.hardware import resolve_device
from taxi_il.sim.kernels import Kernel, Records, compiled
from taxi_il.sim.observe import read_world
from taxi_il.sim.records import NOBODY, NOWHERE, UNLIMITED, Array, Rules, World
from taxi_il.sim.rules import has_arrived, is_waiting, jobs_left
from taxi_il.sim.stops import mark_way, open_stop, service_action, to_nearest_station, wait_action
from taxi_il.sim.tables import Atlas
from taxi_il.world.grid import UNREACHABLE


class BfsAgent(Expert):
    """Drives to the nearest passenger or destination that it may serve, by a shortest path.

    `env` is one of our environments, one of multi-taxi's, or a task's name or file.
    """

    def __init__(self, env: Any, device: str | torch.device = "cpu") -> None:
        domain = taxi_domain_of(env)
        self.codec, self._tables = domain.codec, domain.tables(resolve_device(device))

    def best_actions(self, obs: Tensor) -> Tensor:
        tables = self._tables
        best = torch.zeros(*obs.shape[:2], tables.num_actions, dtype=torch.bool, device=tables.device)
        tables.run(PLAN_WORLD, obs, tables.atlas, Records(tuple(obs.shape[:2]), PLAN, tables.device), best)
        return best.to(obs.device)


@compiled
def _would_jam(rules: Rules, world: World, taxi: int, boarding: int) -> bool:
    """Whether, with `boarding` aboard, the drop-off order would come to need a seat that is not free."""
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
            boards_first = is_waiting(passenger) and 0 < rules.ranks[index].pickup < last_needed
            held += rules.ranks[index].dropoff > rank and (
                passenger.carrier == taxi or index == boarding or boards_first
            )
        if held >= rules.taxis[taxi].max_capacity:
            return True
    return False


@compiled
def _wanted_stop(rules: Rules, world: World, taxi: int, index: int) -> int:
    stop = open_stop(rules, world, taxi, index)
    may_jam = rules.has_dropoff_order and rules.taxis[taxi].max_capacity != UNLIMITED
    if may_jam and is_waiting(world.passengers[index]) and _would_jam(rules, world, taxi, index):
        return NOWHERE
    return stop


@compiled
def _fuel_for(rules: Rules, taxi: int, moves: int) -> int:
    """The fuel to drive that far and have some left. Wind and traffic make detours, so they get a reserve."""
    own_rules = rules.taxis[taxi]
    return moves + 1 + (moves // 2 + 4 if own_rules.is_stochastic or own_rules.can_collide else 0)


@compiled
def _fuel_to_serve(rules: Rules, world: World, taxi: int, atlas: Atlas, origin: int, index: int, stop: int) -> int:
    """The fuel to serve a passenger from `origin`, and then reach a station unless that was the last job."""
    distances, stations = atlas.distances[world.variant], atlas.stations[world.variant, rules.taxis[taxi].station_kind]
    is_last = (rules.pickup_only or world.passengers[index].carrier == taxi) and jobs_left(rules, world) == 1
    onward = 0 if is_last else 1 + to_nearest_station(distances, stations, stop)
    return _fuel_for(rules, taxi, distances[stop, origin] + onward)


@compiled
def _station_to_visit(rules: Rules, world: World, taxi: int, atlas: Atlas) -> int:
    """The station in range that best serves some stop, or else comes closest to one. `NOWHERE` if none is in range."""
    own, own_rules, distances = world.taxis[taxi], rules.taxis[taxi], atlas.distances[world.variant]
    chosen, least = NOWHERE, UNLIMITED
    for station in atlas.stations[world.variant, own_rules.station_kind]:
        if station == NOWHERE or distances[station, own.cell] >= own.fuel + int(own_rules.can_refuel_on_empty):
            continue
        way_there = distances[station, own.cell]
        cost = 4 * UNREACHABLE + way_there
        for index in range(rules.num_passengers):
            stop = _wanted_stop(rules, world, taxi, index)
            if stop != NOWHERE:
                serves = _fuel_to_serve(rules, world, taxi, atlas, station, index, stop) <= own_rules.max_fuel
                cost = min(cost, distances[station, stop] + (way_there if serves else 2 * UNREACHABLE))
        if _fuel_for(rules, taxi, way_there) > own.fuel:  # in range, but only by eating into the reserve
            cost = 5 * UNREACHABLE + way_there
        if cost < least:
            chosen, least = station, cost
    return chosen


@compiled
def _cost(rules: Rules, world: World, taxi: int, atlas: Atlas, plans: Array, index: int) -> int:
    """How far the taxi is from serving a passenger, or `UNREACHABLE` if it should not go."""
    own = world.taxis[taxi]
    stop = _wanted_stop(rules, world, taxi, index)
    if stop == NOWHERE:
        return UNREACHABLE
    for other in range(rules.num_taxis):
        if other != taxi and plans[other].passenger == index:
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
        has_tank = rules.taxis[taxi].max_fuel != UNLIMITED
        plans[taxi].station = _station_to_visit(rules, world, taxi, atlas) if has_tank else NOWHERE
        plans[taxi].passenger = NOBODY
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
def _is_jammed(rules: Rules, world: World, taxi: int) -> bool:
    """Whether the taxi's riders hold seats that the drop-off order needs, and may be put out to free them."""
    return rules.has_dropoff_order and not rules.no_intermediate_dropoff and _would_jam(rules, world, taxi, NOBODY)


@compiled
def _mark_best(rules: Rules, world: World, taxi: int, atlas: Atlas, plans: Array, best: Array) -> None:
    own, plan, distances = world.taxis[taxi], plans[taxi], atlas.distances[world.variant]
    plan.goal, plan.is_busy = own.cell, False
    if plan.passenger != NOBODY:
        plan.goal, plan.is_busy = open_stop(rules, world, taxi, plan.passenger), True
        for index in range(rules.num_passengers):
            if _cost(rules, world, taxi, atlas, plans, index) == distances[plan.goal, own.cell]:
                action = service_action(rules, world, taxi, index)
                mark_way(rules, world, taxi, distances, open_stop(rules, world, taxi, index), action, best)
    elif not own.dead and own.load > 0 and _is_jammed(rules, world, taxi):
        last = NOBODY
        for index in range(rules.num_passengers):
            if world.passengers[index].carrier == taxi and (
                last == NOBODY or rules.ranks[index].dropoff > rules.ranks[last].dropoff
            ):
                last = index
        best[service_action(rules, world, taxi, last)] = True
    elif not own.dead and plan.station != NOWHERE:
        plan.goal = plan.station
        plan.is_busy = own.fuel < rules.taxis[taxi].max_fuel and (
            own.cell == plan.goal or own.fuel < rules.taxis[taxi].max_fuel - 2
        )
        mark_way(rules, world, taxi, distances, plan.goal, rules.taxis[taxi].refuel_action, best)
    else:
        best[wait_action(rules, taxi)] = True


@compiled
def plan_world(index: int, variants: Array, worlds: Array, obs: Array, atlas: Atlas, plans: Array, best: Array) -> None:
    world = worlds[index]
    rules = read_world(variants, world, obs[index])
    _assign(rules, world, atlas, plans[index])
    for taxi in range(rules.num_taxis):
        _mark_best(rules, world, taxi, atlas, plans[index], best[index, taxi])
    if rules.has_collisions:
        keep_apart(rules, world, atlas.distances[world.variant], plans[index], best[index])


PLAN_WORLD = Kernel(plan_world)
