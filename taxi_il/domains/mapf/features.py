"""A robot's surroundings, turned so that its best move is ahead. Nothing in them grows with the map or the fleet."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxi_il.domains.mapf.guidance import UNIT
from taxi_il.domains.mapf.roads import IMPOSSIBLE, Scene, best_move, regret, scene_of
from taxi_il.domains.mapf.traffic import priority_of
from taxi_il.grid import MOVES, STAY
from taxi_il.grid.bookings import NOBODY
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array

NOTE = (
    "local features give each robot its cheapest ways under the task's guidance, and the moves that its neighbours "
    "want. A centralised shield (PIBT) moves the robots, and with an untrained network it plays as pibt."
)

TURNS = np.array([[0, 1, 2, 3, STAY], [1, 0, 3, 2, STAY], [2, 3, 1, 0, STAY], [3, 2, 0, 1, STAY]])
"""For each heading, the moves that lead ahead, back, left and right, and waiting. A network's move is a column."""
ONE, NO_WAY = 32, 127
"""Features are bytes. The second is the regret of a move into a wall."""

_REACH, _LOOKAHEAD, _PER_CELL, _PER_STEP = 3, 8, 10, 5
_AROUND = [(ahead, right) for ahead in range(-3, 4) for right in range(-3, 4) if abs(ahead) + abs(right) <= _REACH]
_OFFSETS = np.array([np.array(_AROUND) @ np.array([MOVES[turns[0]], MOVES[turns[3]]]) for turns in TURNS])
"""[headings, cells around, 2]: steps in row and column."""
REGRETS, _AGE, _CELLS = 0, STAY + 1, STAY + 2
_WAYS = _CELLS + _PER_CELL * len(_AROUND)
HEADING = _WAYS + STAY * _LOOKAHEAD * _PER_STEP
"""The last entry, which is for the shield and not for the network."""


@compiled
def _desire(scene: Scene, robot: int, move: int) -> int:
    """`ONE` for a robot's best move, and less the more a move costs it."""
    return ONE * UNIT // (UNIT + regret(scene, scene.slots[robot], scene.cells[robot], move))


@compiled
def _outranks(scene: Scene, other: int, robot: int) -> int:
    return min(max(priority_of(scene, other) - priority_of(scene, robot), -2 * ONE), 2 * ONE)


@compiled
def _describe_cell(scene: Scene, robot: int, other: int, cell: int, heading: int, out: Array) -> None:
    own = scene.tables[scene.slots[robot]]
    out[0] = ONE * (scene.ways[cell] == 0)
    if not scene.ways[cell]:
        return
    out[1] = min(max(np.int64(own[cell]) - own[scene.cells[robot]], -2 * ONE), 2 * ONE) // 2
    out[2] = ONE * (scene.exits[cell] != STAY)
    if other == NOBODY:
        return
    out[3] = ONE
    for turn in range(STAY):
        out[4 + turn] = _desire(scene, other, TURNS[heading, turn])
    distance = np.int64(scene.tables[scene.slots[other], cell])
    out[8] = 2 * ONE if distance == 0 else 3 * ONE * UNIT // (2 * UNIT + distance)
    out[9] = _outranks(scene, other, robot)


@compiled
def _describe_way(scene: Scene, robot: int, occupants: Array, move: int, out: Array) -> None:
    """Whom the robot would meet if it made this move, and then went on by its best way without turning back."""
    cell = scene.cells[robot]
    for at in range(0, _LOOKAHEAD * _PER_STEP, _PER_STEP):
        if scene.neighbours[cell, move] == cell:
            return
        cell = scene.neighbours[cell, move]
        other = occupants[cell]
        if other != NOBODY and other != robot:
            out[at], out[at + 1] = ONE, _desire(scene, other, move ^ 1) - ONE * (_desire(scene, other, STAY) == ONE)
            out[at + 3] = _outranks(scene, other, robot)
        out[at + 2] = ONE * (scene.ways[cell] <= 2)
        if scene.tables[scene.slots[robot], cell] == 0:
            out[at + 2] = -2 * ONE
            return
        back, least = move ^ 1, IMPOSSIBLE
        for onward in range(STAY):
            loss = regret(scene, scene.slots[robot], cell, onward)
            if onward != back and loss < least:
                move, least = onward, loss
        out[at + 4] = min(least, 2 * ONE)
        if least == IMPOSSIBLE:
            return


@Kernel
@compiled
def describe_robot(index: int, robot: int, batch: Scene, occupants: Array, width: int, features: Array) -> None:
    scene, out = scene_of(batch, index), features[index, robot]
    here = scene.cells[robot]
    out[HEADING] = heading = best_move(scene, robot, here)
    for turn in range(STAY + 1):
        loss = regret(scene, scene.slots[robot], here, TURNS[heading, turn])
        out[REGRETS + turn] = NO_WAY if loss == IMPOSSIBLE else min(loss, NO_WAY - 1)
    out[_AGE] = min(priority_of(scene, robot), 3 * ONE)
    for nth in range(_OFFSETS.shape[1]):
        cell = here + _OFFSETS[heading, nth, 0] * width + _OFFSETS[heading, nth, 1]
        _describe_cell(scene, robot, occupants[index, cell], cell, heading, out[_CELLS + nth * _PER_CELL :])
    for turn in range(STAY):
        way = out[_WAYS + turn * _LOOKAHEAD * _PER_STEP :]
        _describe_way(scene, robot, occupants[index], TURNS[heading, turn], way)


def occupants_in(cells: Tensor, num_cells: int) -> Tensor:
    """[envs, cells]: a robot's number, or `NOBODY`."""
    numbers = torch.arange(cells.shape[1], dtype=torch.int16, device=cells.device)
    empty = torch.full((len(cells), num_cells), NOBODY, dtype=torch.int16, device=cells.device)
    return empty.scatter_(1, cells.long(), numbers.expand_as(cells))


class LocalFeatures:
    shape: tuple[int, ...] = (HEADING + 1,)
    dtype, layout = torch.int8, None

    def __init__(self, domain: Any, device: torch.device) -> None:
        self._domain, self._device = domain, device

    def __call__(self, obs: Tensor) -> Tensor:
        roads = self._domain.roads(self._device)
        scenes, (envs, robots) = roads.scenes(obs), obs.shape[:2]
        features = torch.zeros(envs, robots, *self.shape, dtype=self.dtype, device=roads.device)
        arguments = scenes, occupants_in(scenes.cells, roads.floors.num_cells), roads.floors.width, features
        describe_robot(roads.device, (envs, robots), *arguments, worlds_per_thread=512)
        return features.to(obs.device)
