"""The processes of one run: one, or those that torchrun started."""

import atexit
import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from taxi_il.utils.errors import InputError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Cluster:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Cluster":
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        if not dist.is_initialized():
            dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
            atexit.register(dist.destroy_process_group)
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        """Only the leader writes the run's folder."""
        return self.rank == 0

    def share(self, total: int, setting: str) -> int:
        if total % self.size:
            raise InputError(f"{setting} is {total}, which {self.size} processes cannot share evenly")
        return total // self.size

    def sum(self, tensor: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def mean(self, tensor: Tensor) -> Tensor:
        """In place."""
        return tensor if self.size == 1 else self.sum(tensor).div_(self.size)

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, on every process. Among several, tensors arrive on the CPU."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, _for_sending(value))
        return values

    def on_leader(self, work: Callable[[], Result]) -> Result:
        """Run `work` on the leader alone. All get its result, or its `InputError`."""
        outcome: Any = None
        if self.leads:
            try:
                outcome = work()
            except InputError as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, InputError):
            raise outcome
        return outcome


def _for_sending(value: Any) -> Any:
    """Pickled as it is, a tensor would open its GPU in every process, and a view would bring all that it is part of."""
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    if isinstance(value, dict):
        sent = copy.copy(value)  # a module's state keeps its versions in an attribute
        sent.update({key: _for_sending(item) for key, item in value.items()})
        return sent
    return value
