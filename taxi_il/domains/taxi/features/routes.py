"""`routes` features: each stop's map distances, and the actions that begin a shortest way there.

They hand a network navigation, and leave it the order of the stops. A taxi's rows are its passengers, then its
nearest stations if it has a tank, then, among traffic or wind, one row for each of its *next cells*: where each
move leads, and its own. A row holds the columns below, then a flag for each action, then four distances to every stop.
"""

from typing import NamedTuple

from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOWHERE, NUM_MOVES, UNLIMITED
from taxi_il.domains.taxi.sim.rules import ahead_for_dropoff, ahead_for_pickup, is_obstacle, is_waiting, jobs_left
from taxi_il.domains.taxi.sim.stops import (
    mark_way,
    open_stop,
    pending_stop,
    service_action,
    to_nearest_station,
    wait_action,
)
from taxi_il.domains.taxi.sim.tables import Atlas, TaskTables
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World

# Scratch for the kernel, and the distance from the taxi. With one taxi and no tank, no later column depends on where
# the taxi is.
STOP_CELL, ONWARD_CELL, DISTANCE, MEAN_DISTANCE = range(4)
# Flags.
(
    PRESENT,
    IS_OPEN,
    HAS_ONWARD_LEG,
    IS_STATION,
    NO_SEAT,
    ONE_SEAT,
    TWO_SEATS,
    IN_TURN_LATER,
    IS_SAFE,
    HAS_RIVAL,
    YIELDS,
) = range(4, 15)
# Lengths, in moves.
ONWARD_LEG, FUEL_ON_LEAVING, FUEL_TO_SPARE, TO_STATION, OWN_DISTANCE, RIVAL_DISTANCE, FIRST_ACTION = range(15, 22)


class ThreatColumns(NamedTuple):
    """The columns of a next cell's row that say how other taxis may come to be on it."""

    taken: int
    within_reach: int
    on_a_way: int
    on_nearest_way: int


# The row of a next cell has flags of its own. Threats from taxis with lower and with higher numbers are kept apart, so
# that two taxis in the same plight can tell which of them gives way.
IS_WAIT, IS_BLOCKED, END_OF_NEXT_CELL = 4, 5, 14
FROM_LOWER_TAXI = ThreatColumns(taken=6, within_reach=8, on_a_way=10, on_nearest_way=12)
FROM_HIGHER_TAXI = ThreatColumns(taken=7, within_reach=9, on_a_way=11, on_nearest_way=13)

NUM_LINKS = 4
NUM_NEXT_CELLS = NUM_MOVES + 1
MAX_STATIONS = 3
_LONGEST = 1000
"""Lengths are cut here, which keeps a cell with no path from swamping the network."""


class RoutesLayout(NamedTuple):
    num_stops: int
    num_next_cells: int
    num_actions: int

    @classmethod
    def of(cls, tables: TaskTables) -> "RoutesLayout":
        stations = max(
            int((options.domain_map.symbols == taxi.fuel_type).sum()) if taxi.max_fuel else 0
            for options in tables.variants
            for taxi in options.taxis
        )
        may_swerve = any(options.num_taxis > 1 or options.is_stochastic for options in tables.variants)
        return cls(tables.num_passengers + min(stations, MAX_STATIONS), NUM_NEXT_CELLS * may_swerve, tables.num_actions)

    @property
    def shape(self) -> tuple[int, int]:
        return self.num_stops + self.num_next_cells, FIRST_ACTION + self.num_actions + NUM_LINKS * self.num_stops


@compiled
def _last_leg(rules: Rules, world: World, taxi: int, distances: Array, index: int, row: Array) -> int:
    """The steps from a passenger's stop to the end, if at most one stop follows it. Otherwise `UNREACHABLE`."""
    jobs = jobs_left(rules, world)
    if jobs == 1:
        return row[HAS_ONWARD_LEG] * (row[ONWARD_LEG] + 1)
    if jobs == 2 and not row[HAS_ONWARD_LEG]:
        for other in range(rules.num_passengers):
            passenger = world.passengers[other]
            is_final = is_waiting(passenger) if rules.pickup_only else passenger.carrier == taxi
            if other != index and is_final:
                return distances[pending_stop(rules, world, taxi, other), row[STOP_CELL]] + 1
    return UNREACHABLE


@compiled
def _write_fuel(rules: Rules, world: World, taxi: int, atlas: Atlas, to_finish: int, row: Array) -> None:
    """A stop is safe if the fuel left after it reaches a station, or covers the `to_finish` steps to the end."""
    own_rules = rules.taxis[taxi]
    stations = atlas.stations[world.variant, own_rules.station_kind]
    to_station = min(to_nearest_station(atlas.distances[world.variant], stations, row[STOP_CELL]), _LONGEST)
    on_arrival = world.taxis[taxi].fuel - row[DISTANCE]
    needed_after = -int(own_rules.can_refuel_on_empty) if row[IS_STATION] else min(1 + to_station, to_finish)
    to_spare = on_arrival - 1 - needed_after
    longest = 8 * row[MEAN_DISTANCE]
    row[FUEL_ON_LEAVING] = max(min(own_rules.max_fuel if row[IS_STATION] else on_arrival - 1, longest), 0)
    row[FUEL_TO_SPARE], row[TO_STATION], row[IS_SAFE] = (
        max(min(to_spare, longest), 0),
        min(to_station, longest),
        to_spare >= 0,
    )


@compiled
def _write_rival(rules: Rules, world: World, taxi: int, distances: Array, row: Array) -> None:
    """The nearest other taxi that could take the passenger."""
    nearest = UNREACHABLE
    for other in range(rules.num_taxis):
        rival = world.taxis[other]
        distance = distances[row[STOP_CELL], rival.cell]
        if other != taxi and not rival.dead and rival.load < rules.taxis[other].max_capacity and distance < nearest:
            nearest = distance
            row[HAS_RIVAL], row[YIELDS], row[RIVAL_DISTANCE], row[OWN_DISTANCE] = (
                1,
                other < taxi,
                distance,
                row[DISTANCE],
            )


@compiled
def _write_stop(rules: Rules, world: World, taxi: int, atlas: Atlas, stop: int, onward: int, row: Array) -> None:
    distances = atlas.distances[world.variant]
    row[PRESENT], row[IS_SAFE], row[STOP_CELL], row[ONWARD_CELL] = 1, 1, stop, onward
    row[DISTANCE], row[ONWARD_LEG] = (
        min(distances[stop, world.taxis[taxi].cell], _LONGEST),
        min(distances[stop, onward], _LONGEST),
    )


@compiled
def write_passenger(rules: Rules, world: World, taxi: int, atlas: Atlas, index: int, row: Array) -> None:
    own_rules, passenger, distances = rules.taxis[taxi], world.passengers[index], atlas.distances[world.variant]
    stop = pending_stop(rules, world, taxi, index)
    if stop == NOWHERE:
        return
    waits = is_waiting(passenger)
    _write_stop(rules, world, taxi, atlas, stop, stop if rules.pickup_only else passenger.destination, row)
    row[HAS_ONWARD_LEG] = waits and not rules.pickup_only
    row[IN_TURN_LATER] = ahead_for_dropoff(rules, world, index) + (
        ahead_for_pickup(rules, world, index) if waits else 0
    )
    seats, num_waiting = own_rules.max_capacity - world.taxis[taxi].load, 0
    for other in range(rules.num_passengers):
        num_waiting += is_waiting(world.passengers[other])
    if seats < num_waiting and 0 <= seats <= TWO_SEATS - NO_SEAT:
        row[NO_SEAT + seats] = 1
    if open_stop(rules, world, taxi, index) != NOWHERE:
        row[IS_OPEN] = 1
        mark_way(rules, world, taxi, distances, stop, service_action(rules, world, taxi, index), row[FIRST_ACTION:])
    if own_rules.max_fuel != UNLIMITED:
        _write_fuel(rules, world, taxi, atlas, _last_leg(rules, world, taxi, distances, index, row), row)
    if waits and own_rules.can_see_other_taxi_info:
        _write_rival(rules, world, taxi, distances, row)


@compiled
def _nearest_open_stop(rules: Rules, world: World, taxi: int, distances: Array, cell: int) -> int:
    """`cell` itself if there is none."""
    nearest, least = cell, UNREACHABLE
    for index in range(rules.num_passengers):
        stop = open_stop(rules, world, taxi, index)
        if stop != NOWHERE and distances[stop, cell] < least:
            nearest, least = stop, distances[stop, cell]
    return nearest


@compiled
def write_stations(rules: Rules, world: World, taxi: int, atlas: Atlas, rows: Array) -> int:
    """Returns how many rows it filled."""
    own, own_rules, distances = world.taxis[taxi], rules.taxis[taxi], atlas.distances[world.variant]
    previous = -1
    for number in range(len(rows)):
        # Stations in order of distance and then cell, without a place to sort them in.
        least = UNREACHABLE * len(distances)
        for station in atlas.stations[world.variant, own_rules.station_kind]:
            if station != NOWHERE and previous < distances[station, own.cell] * len(distances) + station < least:
                least = distances[station, own.cell] * len(distances) + station
        if least == UNREACHABLE * len(distances):
            return number
        previous, stop, row = least, least % len(distances), rows[number]
        _write_stop(rules, world, taxi, atlas, stop, _nearest_open_stop(rules, world, taxi, distances, stop), row)
        row[IS_STATION] = 1
        _write_fuel(rules, world, taxi, atlas, UNREACHABLE, row)
        if stop != own.cell or own.fuel < own_rules.max_fuel:
            row[IS_OPEN] = 1
            mark_way(rules, world, taxi, distances, stop, own_rules.refuel_action, row[FIRST_ACTION:])
    return len(rows)


@compiled
def _must_avoid(rules: Rules, world: World, taxi: int, other: int) -> bool:
    own_rules = rules.taxis[taxi]
    return (
        other != taxi
        and own_rules.can_collide
        and own_rules.can_see_other_taxi_info
        and is_obstacle(rules, world, other)
    )


@compiled
def _may_need_to_swerve(rules: Rules, world: World, taxi: int, distances: Array, stops: Array) -> bool:
    """On an empty road with somewhere to go, some shortest path is always best."""
    has_open_stop = False
    for number in range(len(stops)):
        has_open_stop = has_open_stop or stops[number, IS_OPEN] == 1
    for other in range(rules.num_taxis):
        if _must_avoid(rules, world, taxi, other) and distances[world.taxis[taxi].cell, world.taxis[other].cell] <= 2:
            return True
    return rules.taxis[taxi].is_stochastic or not has_open_stop


@compiled
def _write_threat(
    rules: Rules, world: World, other: int, distances: Array, cell: int, columns: ThreatColumns, row: Array
) -> None:
    """How likely another taxi is to be on `cell` after this step."""
    there = world.taxis[other].cell
    if there != cell and (distances[cell, there] > 1 or world.taxis[other].dead):
        return
    row[columns.taken if there == cell else columns.within_reach] = 1
    nearest, nearest_via_cell = UNREACHABLE, UNREACHABLE
    for index in range(rules.num_passengers):
        stop = open_stop(rules, world, other, index)
        if stop != NOWHERE:
            nearest = min(nearest, distances[stop, there])
            if distances[stop, cell] < distances[stop, there] or stop == cell:
                nearest_via_cell = min(nearest_via_cell, distances[stop, there])
    if nearest_via_cell < UNREACHABLE:
        row[columns.on_a_way] = 1
        row[columns.on_nearest_way] |= nearest_via_cell == nearest


@compiled
def _write_next_cell(rules: Rules, world: World, taxi: int, distances: Array, move: int, row: Array) -> None:
    here, waits = world.taxis[taxi].cell, move == NUM_MOVES
    cell = here if waits else rules.cells[here].neighbours[move]
    row[FIRST_ACTION + (wait_action(rules, taxi) if waits else move)] = 1
    row[IS_WAIT], row[IS_BLOCKED] = waits, cell == here and not waits
    for other in range(rules.num_taxis):
        if _must_avoid(rules, world, taxi, other):
            _write_threat(
                rules, world, other, distances, cell, FROM_HIGHER_TAXI if other > taxi else FROM_LOWER_TAXI, row
            )


@compiled
def write_links(distances: Array, layout: RoutesLayout, rows: Array) -> None:
    for origin in range(layout.num_stops):
        for target in range(layout.num_stops):
            if rows[origin, PRESENT] and rows[target, PRESENT]:
                at = FIRST_ACTION + layout.num_actions + NUM_LINKS * target
                for link in range(NUM_LINKS):
                    cells = rows[origin, STOP_CELL + link // 2], rows[target, STOP_CELL + link % 2]
                    rows[origin, at + link] = min(distances[cells], _LONGEST)


@observing_kernel
@compiled
def write_routes(index: int, rules: Rules, world: World, atlas: Atlas, layout: RoutesLayout, features: Array) -> None:
    distances = atlas.distances[world.variant]
    for taxi in range(rules.num_taxis):
        rows = features[index, taxi]
        for row in range(len(rows)):
            rows[row, MEAN_DISTANCE] = atlas.mean_distances[world.variant]
        for number in range(rules.num_passengers):
            write_passenger(rules, world, taxi, atlas, number, rows[number])
        if rules.taxis[taxi].max_fuel != UNLIMITED:
            write_stations(rules, world, taxi, atlas, rows[rules.num_passengers : layout.num_stops])
        write_links(distances, layout, rows)
        if layout.num_next_cells and _may_need_to_swerve(rules, world, taxi, distances, rows[: layout.num_stops]):
            for move in range(layout.num_next_cells):
                _write_next_cell(rules, world, taxi, distances, move, rows[layout.num_stops + move])
