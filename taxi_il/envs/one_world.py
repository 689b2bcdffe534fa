"""One simulated world, stepped from Python. The Gymnasium and PettingZoo environments are faces of it."""

import secrets
from abc import ABC, abstractmethod
from operator import index as as_index
from typing import Any

import numpy as np

from taxi_il.utils.drawing import RENDER_MODES
from taxi_il.utils.errors import InputError, unknown


def check_seed(seed: object) -> None:
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError(f"a seed must be an integer, 0 or more, not {seed!r}")


class OneWorld(ABC):
    leaves_limit_to_wrapper = False
    """Whether it plays on past its task's step limit, since Gymnasium's `TimeLimit` may have a longer one."""

    def __init__(self, task: Any, render_mode: str | None = None, seed: int | None = None) -> None:
        if render_mode is not None and render_mode not in RENDER_MODES:
            raise unknown("render_mode", render_mode, RENDER_MODES)
        self.task, self.render_mode = task, render_mode
        self.simulator = self._make_simulator()
        self.seed(seed)
        self.is_running = self.has_begun = False
        # Views made once, since making them at each step would cost more than the step.
        latest = self.simulator.latest
        self.actions, self.rows, self.rewards, self.terminated, self.truncated, self.acts = (
            tensor.numpy()[0]
            for tensor in (
                self.simulator.actions,
                latest.obs,
                latest.reward,
                latest.terminated,
                latest.truncated,
                latest.alive,
            )
        )
        self._ended = latest.ended.numpy()

    @abstractmethod
    def _make_simulator(self) -> Any:
        """A `BatchSimulator` of one world on the CPU, without restarts."""

    @abstractmethod
    def _arrange(self, options: dict[str, Any]) -> None:
        """Before a reset, take up its options."""

    @abstractmethod
    def _draw(self, mode: str) -> str | np.ndarray | None: ...

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must make its own views and kernel calls."""
        flags = self.is_running, self.has_begun, self._is_seeded, self.leaves_limit_to_wrapper
        return type(self), (self.task, self.render_mode), (self.simulator.state_dict(), *flags)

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

    def choose(self, agent: int, action: Any, count: int) -> None:
        try:
            number = as_index(action)
        except TypeError:
            number = -1
        if not 0 <= number < count:
            name = self.simulator.codec.agents[agent]
            raise InputError(f"{name}'s action must be an integer from 0 to {count - 1}, not {action!r}")
        self.actions[agent] = number

    def check_running(self) -> None:
        if not self.is_running:
            raise InputError("no episode is running; call reset()")

    def step(self) -> None:
        self.check_running()
        self.simulator.play_actions()
        if self.leaves_limit_to_wrapper and self.truncated.item():
            self.truncated[0] = self._ended[0] = False
        self.is_running = not self._ended.item()

    def render(self) -> str | np.ndarray | None:
        if self.render_mode is None:
            return None
        if not self.has_begun:
            raise InputError("call reset() before render()")
        return self._draw(self.render_mode)
