"""The baseline and the teacher. Each works from the present observations alone, so it can label any state."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from experts.expert import Expert
from experts.mapf.lns import plan_world
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.traffic import NO_FAVOURITE, safe_actions
from taxi_il.utils.hardware import CPU

MAX_COMPARED_ROBOTS = 1000
"""With more, an evaluation plays the planner only if asked."""


class Pibt(Expert):
    def __init__(self, domain: Mapf, device: torch.device) -> None:
        self.codec, self._domain, self._device = domain.codec, domain, device

    def act(self, obs: Tensor) -> Tensor:
        scenes = self._domain.roads(self._device).scenes(obs)
        return safe_actions(scenes, torch.full_like(scenes.cells, NO_FAVOURITE)).to(obs.device)

    def best_actions(self, obs: Tensor) -> Tensor:
        return one_hot(self.act(obs), self._domain.num_actions).bool()


class WindowPlanner(Pibt):
    def act(self, obs: Tensor) -> Tensor:
        return self.plan(obs)[0]

    def plan(self, obs: Tensor) -> Tensor:
        """[2, envs, robots]: the actions, and for how many steps of the plan each robot keeps to a best way."""
        scenes, settings = self._domain.roads(CPU).scenes(obs), self._domain.settings
        planned = torch.empty(2, *obs.shape[:2], dtype=torch.int64, device=CPU)
        plan_world(CPU, len(obs), scenes, settings.planner_effort, *planned, worlds_per_thread=1)
        return planned.to(obs.device)
