"""`dispatch` features: for each taxi, a row about itself and a row for each of its nearest stops.

They say how soon each taxi could be where, and nothing of where people will call. A taxi's *lead time* to a cell is
the way there, by way of a drop-off if all its seats are taken.
"""

from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.rules import is_waiting
from taxi_il.domains.taxi.sim.stops import pending_stop
from taxi_il.domains.taxi.sim.tables import Atlas
from taxi_il.domains.taxi.world.options import MAX_PASSENGERS, MAX_TAXIS
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Record, Rules, World

NUM_STOPS = 8
"""A taxi weighs this many, riders first, so its work stays the same however long the queue."""

# The taxi's own row. It is free on a cell, in so many steps, once it has served its riders and the request to which it
# is nearest. `HELD_POST` is 1 plus the post that it keeps to in training, or 0.
CLOCK, CELL, FREE_ON, FREE_IN, IS_EMPTY, IS_ALIVE, HELD_POST, NUM_WAITING, TOTAL_LEAD = range(9)

# A stop's row. A rival is another taxi, and a rival ahead has a shorter lead time to this request.
STOP_CELL, PASSENGER, IS_OPEN, IS_PICKUP, IS_FIRST_CHOICE, LOAD, RIVALS_AHEAD, KEEN_RIVALS_AHEAD, RIVAL_LOAD = range(9)
# Lengths, in steps. An option is the lead time to the best of the other requests.
(
    DISTANCE,
    TRIP,
    SINCE_CALL,
    RIVAL_LEAD,
    SECOND_RIVAL_LEAD,
    RIVAL_OPTION,
    OWN_OPTION,
    RIVAL_LEAD_TO_OPTION,
    TO_DROPOFF,
    STOP_TO_DROPOFF,
    END_TO_DROPOFF,
    NUM_COLUMNS,
) = range(9, 21)

_FAR = 3
"""In the map's mean distances: what a length is cut to, and what stands for one that there is not."""


@compiled
def _via_dropoff(rules: Rules, world: World, distances: Array, taxi: int, start: int, end: int, least: int) -> int:
    """The shortest way by one of the taxi's drop-offs, which may also be its `end`, or `least` if that is shorter."""
    for index in range(rules.num_passengers if world.taxis[taxi].load else 0):
        rider = world.passengers[index]
        if rider.carrier == taxi:
            onward = 0 if end == NOWHERE else 1 + distances[end, rider.destination]
            least = min(least, distances[rider.destination, start] + onward)
    return least


@compiled
def _lead_time(rules: Rules, world: World, distances: Array, taxi: int, caller: Record) -> int:
    own = world.taxis[taxi]
    if own.dead or not is_waiting(caller):
        return UNLIMITED
    if own.load < rules.taxis[taxi].max_capacity:
        return distances[caller.cell, own.cell]
    return _via_dropoff(rules, world, distances, taxi, own.cell, caller.cell, UNLIMITED)


@compiled
def _best_request(leads: Array, taxi: int, other_than: int) -> int:
    """Of equally near ones the oldest. `NOBODY` if there is none."""
    best, least = NOBODY, UNLIMITED
    for index in range(leads.shape[1]):
        if index != other_than and leads[taxi, index] < least:
            best, least = index, leads[taxi, index]
    return best


@compiled
def _best_taxi(leads: Array, index: int, other_than: int, nor: int) -> int:
    best, least = NOBODY, UNLIMITED
    for taxi in range(len(leads)):
        if taxi != other_than and taxi != nor and leads[taxi, index] < least:
            best, least = taxi, leads[taxi, index]
    return best


@compiled
def _lead_or(leads: Array, taxi: int, index: int, far: int) -> int:
    return far if taxi == NOBODY or index == NOBODY else min(leads[taxi, index], far)


@compiled
def _write_rivals(world: World, leads: Array, choices: Array, taxi: int, index: int, far: int, row: Array) -> None:
    for other in range(len(leads)):
        if leads[other, index] * MAX_TAXIS + other < leads[taxi, index] * MAX_TAXIS + taxi:
            row[RIVALS_AHEAD] += 1
            row[KEEN_RIVALS_AHEAD] += choices[other] == index
    rival, option = _best_taxi(leads, index, taxi, NOBODY), _best_request(leads, taxi, index)
    row[IS_FIRST_CHOICE], row[RIVAL_LOAD] = choices[taxi] == index, 0 if rival == NOBODY else world.taxis[rival].load
    row[RIVAL_LEAD], row[OWN_OPTION] = _lead_or(leads, rival, index, far), _lead_or(leads, taxi, option, far)
    row[SECOND_RIVAL_LEAD] = _lead_or(leads, _best_taxi(leads, index, taxi, rival), index, far)
    row[RIVAL_OPTION] = far if rival == NOBODY else _lead_or(leads, rival, _best_request(leads, rival, index), far)
    row[RIVAL_LEAD_TO_OPTION] = _lead_or(leads, rival, option, far)


@compiled
def _write_stop(rules: Rules, world: World, distances: Array, taxi: int, index: int, far: int, row: Array) -> None:
    own, passenger, stop = world.taxis[taxi], world.passengers[index], pending_stop(rules, world, taxi, index)
    row[STOP_CELL], row[PASSENGER], row[IS_OPEN], row[IS_PICKUP] = stop, index, 1, is_waiting(passenger)
    row[LOAD], row[DISTANCE] = own.load, distances[stop, own.cell]
    row[TRIP] = min(distances[passenger.destination, stop], far)
    row[SINCE_CALL] = min(world.steps - world.called_at[index], 2 * far)
    if own.load:
        row[TO_DROPOFF] = _via_dropoff(rules, world, distances, taxi, own.cell, NOWHERE, far)
        row[STOP_TO_DROPOFF] = _via_dropoff(rules, world, distances, taxi, stop, NOWHERE, far)
        row[END_TO_DROPOFF] = _via_dropoff(rules, world, distances, taxi, passenger.destination, NOWHERE, far)


@compiled
def _next_stop(rules: Rules, world: World, distances: Array, taxi: int, after: int) -> int:
    """The least key above `after`. Keys order a taxi's stops by kind and distance, and end in the passenger."""
    own, least = world.taxis[taxi], UNLIMITED
    for index in range(rules.num_passengers):
        stop, is_rider = pending_stop(rules, world, taxi, index), world.passengers[index].carrier == taxi
        if stop != NOWHERE and (is_rider or own.load < rules.taxis[taxi].max_capacity):
            key = ((0 if is_rider else len(distances)) + int(distances[stop, own.cell])) * MAX_PASSENGERS + index
            least = key if after < key < least else least
    return least


@compiled
def _write_taxi(world: World, distances: Array, taxi: int, far: int, rows: Array) -> None:
    """After its stops."""
    own, row = world.taxis[taxi], rows[0]
    cell, steps = own.cell, 0
    for number in range(1, len(rows)):
        stop = rows[number]
        if stop[IS_OPEN] and (not stop[IS_PICKUP] or (stop[IS_FIRST_CHOICE] and not stop[KEEN_RIVALS_AHEAD])):
            steps += distances[stop[STOP_CELL], cell] + 1 + stop[IS_PICKUP] * (stop[TRIP] + 1)
            cell = world.passengers[stop[PASSENGER]].destination
    row[CLOCK], row[CELL], row[FREE_ON], row[FREE_IN] = (
        world.steps,
        own.cell,
        cell,
        far if own.dead else min(steps, far),
    )
    row[IS_EMPTY], row[IS_ALIVE] = own.load == 0, not own.dead


@observing_kernel
@compiled
def write_dispatch(index: int, rules: Rules, world: World, atlas: Atlas, scratch: Array, features: Array) -> None:
    """`scratch` is [envs, taxis, passengers + 1]."""
    distances, far = atlas.distances[0], _FAR * atlas.mean_distances[0]
    leads, choices = scratch[index, :, :-1], scratch[index, :, -1]
    for taxi in range(rules.num_taxis):
        for number in range(rules.num_passengers):
            leads[taxi, number] = _lead_time(rules, world, distances, taxi, world.passengers[number])
        choices[taxi] = _best_request(leads, taxi, NOBODY)
    waiting, total_lead = 0, 0
    for number in range(rules.num_passengers):
        if is_waiting(world.passengers[number]):
            waiting += 1
            total_lead += _lead_or(leads, _best_taxi(leads, number, NOBODY, NOBODY), number, far)
    for taxi in range(rules.num_taxis):
        rows, key = features[index, taxi], -1
        for number in range(1, 1 if world.taxis[taxi].dead else len(rows)):
            key = _next_stop(rules, world, distances, taxi, key)
            if key == UNLIMITED:
                break
            _write_stop(rules, world, distances, taxi, key % MAX_PASSENGERS, far, rows[number])
            if rows[number, IS_PICKUP]:
                _write_rivals(world, leads, choices, taxi, key % MAX_PASSENGERS, far, rows[number])
        _write_taxi(world, distances, taxi, far, rows)
        rows[0, NUM_WAITING], rows[0, TOTAL_LEAD] = waiting, min(total_lead, 30_000)
