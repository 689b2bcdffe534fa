"""`fleet` features: for each taxi, the rows of `routes` for its stations and its nearest passengers.

A row also names its passenger, so that a network can tell which taxis compete for whom.
"""

from taxi_il.domains.taxi.features.routes import (
    MEAN_DISTANCE,
    RoutesLayout,
    write_links,
    write_passenger,
    write_stations,
)
from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.stops import open_stop, pending_stop
from taxi_il.domains.taxi.sim.tables import Atlas, TaskTables
from taxi_il.domains.taxi.world.options import MAX_PASSENGERS
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World

MAX_CANDIDATES = 12
"""A taxi weighs this many passengers, so its work and its view stay the same however large the task."""
PASSENGER = -1
"""The last column: 1 plus the passenger's number, or 0."""


def fleet_layout(tables: TaskTables) -> RoutesLayout:
    stations = RoutesLayout.of(tables).num_stops - tables.num_passengers
    return RoutesLayout(stations + min(tables.num_passengers, MAX_CANDIDATES), 0, tables.num_actions)


def fleet_shape(layout: RoutesLayout) -> tuple[int, int]:
    return layout.shape[0], layout.shape[1] + 1


@compiled
def _rank(rules: Rules, world: World, taxi: int, distances: Array, index: int) -> int:
    """Riders who may get out come first, then passengers who may board, then the rest; each by distance."""
    stop = pending_stop(rules, world, taxi, index)
    if stop == NOWHERE:
        return UNLIMITED
    group = 2 if open_stop(rules, world, taxi, index) == NOWHERE else int(world.passengers[index].carrier == NOBODY)
    return (group * (UNREACHABLE + 1) + int(distances[stop, world.taxis[taxi].cell])) * MAX_PASSENGERS + index


@compiled
def _write_taxi(rules: Rules, world: World, taxi: int, atlas: Atlas, ranks: Array, rows: Array) -> None:
    """Rows in use come first, so that a network can skip the rest."""
    used = 0
    if rules.taxis[taxi].max_fuel != UNLIMITED:
        used = write_stations(rules, world, taxi, atlas, rows[: len(rows) - min(len(ranks), MAX_CANDIDATES)])
    for index in range(rules.num_passengers):
        ranks[index] = _rank(rules, world, taxi, atlas.distances[world.variant], index)
    for row in range(used, used + min(rules.num_passengers, MAX_CANDIDATES)):
        least = UNLIMITED
        for index in range(rules.num_passengers):
            least = min(least, ranks[index])
        if least == UNLIMITED:
            return
        chosen = least % MAX_PASSENGERS
        write_passenger(rules, world, taxi, atlas, chosen, rows[row])
        rows[row, PASSENGER], ranks[chosen] = chosen + 1, UNLIMITED


@observing_kernel
@compiled
def write_fleet(
    index: int, rules: Rules, world: World, atlas: Atlas, layout: RoutesLayout, ranks: Array, features: Array
) -> None:
    for taxi in range(rules.num_taxis):
        rows = features[index, taxi]
        for row in range(len(rows)):
            rows[row, MEAN_DISTANCE] = atlas.mean_distances[world.variant]
        if not world.taxis[taxi].dead:
            _write_taxi(rules, world, taxi, atlas, ranks[index], rows)
            write_links(atlas.distances[world.variant], layout, rows)
