"""One step of PIBT for a fleet, which the baseline, the planner and the network's shield all take.

Pushing cannot clear a dead end. In a lifelong task every robot in one soon wants to leave it, and then goes first. In
a one-shot task it may want to stay, so the other robot backs out and draws it along, until they can pass at a junction
(Okumura, 2023).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from taxi_il.domains.mapf.guidance import UNIT
from taxi_il.domains.mapf.roads import Scene, jitter, move_to, regret, scene_of
from taxi_il.grid import STAY, cell_after
from taxi_il.grid.bookings import (
    NOBODY,
    NOWHERE,
    PER_AGENT,
    PER_CELL,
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
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array

_OPTIONS = STAY + 1
NO_FAVOURITE, FAVOURITES, CLAIMS = _OPTIONS, _OPTIONS + 1, 7
"""A robot's choice is `claim * FAVOURITES + favourite`: how strongly it claims the right of way, and a move or none."""
_AGE_OF_A_CLAIM, _OVERDUE, _OLDEST = 24, 48, 96
"""A claim counts as so many steps of age. From the second age on a robot outranks every claim, so no claim starves it.
At the third an age starts again, since so old a robot is in a jam, which another order may clear."""
_TURN = 32
"""For so many steps of each later round of its age, a robot goes before even those that leave a dead end."""
_LEEWAY = 3
"""The regret that a favourite is forgiven, or a step's if the robot is pushed. With more, robots go in circles."""
_STUCK, _SPELL = 30, 8
"""A robot of the first age stops backing out in every third spell of steps, in case that is what keeps it."""
_PER_ROBOT = 3 + _OPTIONS
_IN_THE_WAY, _INTO_A_DEAD_END = 50, 100
"""Added to the regret of a pushed robot's move, where it would only be pushed again."""


class _Options(NamedTuple):
    priorities: Array
    tried: Array
    partners: Array
    """Whom a robot that backs out draws after it."""
    rankings: Array


@compiled
def scratch_size(robots: int, cells: int) -> int:
    return (_PER_ROBOT + PER_AGENT) * robots + PER_CELL * cells


@compiled
def _wants(scene: Scene, robot: int, cell: int, move: int) -> bool:
    return regret(scene, scene.slots[robot], cell, move) == 0


@compiled
def priority_of(scene: Scene, robot: int) -> int:
    """Its age, unless it is leaving a dead end, or starving."""
    gate = scene.gates[scene.cells[robot]]
    is_leaving = scene.is_lifelong and scene.exits[gate] != STAY and _wants(scene, robot, gate, scene.exits[gate])
    age = scene.ages[robot]
    # A large dead end always has a robot on its way out, so one that waits to get in must have a turn.
    has_a_turn = scene.is_lifelong and age >= _OLDEST and age % _OLDEST >= _OLDEST - _TURN
    return age % _OLDEST + 2**16 * is_leaving + 2**17 * has_a_turn


@compiled
def _ways_on(scene: Scene, bookings: Bookings, cell: int, came_by: int) -> tuple[int, int]:
    """How many there are, and one of them. A niche that a robot has settled in is none."""
    count, onward = 0, STAY
    for move in range(STAY):
        beside = scene.neighbours[cell, move]
        if beside != cell and move != came_by ^ 1:
            other = occupant_of(bookings, beside) if scene.ways[beside] == 1 else NOBODY
            if other == NOBODY or not _wants(scene, other, beside, STAY):
                count, onward = count + 1, move
    return count, onward


@compiled
def _must_pass(scene: Scene, bookings: Bookings, pusher: int, pushed: int, cell: int, move: int) -> bool:
    """Whether `pushed`, driven ahead of `pusher` from `cell` on, would find no side way and then want to get back."""
    while _wants(scene, pusher, cell, move):
        ways, onward = _ways_on(scene, bookings, scene.neighbours[cell, move], move)
        if ways > 1:
            return False
        if ways == 0:
            break
        cell, move = scene.neighbours[cell, move], onward
    is_in_the_way = _wants(scene, pusher, cell, STAY) or _wants(scene, pusher, cell, move)
    return is_in_the_way and _wants(scene, pushed, scene.neighbours[cell, move], move ^ 1)


@compiled
def _has_junction(scene: Scene, bookings: Bookings, first: int, came_by: int) -> bool:
    cell = first
    while True:
        ways, came_by = _ways_on(scene, bookings, cell, came_by)
        if ways != 1:
            return ways > 1
        cell = scene.neighbours[cell, came_by]
        if cell == first:
            return False


@compiled
def _partner(scene: Scene, bookings: Bookings, robot: int, move: int) -> int:
    """The robot that this one must change places with before it makes `move`: one ahead of it, or one behind."""
    age = scene.ages[robot]
    if move == STAY or scene.is_lifelong or (age > _STUCK and (age // _SPELL + robot) % 3 == 0):
        return NOBODY
    cell, found = scene.cells[robot], NOBODY
    for side in range(STAY):
        other = occupant_of(bookings, scene.neighbours[cell, side])
        if other == NOBODY or other == robot:
            continue
        if side == move:
            if has_yet_to_book(bookings, other) and _must_pass(scene, bookings, robot, other, cell, move):
                found = other
        elif found == NOBODY and _must_pass(scene, bookings, other, robot, cell, move):
            found = other
    return found if found != NOBODY and _has_junction(scene, bookings, cell, move ^ 1) else NOBODY


@compiled
def _rank(scene: Scene, bookings: Bookings, options: _Options, robot: int, favourite: int) -> None:
    """By regret, with leeway for the favourite, and an empty cell first among equals."""
    cell, ranking = scene.cells[robot], options.rankings[_OPTIONS * robot : _OPTIONS * (robot + 1)]
    pusher = bookings.pushers[robot]
    for move in range(_OPTIONS):
        loss = regret(scene, scene.slots[robot], cell, move)
        is_taken = move != STAY and occupant_of(bookings, scene.neighbours[cell, move]) != NOBODY
        key = 4 * loss + 8 * is_taken + jitter(scene, robot, move)
        if loss and pusher != NOBODY and move != STAY:
            is_dead_end = scene.exits[scene.neighbours[cell, move]] == move ^ 1
            key += 4 * (_IN_THE_WAY * _wants(scene, pusher, cell, move) + _INTO_A_DEAD_END * is_dead_end)
        if move != favourite:
            key += 4 * (_LEEWAY if pusher == NOBODY else UNIT)
        at = move
        while at and ranking[at - 1] > 8 * key:  # a key is kept above its move, in one number
            ranking[at], at = ranking[at - 1], at - 1
        ranking[at] = 8 * key + move
    for at in range(_OPTIONS):
        ranking[at] %= 8
    options.partners[robot] = _partner(scene, bookings, robot, ranking[0])
    if options.partners[robot] != NOBODY:
        for at in range(_OPTIONS // 2):
            ranking[at], ranking[STAY - at] = ranking[STAY - at], ranking[at]


@compiled
def _next_choice(scene: Scene, bookings: Bookings, options: _Options, robot: int) -> int:
    here = scene.cells[robot]
    while options.tried[robot] < _OPTIONS:
        move = options.rankings[_OPTIONS * robot + options.tried[robot]]
        options.tried[robot] += 1
        cell = cell_after(scene.neighbours, here, move)
        if (cell != here or move == STAY) and can_book(bookings, robot, cell):
            return cell
    return NOWHERE


@compiled
def _draw_partners(scene: Scene, bookings: Bookings, options: _Options, robot: int) -> None:
    """For a chain of pushes that has worked out, from its last robot back."""
    while robot != NOBODY:
        partner, cell = options.partners[robot], scene.cells[robot]
        if has_yet_to_book(bookings, partner) and can_book(bookings, partner, cell):
            reserve(bookings, partner, cell)
        robot = bookings.pushers[robot]


@compiled
def step_fleet(scene: Scene, choices: Array, next_cells: Array, scratch: Array) -> None:
    """`scratch` is int32, and may hold anything."""
    n = len(scene.cells)
    options = _Options(scratch[:n], scratch[n : 2 * n], scratch[2 * n : 3 * n], scratch[3 * n : _PER_ROBOT * n])
    bookings = bookings_in(scratch[_PER_ROBOT * n :], n)
    for robot in range(n):
        place(bookings, robot, scene.cells[robot])
        # A robot that could claim its goal would never let another pass.
        claim = 0 if _wants(scene, robot, scene.cells[robot], STAY) else choices[robot] // FAVOURITES
        claim, options.tried[robot] = CLAIMS if scene.ages[robot] >= _OVERDUE else claim, 0
        options.priorities[robot] = priority_of(scene, robot) + _AGE_OF_A_CLAIM * claim
    sort_by_priority(bookings, options.priorities)
    for leader in bookings.order:
        robot, last = leader if has_yet_to_book(bookings, leader) else NOBODY, NOBODY
        while robot != NOBODY:
            if not options.tried[robot]:
                _rank(scene, bookings, options, robot, choices[robot] % FAVOURITES)
            last, robot = robot, book(bookings, robot, _next_choice(scene, bookings, options, robot))
        _draw_partners(scene, bookings, options, last)
    for robot in range(n):
        next_cells[robot] = bookings.next_cells[robot]


@compiled
def action_to(scene: Scene, cell: int, after: int) -> int:
    """In POGEMA's numbers, where 0 waits."""
    return (move_to(scene, cell, after) + 1) % _OPTIONS


@Kernel
@compiled
def step_world(index: int, batch: Scene, choices: Array, actions: Array, scratch: Array) -> None:
    scene, own = scene_of(batch, index), actions[index]
    step_fleet(scene, choices[index], own, scratch[index])
    for robot in range(len(own)):
        own[robot] = action_to(scene, scene.cells[robot], own[robot])


def safe_actions(scenes: Scene, choices: Tensor) -> Tensor:
    """[envs, robots]: actions without a collision, from each robot's choice."""
    (envs, robots), actions = choices.shape, torch.empty_like(scenes.cells)
    scratch = actions.new_empty(envs, scratch_size(robots, scenes.ways.shape[1]))
    arguments = scenes, choices.to(actions).contiguous(), actions, scratch
    step_world(actions.device, envs, *arguments, worlds_per_thread=max(1024 // robots, 1))
    return actions.long()
