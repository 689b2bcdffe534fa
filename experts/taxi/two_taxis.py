"""A* over the joint states of two taxis that only pick up: the shortest episode without a collision."""

import heapq

import numpy as np

from experts.taxi.routes import as_int64
from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOBODY
from taxi_il.domains.taxi.sim.stops import service_action, wait_action
from taxi_il.domains.taxi.sim.tables import Atlas
from taxi_il.grid import STAY, UNREACHABLE
from taxi_il.sim.kernels import compiled, compiled_for_cpu
from taxi_il.sim.records import Array, Rules, World


@compiled_for_cpu
def _tours(rules: Rules, world: World, distances: Array) -> Array:
    """[set of passengers, cell]: the steps for one taxi alone to pick them all up."""
    tours = np.zeros((1 << rules.num_passengers, rules.height * rules.width), np.int64)
    for group in range(1, len(tours)):
        tours[group] = UNREACHABLE
        for index in range(rules.num_passengers):
            if group >> index & 1:
                stop = world.passengers[index].cell
                onward = 1 + tours[group ^ (1 << index), stop]
                for cell in range(tours.shape[1]):
                    tours[group, cell] = min(tours[group, cell], distances[stop, cell] + onward)
    return tours


@compiled
def _lower_bound(tours: Array, waiting: int, first: int, second: int) -> int:
    """The best split of the passengers, if the taxis could pass through each other."""
    least, share = tours[waiting, second], waiting
    while share:
        least = min(least, max(tours[share, first], tours[waiting ^ share, second]))
        share = (share - 1) & waiting
    return least


@compiled
def _waiting_at(rules: Rules, world: World, waiting: int, cell: int) -> int:
    for index in range(rules.num_passengers):
        if waiting >> index & 1 and world.passengers[index].cell == cell:
            return index
    return NOBODY


@compiled
def _play(rules: Rules, world: World, waiting: int, cell: int, choice: int) -> tuple[int, int]:
    """Staying picks up whoever waits there, which never hurts."""
    if choice != STAY:
        return waiting, as_int64(rules.cells[cell].neighbours[choice])
    boarding = _waiting_at(rules, world, waiting, cell)
    return waiting if boarding == NOBODY else waiting ^ (1 << boarding), cell


@compiled_for_cpu
def _shortest(rules: Rules, world: World, tours: Array, all_waiting: int) -> tuple[float, int, int]:
    """The episode's length, and each taxi's first choice."""
    start = all_waiting, as_int64(world.taxis[0].cell), as_int64(world.taxis[1].cell)
    # Among equal estimates the deepest state comes first, which walks straight to the goal when the bound is tight.
    frontier = [(_lower_bound(tours, *start), 0, start, STAY, STAY)]
    fewest_steps = {start: 0}
    while frontier:
        estimate, minus_steps, (waiting, first, second), opening_0, opening_1 = heapq.heappop(frontier)
        if estimate >= UNREACHABLE:
            break
        if waiting == 0:
            return max(estimate, 1), opening_0, opening_1
        steps = 1 - minus_steps
        for choice_0 in range(STAY, -1, -1):
            halfway, next_0 = _play(rules, world, waiting, first, choice_0)
            for choice_1 in range(STAY, -1, -1):
                left, next_1 = _play(rules, world, halfway, second, choice_1)
                state = left, next_0, next_1
                collides = rules.has_collisions and (next_0 == next_1 or (next_0 == second and next_1 == first))
                if not collides and (state not in fewest_steps or steps < fewest_steps[state]):
                    fewest_steps[state] = steps
                    openings = (choice_0, choice_1) if steps == 1 else (opening_0, opening_1)
                    heapq.heappush(frontier, (steps + _lower_bound(tours, *state), -steps, state, *openings))
    return np.inf, STAY, STAY


@observing_kernel
@compiled_for_cpu
def search(index: int, rules: Rules, world: World, atlas: Atlas, best: Array, steps: Array) -> None:
    waiting = 0
    for number in range(rules.num_passengers):
        waiting |= int(world.passengers[number].carrier == NOBODY) << number
    steps[index], choice_0, choice_1 = np.inf, STAY, STAY
    if not (world.taxis[0].dead or world.taxis[1].dead):
        tours = _tours(rules, world, atlas.distances[world.variant])
        steps[index], choice_0, choice_1 = _shortest(rules, world, tours, waiting)
    for taxi, choice in enumerate((choice_0, choice_1)):
        cell, action = as_int64(world.taxis[taxi].cell), choice
        if choice == STAY:
            boarding = _waiting_at(rules, world, waiting, cell)
            action = wait_action(rules, taxi) if boarding == NOBODY else service_action(rules, world, taxi, boarding)
        best[index, taxi, action] = True
        waiting = _play(rules, world, waiting, cell, choice)[0]
