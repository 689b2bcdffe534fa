"""What the rules let a taxi do next, and the way there. Planners and preprocessors share these."""

from taxi_il.domains.taxi.sim.records import NO_ACTION, NOBODY, NOWHERE, NUM_MOVES
from taxi_il.domains.taxi.sim.rules import is_waiting, jobs_left, next_to_arrive, next_to_board
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World


@compiled
def pending_stop(rules: Rules, world: World, taxi: int, index: int) -> int:
    """Where this taxi would next serve a passenger, now or later. `NOWHERE` if it has nothing left to do for them."""
    passenger = world.passengers[index]
    if is_waiting(passenger):
        return passenger.cell
    return passenger.destination if passenger.carrier == taxi else NOWHERE


@compiled
def open_stop(rules: Rules, world: World, taxi: int, index: int) -> int:
    """The pending stop, if capacity and orders let the taxi serve it next. Otherwise `NOWHERE`."""
    own_rules = rules.taxis[taxi]
    stop = pending_stop(rules, world, taxi, index)
    if stop == NOWHERE:
        return NOWHERE
    if world.passengers[index].carrier == taxi:
        served = next_to_arrive(rules, world, taxi, stop, index if own_rules.specify_passenger_dropoff else NOBODY)
    elif world.taxis[taxi].load < own_rules.max_capacity:
        served = next_to_board(rules, world, stop, index if own_rules.specify_passenger_pickup else NOBODY)
    else:
        served = NOBODY
    return stop if served == index else NOWHERE


@compiled
def stops_left(rules: Rules, world: World) -> int:
    """The pickups and drop-offs still to be made."""
    count = 0 if rules.pickup_only else jobs_left(rules, world)
    for index in range(rules.num_passengers):
        count += is_waiting(world.passengers[index])
    return count


@compiled
def service_action(rules: Rules, world: World, taxi: int, index: int) -> int:
    own_rules = rules.taxis[taxi]
    if world.passengers[index].carrier == taxi:
        return own_rules.dropoff_action + (index if own_rules.specify_passenger_dropoff else 0)
    return own_rules.pickup_action + (index if own_rules.specify_passenger_pickup else 0)


@compiled
def wait_action(rules: Rules, taxi: int) -> int:
    """A taxi with no standby action stays put by trying a pickup."""
    own_rules = rules.taxis[taxi]
    return own_rules.pickup_action if own_rules.standby_action == NO_ACTION else own_rules.standby_action


@compiled
def mark_way(rules: Rules, world: World, taxi: int, distances: Array, goal: int, on_arrival: int, marks: Array) -> None:
    """Mark each action that begins a shortest way to perform `on_arrival` at `goal`."""
    own = world.taxis[taxi]
    if own.cell == goal:
        marks[on_arrival] = True
    elif not own.engine_on:
        marks[rules.taxis[taxi].engine_on_action] = True
    else:
        for move in range(NUM_MOVES):
            if distances[goal, rules.cells[own.cell].neighbours[move]] < distances[goal, own.cell]:
                marks[move] = True


@compiled
def to_nearest_station(distances: Array, stations: Array, cell: int) -> int:
    nearest = UNREACHABLE
    for station in stations:
        if station != NOWHERE:
            nearest = min(nearest, distances[station, cell])
    return nearest
