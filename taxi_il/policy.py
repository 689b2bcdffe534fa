"""The seam between whatever acts and everything else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxi_il.batch import Step
from taxi_il.codec import Codec
from taxi_il.errors import InputError


class Policy(ABC):
    codec: Codec

    @abstractmethod
    def act(self, obs: Tensor) -> Tensor:
        """Actions for a batch of observations, [envs, agents, entries]."""

    def view(self, step: Step) -> Tensor:
        """What `act` takes of a step. A teacher may look at the state instead."""
        return step.obs

    def reset(self) -> None:  # noqa: B027
        """Call between episodes. A policy without memory has nothing to forget."""

    def keep(self, worlds: Tensor) -> None:  # noqa: B027
        """From now on `act` is given only the flagged worlds of its last batch. That matters only with memory."""

    def __call__(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        """The action for one observation, or the action dict for an observation dict. `info` may hold action masks."""
        codec = self.codec
        actions = self.act(torch.from_numpy(codec.encode(obs, info)[None])).cpu().numpy()[0]
        if not codec.uses_dicts(obs):
            return codec.to_env(actions[0])
        return {name: codec.to_env(action) for name, action in zip(codec.agents, actions, strict=True) if name in obs}


class RandomPolicy(Policy):
    """Uniform over the legal actions, and between a box's bounds."""

    def __init__(self, codec: Codec, seed: int = 0) -> None:
        self.codec = codec
        self._generator = torch.Generator().manual_seed(seed)

    def act(self, obs: Tensor) -> Tensor:
        space = self.codec.action_space
        noise = torch.randn(*obs.shape[:2], space.size, generator=self._generator, device="cpu").to(obs.device)
        return self.codec.random_actions(noise, obs)


class FunctionPolicy(Policy):
    """Any callable that takes an environment's observation and returns its action."""

    def __init__(self, codec: Codec, function: Callable[[Any], Any]) -> None:
        self.codec, self._function = codec, function

    def act(self, obs: Tensor) -> Tensor:
        codec, space = self.codec, self.codec.action_space
        actions = (
            np.zeros((*obs.shape[:2], space.size), np.float32)
            if space.continuous
            else np.zeros(obs.shape[:2], np.int64)
        )
        for env, rows in enumerate(obs.cpu().numpy()):
            answer = self._function(codec.decode(rows))
            by_name = answer if codec.speaks_dicts else {codec.agents[0]: answer}
            if not isinstance(by_name, Mapping) or not any(name in by_name for name in codec.agents):
                raise self._refusal(answer, f"a dict of actions keyed by {', '.join(map(str, codec.agents))}")
            for agent, name in enumerate(codec.agents):
                if name in by_name:
                    actions[env, agent] = self._read(by_name[name])
        return torch.from_numpy(actions).to(obs.device)

    def _read(self, action: Any) -> Any:
        space = self.codec.action_space
        if space.continuous:
            with suppress(ValueError):
                return self.codec.from_env(action).reshape(space.size)
            has_choices = self.codec.mask_size > 0
            raise self._refusal(action, "in the action space" if has_choices else f"an action of {space.size} numbers")
        numbers = np.ravel(action)
        if len(numbers) == 1 and numbers.dtype.kind in "biu":
            index = self.codec.from_env(int(numbers[0]))
            if 0 <= index < space.size:
                return index
        raise self._refusal(action, f"one of the environment's {space.size} actions")

    def _refusal(self, answer: Any, expected: str) -> InputError:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return InputError(f"{name} returned {answer!r:.80}, not {expected}")
