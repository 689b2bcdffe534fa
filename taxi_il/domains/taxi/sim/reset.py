"""Starts an episode in one world."""

from taxi_il.domains.taxi.sim.lookups import count_passengers, count_taxis, taxi_rules
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE
from taxi_il.domains.taxi.sim.rules import carry_riders, has_crashed, is_dead, mark_occupancy
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Rules, World
from taxi_il.sim.streams import draw_below


@compiled
def draw_cell(rules: Rules, world: World) -> int:
    return rules.free_cells[draw_below(world, rules.num_free_cells)]


@compiled
def place_taxis(rules: Rules, world: World) -> None:
    for taxi in range(count_taxis(rules, world)):
        keeps_clear = taxi_rules(rules, taxi).can_collide and not rules.allow_collided_taxis_on_reset
        taken = True
        while taken:
            cell = world.taxis[taxi].cell = draw_cell(rules, world)
            taken = False
            for other in range(taxi):
                must_differ = rules.distinct_taxi_initial_locations or (
                    keeps_clear and taxi_rules(rules, other).can_collide
                )
                taken = taken or (must_differ and world.taxis[other].cell == cell)


@compiled
def _place_passengers(rules: Rules, world: World) -> None:
    for index in range(count_passengers(rules, world)):
        world.passengers[index].destination = NOWHERE
        taken = True
        while taken:
            cell = world.passengers[index].cell = draw_cell(rules, world)
            taken = False
            if rules.distinct_passenger_initial_pickups:
                for other in range(index):
                    taken = taken or world.passengers[other].cell == cell


@compiled
def _place_destinations(rules: Rules, world: World) -> bool:
    """Returns False if the passengers must be drawn again."""
    for index in range(count_passengers(rules, world)):
        taken = True
        while taken:
            cell = world.passengers[index].destination = draw_cell(rules, world)
            taken = cell == world.passengers[index].cell and not rules.allow_arrived_passengers_on_reset
            if rules.distinct_passenger_dropoffs:
                if taken:
                    # On a crowded map the passenger's own cell may be the only one left.
                    return False
                for other in range(index):
                    taken = taken or world.passengers[other].destination == cell
    return True


@compiled
def begin_episode(rules: Rules, world: World) -> None:
    """Set everything but the places."""
    for index in range(count_passengers(rules, world)):
        world.passengers[index].carrier = NOBODY
    for taxi in range(count_taxis(rules, world)):
        own = world.taxis[taxi]
        own.previous_cell, own.fuel, own.steps, own.load = own.cell, taxi_rules(rules, taxi).max_fuel, 0, 0
        own.engine_on, own.in_episode, own.dead = True, True, False
    if rules.has_collisions:
        mark_occupancy(rules, world)
    for taxi in range(count_taxis(rules, world)):
        world.taxis[taxi].collided = has_crashed(rules, world, taxi)
    for taxi in range(count_taxis(rules, world)):
        world.taxis[taxi].dead = world.taxis[taxi].collided


@compiled
def resume_episode(rules: Rules, world: World) -> None:
    """Work out the rest of a world from its places, riders, tanks, engines, crashes and taxis' step counts."""
    for taxi in range(count_taxis(rules, world)):
        own = world.taxis[taxi]
        own.previous_cell, own.load, own.dead = own.cell, 0, is_dead(rules, world, taxi)
        own.in_episode = own.in_episode or not (own.dead and rules.clear_dead_taxis)
        world.steps = max(world.steps, own.steps)
    for index in range(count_passengers(rules, world)):
        if world.passengers[index].carrier != NOBODY:
            world.taxis[world.passengers[index].carrier].load += 1
    carry_riders(rules, world)


@compiled
def draw_episode(rules: Rules, world: World) -> None:
    place_taxis(rules, world)
    placed = False
    while not placed:
        _place_passengers(rules, world)
        placed = rules.pickup_only or _place_destinations(rules, world)
    begin_episode(rules, world)
