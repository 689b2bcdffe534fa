"""Replays a function's GPU work as a CUDA graph, which saves launching its kernels one by one from Python."""

import gc
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_WARM_UP_CALLS = 2
"""Compiling, cuBLAS's workspaces and the optimiser's first allocations cannot happen inside a capture."""


class Graphed:
    """The function must not synchronise with the host, and must keep its state in tensors that it changes in place.

    What it returns is overwritten by its next call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._calls: Counter[Any] = Counter()
        self._graphs: dict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}
        self._stream = torch.cuda.Stream()

    def __call__(self, *inputs: Tensor) -> Any:
        shapes = tuple(tensor.shape for tensor in inputs)
        self._calls[shapes] += 1
        if self._calls[shapes] <= _WARM_UP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                output = self._function(*inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return output
        if shapes not in self._graphs:
            # A dead graph in a cycle, as from a run that raised, would break the capture if it were freed during it.
            gc.collect()
            graph, fixed = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(graph, stream=self._stream):
                self._graphs[shapes] = graph, fixed, self._function(*fixed)
        graph, fixed, output = self._graphs[shapes]
        for target, tensor in zip(fixed, inputs, strict=True):
            target.copy_(tensor)
        graph.replay()
        return output


def graphed(function: Callable[..., Any], enabled: bool) -> Callable[..., Any]:
    return Graphed(function) if enabled else function
