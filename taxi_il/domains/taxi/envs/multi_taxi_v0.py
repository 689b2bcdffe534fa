"""Any number of taxis as a PettingZoo environment."""

from typing import Any

from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec

from taxi_il.domains.taxi.envs.single_world import SingleWorld
from taxi_il.domains.taxi.world.options import Options
from taxi_il.drawing import RENDER_MODES
from taxi_il.errors import InputError

__all__ = ["env", "parallel_env"]

ByAgent = dict[str, Any]


class MultiTaxiEnv(ParallelEnv):
    metadata = {"name": "multi_taxi_v0", "render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, initial_seed: int | None = None, **options: Any) -> None:
        self.options = Options.from_keywords(options)
        self._world = SingleWorld(self.options, render_mode, initial_seed)
        self.render_mode = render_mode
        self.possible_agents = self.options.agents
        self.agents = list(self.possible_agents)
        self._ids = {agent: taxi for taxi, agent in enumerate(self.possible_agents)}

    def observation_space(self, agent: str) -> spaces.Space:
        return self._world.observation_spaces[self._ids[agent]]

    def action_space(self, agent: str) -> spaces.Discrete:
        return self._world.action_spaces[self._ids[agent]]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        """`options={"start": ...}` gives the places instead of drawing them."""
        self._world.reset(seed, options)
        self.agents = list(self.possible_agents)
        return {agent: self._world.observation(taxi) for agent, taxi in self._ids.items()}, {
            agent: {} for agent in self.agents
        }

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        for agent in self.agents:
            if agent not in actions:
                raise InputError(f"no action was given for {agent}")
            self._world.set_action(self._ids[agent], actions[agent])
        self._world.step()
        results = [self._world.result(self._ids[agent]) for agent in self.agents]
        obs, reward, terminated, truncated, info = (
            dict(zip(self.agents, column, strict=True)) for column in zip(*results, strict=True)
        )
        self.agents = [agent for agent in self.agents if not (terminated[agent] or truncated[agent])]
        return obs, reward, terminated, truncated, info

    def render(self) -> Any:
        return self._world.render()

    def seed(self, seed: int | None = None) -> None:
        self._world.seed(seed)

    def get_action_map(self, agent: str) -> dict[str, int]:
        return {name: action for action, name in self.get_action_meanings(agent).items()}

    def get_action_meanings(self, agent: str) -> dict[int, str]:
        return dict(enumerate(self._world.action_names[self._ids[agent]]))

    def get_observation_meanings(self, agent: str) -> Any:
        return self._world.observation_meanings(self._ids[agent])


def parallel_env(**options: Any) -> MultiTaxiEnv:
    """Takes multi-taxi's keyword arguments, and `step_limit`, at which an episode is truncated."""
    return MultiTaxiEnv(**options)


def env(**options: Any) -> AECEnv:
    """`parallel_env` in PettingZoo's turn-taking form."""
    parallel = parallel_env(**options)
    turn_taking = parallel_to_aec(parallel)
    turn_taking.seed = parallel.seed
    return turn_taking
