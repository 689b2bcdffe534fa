"""Any number of taxis as a PettingZoo environment."""

from collections.abc import Callable
from typing import Any

from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec_wrapper
from pettingzoo.utils.wrappers import OrderEnforcingWrapper

from taxi_il.domains.taxi.envs.arguments import by_name
from taxi_il.domains.taxi.envs.lookahead import Transition
from taxi_il.domains.taxi.envs.single_world import ByAgent
from taxi_il.domains.taxi.envs.state import State
from taxi_il.domains.taxi.envs.taxi_env import TaxiEnv
from taxi_il.utils.drawing import RENDER_MODES

__all__ = ["env", "parallel_env", "raw_env"]


class MultiTaxiEnv(TaxiEnv, ParallelEnv):
    metadata = {"name": "multi_taxi_v0", "render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012
    on_agents_changed: Callable[[], None] | None = None
    """Called when `set_state` changes who is in the episode, for a wrapper that keeps its own list."""

    def observation_space(self, agent: str) -> spaces.Space:
        return self.world.observation_spaces[self._ids[agent]]

    def action_space(self, agent: str) -> spaces.Discrete:
        return self.world.action_spaces[self._ids[agent]]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        """`options={"start": ...}` gives the places instead of drawing them."""
        if options is not _CARRY_ON:
            self.world.reset(seed, options)
            self.agents = list(self.possible_agents)
        return self.observe_all(), {agent: {} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        taxis = {agent: self._ids[agent] for agent in self.agents}
        self.world.set_actions(actions, taxis)
        self.world.step()
        obs, reward, terminated, truncated, info = self.world.results(taxis)
        self.agents = [agent for agent in self.agents if not (terminated[agent] or truncated[agent])]
        return obs, reward, terminated, truncated, info

    def observe_all(self) -> ByAgent:
        return {agent: self.observe(agent) for agent in self.agents}

    def set_state(self, state: State) -> None:
        before = self.agents
        super().set_state(state)
        if self.on_agents_changed and self.agents and self.agents != before:
            self.on_agents_changed()

    def state_action_transitions(self, state: State, actions: ByAgent) -> list[Transition]:
        """All that `actions` may lead to from `state`. The environment stays as it is."""
        return self._lookahead.transitions(state, actions, self.agents)


_CARRY_ON: dict[str, Any] = {}
"""As the options of a reset, this very dict leaves the world as it is."""


class TurnTaking(parallel_to_aec_wrapper):
    """PettingZoo's conversion keeps the last step's observations and agents, which `set_state` would leave stale."""

    def __init__(self, parallel: MultiTaxiEnv) -> None:
        super().__init__(parallel)
        parallel.on_agents_changed = self._start_the_round_afresh

    def observe(self, agent: str) -> Any:
        return self.unwrapped.observe(agent)

    def seed(self, seed: int | None = None) -> None:
        self.unwrapped.seed(seed)

    def _start_the_round_afresh(self) -> None:
        self.reset(options=_CARRY_ON)


def parallel_env(*arguments: Any, **options: Any) -> MultiTaxiEnv:
    """Takes multi-taxi's arguments, and `step_limit`, at which an episode is truncated."""
    return MultiTaxiEnv(**by_name(arguments, options))


def env(*arguments: Any, **options: Any) -> AECEnv:
    """`parallel_env` in PettingZoo's turn-taking form."""
    return OrderEnforcingWrapper(TurnTaking(parallel_env(*arguments, **options)))


raw_env = env
"""multi-taxi's leaves out a wrapper that checks actions. Here the environment checks them itself."""
