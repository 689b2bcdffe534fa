"""What every planner offers."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxi_il.core.batch import Step
from taxi_il.core.policy import Policy
from taxi_il.domains.compiled import CompiledDomain
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, check_memory

Scratch = np.dtype | Callable[[Any], np.dtype] | None

_NEEDS_THE_SIMULATOR = "this expert reads the hidden state, so it plays on the batch simulator alone"


class NoOptimum(InputError):
    """The task is too large for the exact planner, or has an option that would make its answer inexact."""


class Expert(Policy):
    stays_on_device = False
    """Whether it plans where it was asked to and never waits for the host, so that a CUDA graph can hold it."""
    remembers_answers = False
    """If so, its speed depends on the states that it has met before, and the benchmark gives none."""
    affordable_starts = math.inf
    """For an exact planner that is slow on its task: on how many starts an evaluation consults it unasked."""

    @abstractmethod
    def best_actions(self, obs: Tensor) -> Tensor:
        """[envs, agents, actions]: every action that the expert rates best, in any state. Never empty."""

    def act(self, obs: Tensor) -> Tensor:
        return self.best_actions(obs).to(torch.uint8).argmax(-1)

    def regrets(self, obs: Tensor) -> Tensor | None:
        """[envs, agents, actions]: how much worse each action is than the best, or None if the expert cannot tell.

        Exactly the `best_actions` have 0. Infinity marks an action that is ruinous or pointless.
        """
        return None


def compiled_expert(
    choose: Callable[..., None], sees_state: bool = False, *, scratch: Scratch = None, whole_world: bool = False
) -> Callable[..., Expert]:
    """An entry for a `CompiledDomain`'s `experts`, from a compiled `choose(rules, row, best)`.

    It sets the flag in `best` of each action that is best for the player who observes `row`. With `sees_state`, it
    gets that player's row of the hidden state instead. With `whole_world`, it chooses for all players at once, and
    both arrays have a first axis of players.

    `scratch` is a `record`, or a function from the task to one. Each call then gets a zeroed one as a fourth argument.
    """
    return _Recipe(choose, sees_state, scratch, whole_world)


@dataclass(frozen=True)
class _Recipe:
    choose: Callable[..., None]
    sees_state: bool
    scratch: Scratch
    whole_world: bool

    def __call__(self, domain: CompiledDomain, device: torch.device) -> Expert:
        return _CompiledExpert(self, domain, device)

    def scratch_for(self, domain: CompiledDomain) -> np.dtype | None:
        if self.scratch is None:
            return None
        own = self.scratch(domain) if callable(self.scratch) else self.scratch
        if not (isinstance(own, np.dtype) and own.names and own.itemsize):
            raise InputError(f"an expert's scratch should be a record() with some field, not {own!r:.60}")
        check_memory(own.itemsize, CPU, "an expert's scratch", "its size")
        return own


class _CompiledExpert(Expert):
    def __init__(self, recipe: _Recipe, domain: CompiledDomain, device: torch.device) -> None:
        if recipe.sees_state and not domain.state_size:
            raise InputError(f"{domain.name} has no hidden state for its expert to see")
        self.codec, self._sees_state, self.stays_on_device = domain.codec, recipe.sees_state, device.type == "cuda"
        how = {"scratch": recipe.scratch_for(domain), "whole_world": recipe.whole_world}
        self._choose = domain.reader(recipe.choose, (domain.num_actions,), torch.bool, device, **how)

    def view(self, step: Step) -> Tensor:
        rows = step.state if self._sees_state else step.obs
        if rows is None:
            raise InputError(_NEEDS_THE_SIMULATOR)
        return rows

    def __call__(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        if self._sees_state:
            raise InputError(_NEEDS_THE_SIMULATOR)
        return super().__call__(obs, info)

    def best_actions(self, obs: Tensor) -> Tensor:
        return self._choose(obs)
