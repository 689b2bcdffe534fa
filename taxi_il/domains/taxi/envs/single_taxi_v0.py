"""One taxi as a Gymnasium environment."""

from typing import Any

import gymnasium

from taxi_il.domains.taxi.envs.single_world import SingleWorld
from taxi_il.domains.taxi.world.options import Options
from taxi_il.drawing import RENDER_MODES
from taxi_il.errors import InputError

__all__ = ["gym_env"]


class SingleTaxiEnv(gymnasium.Env):
    metadata = {"name": "single_taxi_v0", "render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, initial_seed: int | None = None, **options: Any) -> None:
        self.options = Options.from_keywords(options)
        if self.options.num_taxis != 1:
            raise InputError("num_taxis: gym_env has one taxi; for several, use multi_taxi_v0.parallel_env")
        self._world = SingleWorld(self.options, render_mode, initial_seed)
        self.render_mode = render_mode
        self.observation_space, self.action_space = self._world.observation_spaces[0], self._world.action_spaces[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options={"start": ...}` gives the places instead of drawing them."""
        super().reset(seed=seed)
        self._world.reset(seed, options)
        return self._world.observation(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._world.set_action(0, action)
        self._world.step()
        return self._world.result(0)

    def render(self) -> Any:
        return self._world.render()

    def seed(self, seed: int | None = None) -> None:
        self._world.seed(seed)

    def get_action_map(self, agent: str = "taxi_0") -> dict[str, int]:
        return {name: action for action, name in self.get_action_meanings().items()}

    def get_action_meanings(self, agent: str = "taxi_0") -> dict[int, str]:
        return dict(enumerate(self._world.action_names[0]))

    def get_observation_meanings(self, agent: str = "taxi_0") -> Any:
        return self._world.observation_meanings(0)


def gym_env(**options: Any) -> SingleTaxiEnv:
    """Takes multi-taxi's keyword arguments, and `step_limit`, at which an episode is truncated."""
    return SingleTaxiEnv(**options)
