"""`symbolic` features: the observation recoded as embedding indices, one row for each passenger. No distances."""

from typing import NamedTuple

from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOWHERE, UNLIMITED
from taxi_il.domains.taxi.sim.rules import is_waiting
from taxi_il.domains.taxi.sim.stops import open_stop, pending_stop
from taxi_il.domains.taxi.world.options import Options
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World

# A row's columns: three plain numbers, then indices. The extras describe the taxis, where there is anything to say.
PRESENT, STOP_ROW, STOP_COL, TAXI_CELL, OFFSET, ONWARD_CELL, STOP_CELL, STATUS, FIRST_EXTRA = range(9)

_WAITING, _ABOARD, _NOT_YET, _THE_TAXI, _NUM_STATUSES = range(5)
_FUEL_LEVELS = 64


class Vocabulary(NamedTuple):
    """Where each kind of index starts, and how many there are in all."""

    taxi_cell: int
    offset: int
    onward_cell: int
    stop_cell: int
    status: int
    fuel: int
    own_state: int
    other_taxi: int
    size: int

    @classmethod
    def of(cls, options: Options) -> "Vocabulary":
        grid, own = options.domain_map, options.taxis[0]
        cells, offsets = grid.height * grid.width, (2 * grid.height - 1) * (2 * grid.width - 1)
        names_passengers = own.specify_passenger_pickup or own.specify_passenger_dropoff
        sizes = [
            cells,
            offsets,
            cells,
            cells,
            _NUM_STATUSES * (options.num_passengers + 1 if names_passengers else 1),
            _FUEL_LEVELS,
            2 * options.num_taxis,
            offsets if options.num_taxis > 1 else 0,
        ]
        return cls(*(sum(sizes[:end]) for end in range(len(sizes) + 1)))


def symbolic_shape(options: Options) -> tuple[int, int]:
    """A taxi that has more to do than serve passengers gets a row of its own, and the extra columns."""
    is_plain = options.num_taxis == 1 and not (options.taxis[0].max_fuel or options.taxis[0].has_engine_control)
    if is_plain:
        return options.num_passengers, FIRST_EXTRA
    return options.num_passengers + 1, FIRST_EXTRA + 1 + options.num_taxis


@compiled
def _offset(rules: Rules, origin: int, target: int) -> int:
    here, there = rules.cells[origin], rules.cells[target]
    return (there.row - here.row + rules.height - 1) * (2 * rules.width - 1) + there.col - here.col + rules.width - 1


@compiled
def _write_extras(rules: Rules, world: World, taxi: int, words: Vocabulary, row: Array) -> None:
    own, own_rules = world.taxis[taxi], rules.taxis[taxi]
    level = 0 if own_rules.max_fuel == UNLIMITED else own.fuel * (_FUEL_LEVELS - 1) // own_rules.max_fuel
    row[FIRST_EXTRA], row[FIRST_EXTRA + 1] = words.fuel + level, words.own_state + 2 * taxi + own.engine_on
    for ahead in range(1, rules.num_taxis):
        other = (taxi + ahead) % rules.num_taxis if own_rules.can_see_other_taxi_info else taxi
        row[FIRST_EXTRA + 1 + ahead] = words.other_taxi + _offset(rules, own.cell, world.taxis[other].cell)


@compiled
def _write_row(rules: Rules, world: World, taxi: int, index: int, words: Vocabulary, row: Array) -> None:
    own, own_rules = world.taxis[taxi], rules.taxis[taxi]
    stop, onward, status = own.cell, own.cell, _THE_TAXI
    if index < rules.num_passengers:
        passenger = world.passengers[index]
        stop = pending_stop(rules, world, taxi, index)
        if stop == NOWHERE:
            return
        onward = stop if rules.pickup_only else passenger.destination
        is_open = open_stop(rules, world, taxi, index) != NOWHERE
        status = _NOT_YET if not is_open else _WAITING if is_waiting(passenger) else _ABOARD
    if own_rules.specify_passenger_pickup or own_rules.specify_passenger_dropoff:
        status += _NUM_STATUSES * index
    row[PRESENT], row[STATUS] = 1, words.status + status
    row[TAXI_CELL], row[OFFSET] = words.taxi_cell + own.cell, words.offset + _offset(rules, own.cell, stop)
    row[STOP_CELL], row[ONWARD_CELL] = words.stop_cell + stop, words.onward_cell + onward
    row[STOP_ROW], row[STOP_COL] = rules.cells[stop].row, rules.cells[stop].col
    if len(row) > FIRST_EXTRA:
        _write_extras(rules, world, taxi, words, row)


@observing_kernel
@compiled
def write_symbolic(index: int, rules: Rules, world: World, words: Vocabulary, features: Array) -> None:
    for taxi in range(rules.num_taxis):
        for row in range(features.shape[2]):
            _write_row(rules, world, taxi, row, words, features[index, taxi, row])
