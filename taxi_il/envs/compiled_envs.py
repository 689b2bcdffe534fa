"""A world of the compiled simulator as a Gymnasium, a PettingZoo parallel or a PettingZoo turn-taking environment."""

from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from taxi_il.envs.one_world import ByAgent, OneWorld
from taxi_il.utils.drawing import RENDER_MODES, rendered
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU


class CompiledWorld(OneWorld):
    """Its task is a `CompiledDomain`."""

    def __init__(self, task: Any, render_mode: str | None = None) -> None:
        super().__init__(task.simulator(1, CPU, restarts=False), render_mode, (task, render_mode))
        self.task, self.kind, self.steps_per_second = task, task.kind, task.steps_per_second
        self.observation_spaces = [deepcopy(task.codec.agent_space()) for _ in self.agents]
        self.record = self.simulator.worlds.numpy().view(np.recarray)[0]
        """The world's own fields, to read or to write."""

    def set_action(self, agent: int, action: Any) -> None:
        codec = self.task.codec
        self.check_running()
        super().set_action(agent, action)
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

    def _arrange(self, options: dict[str, Any]) -> None:
        self.task.arrange(self.record, options)

    def _draw(self, mode: str) -> str | np.ndarray | None:
        text, picture = partial(self.task.draw_text, self.record), partial(self.task.draw_picture, self.record)
        return rendered(mode, lambda coloured: text(), picture)


class Adapter:
    """Without a `world`, `domain` is a `CompiledDomain`. It is None for a world that was made from options alone."""

    def __init__(self, domain: Any, render_mode: str | None = None, world: OneWorld | None = None) -> None:
        self.domain, self.render_mode = domain, render_mode
        self.world: Any = world or CompiledWorld(domain, render_mode)
        self.metadata = {
            "name": f"{self.world.kind}_v0",
            "render_modes": RENDER_MODES,
            "render_fps": self.world.steps_per_second,
        }

    def render(self) -> Any:
        return self.world.render()

    def close(self) -> None:
        """There is nothing to release."""


class GymEnv(Adapter, gymnasium.Env):
    def __init__(self, domain: Any, render_mode: str | None = None, world: OneWorld | None = None) -> None:
        super().__init__(domain, render_mode, world)
        self.observation_space = self.world.observation_spaces[0]
        self.action_space = spaces.Discrete(self.world.action_counts[0])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.world.reset(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        return self.world.observation(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.world.set_action(0, action)
        self.world.step()
        return self.world.result(0)


class _Players(Adapter):
    def __init__(self, domain: Any, render_mode: str | None = None, world: OneWorld | None = None) -> None:
        super().__init__(domain, render_mode, world)
        self.possible_agents = names = list(self.world.agents)
        self.agents: list[str] = []
        self._ids = {name: agent for agent, name in enumerate(names)}
        self.observation_spaces = dict(zip(names, self.world.observation_spaces, strict=True))
        self.action_spaces = dict(zip(names, map(spaces.Discrete, self.world.action_counts), strict=True))
        if domain:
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
        return self.world.observation(self._ids[agent])

    def _no_infos(self) -> ByAgent:
        return {agent: {} for agent in self.agents}


class SimultaneousEnv(_Players, ParallelEnv):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        self.world.reset(seed, options)
        self.agents = list(self.possible_agents)
        return self.observe_all(), self._no_infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        present = {name: self._ids[name] for name in self.agents}
        self.world.set_actions(actions, present)
        self.world.step()
        obs, rewards, terminated, truncated, infos = self.world.results(present)
        self.agents = [name for name in present if not (terminated[name] or truncated[name])]
        return obs, rewards, terminated, truncated, infos

    def observe_all(self) -> ByAgent:
        return {agent: self.observe(agent) for agent in self.agents}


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
        world.set_action(self._ids[self.agent_selection], action)
        world.step()
        self.rewards, self.terminations, self.truncations = (
            dict(zip(self.possible_agents, values.tolist(), strict=True))
            for values in (world.rewards, world.terminated, world.truncated)
        )
        self._cumulative_rewards[self.agent_selection] = 0.0
        self._accumulate_rewards()
        self.agent_selection = self.agents[world.acts.argmax()]
