"""The shaped reward: a robot's own progress, and half of that of each robot within two moves.

Its own alone would teach a robot to push, and the whole fleet's would drown its part in noise.
"""

from typing import Any

import torch
from torch import Tensor

from taxi_il.core.batch import Step
from taxi_il.domains.mapf.features import occupants_in
from taxi_il.domains.mapf.guidance import UNIT
from taxi_il.domains.mapf.roads import Roads, Scene, regret, scene_of
from taxi_il.domains.mapf.rules import COL, ROW
from taxi_il.grid import STAY
from taxi_il.grid.bookings import NOBODY
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array
from taxi_il.sim.simulator import BatchSimulator

_REACH, _SHARE, _USUAL_LOSS = 2, 0.5, 0.5


@compiled
def _loss(scene: Scene, robot: int, after: int) -> float:
    cell, made = scene.cells[robot], STAY
    for move in range(STAY):
        if after != cell and scene.neighbours[cell, move] == after:
            made = move
    return regret(scene, scene.slots[robot], cell, made) / UNIT


@Kernel
@compiled
def pay_robot(index: int, robot: int, batch: Scene, occupants: Array, width: int, after: Array, paid: Array) -> None:
    scene, total = scene_of(batch, index), 0.0
    for down in range(-_REACH, _REACH + 1):
        for right in range(abs(down) - _REACH, _REACH - abs(down) + 1):
            other = occupants[index, scene.cells[robot] + down * width + right]
            if other != NOBODY:
                total += (1 if other == robot else _SHARE) * (_USUAL_LOSS - _loss(scene, other, after[index, other]))
    paid[index, robot] = total


class ShapedSimulator(BatchSimulator):
    """Progress needs distances, which the rules do without. So it is worked out after each step."""

    def __init__(self, roads: Roads, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._roads = roads

    def step(self, actions: Tensor) -> Step:
        roads, before = self._roads, self._roads.scenes(self.latest.obs)
        step = super().step(actions)
        places = torch.where(step.ended[:, None, None], step.final_obs[..., : COL + 1], step.obs[..., : COL + 1]).int()
        after = roads.floors.cell_at(places[..., ROW], places[..., COL])
        arguments = before, occupants_in(before), roads.floors.width, after, step.shaped_reward
        pay_robot(self.device, (self.num_envs, self.num_agents), *arguments)
        return step
