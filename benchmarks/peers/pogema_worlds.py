"""Worlds of the real POGEMA, which answer each line of JSON on standard input with one on standard output.

Run by benchmarks/against_pogema.py, in an environment that has `pogema` 1.4.0, which cannot share one with taxi-il.
"""

import json
import sys
import time
from typing import Any

import numpy as np
from pogema import GridConfig, pogema_v0

RADIUS = 5
"""Of a view, as ours is, and so of the rim that POGEMA adds to a map."""


class Worlds:
    def reset(self, maps: list[str], seeds: list[int], **settings: Any) -> dict[str, Any]:
        """POGEMA draws the starts and the goals."""
        settings |= {"collision_system": "soft", "obs_radius": RADIUS}
        self.envs = [pogema_v0(GridConfig(map=own, seed=seeds[at], **settings)) for at, own in enumerate(maps)]
        self.metrics: list[dict[str, float] | None] = [None] * len(maps)
        for env in self.envs:
            env.reset()
        return self.state()

    def step(self, actions: list[list[int]]) -> dict[str, Any]:
        """A world whose episode has ended stays as it is."""
        for index, env in enumerate(self.envs):
            if self.metrics[index] is None:
                self.metrics[index] = env.step(actions[index])[-1][0].get("metrics")
        return self.state()

    def state(self) -> dict[str, Any]:
        grids = [env.unwrapped.grid for env in self.envs]
        agents = (np.array([grid.positions_xy for grid in grids]) - RADIUS).tolist()
        goals = (np.array([grid.finishes_xy for grid in grids]) - RADIUS).tolist()
        return {"agents": agents, "goals": goals, "metrics": self.metrics}

    def rate(self, seconds: float) -> float:
        """Agent-steps a second, with random actions. Only `step` is timed, which also makes the observations."""
        chance, spent, steps = np.random.default_rng(0), 0.0, 0
        while spent < seconds:
            for env in self.envs:
                actions = chance.integers(5, size=env.unwrapped.get_num_agents()).tolist()
                began = time.perf_counter()
                infos = env.step(actions)[-1]
                spent, steps = spent + time.perf_counter() - began, steps + len(actions)
                if "metrics" in infos[0]:
                    env.reset()
        return steps / spent


if __name__ == "__main__":
    worlds = Worlds()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(worlds, method)(**arguments), default=lambda number: number.item()), flush=True)
