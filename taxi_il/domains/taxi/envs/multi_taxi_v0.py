"""Any number of taxis as a PettingZoo environment."""

from collections.abc import Callable
from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils.conversions import parallel_to_aec_wrapper
from pettingzoo.utils.wrappers import OrderEnforcingWrapper

from taxi_il.domains.taxi.envs.arguments import by_name
from taxi_il.domains.taxi.envs.lookahead import Transition
from taxi_il.domains.taxi.envs.state import State
from taxi_il.domains.taxi.envs.taxi_env import TaxiEnv
from taxi_il.envs.compiled_envs import SimultaneousEnv
from taxi_il.envs.one_world import ByAgent

__all__ = ["env", "parallel_env", "raw_env"]


class MultiTaxiEnv(TaxiEnv, SimultaneousEnv):
    interface = "multi_taxi_v0"
    on_agents_changed: Callable[[], None] | None = None
    """Called when `set_state` changes who is in the episode, for a wrapper that keeps its own list."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        """`options={"start": ...}` gives the places instead of drawing them."""
        return (self.observe_all(), self._no_infos()) if options is _CARRY_ON else super().reset(seed, options)

    def state(self) -> Any:
        """A `State`, as in multi-taxi. From `make_env` it is an array, as PettingZoo asks."""
        return super().state() if self.domain else self.snapshot()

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
    return MultiTaxiEnv(None, **by_name(arguments, options))


def env(*arguments: Any, **options: Any) -> AECEnv:
    """`parallel_env` in PettingZoo's turn-taking form."""
    return OrderEnforcingWrapper(TurnTaking(parallel_env(*arguments, **options)))


raw_env = env
"""multi-taxi's leaves out a wrapper that checks actions. Here the environment checks them itself."""
