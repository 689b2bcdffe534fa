"""One simulated world, stepped from Python. The Gymnasium and PettingZoo environments adapt it."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from operator import index as as_index
from typing import Any

import numpy as np
from gymnasium import spaces

from taxi_il.sim.simulator import BatchSimulator
from taxi_il.utils.drawing import RENDER_MODES
from taxi_il.utils.errors import InputError, unknown

ByAgent = dict[str, Any]


def check_seed(seed: object) -> None:
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError(f"a seed must be an integer, 0 or more, not {seed!r}")


class OneWorld(ABC):
    """`simulator` has one world on the CPU, and no restarts. A copy is made from the subclass's `arguments`."""

    kind: str
    steps_per_second: float
    observation_spaces: list[spaces.Space]
    leaves_limit_to_wrapper = False
    """Whether it plays on past its task's step limit, since Gymnasium's `TimeLimit` may have a longer one."""

    def __init__(self, simulator: BatchSimulator, render_mode: str | None, arguments: tuple[Any, ...]) -> None:
        if render_mode is not None and render_mode not in RENDER_MODES:
            raise unknown("render_mode", render_mode, RENDER_MODES)
        self.simulator, self.render_mode, self._arguments = simulator, render_mode, arguments
        self.agents: list[str] = simulator.codec.agents
        self.action_counts = [simulator.num_actions] * len(self.agents)
        self.seed(None)
        self.is_running = self.has_begun = False
        # Views made once, since making them at each step would cost more than the step.
        latest = simulator.latest
        tensors = simulator.actions, latest.obs, latest.reward, latest.terminated, latest.truncated, latest.alive
        self.actions, self.rows, self.rewards, self.terminated, self.truncated, self.acts = (
            tensor.numpy()[0] for tensor in tensors
        )
        self._ended = latest.ended.numpy()

    @abstractmethod
    def observation(self, agent: int) -> Any: ...

    @abstractmethod
    def _arrange(self, options: dict[str, Any]) -> None:
        """Before a reset, take up its options."""

    @abstractmethod
    def _draw(self, mode: str) -> str | np.ndarray | None: ...

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must make its own views and kernel calls."""
        flags = self.is_running, self.has_begun, self._is_seeded, self.leaves_limit_to_wrapper
        return type(self), self._arguments, (self.simulator.state_dict(), *flags)

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        state, self.is_running, self.has_begun, self._is_seeded, self.leaves_limit_to_wrapper = saved
        self.simulator.load_state_dict(state)

    def seed(self, seed: int | None) -> None:
        check_seed(seed)
        self.simulator.seed(secrets.randbits(64) if seed is None else seed)
        self._is_seeded = seed is not None

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> None:
        self._arrange(options or {})
        if seed is not None:
            self.seed(seed)
        self.begin()
        self.simulator.reset()

    def begin(self) -> None:
        """An unseeded world gets its stream only now, so that copies made earlier each draw their own."""
        if not (self._is_seeded or self.has_begun):
            self.seed(None)
        self.is_running = self.has_begun = True

    def flat_state(self) -> np.ndarray:
        """Every agent's row, and then whatever is hidden from each."""
        if not self.has_begun:
            raise InputError("call reset() before state()")
        hidden = self.simulator.latest.state
        parts = [self.rows] if hidden is None else [self.rows, hidden.numpy()]
        return np.concatenate(parts, axis=None, dtype=np.float32)

    def set_action(self, agent: int, action: Any) -> None:
        count = self.action_counts[agent]
        try:
            number = as_index(action)
        except TypeError:
            number = -1
        if not 0 <= number < count:
            raise InputError(f"{self.agents[agent]}'s action must be an integer from 0 to {count - 1}, not {action!r}")
        self.actions[agent] = number

    def set_actions(self, actions: Mapping[str, Any], agents: Mapping[str, int]) -> None:
        for name, agent in agents.items():
            if name in actions:
                self.set_action(agent, actions[name])
            elif not self.simulator.codec.is_absent(self.rows[agent]):
                raise InputError(f"no action was given for {name}")

    def check_running(self) -> None:
        if not self.is_running:
            raise InputError("no episode is running; call reset()")

    def step(self) -> None:
        self.check_running()
        self.simulator.play_actions()
        if self.leaves_limit_to_wrapper and self.truncated.item():
            self.truncated[0] = self._ended[0] = False
        self.is_running = not self._ended.item()

    def info(self, agent: int) -> dict[str, Any]:
        return {}

    def result(self, agent: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, info = self.observation(agent), self.info(agent)
        return obs, self.rewards.item(agent), self.terminated.item(agent), self.truncated.item(agent), info

    def results(self, agents: Mapping[str, int]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        obs, reward, terminated, truncated, info = {}, {}, {}, {}, {}
        for name, agent in agents.items():
            obs[name], reward[name], terminated[name], truncated[name], info[name] = self.result(agent)
        return obs, reward, terminated, truncated, info

    def render(self) -> str | np.ndarray | None:
        if self.render_mode is None:
            return None
        if not self.has_begun:
            raise InputError("call reset() before render()")
        return self._draw(self.render_mode)
