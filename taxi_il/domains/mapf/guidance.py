"""What is worked out from a map before any robot moves: the cost of each move.

Costs come from a traffic assignment. Trips between random goals take their cheapest ways, a move grows dearer with
the traffic that it would meet, above all head on, and the trips are routed again. Lanes and detours appear wherever
the fleet is dense enough to need them.
"""

import numpy as np
import torch

from taxi_il.domains.mapf.floors import Floors
from taxi_il.grid import STAY
from taxi_il.grid.distances import fill_costs
from taxi_il.sim.kernels import Kernel, compiled_for_cpu
from taxi_il.sim.records import Array
from taxi_il.utils.hardware import CPU

UNIT = 8
"""The cost of a move that meets no traffic."""
_ROUNDS, _DEAREST, _FIRST_BIAS = 32, 127, 2
_HEAD_ON = 10
"""How many times as much an oncoming robot hinders as one that shares the cell."""


def move_costs(floors: Floors, robots: int, is_guided: np.ndarray) -> np.ndarray:
    """[maps, cells, moves and then waiting] of uint8. `is_guided` has a flag for each map."""
    costs = np.full((floors.num_maps, floors.num_cells, STAY + 1), UNIT, np.uint8)
    # Trips to one goal bunch around it, the more so the larger the fleet.
    per_round = max(robots // 256, min(16, 2**20 // floors.num_cells), 1)
    chance, guided = np.random.RandomState(0), np.flatnonzero(is_guided)
    goals = [np.resize(chance.permutation(np.flatnonzero(own)), (_ROUNDS, per_round)) for own in floors.is_goal]
    arrays = map(torch.from_numpy, (guided, floors.neighbours, floors.is_goal, np.array(goals), costs))
    _ASSIGN_TRAFFIC(CPU, len(guided), *arrays, floors.width, robots, worlds_per_thread=1)
    return costs


@compiled_for_cpu
def _add_trips(neighbours: Array, costs: Array, is_goal: Array, goal: int, flows: Array) -> None:
    """One from every other goal cell, shared evenly among its cheapest ways."""
    distances, order = np.empty(len(neighbours), np.int32), np.empty(len(neighbours), np.int32)
    reached = fill_costs(neighbours, costs, goal, distances, order)
    passing = is_goal.astype(np.float64)
    for cell in order[reached - 1 : 0 : -1]:
        ways = 0
        for move in range(STAY):
            ways += distances[cell] == costs[cell, move] + distances[neighbours[cell, move]]
        for move in range(STAY):
            if distances[cell] == costs[cell, move] + distances[neighbours[cell, move]]:
                flows[cell, move] += passing[cell] / ways
                passing[neighbours[cell, move]] += passing[cell] / ways


@compiled_for_cpu
def _price(neighbours: Array, flows: Array, robots: int, costs: Array) -> None:
    scale = robots / max(flows.sum(), 1e-9)
    for cell in range(len(neighbours)):
        for move in range(STAY):
            beside = neighbours[cell, move]
            if beside != cell:
                traffic = scale * (flows[cell].sum() + _HEAD_ON * flows[beside, move ^ 1])
                costs[cell, move] = min(round(UNIT * (1 + traffic)), _DEAREST)


@compiled_for_cpu
def _price_waiting(neighbours: Array, costs: Array) -> None:
    """At the mean of the moves from and to the cell. Any cheaper, and robots would queue in the thickest traffic."""
    for cell in range(len(neighbours)):
        total, count = 0, 0
        for move in range(STAY):
            if neighbours[cell, move] != cell:
                total, count = total + costs[cell, move] + costs[neighbours[cell, move], move ^ 1], count + 2
        costs[cell, STAY] = round(total / count) if count else UNIT


@compiled_for_cpu
def _assign_traffic(
    nth: int, guided: Array, all_neighbours: Array, is_goal: Array, goals: Array, costs: Array, width: int, robots: int
) -> None:
    index = guided[nth]
    neighbours, own = all_neighbours[index], costs[index]
    for cell in range(len(neighbours)):  # alternate rows and columns, or no direction would ever win a lane
        own[cell, cell % width % 2] += _FIRST_BIAS
        own[cell, 2 + cell // width % 2] += _FIRST_BIAS
    flows = np.zeros(neighbours.shape)
    for turn in range(_ROUNDS):
        flows *= turn / (turn + 1)  # early rounds met the wrong traffic, so they fade
        for goal in goals[index, turn]:
            _add_trips(neighbours, own, is_goal[index], goal, flows)
        _price(neighbours, flows, robots, own)
    _price_waiting(neighbours, own)


_ASSIGN_TRAFFIC = Kernel(_assign_traffic)
