"""Plans a window of steps for one fleet: first with PIBT, and then by large-neighbourhood search.

The search takes a few robots that are in each other's way out of the plan, finds each a new path among the rest, and
keeps the result if it is better. This follows WPPL (Jiang et al., 2024).
"""

from typing import NamedTuple

import numpy as np

from taxi_il.domains.mapf.roads import ARRIVED, IMPOSSIBLE, Scene, move_to, regret, scene_of
from taxi_il.domains.mapf.traffic import NO_FAVOURITE, action_to, scratch_size, step_fleet
from taxi_il.grid import STAY, cell_after
from taxi_il.sim.kernels import Kernel, compiled, compiled_for_cpu
from taxi_il.sim.records import Array

WINDOW, _MOST_AT_ONCE = 10, 6
_WEIGHT_AT_THE_END = 6
"""A loss weighs 1 more for each step that it comes sooner. Otherwise a robot could put off its way at every step."""
_PATIENCE = 64
"""The steps on its way after which a robot's losses count double, so that none is sacrificed for ever."""
_LEAST_GAIN = 32 * _PATIENCE
"""A smaller gain is as likely to be lost beyond the window, and only makes the plan harder to imitate."""
_BUCKETS, _MOST_NODES = 2**13, 2**12
_FAILED = 2**40


class _Plan(NamedTuple):
    paths: Array
    """[robots, steps + 1]"""
    losses: Array
    booked: Array
    """[cells, steps + 1]: a robot's number plus 1, or 0."""
    seen: Array
    """[cells, steps + 1, has arrived]: the number of the last search that was there."""
    buckets: Array
    nodes: Array
    counters: Array
    """The number of the search, and the state of the random stream."""


_CELL, _TIME, _HAS_ARRIVED, _PARENT, _NEXT = range(5)


@compiled
def _draw(plan: _Plan, bound: int) -> int:
    plan.counters[1] = (plan.counters[1] * 1664525 + 1013904223) & 0xFFFFFFFF
    return (plan.counters[1] * bound) >> 32


@compiled
def _slot_at(scene: Scene, plan: _Plan, slot: int, cell: int) -> int:
    """A robot's slot, once it has come to `cell`."""
    return ARRIVED if scene.is_lifelong and slot != ARRIVED and scene.tables[slot, cell] == 0 else slot


@compiled
def _weight(time: int) -> int:
    return _WEIGHT_AT_THE_END + WINDOW - 1 - time


@compiled
def _urgency(scene: Scene, robot: int) -> int:
    return _PATIENCE + scene.ages[robot]


@compiled
def _book(plan: _Plan, robot: int, mark: int) -> None:
    for time in range(1, WINDOW + 1):
        plan.booked[plan.paths[robot, time], time] = mark


@compiled
def _find_path(scene: Scene, plan: _Plan, robot: int, most: int) -> int:
    """Dijkstra's search over cells and steps, by regret. Returns the loss, or `_FAILED` if it would be above `most`."""
    nodes, buckets, most = plan.nodes, plan.buckets, min(most, _BUCKETS - 1)
    plan.counters[0] += 1
    nodes[1, _CELL], nodes[1, _TIME], nodes[1, _HAS_ARRIVED], nodes[1, _NEXT] = scene.cells[robot], 0, 0, 0
    buckets[0], count, loss, highest, found = 1, 2, 0, 0, 0
    first = _draw(plan, STAY + 1)
    while loss <= highest and count + STAY < _MOST_NODES:
        node = buckets[loss]
        if not node:
            loss += 1
            continue
        buckets[loss] = nodes[node, _NEXT]
        cell, time, has_arrived = nodes[node, _CELL], nodes[node, _TIME], nodes[node, _HAS_ARRIVED]
        if time == WINDOW:
            found = node
            break
        if plan.seen[cell, time, has_arrived] == plan.counters[0]:
            continue
        plan.seen[cell, time, has_arrived] = plan.counters[0]
        slot, incoming = ARRIVED if has_arrived else scene.slots[robot], plan.booked[cell, time + 1]
        for nth in range(STAY + 1):
            move = (first + nth) % (STAY + 1)
            after = cell_after(scene.neighbours, cell, move)
            if plan.booked[after, time + 1] or (incoming and plan.booked[after, time] == incoming):
                continue
            total = loss + _weight(time) * regret(scene, slot, cell, move)
            if total <= most:
                nodes[count, _CELL], nodes[count, _TIME], nodes[count, _PARENT] = after, time + 1, node
                nodes[count, _HAS_ARRIVED] = _slot_at(scene, plan, slot, after) == ARRIVED
                nodes[count, _NEXT], buckets[total] = buckets[total], count
                count, highest = count + 1, max(highest, total)
    for bucket in range(loss, highest + 1):
        buckets[bucket] = 0
    for time in range(WINDOW if found else 0, 0, -1):
        plan.paths[robot, time], found = nodes[found, _CELL], nodes[found, _PARENT]
    return loss if found else _FAILED


@compiled
def _add(group: Array, size: int, robot: int) -> int:
    for member in group[:size]:
        if member == robot:
            return size
    if robot < 0 or size == len(group):
        return size
    group[size] = robot
    return size + 1


@compiled
def _gather(scene: Scene, plan: _Plan, group: Array) -> int:
    """Fill `group` with a robot that loses time, and those whom a better way would meet. Returns how many."""
    robots, size = len(scene.cells), 1
    group[0] = _draw(plan, robots)
    for _ in range(2):
        rival = _draw(plan, robots)
        if plan.losses[rival] * _draw(plan, 16) > plan.losses[group[0]] * _draw(plan, 16):
            group[0] = rival
    if not plan.losses[group[0]]:
        return 0
    for _ in range(len(group)):
        robot, begin = group[_draw(plan, size)], _draw(plan, WINDOW) * _draw(plan, WINDOW) // WINDOW
        cell = plan.paths[robot, begin]
        for time in range(begin, WINDOW):
            best, least = STAY, IMPOSSIBLE
            for move in range(STAY):
                loss = regret(scene, scene.slots[robot], cell, move) + _draw(plan, 12)
                if loss < least:
                    best, least = move, loss
            cell = cell_after(scene.neighbours, cell, best)
            size = _add(group, size, plan.booked[cell, time + 1] - 1)
            size = _add(group, size, plan.booked[cell, time] - 1)
            if size == len(group):
                return size
    return size


@compiled
def _replan(scene: Scene, plan: _Plan, group: Array, old_paths: Array, new_losses: Array) -> None:
    budget = -_LEAST_GAIN
    for nth in range(len(group)):
        other = _draw(plan, nth + 1)
        group[nth], group[other] = group[other], group[nth]
    for nth, robot in enumerate(group):
        budget += plan.losses[robot]
        _book(plan, robot, 0)
        for time in range(WINDOW + 1):
            old_paths[nth, time] = plan.paths[robot, time]
    done = 0
    for robot in group:
        if budget < 0:
            break
        new_losses[done] = _urgency(scene, robot) * _find_path(scene, plan, robot, budget // _urgency(scene, robot))
        if new_losses[done] > budget:
            break
        _book(plan, robot, robot + 1)
        budget, done = budget - new_losses[done], done + 1
    if done == len(group):
        for nth, robot in enumerate(group):
            plan.losses[robot] = new_losses[nth]
        return
    for robot in group[:done]:
        _book(plan, robot, 0)
    for nth, robot in enumerate(group):
        for time in range(WINDOW + 1):
            plan.paths[robot, time] = old_paths[nth, time]
        _book(plan, robot, robot + 1)


@compiled_for_cpu
def _play_pibt(now: Scene, plan: _Plan) -> None:
    cells, slots, ages = now.cells.copy(), now.slots.copy(), now.ages.copy()
    choices, after = np.full_like(cells, NO_FAVOURITE), np.empty_like(cells)
    scratch = np.empty(scratch_size(len(cells), len(now.ways)), np.int32)
    for robot, cell in enumerate(cells):
        plan.paths[robot, 0], plan.booked[cell, 0] = cell, robot + 1
    for time in range(WINDOW):
        scene = Scene(*now[:-4], np.int32(now.step + time), cells, slots, ages)
        step_fleet(scene, choices, after, scratch)
        for robot, cell in enumerate(after):
            loss = regret(scene, slots[robot], cells[robot], move_to(scene, cells[robot], cell))
            plan.losses[robot] += _urgency(now, robot) * _weight(time) * loss
            plan.paths[robot, time + 1], plan.booked[cell, time + 1] = cell, robot + 1
            is_there = slots[robot] != ARRIVED and scene.tables[slots[robot], cell] == 0
            cells[robot], ages[robot] = cell, 0 if is_there else ages[robot] + 1
            slots[robot] = _slot_at(scene, plan, slots[robot], cell)


@Kernel
@compiled_for_cpu
def plan_world(index: int, batch: Scene, effort: int, actions: Array, free_steps: Array) -> None:
    scene = scene_of(batch, index)
    robots, cells = len(scene.cells), len(scene.ways)
    plan = _Plan(
        np.empty((robots, WINDOW + 1), np.int32),
        np.zeros(robots, np.int64),
        np.zeros((cells, WINDOW + 1), np.int16),
        np.zeros((cells, WINDOW, 2), np.int32),
        np.zeros(_BUCKETS, np.int16),
        np.empty((_MOST_NODES, 5), np.int32),
        np.array([0, np.int64(scene.step) * 7919 + scene.cells[0]]),
    )
    _play_pibt(scene, plan)
    group, new_losses = np.empty(_MOST_AT_ONCE, np.int64), np.empty(_MOST_AT_ONCE, np.int64)
    old_paths = np.empty((_MOST_AT_ONCE, WINDOW + 1), np.int32)
    # Within a window it is cheaper to wait than to back out of a dead end or to move a parked robot, so the search
    # would never bring the last robots home. After as many steps as the map is wide, a one-shot plan is PIBT's.
    is_searching = scene.is_lifelong or scene.step < np.sqrt(cells)
    for _ in range(effort * robots * is_searching):
        size = _gather(scene, plan, group[: 2 + _draw(plan, _MOST_AT_ONCE - 1)])
        _replan(scene, plan, group[:size], old_paths, new_losses)
    for robot in range(robots):
        actions[index, robot] = action_to(scene, scene.cells[robot], plan.paths[robot, 1])
        path, slot, time = plan.paths[robot], scene.slots[robot], 0
        while time < WINDOW and not regret(scene, slot, path[time], move_to(scene, path[time], path[time + 1])):
            slot, time = _slot_at(scene, plan, slot, path[time + 1]), time + 1
        free_steps[index, robot] = time
