"""One kitchen as a PettingZoo parallel environment."""

from typing import Any

from taxi_il.envs.compiled_envs import SimultaneousEnv
from taxi_il.envs.one_world import ByAgent
from taxi_il.utils.errors import InputError


class KitchenEnv(SimultaneousEnv):
    """Every player is paid the team's sparse reward. Its `info` holds its own share, and its shaped reward."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        observations, _ = super().reset(seed, options)
        self.world.record.sparse[:] = self.world.record.shaped[:] = 0
        return observations, self._infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        return *super().step(actions)[:4], self._infos()

    def snapshot(self) -> dict[str, list[Any]]:
        """The state, in the form that `reset(options={"start": ...})` takes."""
        if not self.world.has_begun:
            raise InputError("call reset() before snapshot()")
        return self.domain.snapshot(self.world.record)

    def _infos(self) -> ByAgent:
        sparse, shaped = self.world.record["sparse"].tolist(), self.world.record["shaped"].tolist()
        return {
            agent: {"sparse_reward": sparse[player], "shaped_reward": shaped[player]}
            for player, agent in enumerate(self.possible_agents)
        }
