"""Lets a network skip the work that it did for the same world one step before."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from taxi_il.utils.hardware import is_on_host


class Reuse(nn.Module):
    """Calls `work` only for the samples whose input is new. For an input that seldom changes from step to step.

    In a rollout a sample's predecessor is in the last call, and in a minibatch it is the sample before it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.is_in_rollout = False
        self.last: tuple[Tensor, list[Tensor]] | None = None

    def forward(self, work: Callable[[Tensor], list[Tensor]], inputs: Tensor) -> list[Tensor]:
        """Samples lie along the first axis, of `inputs` and of each result."""
        if not is_on_host(inputs):
            return work(inputs)  # there, shapes that depend on the data cost more than they save
        if not self.is_in_rollout:
            is_new = torch.cat([torch.ones(1, dtype=torch.bool), _differs(inputs[1:], inputs[:-1])])
            latest_new = is_new.cumsum(0) - 1
            return [result.index_select(0, latest_new) for result in work(inputs[is_new])]
        if self.last is None or self.last[0].shape != inputs.shape:
            results = work(inputs)
        else:
            before, results = self.last
            if len(new := _differs(inputs, before).nonzero()[:, 0]):
                results = [old.index_copy(0, new, fresh) for old, fresh in zip(results, work(inputs[new]), strict=True)]
        self.last = inputs, results
        return results


@contextmanager
def in_rollout(network: nn.Module) -> Iterator[None]:
    """Within this the weights stay as they are, and a call is mostly the next step of the same worlds."""
    reusers = [module for module in network.modules() if isinstance(module, Reuse)]
    for reuse in reusers:
        reuse.is_in_rollout = True
    try:
        yield
    finally:
        for reuse in reusers:
            reuse.is_in_rollout, reuse.last = False, None


def _differs(first: Tensor, second: Tensor) -> Tensor:
    # NumPy is several times as fast at this.
    return torch.from_numpy((first.numpy() != second.numpy()).any(tuple(range(1, first.dim()))))
