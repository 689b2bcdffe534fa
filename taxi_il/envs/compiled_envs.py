"""One world of a compiled domain as a Gymnasium, a PettingZoo parallel or a PettingZoo turn-taking environment."""

from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from taxi_il.envs.one_world import OneWorld
from taxi_il.utils.drawing import RENDER_MODES, rendered
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

ByAgent = dict[str, Any]


class CompiledWorld(OneWorld):
    """Its task is a `CompiledDomain`."""

    def __init__(self, task: Any, render_mode: str | None = None) -> None:
        super().__init__(task, render_mode)
        self.record = self.simulator.worlds.numpy().view(np.recarray)[0]
        """The world's own fields, to read or to write."""

    def set_action(self, agent: int, action: Any) -> None:
        codec = self.task.codec
        self.check_running()
        self.choose(agent, action, codec.action_space.size)
        if codec.masked and self.acts[agent] and not self.rows[agent, codec.entries + self.actions[agent]]:
            raise InputError(codec.illegal_action(agent, int(action), self.rows))

    def step(self) -> None:
        if self.leaves_limit_to_wrapper and self.record.steps >= self.task.step_limit and self.task.reads_step_limit:
            raise InputError(
                f"the rules of {self.task.name} depend on its step_limit of {self.task.step_limit}, so it cannot play "
                "on; for longer episodes, set step_limit in a task"
            )
        super().step()

    def observation(self, agent: int) -> Any:
        return self.task.codec.decode_one(agent, self.rows[agent])

    def _make_simulator(self) -> Any:
        return self.task.simulator(1, CPU, restarts=False)

    def _arrange(self, options: dict[str, Any]) -> None:
        self.task.arrange(self.record, options)

    def _draw(self, mode: str) -> str | np.ndarray | None:
        text, picture = partial(self.task.draw_text, self.record), partial(self.task.draw_picture, self.record)
        return rendered(mode, lambda coloured: text(), picture)


class _Face:
    def __init__(self, domain: Any, render_mode: str | None = None) -> None:
        self.domain, self.render_mode, self.world = domain, render_mode, CompiledWorld(domain, render_mode)
        self.metadata = {
            "name": f"{domain.kind}_v0",
            "render_modes": RENDER_MODES,
            "render_fps": domain.steps_per_second,
        }

    def render(self) -> Any:
        return self.world.render()

    def close(self) -> None:
        """There is nothing to release."""


class GymEnv(_Face, gymnasium.Env):
    def __init__(self, domain: Any, render_mode: str | None = None) -> None:
        super().__init__(domain, render_mode)
        self.observation_space = deepcopy(domain.codec.agent_space())
        self.action_space = spaces.Discrete(domain.num_actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.world.reset(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        return self.world.observation(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        world = self.world
        world.set_action(0, action)
        world.step()
        return world.observation(0), world.rewards.item(0), world.terminated.item(0), world.truncated.item(0), {}


class _Players(_Face):
    def __init__(self, domain: Any, render_mode: str | None = None) -> None:
        super().__init__(domain, render_mode)
        self.possible_agents = list(domain.codec.agents)
        self.agents: list[str] = []
        self.observation_spaces = {agent: deepcopy(domain.codec.agent_space()) for agent in self.possible_agents}
        self.action_spaces = {agent: spaces.Discrete(domain.num_actions) for agent in self.possible_agents}
        self.state_space = domain.state_space()

    def state(self) -> np.ndarray:
        return self.world.flat_state()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Discrete:
        return self.action_spaces[agent]

    def observe(self, agent: str) -> Any:
        if agent not in self.possible_agents:
            raise InputError(f"there is no {agent!r}; the players are {', '.join(self.possible_agents)}")
        if not self.world.has_begun:
            raise InputError("call reset() before observe()")
        return self.world.observation(self.possible_agents.index(agent))

    def _by_agent(self, values: np.ndarray) -> ByAgent:
        return dict(zip(self.possible_agents, values.tolist(), strict=True))

    def _no_infos(self) -> ByAgent:
        return {agent: {} for agent in self.possible_agents}


class SimultaneousEnv(_Players, ParallelEnv):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        self.world.reset(seed, options)
        self.agents = list(self.possible_agents)
        return self._observations(), self._no_infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        world = self.world
        for player, agent in enumerate(self.agents):
            if agent in actions:
                world.set_action(player, actions[agent])
            elif world.acts[player]:
                raise InputError(f"no action was given for {agent}")
        world.step()
        if not world.is_running:
            self.agents = []
        rewards, terminated, truncated = map(self._by_agent, (world.rewards, world.terminated, world.truncated))
        return self._observations(), rewards, terminated, truncated, self._no_infos()

    def _observations(self) -> ByAgent:
        return {agent: self.observe(agent) for agent in self.possible_agents}


class TurnTakingEnv(_Players, AECEnv):
    """A step pays every player, and `last()` gives a player all that it was paid since its own last turn."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.world.reset(seed, options)
        self.agents = list(self.possible_agents)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = self._no_infos()
        self.agent_selection = self.agents[self.world.acts.argmax()]

    def step(self, action: Any) -> None:
        world = self.world
        if self.agents and not world.is_running:
            self._was_dead_step(action)
            return
        world.check_running()
        world.set_action(self.possible_agents.index(self.agent_selection), action)
        world.step()
        self.rewards, self.terminations, self.truncations = map(
            self._by_agent, (world.rewards, world.terminated, world.truncated)
        )
        self._cumulative_rewards[self.agent_selection] = 0.0
        self._accumulate_rewards()
        self.agent_selection = self.agents[world.acts.argmax()]
