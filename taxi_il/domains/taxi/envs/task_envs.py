"""A taxi task as an environment. One with several variants draws a variant for each episode."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from taxi_il.domains.taxi.drawing import render
from taxi_il.domains.taxi.envs.multi_taxi_v0 import MultiTaxiEnv
from taxi_il.domains.taxi.envs.single_taxi_v0 import SingleTaxiEnv
from taxi_il.domains.taxi.envs.single_world import ByAgent, observation_space
from taxi_il.domains.taxi.features.view import views_of
from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.observations import as_observed
from taxi_il.envs.one_world import OneWorld
from taxi_il.utils.drawing import RENDER_MODES
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU


def task_env(domain: Any, render_mode: str | None) -> gymnasium.Env | ParallelEnv:
    """`domain` is a `TaxiDomain`."""
    is_fleet = domain.task.options.num_taxis > 1
    if len(domain.task.variants) > 1:
        return (VariantsParallelEnv if is_fleet else VariantsGymEnv)(domain, render_mode)
    return (TaskParallelEnv if is_fleet else TaskGymEnv)(domain, render_mode)


class TaskGymEnv(SingleTaxiEnv):
    def __init__(self, domain: Any, render_mode: str | None = None) -> None:
        self.keeps_to_view = domain.task.has_view
        super().__init__(render_mode, **domain.task.variants[0].keywords())


class TaskParallelEnv(MultiTaxiEnv):
    def __init__(self, domain: Any, render_mode: str | None = None) -> None:
        self.keeps_to_view, self.state_space = domain.task.has_view, domain.state_space()
        super().__init__(render_mode, **domain.task.variants[0].keywords())

    def state(self) -> np.ndarray:
        """An array, as PettingZoo asks. `snapshot` gives the `State`."""
        return self.world.flat_state()


def taxi_observer(tables: TaskTables, taxi: int = 0) -> Callable[[np.ndarray], Any]:
    """From the rows of a batch, [envs, taxis, entries], to new arrays of what one taxi observes."""
    options = tables.variants[0]
    if len({variant.taxis[taxi].observation_type for variant in tables.variants}) > 1:
        raise InputError("an environment has one observation space, so observation_type cannot vary within the mix")
    has_view = any(variant.taxis[taxi].field_of_view is not None for variant in tables.variants)

    def symbolic(rows: np.ndarray) -> np.ndarray:
        return (views_of(tables, torch.from_numpy(rows)).numpy() if has_view else rows)[:, taxi].astype(np.int64)

    if not options.taxis[taxi].has_image:
        return symbolic
    camera = Camera(tables, taxi)

    def images(rows: np.ndarray) -> np.ndarray:
        return camera(torch.from_numpy(rows)).numpy()[:, 0]

    return lambda rows: as_observed(options, taxi, symbolic(rows), lambda: images(rows))


class _VariantsWorld(OneWorld):
    """Its task is a `TaxiDomain`."""

    def __init__(self, task: Any, render_mode: str | None = None) -> None:
        super().__init__(task, render_mode)
        self._observers = [taxi_observer(self.simulator.task, taxi) for taxi in range(len(self.rows))]

    def observation(self, taxi: int) -> Any:
        batch = self._observers[taxi](self.rows[None])
        return {key: part[0] for key, part in batch.items()} if isinstance(batch, dict) else batch[0]

    def result(self, taxi: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs = self.observation(taxi)
        return obs, self.rewards.item(taxi), self.terminated.item(taxi), self.truncated.item(taxi), {}

    def _make_simulator(self) -> Any:
        return self.task.simulator(1, CPU, restarts=False)

    def _arrange(self, options: dict[str, Any]) -> None:
        if options.get("start") is not None:
            raise InputError(f"{self.task.name} has many variants, so it takes no given start")

    def _draw(self, mode: str) -> str | np.ndarray | None:
        return render(self.simulator.task.variants[self.rows[0, -1]], self.rows, mode)


class _VariantsEnv:
    """The spaces fit the largest variant. A symbolic observation is padded with zeros, and ends with the variant."""

    def __init__(self, domain: Any, render_mode: str | None = None) -> None:
        self.domain, self.render_mode, self.world = domain, render_mode, _VariantsWorld(domain, render_mode)
        self.metadata = {"name": domain.name, "render_modes": RENDER_MODES, "render_fps": 4}
        self.keeps_to_view, self._num_actions = domain.task.has_view, domain.codec.action_space.size
        self._observation_spaces = [
            observation_space(domain.task.variants[0], taxi, sizes)
            for taxi, sizes in enumerate(domain.row_space().nvec)
        ]

    def render(self) -> Any:
        return self.world.render()

    def close(self) -> None:
        """There is nothing to release."""


class VariantsGymEnv(_VariantsEnv, gymnasium.Env):
    def __init__(self, domain: Any, render_mode: str | None = None) -> None:
        super().__init__(domain, render_mode)
        self.observation_space, self.action_space = self._observation_spaces[0], spaces.Discrete(self._num_actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.world.reset(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        return self.world.observation(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.world.choose(0, action, self._num_actions)
        self.world.step()
        return self.world.result(0)


class VariantsParallelEnv(_VariantsEnv, ParallelEnv):
    def __init__(self, domain: Any, render_mode: str | None = None) -> None:
        super().__init__(domain, render_mode)
        self.possible_agents = list(domain.codec.agents)
        self.agents: list[str] = []
        self.observation_spaces = dict(zip(self.possible_agents, self._observation_spaces, strict=True))
        self.action_spaces = {agent: spaces.Discrete(self._num_actions) for agent in self.possible_agents}
        self.state_space = domain.state_space()

    def state(self) -> np.ndarray:
        return self.world.flat_state()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        self.world.reset(seed, options)
        self.agents = list(self.possible_agents)
        obs, *_, info = self._results()
        return obs, info

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        for agent in self.agents:
            if agent not in actions:
                raise InputError(f"no action was given for {agent}")
            self.world.choose(self.possible_agents.index(agent), actions[agent], self._num_actions)
        self.world.step()
        obs, reward, terminated, truncated, info = self._results()
        self.agents = [agent for agent in self.agents if not (terminated[agent] or truncated[agent])]
        return obs, reward, terminated, truncated, info

    def _results(self) -> list[ByAgent]:
        results = [self.world.result(self.possible_agents.index(agent)) for agent in self.agents]
        return [dict(zip(self.agents, column, strict=True)) for column in zip(*results, strict=True)]
