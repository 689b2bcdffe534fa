"""One taxi as a Gymnasium environment."""

import math
from typing import Any

from taxi_il.domains.taxi.envs.arguments import by_name
from taxi_il.domains.taxi.envs.lookahead import Transition
from taxi_il.domains.taxi.envs.state import State
from taxi_il.domains.taxi.envs.taxi_env import FIRST_AGENT, TaxiEnv
from taxi_il.envs.compiled_envs import GymEnv
from taxi_il.utils.errors import InputError

__all__ = ["gym_env"]


class SingleTaxiEnv(TaxiEnv, GymEnv):
    interface, reward_range = "single_taxi_v0", (-math.inf, math.inf)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options={"start": ...}` gives the places instead of drawing them."""
        begun = super().reset(seed=seed, options=options)
        self.agents = [FIRST_AGENT]
        return begun

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = super().step(action)
        if not self.world.is_running:
            self.agents = []
        return result

    def state(self) -> State:
        return self.snapshot()

    def observe_all(self) -> Any:
        return self.observe()

    def state_action_transitions(self, state: State, action: Any) -> list[Transition]:
        """All that `action` may lead to from `state`. The environment stays as it is."""
        transitions = self._lookahead.transitions(state, {FIRST_AGENT: action}, self.possible_agents)
        return [transition.of(FIRST_AGENT) for transition in transitions]


def gym_env(*arguments: Any, **options: Any) -> SingleTaxiEnv:
    """Takes multi-taxi's arguments, and `step_limit`, at which an episode is truncated."""
    env = SingleTaxiEnv(None, **by_name(arguments, options))
    if env.options.num_taxis != 1:
        raise InputError("num_taxis: gym_env has one taxi; for several, use multi_taxi_v0.parallel_env")
    return env
