"""Keeps a fleet from colliding or blocking itself.

Taxis book their next cells by PIBT. A taxi that is pushed prefers to get out of the leader's way, and one in a dead end
cannot, so the leader backs away and draws it out.
"""

from typing import Any, cast

import torch
from torch import Tensor

from experts.taxi.right_of_way import IDLE
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, NUM_MOVES, UNLIMITED
from taxi_il.domains.taxi.sim.rules import is_obstacle, next_to_board
from taxi_il.domains.taxi.sim.stops import wait_action
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.grid import STAY, UNREACHABLE, cell_after, pibt_scratch_size
from taxi_il.grid.bookings import (
    Bookings,
    book,
    bookings_in,
    can_book,
    has_yet_to_book,
    occupant_of,
    place,
    reserve,
    sort_by_priority,
)
from taxi_il.grid.dead_ends import is_dead_end
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array, Rules, World, record
from taxi_il.sim.workspace import Input, PerWorld, Workspace

PLAN = record("passenger station goal priority next_cell tried place finish", "prefers_across keeps_booking")
"""A taxi's notes for one step.

`tried` has a bit for each move and for staying. Among equally good moves, `prefers_across` takes east or west first.
Without `keeps_booking`, a taxi with nobody near keeps all its best actions. When routes are played ahead,
`place` is how far along its own the taxi is, and `finish` the step at which it was last busy.
"""


def run_in_traffic(tables: TaskTables, kernel: Kernel, obs: Tensor, *arguments: Any) -> Tensor:
    """[envs, taxis, actions]: the flags set by a kernel that takes the atlas, `arguments`, plans, scratch and flags."""
    *room, flags = (own.allocate(len(obs), tables.device) for own in _room_for_traffic(tables))
    tables.run(kernel, obs, tables.atlas, *arguments, *room, flags)
    return cast(Tensor, flags).to(obs.device)


def traffic_workspace(tables: TaskTables, kernel: Kernel, *arguments: Any) -> Workspace:
    """As `run_in_traffic`, bound once. A call takes the `state_rows`, and then each `Input` among the `arguments`."""
    observed = PerWorld((), tables.world_dtype), Input((tables.num_taxis, tables.observation_size), torch.int32)
    room = _room_for_traffic(tables)
    return Workspace(kernel, tables.device, tables.rules, *observed, tables.atlas, *arguments, *room)


def _room_for_traffic(tables: TaskTables) -> tuple[PerWorld, ...]:
    taxis = tables.num_taxis
    scratch = PerWorld((pibt_scratch_size(taxis, tables.num_cells),), torch.int32, is_zeroed=False)
    return PerWorld((taxis,), PLAN), scratch, PerWorld((taxis, tables.num_actions), torch.bool)


@compiled
def stay_action(rules: Rules, world: World, taxi: int) -> int:
    """An action that keeps the taxi in place, if possible without giving away a seat that the drop-off order needs."""
    own, action = world.taxis[taxi], wait_action(rules, taxi)
    may_board = action == rules.taxis[taxi].pickup_action and rules.has_dropoff_order and not rules.pickup_only
    if not may_board or next_to_board(rules, world, own.cell, NOBODY) == NOBODY:
        return action
    if own.load == 0 or rules.no_intermediate_dropoff:
        return rules.taxis[taxi].dropoff_action
    for move in range(NUM_MOVES):
        if rules.cells[own.cell].neighbours[move] == own.cell:
            return move
    return action


@compiled
def _best_move(
    neighbours: Array, distances: Array, plans: Array, bookings: Bookings, taxi: int, leader: int, retreats: bool
) -> tuple[int, int]:
    """The best move that the taxi has not tried, and its cell. Both are `NOWHERE` if none is left."""
    here, plan, leader_goal = bookings.cells[taxi], plans[taxi], plans[leader].goal
    chosen, target, least = NOWHERE, NOWHERE, UNLIMITED
    for nth in range(STAY + 1):
        move = (nth + 2) % NUM_MOVES if plan.prefers_across and nth != STAY else nth
        cell = cell_after(neighbours, here, move)
        if plan.tried >> move & 1 or (cell == here and move != STAY) or not can_book(bookings, taxi, cell):
            continue
        cost = 2 * distances[plan.goal, cell] * (-1 if retreats and taxi == leader else 1)
        cost += _has_other_taxi(bookings, cell, taxi)
        if taxi != leader and distances[leader_goal, cell] < distances[leader_goal, here]:
            cost += 2 * UNREACHABLE  # it would still be in the way
        if cost < least:
            chosen, target, least = move, cell, cost
    return chosen, target


@compiled
def _has_other_taxi(bookings: Bookings, cell: int, taxi: int) -> bool:
    occupant = occupant_of(bookings, cell)
    return occupant != NOBODY and occupant != taxi


@compiled
def _trapped_ahead(neighbours: Array, distances: Array, plans: Array, bookings: Bookings, leader: int) -> int:
    """The taxi, if any, that stands in a dead end which the leader wants to enter."""
    move, cell = _best_move(neighbours, distances, plans, bookings, leader, leader, False)
    ahead = NOBODY if move in (NOWHERE, STAY) else occupant_of(bookings, cell)
    is_trapped = has_yet_to_book(bookings, ahead) and is_dead_end(neighbours, bookings, bookings.cells[leader], cell)
    return ahead if is_trapped else NOBODY


@compiled
def _lead(neighbours: Array, distances: Array, plans: Array, bookings: Bookings, leader: int) -> None:
    """Book the leader's next cell, and those of the taxis that it pushes or draws out."""
    taxi, trapped = leader, _trapped_ahead(neighbours, distances, plans, bookings, leader)
    while taxi != NOBODY:
        move, cell = _best_move(neighbours, distances, plans, bookings, taxi, leader, trapped != NOBODY)
        if move != NOWHERE:
            plans[taxi].tried |= 1 << move
        taxi = book(bookings, taxi, cell)
    if has_yet_to_book(bookings, trapped) and can_book(bookings, trapped, bookings.cells[leader]):
        reserve(bookings, trapped, bookings.cells[leader])


@compiled
def book_cells(rules: Rules, world: World, distances: Array, plans: Array, scratch: Array) -> None:
    """Give each taxi that can collide a safe `next_cell`, from its `goal` and `priority`."""
    bookings = bookings_in(scratch, rules.num_taxis)
    for taxi in range(rules.num_taxis):
        own, plan, collides = world.taxis[taxi], plans[taxi], is_obstacle(rules, world, taxi)
        place(bookings, taxi, own.cell if collides else NOWHERE)
        plan.tried = 0
        if collides and (own.dead or not own.engine_on or (plan.priority != IDLE and plan.goal == own.cell)):
            reserve(bookings, taxi, own.cell)
    sort_by_priority(bookings, plans["priority"])
    for leader in bookings.order:
        if has_yet_to_book(bookings, leader):
            _lead(rules.cells["neighbours"], distances, plans, bookings, leader)
    for taxi in range(rules.num_taxis):
        plans[taxi].next_cell = bookings.next_cells[taxi]


@compiled
def _is_in_traffic(neighbours: Array, bookings: Bookings, taxi: int) -> bool:
    """Whether another taxi is within two moves."""
    for near in neighbours[bookings.cells[taxi]]:
        for move in range(STAY + 1):
            if _has_other_taxi(bookings, cell_after(neighbours, near, move), taxi):
                return True
    return False


@compiled
def follow_bookings(rules: Rules, world: World, plans: Array, scratch: Array, best: Array) -> None:
    """Narrow the best actions of taxis near one another to the one that leads to the booked cell."""
    bookings = bookings_in(scratch, rules.num_taxis)
    for taxi in range(rules.num_taxis):
        own, plan = world.taxis[taxi], plans[taxi]
        is_parked = not own.engine_on and plan.priority == IDLE
        keeps_plan = own.dead or (not is_parked and (not own.engine_on or plan.next_cell == own.cell == plan.goal))
        if keeps_plan or not is_obstacle(rules, world, taxi):
            continue
        if plan.keeps_booking or _is_in_traffic(rules.cells["neighbours"], bookings, taxi):
            # A parked taxi cannot be pushed aside until its engine runs.
            action = rules.taxis[taxi].engine_on_action if is_parked else stay_action(rules, world, taxi)
            for move in range(NUM_MOVES):
                if rules.cells[own.cell].neighbours[move] == plan.next_cell != own.cell:
                    action = move
            for other in range(len(best[taxi])):
                best[taxi, other] = other == action
