"""A kernel that is bound once, to memory of its own, for work that is done at every step."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from taxi_il.sim.kernels import Kernel
from taxi_il.sim.records import Records


class PerWorld(NamedTuple):
    """Stands for a kernel's argument with a row of this shape for each world. A NumPy `dtype` makes `Records`."""

    shape: tuple[int, ...]
    dtype: torch.dtype | np.dtype
    is_zeroed: bool = True

    def allocate(self, worlds: int, device: torch.device) -> Tensor | Records:
        if isinstance(self.dtype, np.dtype):
            return Records((worlds, *self.shape), self.dtype, device)
        return (torch.zeros if self.is_zeroed else torch.empty)(worlds, *self.shape, dtype=self.dtype, device=device)


class Input(PerWorld):
    """One that each call fills with a tensor."""


class _Bound(NamedTuple):
    run: Callable[[int], None]
    arguments: list[Any]
    """Held so that none is freed while the kernel is bound to it."""
    inputs: list[Tensor]
    zeroed: list[Tensor]
    """The output is the last."""


class Workspace:
    """Takes batches of any size. It frees no memory, since a CUDA graph may still use it, but at least doubles it."""

    def __init__(self, kernel: Kernel, device: torch.device, *arguments: Any) -> None:
        self._kernel, self._device, self._arguments = kernel, device, arguments
        self._of_thread = threading.local()

    def __call__(self, *inputs: Tensor) -> Tensor:
        """Returns the last argument, which the next call overwrites."""
        worlds, kept = len(inputs[0]), vars(self._of_thread).setdefault("by_size", {})
        size = next((size for size in kept if size >= worlds), None) or max(worlds, 2 * max(kept, default=0), 1)
        if size not in kept:
            kept[size] = self._bind(size)
        bound = kept[size]
        for own, given in zip(bound.inputs, inputs, strict=True):
            own[:worlds] = given
        for own in bound.zeroed:
            own[:worlds].zero_()
        if worlds:
            bound.run(worlds)
        return bound.zeroed[-1][:worlds]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy binds anew, or its kernel would go on working in the original's memory."""
        return type(self), (self._kernel, self._device, *self._arguments)

    @torch.inference_mode(False)  # or the memory could not be written to outside that mode
    def _bind(self, size: int) -> _Bound:
        arguments, inputs, zeroed = list(self._arguments), [], []
        for at, kind in enumerate(arguments):
            if isinstance(kind, PerWorld):
                own = arguments[at] = kind.allocate(size, self._device)
                rows = own.bytes.view(size, -1) if isinstance(own, Records) else own
                if isinstance(kind, Input):
                    inputs.append(rows)
                elif kind.is_zeroed:
                    zeroed.append(rows)
        return _Bound(self._kernel.bind_any_count(self._device, size, *arguments), arguments, inputs, zeroed)
