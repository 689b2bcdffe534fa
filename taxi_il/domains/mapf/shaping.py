"""What PPO learns from: each robot is paid for its own progress, and answers for the advantages of those near it.

Its own advantage alone would teach a robot to push, and the whole fleet's would drown its part in noise. Sharing
rewards instead of advantages would pay it for leaving a crowd whose delays it has not caused.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxi_il.core.batch import Step
from taxi_il.domains.mapf.features import occupants_in
from taxi_il.domains.mapf.floors import RADIUS, Floors
from taxi_il.domains.mapf.roads import Roads, Scene, best_move, scene_of
from taxi_il.domains.mapf.rules import COL, ROW
from taxi_il.grid import STAY
from taxi_il.grid.bookings import NOBODY
from taxi_il.sim.kernels import Kernel, compiled, kernel_device
from taxi_il.sim.records import Array
from taxi_il.sim.simulator import BatchSimulator

_USUAL_LOSS = 0.5
_SHARES = np.array([1, 1, 1, 1, 0.7, 0.4], np.float32)
"""Of a robot's advantage, by its distance up to `RADIUS`, which is as far as the maps are padded."""


def _cells_in(floors: Floors, obs: Tensor) -> Tensor:
    return floors.cell_at(obs[..., ROW].int(), obs[..., COL].int())


@Kernel
@compiled
def pay_robot(index: int, robot: int, batch: Scene, after: Array, paid: Array) -> None:
    """By how far from its goal it ends up. The move's own cost is left out, since every move takes one step."""
    scene = scene_of(batch, index)
    cell = scene.cells[robot]
    distances = scene.tables[scene.slots[robot]]
    best = scene.neighbours[cell, best_move(scene, robot, cell)] if distances[cell] else cell
    loss = np.int64(distances[after[index, robot]]) - distances[best]
    paid[index, robot] = _USUAL_LOSS - loss / scene.costs[cell, STAY]


class ShapedSimulator(BatchSimulator):
    """Progress needs distances, which the rules do without. So it is worked out after each step."""

    def __init__(self, roads: Roads, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._roads = roads

    def step(self, actions: Tensor) -> Step:
        before, step = self._roads.scenes(self.latest.obs), super().step(actions)
        final, going_on = (_cells_in(self._roads.floors, obs) for obs in (step.final_obs, step.obs))
        after = torch.where(step.ended[:, None], final, going_on)
        pay_robot(self.device, (self.num_envs, self.num_agents), before, after, step.shaped_reward)
        return step


@Kernel
@compiled
def pool_advantages(index: int, robot: int, cells: Array, occupants: Array, width: int, own: Array, out: Array) -> None:
    total = 0.0
    for down in range(-RADIUS, RADIUS + 1):
        for right in range(abs(down) - RADIUS, RADIUS - abs(down) + 1):
            other = occupants[index, cells[index, robot] + down * width + right]
            if other != NOBODY:
                total += _SHARES[abs(down) + abs(right)] * own[index, other]
    out[index, robot] = total


def pooled(floors: Floors, obs: Tensor, advantages: Tensor) -> Tensor:
    device = kernel_device(obs.device)
    totals = torch.empty(advantages.shape, device=device)
    for cells, own, out in zip(_cells_in(floors, obs).to(device), advantages.to(device), totals, strict=True):
        pool_advantages(device, tuple(own.shape), cells, occupants_in(cells, floors.num_cells), floors.width, own, out)
    return totals.to(advantages.device)
