"""One fleet as a PettingZoo parallel environment."""

from collections import deque
from typing import Any

import numpy as np

from taxi_il.domains.mapf.rules import NO_GOAL
from taxi_il.domains.mapf.settings import Start
from taxi_il.envs.compiled_envs import SimultaneousEnv
from taxi_il.envs.one_world import ByAgent, check_seed
from taxi_il.utils.errors import InputError, validating


class FleetEnv(SimultaneousEnv):
    _later_goals: list[deque[int]]
    """Of a given start. A robot's record has room for the next one alone."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        check_seed(seed)
        given, task, robots = (options or {}).get("start"), self.domain, self._robots
        goals: list[list[int]] = []
        if given is not None:
            with validating("start"):
                cells, goals = task.floors.cells_of(Start.model_validate(given), len(robots), task.settings.is_lifelong)
            robots["cell"], robots["goal"], robots["next_goal"] = cells, [own[0] for own in goals], NO_GOAL
        self._later_goals = [deque(own[1:]) for own in goals]
        return super().reset(seed, options)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        world, next_goals = self.world, self._robots["next_goal"]
        world.check_running()
        for robot in np.flatnonzero(next_goals == NO_GOAL) if self._later_goals else ():
            if self._later_goals[robot]:
                next_goals[robot] = self._later_goals[robot].popleft()
        world.set_actions(actions, self._ids)
        world.step()
        flat = world.rewards.tolist(), world.terminated.tolist(), world.truncated.tolist()
        rewards, terminated, truncated = (dict(zip(self.agents, own, strict=True)) for own in flat)
        obs, infos, self.agents = self.observe_all(), self._no_infos(), self.agents if world.is_running else []
        return obs, rewards, terminated, truncated, infos

    def observe_all(self) -> ByAgent:
        return dict(zip(self.agents, self.world.rows.copy(), strict=False))

    def snapshot(self) -> dict[str, list[list[int]]]:
        """Where each robot is, and its present goal."""
        if not self.world.has_begun:
            raise InputError("call reset() before snapshot()")
        agents, goals = (self.domain.floors.places(self._robots[field]).tolist() for field in ("cell", "goal"))
        return {"agents": agents, "goals": goals}

    @property
    def _robots(self) -> np.ndarray:
        return self.world.record["robots"][: len(self.possible_agents)]
