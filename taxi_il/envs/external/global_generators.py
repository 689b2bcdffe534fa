"""Seeded streams for environments that draw from the global generators of `random`, NumPy or torch."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

_WATCHED_STEPS = 128


class _Stream(NamedTuple):
    """A state of all three generators."""

    python: Any
    numpy: Any
    torch: Any

    @classmethod
    def current(cls) -> "_Stream":
        numpy = np.random.get_bit_generator()  # type: ignore[attr-defined]
        return cls(random.getstate(), numpy, torch.get_rng_state())

    @classmethod
    def seeded(cls, seed: int) -> "_Stream":
        # A seed each, or all three would give the same numbers, being the same algorithm.
        for_python, for_numpy, for_torch = np.random.SeedSequence(seed).generate_state(3).tolist()
        torch_state = torch.Generator().manual_seed(for_torch).get_state()
        return cls(random.Random(for_python).getstate(), np.random.MT19937(for_numpy), torch_state)

    def install(self) -> None:
        random.setstate(self.python)
        np.random.set_bit_generator(self.numpy)  # type: ignore[attr-defined]
        torch.set_rng_state(self.torch)

    def fingerprint(self) -> tuple[Any, ...]:
        numpy = self.numpy.state["state"]
        return self.python, numpy["key"].tobytes(), numpy["pos"], self.torch.numpy().tobytes()


class GlobalGenerators:
    """Gives each environment of a batch a stream of its own, and leaves the caller's as it was.

    Changing streams takes longer than a step of a small environment. So if the environments draw nothing in their
    resets and first steps, they share one stream from then on. Without seeds, they draw from the caller's.
    """

    def __init__(self, seeds: Sequence[int | None]) -> None:
        self._active: int | None = None
        self._fingerprint: tuple[Any, ...] | None = None
        """Of the active stream when it was installed, if it is being watched."""
        self.seed(seeds)

    def seed(self, seeds: Sequence[int | None]) -> None:
        self._streams = [_Stream.seeded(seed) for seed in seeds if seed is not None]
        self._watches_left = len(seeds) + _WATCHED_STEPS
        self.are_used = False
        """Whether an environment has been seen to draw from them, or to seed them, since `seed`."""
        # NumPy draws normal numbers in pairs. A change of streams drops the spare one, which is slow to put back.
        self._has_spare_normal = np.random.get_state(legacy=False)["has_gauss"]

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Within this, call `switch_to` before each call to an environment."""
        if not self._streams:
            yield
            return
        callers = _Stream.current()
        with_spare = np.random.get_state(legacy=False) if self._has_spare_normal else None
        try:
            yield
        finally:
            self._set_aside()
            callers.install()
            if with_spare:
                np.random.set_state(with_spare)

    def switch_to(self, index: int) -> None:
        if not (self.are_used or self._watches_left):
            index = 0
        if index == self._active or not self._streams:
            return
        self._set_aside()
        self._active = index
        self._streams[index].install()
        if self._watches_left and not self.are_used:
            self._watches_left -= 1
            self._fingerprint = self._streams[index].fingerprint()

    def _set_aside(self) -> None:
        if self._active is not None:
            stream = self._streams[self._active] = _Stream.current()
            if self._fingerprint and self._fingerprint != stream.fingerprint():
                self.are_used = True
        self._active = self._fingerprint = None
