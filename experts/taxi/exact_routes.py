"""The routes that finish soonest if taxis pass through each other.

Each taxi lists the sets of waiting passengers that it could serve within a limit, by dynamic programming forwards over
its stops. A second programme, over subsets, then gives each taxi one of its sets. The limit comes from routes already
found, and keeps both small: a taxi in a fleet has time for only a few of the passengers.
"""

import numpy as np

from experts.taxi.refuelling import time_route
from experts.taxi.routes import NEVER, as_int64, makespan, route_cost, stop_cell
from taxi_il.domains.taxi.sim.records import NOBODY, UNLIMITED
from taxi_il.domains.taxi.sim.rules import is_waiting
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled, compiled_for_cpu
from taxi_il.sim.records import Array, Record, Rules, World

MAX_EXACT_PASSENGERS = 12

# A label is a route's beginning. Its sets have a bit for each job: the waiting passengers, then the taxi's riders.
_PICKED, _ABOARD, _STOP, _STEPS, _PARENT, _LOAD = range(6)
_FIRST_ROOM = 2048
_FULL = -1


@compiled
def _trace(labels: Array, label: int, route: Record) -> None:
    route.length, earlier = 0, label
    while labels[earlier, _PARENT] != NOBODY:
        route.length, earlier = route.length + 1, labels[earlier, _PARENT]
    for place in range(route.length - 1, -1, -1):
        route.stops[place], label = labels[label, _STOP], labels[label, _PARENT]


@compiled
def _slot_of(labels: Array, slots: Array, first: int, picked: int, aboard: int, stop: int) -> int:
    """Where a hash table holds this state's label, or else would. Labels before `first` are other taxis'."""
    slot = ((picked << 20 | aboard << 8 | stop) * 0x5BD1E995 >> 20) & (len(slots) - 1)
    while slots[slot] >= first:
        label = slots[slot]
        if labels[label, _PICKED] == picked and labels[label, _ABOARD] == aboard and labels[label, _STOP] == stop:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@compiled
def _extend(
    rules: Rules,
    world: World,
    distances: Array,
    taxi: int,
    jobs: Array,
    labels: Array,
    slots: Array,
    first: int,
    limit: int,
) -> int:
    """Add every label that follows from label `first` and may end within `limit`. Returns their end, or `_FULL`."""
    own, label, end = world.taxis[taxi], first, first + 1
    # With a tank, the quickest way to a state need not be the best one, since it may leave less fuel.
    merges = own.fuel == UNLIMITED
    while label < end:  # in order of the stops served, so a label is final before its turn
        picked, aboard, load = labels[label, _PICKED], labels[label, _ABOARD], labels[label, _LOAD]
        cell = own.cell if label == first else stop_cell(world, labels[label, _STOP])
        has_seat = load < rules.taxis[taxi].max_capacity
        for job in range(len(jobs)):
            alights = aboard >> job & 1
            if not alights and (picked >> job & 1 or not has_seat or world.passengers[jobs[job]].carrier != NOBODY):
                continue
            stop = 2 * jobs[job] + alights
            target = stop_cell(world, stop)
            steps = labels[label, _STEPS] + distances[target, cell] + 1
            if steps > limit or distances[target, cell] == UNREACHABLE:
                continue
            next_picked = picked if alights else picked | 1 << job
            next_aboard, next_load = (0, 0) if rules.pickup_only else (aboard ^ 1 << job, load + 1 - 2 * alights)
            farthest = 0
            for rider in range(len(jobs)):
                if next_aboard >> rider & 1:
                    farthest = max(farthest, distances[world.passengers[jobs[rider]].destination, target])
            if steps + farthest + next_load > limit:
                continue
            slot = _slot_of(labels, slots, first, next_picked, next_aboard, stop)
            child = slots[slot] if merges and slots[slot] >= first else end
            if child == end:
                if end + 1 >= len(labels):
                    return _FULL
                slots[slot], end = child, end + 1
            elif labels[child, _STEPS] <= steps:
                continue
            labels[child, _PICKED], labels[child, _ABOARD], labels[child, _STOP] = next_picked, next_aboard, stop
            labels[child, _STEPS], labels[child, _PARENT], labels[child, _LOAD] = steps, label, next_load
        label += 1
    return end


@compiled_for_cpu
def _list_routes(
    rules: Rules,
    world: World,
    distances: Array,
    stations: Array,
    trial: Record,
    labels: Array,
    costs: Array,
    endings: Array,
    limit: int,
) -> bool:
    """Fill each taxi's steps, and last label, for each set of waiting passengers. False if `labels` is too small."""
    slots, jobs = np.full(2 * len(labels), NOBODY, np.int32), np.empty(rules.num_passengers, np.int64)
    waiting, first = 0, as_int64(0)
    for index in range(rules.num_passengers):
        if is_waiting(world.passengers[index]):
            jobs[waiting], waiting = index, waiting + 1
    for taxi in range(len(costs)):
        own, count = world.taxis[taxi], waiting
        for index in range(rules.num_passengers):
            if world.passengers[index].carrier == taxi and not rules.pickup_only:
                jobs[count], count = index, count + 1
        if first + 1 >= len(labels):
            return False
        labels[first, _PICKED], labels[first, _ABOARD] = 0, (1 << count) - (1 << waiting)
        labels[first, _STEPS], labels[first, _PARENT] = int(not own.engine_on), NOBODY
        labels[first, _LOAD] = count - waiting
        end = _extend(rules, world, distances, taxi, jobs[: 0 if own.dead else count], labels, slots, first, limit)
        if end == _FULL:
            return False
        for label in range(first, end):
            share, steps = labels[label, _PICKED], 0 if label == first else labels[label, _STEPS]
            if labels[label, _ABOARD] == 0 and steps < costs[taxi, share]:
                if own.fuel != UNLIMITED:
                    _trace(labels, label, trial)
                    time_route(rules, world, distances, stations, taxi, trial)
                    steps = trial.steps
                if steps < costs[taxi, share]:
                    costs[taxi, share], endings[taxi, share] = steps, label
        first = end
    return True


@compiled_for_cpu
def _share_out(costs: Array, limit: int, ceiling: float, shares: Array) -> bool:
    """Give each taxi a set within `limit`, for the least total cost. False if that would exceed `ceiling`."""
    taxis, sets = costs.shape
    offers, counts = np.empty((taxis, sets), np.int32), np.zeros(taxis, np.int64)
    servable = np.zeros(taxis + 1, np.int64)  # by the taxis from each one on
    for taxi in range(taxis - 1, -1, -1):
        servable[taxi] = servable[taxi + 1]
        for share in range(sets):
            if costs[taxi, share] <= limit:
                offers[taxi, counts[taxi]] = share
                counts[taxi] += 1
                servable[taxi] |= share
    if servable[0] != sets - 1:
        return False
    totals, choices = np.full(sets, np.inf), np.empty((taxis, sets), np.int32)
    totals[sets - 1] = 0.0  # by the passengers left
    reached, reached_totals = np.empty(sets, np.int32), np.empty(sets)
    for taxi in range(taxis):
        count = 0
        for left in range(sets):
            if totals[left] <= ceiling:
                reached[count], reached_totals[count], count = left, totals[left], count + 1
            totals[left] = np.inf
        for number in range(counts[taxi]):
            share = offers[taxi, number]
            cost, decided = route_cost(costs[taxi, share]), share | ~servable[taxi + 1]
            for nth in range(count):
                # The share must be left, and so must nobody else whom no later taxi can serve.
                if reached[nth] & decided == share and reached_totals[nth] + cost < totals[reached[nth] ^ share]:
                    totals[reached[nth] ^ share] = reached_totals[nth] + cost
                    choices[taxi, reached[nth] ^ share] = share
    if totals[0] > ceiling:
        return False
    left = 0
    for taxi in range(taxis - 1, -1, -1):
        shares[taxi] = choices[taxi, left]
        left |= shares[taxi]
    return True


@compiled_for_cpu
def optimise_routes(
    rules: Rules, world: World, distances: Array, stations: Array, routes: Array, breaks_ties: bool
) -> None:
    """Replace drivable `routes` by those that finish soonest; with `breaks_ties`, by the least cost among those."""
    taxis, sets, limit = len(routes), 1, makespan(routes) - int(not breaks_ties)
    for index in range(rules.num_passengers):
        sets <<= int(is_waiting(world.passengers[index]))
    costs, endings = np.full((taxis, sets), NEVER, np.int32), np.empty((taxis, sets), np.int32)
    labels, shares = np.empty((_FIRST_ROOM, 6), np.int32), np.empty(taxis, np.int64)
    trial = np.empty(1, routes.dtype)
    while not _list_routes(rules, world, distances, stations, trial[0], labels, costs, endings, limit):
        labels = np.empty((8 * len(labels), 6), np.int32)
    while limit >= 0 and _share_out(costs, limit, taxis * route_cost(limit + 1), shares):
        for taxi in range(taxis):
            _trace(labels, as_int64(endings[taxi, shares[taxi]]), routes[taxi])
            time_route(rules, world, distances, stations, taxi, routes[taxi])
        limit = makespan(routes) - 1
