"""The one way from observations to a network's input, for training and play alike."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import torch
from torch import Tensor

_LARGE_FEATURES, _BYTES_AT_ONCE = 2**14, 2**23
are_trusted = ContextVar("are_trusted", default=False)


class Preprocessor(Protocol):
    """One may also have `from_observation`, which puts it in an exported file. That is a call like its own, but in
    plain tensor operations, on rows that hold the environment's observation flattened.
    """

    shape: tuple[int, ...]
    """Of one agent's features."""
    dtype: torch.dtype
    layout: Any
    """What the network for these features needs to know besides their shape."""

    def __call__(self, obs: Tensor) -> Tensor:
        """[envs, agents, entries] to [envs, agents, *shape], on the same device."""


@contextmanager
def trusting(is_safe: bool = True) -> Iterator[None]:
    """Within this, observations come from the task's own worlds, and need no check that would wait for a GPU."""
    before = are_trusted.set(is_safe)
    try:
        yield
    finally:
        are_trusted.reset(before)


def feature_bytes(preprocess: Preprocessor) -> int:
    """Of one agent."""
    return math.prod(preprocess.shape) * preprocess.dtype.itemsize


def worlds_at_once(preprocess: Preprocessor, obs: Tensor) -> int:
    """How many of the worlds in `obs` to preprocess together: all, unless features are as large as images."""
    size = feature_bytes(preprocess)
    return max(len(obs) if size < _LARGE_FEATURES else _BYTES_AT_ONCE // (obs.shape[1] * size), 1)


class PassThrough:
    """A row's first `size` entries as they are, with the action mask at their end if they have one."""

    dtype, layout = torch.float32, None

    def __init__(self, size: int) -> None:
        self.shape: tuple[int, ...] = (size,)

    def __call__(self, obs: Tensor) -> Tensor:
        return obs[..., : self.shape[0]].float()

    from_observation = __call__


class OneHot:
    """Each of a row's first entries one-hot, as general RL libraries read a `MultiDiscrete` observation."""

    dtype, layout = torch.float32, None

    def __init__(self, sizes: Sequence[int], device: torch.device) -> None:
        self.shape: tuple[int, ...] = (sum(sizes),)
        self._starts = torch.tensor([0, *sizes[:-1]], device=device).cumsum(0)

    def __call__(self, obs: Tensor) -> Tensor:
        features = torch.zeros(*obs.shape[:2], *self.shape, device=obs.device)
        return features.scatter_(-1, obs[..., : len(self._starts)].clamp(min=0) + self._starts, 1.0)

    from_observation: Any = __call__
