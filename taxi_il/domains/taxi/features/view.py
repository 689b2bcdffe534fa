"""What a `field_of_view` leaves of a symbolic observation.

A place outside the view is given as the row and the column just past the map's last. Whatever else the observation
says of a taxi or a passenger there is 0.
"""

import torch
from torch import Tensor

from taxi_il.domains.taxi.sim.lookups import other_taxi
from taxi_il.domains.taxi.sim.observe import ABSENT, passenger_at, read_world
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.observations import observation_fields
from taxi_il.domains.taxi.world.options import Options
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array, Rules, World
from taxi_il.utils.errors import InputError


def sizes_in_view(options: Options, taxi: int) -> list[int]:
    """How many values each entry of a taxi's view can take."""
    has_view = options.taxis[taxi].field_of_view is not None
    return [
        size + (has_view and name.startswith(("taxi_", "passenger_")) and name.endswith(("_row", "_col")))
        for name, size in observation_fields(options, taxi).items()
    ]


@compiled
def _entries_of_taxi(rules: Rules, taxi: int) -> int:
    own_rules = rules.taxis[taxi]
    return 2 + int(own_rules.max_fuel != UNLIMITED) + int(own_rules.has_engine_control) + int(own_rules.can_die)


@compiled
def _hide_if_far(rules: Rules, taxi: int, row: Array, place: int, first: int, stop: int) -> None:
    """`place` is where a row and a column are in `row`. The entries from `first` to `stop` are hidden with them."""
    if max(abs(row[place] - row[0]), abs(row[place + 1] - row[1])) > rules.taxis[taxi].field_of_view:
        row[place], row[place + 1] = rules.height, rules.width
        for entry in range(first, stop):
            row[entry] = 0


@Kernel
@compiled
def write_views(index: int, variants: Array, obs: Array, views: Array) -> None:
    for taxi in range(obs.shape[1]):
        row = views[index, taxi]
        for entry in range(len(row)):
            row[entry] = obs[index, taxi, entry]
        if row[0] == ABSENT:
            continue
        rules = variants[row[len(row) - 1] if len(variants) > 1 else 0]
        at = _entries_of_taxi(rules, taxi)
        for nth in range(rules.num_taxis - 1 if rules.taxis[taxi].can_see_other_taxi_info else 0):
            stop = at + _entries_of_taxi(rules, other_taxi(taxi, nth))
            _hide_if_far(rules, taxi, row, at, at + 2, stop)
            at = stop
        for number in range(rules.num_passengers):
            at = passenger_at(rules, taxi, number)
            if rules.pickup_only:
                _hide_if_far(rules, taxi, row, at, at + 2, at + 2 + rules.num_taxis)
            else:
                _hide_if_far(rules, taxi, row, at, at + 4, at + 5 + rules.num_taxis)
                _hide_if_far(rules, taxi, row, at + 2, 0, 0)


@compiled
def _seen_cell(rules: Rules, row: Array, at: int) -> int:
    is_on_map = 0 <= row[at] < rules.height and 0 <= row[at + 1] < rules.width
    return row[at] * rules.width + row[at + 1] if is_on_map else NOWHERE


@compiled
def read_views(variants: Array, world: World, rows: Array) -> Rules:
    """`read_world`, for rows that may be views. A place that no taxi sees is `NOWHERE`."""
    rules = read_world(variants, world, rows)
    has_view = False
    for taxi in range(rules.num_taxis):
        has_view |= rules.taxis[taxi].field_of_view != UNLIMITED
    for number in range(rules.num_passengers if has_view else 0):
        passenger = world.passengers[number]
        if passenger.carrier != NOBODY:
            world.taxis[passenger.carrier].load -= 1
        passenger.cell, passenger.destination, passenger.carrier = NOWHERE, NOWHERE, NOBODY
        for taxi in range(rules.num_taxis):
            row, at = rows[taxi], passenger_at(rules, taxi, number)
            passenger.cell = max(passenger.cell, _seen_cell(rules, row, at))
            if not rules.pickup_only:
                passenger.destination = max(passenger.destination, _seen_cell(rules, row, at + 2))
            for carrier in range(rules.num_taxis):
                if row[at + (2 if rules.pickup_only else 5) + carrier] == 1:
                    passenger.carrier = carrier
        if passenger.carrier != NOBODY:
            world.taxis[passenger.carrier].load += 1
    return rules


def views_of(tables: TaskTables, obs: Tensor) -> Tensor:
    """A copy of `obs`, [envs, taxis, entries], that shows each taxi its view alone."""
    size, views = tables.observation_size, obs.clone()
    rows = obs[..., :size].to(tables.device, torch.int32, copy=True).contiguous()
    write_views(tables.device, len(rows), tables.rules, rows, rows)
    views[..., :size] = rows
    return views


class WholeMapTables(TaskTables):
    """For the experts and features of a task with a view, which would take a hidden place for a corner of the map."""

    def state_rows(self, obs: Tensor) -> Tensor:
        rows = super().state_rows(obs)
        # On a GPU, looking would make every step wait. There the simulator's rows are int32, and a batch's views int64.
        if (obs.is_cpu or obs.dtype != rows.dtype) and self.codec.hides_something(rows):
            raise InputError(
                "this reads the whole map, which a view does not show; give it a batch's `latest.state`, or make it "
                "from the environment, as in BfsAgent(env) or load_agent(run, env=env), and give it that "
                "environment's latest observation"
            )
        return rows
