"""The random numbers with which a policy samples its actions in play."""

import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

# The constants of SplitMix64 (Steele et al., 2014).
_INCREMENT, _MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_BITS = 23
"""Few enough that float32 rounds no number up to 1."""


class EpisodeStreams:
    """A stream for each episode, so that one can be played again alone. It draws as `torch` does, a row to a world."""

    def __init__(self, seed: int, first_episode: int = 0) -> None:
        self._keys = np.random.PCG64(seed).jumped()  # the worlds' own streams are keyed by the same seed
        self._keys.advance(first_episode)
        self.reset()

    def reset(self) -> None:
        self._states = np.zeros(0, np.uint64)

    def keep(self, worlds: Tensor) -> None:
        if len(self._states):
            self._states = self._states[worlds.cpu().numpy()]

    def for_batch(self, num_worlds: int) -> Self:
        """A batch of a new size is taken to hold the next episodes."""
        if len(self._states) != num_worlds:
            self._states = self._keys.random_raw(num_worlds)
        return self

    def __getitem__(self, worlds: slice) -> Self:
        """A view, whose draws advance these streams."""
        view = copy.copy(self)
        view._states = self._states[worlds]
        return view

    def rand_like(self, like: Tensor) -> Tensor:
        bits = self._states[:, None] + _INCREMENT * np.arange(1, like.shape[1:].numel() + 1, dtype=np.uint64)
        self._states[:] = bits[:, -1]
        for shift, multiplier in zip((30, 27), _MULTIPLIERS, strict=True):
            bits = (bits ^ (bits >> shift)) * multiplier
        fractions = ((bits >> (64 - _BITS)) + 0.5) / 2**_BITS
        return torch.from_numpy(fractions).to(like).view(like.shape)

    def randn_like(self, like: Tensor) -> Tensor:
        return torch.special.ndtri(self.rand_like(like))
