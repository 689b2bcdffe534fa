"""One taxi as a Gymnasium environment."""

import math
from typing import Any

import gymnasium

from taxi_il.domains.taxi.envs.arguments import by_name
from taxi_il.domains.taxi.envs.lookahead import Transition
from taxi_il.domains.taxi.envs.state import State
from taxi_il.domains.taxi.envs.taxi_env import FIRST_AGENT, TaxiEnv
from taxi_il.utils.drawing import RENDER_MODES
from taxi_il.utils.errors import InputError

__all__ = ["gym_env"]


class SingleTaxiEnv(TaxiEnv, gymnasium.Env):
    metadata = {"name": "single_taxi_v0", "render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012
    reward_range = (-math.inf, math.inf)

    def __init__(self, render_mode: str | None = None, initial_seed: int | None = None, **options: Any) -> None:
        super().__init__(render_mode, initial_seed, **options)
        if self.options.num_taxis != 1:
            raise InputError("num_taxis: gym_env has one taxi; for several, use multi_taxi_v0.parallel_env")
        self.observation_space, self.action_space = self.world.observation_spaces[0], self.world.action_spaces[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options={"start": ...}` gives the places instead of drawing them."""
        super().reset(seed=seed)
        self.world.reset(seed, options)
        self.agents = [FIRST_AGENT]
        return self.world.observation(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.world.set_action(0, action)
        self.world.step()
        if not self.world.is_running:
            self.agents = []
        return self.world.result(0)

    def observe_all(self) -> Any:
        return self.observe()

    def state_action_transitions(self, state: State, action: Any) -> list[Transition]:
        """All that `action` may lead to from `state`. The environment stays as it is."""
        transitions = self._lookahead.transitions(state, {FIRST_AGENT: action}, self.possible_agents)
        return [transition.of(FIRST_AGENT) for transition in transitions]


def gym_env(*arguments: Any, **options: Any) -> SingleTaxiEnv:
    """Takes multi-taxi's arguments, and `step_limit`, at which an episode is truncated."""
    return SingleTaxiEnv(**by_name(arguments, options))
