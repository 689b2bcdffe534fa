"""`grid` features: map planes for a CNN, centred on the taxi."""

from taxi_il.domains.taxi.features.view import read_views
from taxi_il.domains.taxi.sim.records import NOWHERE, NUM_MOVES, UNLIMITED
from taxi_il.domains.taxi.sim.rules import is_waiting
from taxi_il.domains.taxi.sim.stops import open_stop, pending_stop
from taxi_il.domains.taxi.world.options import Options
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array, Rules, World

# The first planes say which moves are open from each cell. Every plane runs from 0 to FULL.
TO_PICK_UP, TO_DROP_OFF, NOT_YET, OTHER_TAXIS, STATIONS, DASHBOARD, NUM_PLANES = range(NUM_MOVES, NUM_MOVES + 7)
FULL = 255
_MAX_REACH = 12
"""How far the window reaches from the taxi. Stops and taxis beyond it are drawn on its edge, unless a `field_of_view`
hides them."""


def grid_shape(options: Options) -> tuple[int, int, int]:
    grid, views = options.domain_map, [taxi.field_of_view for taxi in options.taxis]
    reach = min(max(_MAX_REACH if view is None else view for view in views), _MAX_REACH)
    return NUM_PLANES, 2 * min(grid.height - 1, reach) + 1, 2 * min(grid.width - 1, reach) + 1


@compiled
def _is_in_view(rules: Rules, world: World, taxi: int, cell: int) -> bool:
    here, there = rules.cells[world.taxis[taxi].cell], rules.cells[cell]
    return max(abs(there.row - here.row), abs(there.col - here.col)) <= rules.taxis[taxi].field_of_view


@compiled
def _mark(rules: Rules, world: World, taxi: int, plane: Array, cell: int) -> None:
    if not _is_in_view(rules, world, taxi, cell):
        return
    centre = world.taxis[taxi].cell
    height, width = plane.shape
    row = rules.cells[cell].row - rules.cells[centre].row + height // 2
    col = rules.cells[cell].col - rules.cells[centre].col + width // 2
    plane[min(max(row, 0), height - 1), min(max(col, 0), width - 1)] = FULL


@compiled
def _draw_map(rules: Rules, world: World, taxi: int, planes: Array) -> None:
    own, own_rules = world.taxis[taxi], rules.taxis[taxi]
    _, height, width = planes.shape
    top, left = rules.cells[own.cell].row - height // 2, rules.cells[own.cell].col - width // 2
    fuel = FULL if own_rules.max_fuel == UNLIMITED else FULL * own.fuel // own_rules.max_fuel
    has_view = own_rules.field_of_view != UNLIMITED
    for row in range(max(top, 0), min(top + height, rules.height)):
        for col in range(max(left, 0), min(left + width, rules.width)):
            cell = row * rules.width + col
            if has_view and not _is_in_view(rules, world, taxi, cell):
                continue
            for move in range(NUM_MOVES):
                # An open way out of the view would show that the cell beyond is not blocked.
                target = rules.cells[cell].neighbours[move]
                is_open = target != cell and (not has_view or _is_in_view(rules, world, taxi, target))
                planes[move, row - top, col - left] = FULL * is_open
            planes[STATIONS, row - top, col - left] = FULL * (rules.cells[cell].station_kind == own_rules.station_kind)
            planes[DASHBOARD, row - top, col - left] = fuel * own.engine_on


@compiled
def _looks_open(rules: Rules, world: World, taxi: int, number: int) -> bool:
    own_rules = rules.taxis[taxi]
    if own_rules.field_of_view != UNLIMITED and (rules.has_pickup_order or rules.has_dropoff_order):
        # Whose turn it is would tell of passengers outside the view.
        return world.passengers[number].carrier == taxi or world.taxis[taxi].load < own_rules.max_capacity
    return open_stop(rules, world, taxi, number) != NOWHERE


@Kernel
@compiled
def write_grid(index: int, variants: Array, worlds: Array, obs: Array, features: Array) -> None:
    world = worlds[index]
    rules = read_views(variants, world, obs[index])
    for taxi in range(rules.num_taxis):
        planes = features[index, taxi]
        _draw_map(rules, world, taxi, planes)
        for number in range(rules.num_passengers):
            stop = pending_stop(rules, world, taxi, number)
            if stop != NOWHERE:
                plane = TO_PICK_UP if is_waiting(world.passengers[number]) else TO_DROP_OFF
                _mark(rules, world, taxi, planes[plane if _looks_open(rules, world, taxi, number) else NOT_YET], stop)
        for other in range(rules.num_taxis):
            if other != taxi and rules.taxis[taxi].can_see_other_taxi_info:
                _mark(rules, world, taxi, planes[OTHER_TAXIS], world.taxis[other].cell)
