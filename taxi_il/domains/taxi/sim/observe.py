"""Writes a world's symbolic observations, and reads a world back from them."""

from collections.abc import Callable
from typing import Any

from taxi_il.domains.taxi.sim.lookups import cell_at, count_passengers, count_taxis, other_taxi, taxi_rules
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.rules import has_arrived
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array, Rules, World

ABSENT = -1
"""Fills the observation of a taxi that has left the episode, where an environment gives none."""


@compiled
def _write_place(rules: Rules, cell: int, row: Array, at: int) -> int:
    row[at], row[at + 1] = cell_at(rules, cell).row, cell_at(rules, cell).col
    return at + 2


@compiled
def _write_taxi(rules: Rules, world: World, taxi: int, row: Array, at: int) -> int:
    own, own_rules = world.taxis[taxi], taxi_rules(rules, taxi)
    at = _write_place(rules, own.cell, row, at)
    if own_rules.max_fuel != UNLIMITED:
        row[at] = own.fuel
        at += 1
    if own_rules.has_engine_control:
        row[at] = own.engine_on
        at += 1
    if own_rules.can_die:
        row[at] = own.dead
        at += 1
    return at


@compiled
def _write_passenger(rules: Rules, world: World, index: int, rows: Array) -> None:
    # Read once for all taxis. After each write, the compiler would have to assume that the world had changed.
    passenger = world.passengers[index]
    cell, destination, carrier = passenger.cell, passenger.destination, passenger.carrier
    arrived = has_arrived(passenger)
    for taxi in range(count_taxis(rules, world)):
        row = rows[taxi]
        at = _write_place(rules, cell, row, passenger_at(rules, taxi, index))
        if not rules.pickup_only:
            at = _write_place(rules, destination, row, at)
            row[at] = arrived
            at += 1
        for other in range(count_taxis(rules, world)):
            row[at] = carrier == other
            at += 1
        if rules.has_pickup_order:
            row[at] = rules.ranks[index].pickup
            at += 1
        if rules.has_dropoff_order:
            row[at] = rules.ranks[index].dropoff
        if rules.has_demand:
            row[at] = world.steps - world.called_at[index]


@compiled
def passenger_at(rules: Rules, taxi: int, index: int) -> int:
    """Where a passenger's entries begin in a taxi's observation."""
    extras = int(rules.has_pickup_order) + int(rules.has_dropoff_order) + int(rules.has_demand)
    entries = (2 if rules.pickup_only else 5) + rules.num_taxis + extras
    return taxi_rules(rules, taxi).entries_for_taxis + index * entries


@compiled
def write_observations(rules: Rules, world: World, rows: Array) -> None:
    """Fill `rows`, [taxis, entries]. Shorter observations are padded with zeros."""
    for taxi in range(count_taxis(rules, world)):
        row = rows[taxi]
        at = _write_taxi(rules, world, taxi, row, 0)
        if taxi_rules(rules, taxi).can_see_other_taxi_info:
            for nth in range(count_taxis(rules, world) - 1):
                at = _write_taxi(rules, world, other_taxi(taxi, nth), row, at)
        if rules.has_demand:
            row[at] = world.steps
        if rules.names_variant:
            for spare in range(passenger_at(rules, taxi, rules.num_passengers), len(row) - 1):
                row[spare] = 0
            row[len(row) - 1] = world.variant
    for index in range(count_passengers(rules, world)):
        _write_passenger(rules, world, index, rows)


@compiled
def _read_place(rules: Rules, row: Array, at: int) -> int:
    # Clamped, since a kernel has no bounds checks and the observation comes from outside.
    return min(max(row[at], 0), rules.height - 1) * rules.width + min(max(row[at + 1], 0), rules.width - 1)


@compiled
def _read_taxi(rules: Rules, world: World, taxi: int, row: Array) -> None:
    own, own_rules = world.taxis[taxi], taxi_rules(rules, taxi)
    has_tank = own_rules.max_fuel != UNLIMITED
    own.cell, own.load = _read_place(rules, row, 0), 0
    own.fuel = min(max(row[2], 0), own_rules.max_fuel) if has_tank else UNLIMITED
    own.engine_on = not own_rules.has_engine_control or row[2 + int(has_tank)] == 1
    own.dead = row[0] == ABSENT or (
        own_rules.can_die and row[2 + int(has_tank) + int(own_rules.has_engine_control)] == 1
    )


@compiled
def read_world(variants: Array, world: World, rows: Array) -> Rules:
    """Rebuild a world from its taxis' observations, and return its rules. Only `demand` has a clock."""
    world.variant = rows[0, rows.shape[1] - 1] if len(variants) > 1 else 0
    rules = variants[world.variant]
    witness = 0
    for taxi in range(count_taxis(rules, world)):
        _read_taxi(rules, world, taxi, rows[taxi])
        if rows[taxi, 0] != ABSENT:
            witness = taxi
    row = rows[witness]
    if rules.has_demand:
        world.steps = min(max(row[passenger_at(rules, witness, 0) - 1], 0), rules.step_limit)
    for passenger_index in range(count_passengers(rules, world)):
        passenger, at = world.passengers[passenger_index], passenger_at(rules, witness, passenger_index)
        passenger.cell, passenger.carrier = _read_place(rules, row, at), NOBODY
        passenger.destination = NOWHERE if rules.pickup_only else _read_place(rules, row, at + 2)
        at += 2 if rules.pickup_only else 5
        for taxi in range(count_taxis(rules, world)):
            if row[at + taxi] == 1:
                passenger.carrier = taxi
                world.taxis[taxi].load += 1
        if rules.has_demand:
            world.called_at[passenger_index] = world.steps - min(max(row[at + rules.num_taxis], 0), world.steps)
    return rules


def observing_kernel(function: Callable[..., None]) -> Kernel:
    """For `TaskTables.run`. `function` takes the index, the rules, the world as observed, and the other arguments."""

    def kernel(index: int, variants: Array, worlds: Array, obs: Array, *arguments: Any) -> None:
        function(index, read_world(variants, worlds[index], obs[index]), worlds[index], *arguments)

    kernel.__name__ = kernel.__qualname__ = f"observed_{function.__name__}"
    return Kernel(compiled(kernel))
