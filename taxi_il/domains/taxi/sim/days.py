"""Draws all the requests of a day as it begins, so that nothing the taxis do can change them."""

from typing import Any

import numpy as np

from taxi_il.domains.taxi.sim.records import NOT_YET, TRIP, capacity
from taxi_il.domains.taxi.sim.reset import draw_cell
from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.domains.taxi.world.options import Options
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Rules, World, record, record_of
from taxi_il.sim.streams import draw_below, draw_fraction

_PERIOD = record("start first_cell num_cells", rate="f8", hub_share="f8")
"""Its cells are those near its hubs, a slice of `hub_cells`."""


def with_demand(rules: np.ndarray, options: Options, days: list[np.ndarray]) -> np.ndarray:
    """`rules`, with what `draw_day` reads. Features and experts get the rules without it."""
    assert options.demand
    grid, periods, hub_cells = options.domain_map, [], list[int]()
    for period in options.demand.timetable():
        hubs = np.array([grid.free_cell(*hub) for hub in period.hubs or ()], np.int64)
        near = np.flatnonzero((grid.distances(hubs) <= options.demand.hub_radius).any(0)) if len(hubs) else hubs
        near = np.intersect1d(near, grid.free_cells)
        periods.append((period.rate, period.hub_share, period.start, len(hub_cells), len(near)))
        hub_cells += near.tolist()
    tables = {
        "periods": np.array(periods, _PERIOD),
        "hub_cells": np.array(hub_cells, np.int32),
        "trips": trip_records(np.concatenate(days) if days else np.empty((0, 5), np.int64), grid),
        "day_starts": np.cumsum([0, *map(len, days)], dtype=np.int32),
    }
    # The counts come first. If it began as the plain record does, Numba would take it for a subtype, with a warning.
    fields: list[tuple[str, Any]] = [("num_periods", "i4"), ("num_days", "i4")]
    fields += [(name, rules.dtype[name]) for name in rules.dtype.names or ()]
    fields += [(name, (table.dtype, (capacity(len(table), 128),))) for name, table in tables.items()]
    extended = np.zeros(1, record_of(fields))
    extended[list(rules.dtype.names or ())] = rules
    extended["num_periods"], extended["num_days"] = len(periods), len(days)
    for name, table in tables.items():
        extended[name][0, : len(table)] = table
    return extended


def trip_records(trips: np.ndarray, grid: Grid) -> np.ndarray:
    """From rows of step, row, col, to_row and to_col."""
    step, row, col, to_row, to_col = trips.T
    return np.rec.fromarrays([step, row * grid.width + col, to_row * grid.width + to_col], TRIP)


@compiled
def _add_request(world: World, step: int, origin: int, destination: int) -> None:
    request = world.requests[world.num_requests]
    request.step, request.origin, request.destination = step, origin, destination
    request.picked_up, request.delivered = NOT_YET, NOT_YET
    world.num_requests += 1


@compiled
def _draw_at_rate(rules: Rules, world: World) -> None:
    number = 0
    for step in range(rules.step_limit):
        if number + 1 < rules.num_periods and rules.periods[number + 1].start == step:
            number += 1
        period = rules.periods[number]
        for _ in range(int(period.rate + draw_fraction(world))):
            origin = draw_cell(rules, world)
            if period.num_cells and draw_fraction(world) < period.hub_share:
                origin = rules.hub_cells[period.first_cell + draw_below(world, period.num_cells)]
            destination = origin
            while destination == origin:
                destination = draw_cell(rules, world)
            _add_request(world, step, origin, destination)


@compiled
def draw_day(rules: Rules, world: World) -> None:
    world.num_requests = 0
    if not rules.num_days:
        _draw_at_rate(rules, world)
        return
    day = world.given_day - 1 if world.given_day else draw_below(world, rules.num_days)
    for number in range(rules.day_starts[day], rules.day_starts[day + 1]):
        trip = rules.trips[number]
        _add_request(world, trip.step, trip.origin, trip.destination)
