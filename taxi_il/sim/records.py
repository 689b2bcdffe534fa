"""The data that kernels work on. A NumPy record is passed around as one pointer, and read at constant offsets."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numba
import numpy as np
import torch

from taxi_il.utils.errors import InputError

Array = Any
"""A tensor or `Records` outside a kernel, and an array inside."""
Record = Any
Rules = Any
"""The record of what is fixed in a task."""
World = Any
"""The record of what changes."""

_WORLD_HEADER = {"variant": "i4", "steps": "i4", "key_low": "u4", "key_high": "u4", "draws": "u4"}


def record(integers: str = "", flags: str = "", **others: Any) -> np.dtype:
    """A record's type: `record("row col", "is_loaded", speed="f4", cards=("i1", (5,)))`.

    `integers` and `flags` list the names of int32 and boolean fields. Any other field gives its own NumPy type.
    """
    fields = [*others.items(), *((name, "i4") for name in integers.split()), *((name, "?") for name in flags.split())]
    return record_of(fields)


def record_of(fields: Iterable[tuple[str, Any]]) -> np.dtype:
    """An array of booleans becomes one of bytes, since Numba cannot have it in a record."""
    kinds = [(name, np.dtype(kind)) for name, kind in fields]
    return np.dtype(
        [(name, ("u1", own.shape) if own.shape and own.base == "?" else own) for name, own in kinds], align=True
    )


def world_record(own: np.dtype) -> np.dtype:
    """A domain's `own` fields, after those of every world: its variant of the rules, its age and its random stream."""
    fields = {name: own[name] for name in own.names or ()}
    if taken := fields.keys() & _WORLD_HEADER.keys():
        raise InputError(f"every world already has a field called {min(taken)}; leave it out, or choose another name")
    return record_of((_WORLD_HEADER | fields).items())


class Records:
    """An array of NumPy records on a torch device. Kernels read and write its fields by name."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, device: torch.device) -> None:
        self.shape, self.dtype = shape, dtype
        self.bytes = torch.zeros(*shape[:-1], shape[-1] * dtype.itemsize, dtype=torch.uint8, device=device)

    @classmethod
    def of(cls, records: np.ndarray, device: torch.device) -> "Records":
        copy = cls(records.shape, records.dtype, device)
        copy.store(records)
        return copy

    def numpy(self) -> np.ndarray:
        """A view on the CPU, and a copy from a GPU."""
        # Binding a kernel on a CPU comes here, and a call of `cpu` would be counted as a wait for the device.
        records = (self.bytes if self.bytes.is_cpu else self.bytes.cpu()).numpy().view(self.dtype)
        # Uncompiled, only a recarray has its fields as attributes.
        return records.view(np.recarray) if numba.config.DISABLE_JIT else records

    def field(self, *path: str) -> torch.Tensor:
        """A view of a field, or of a field's field, on the device."""
        like = np.empty(self.shape, self.dtype)
        own = reduce(lambda records, name: records[name], path, like)
        strides, first = [stride // own.itemsize for stride in own.strides], own.ctypes.data - like.ctypes.data
        entries = self.bytes.view(-1).view(torch.from_numpy(np.empty(0, own.dtype)).dtype)
        return entries.as_strided(own.shape, strides, first // own.itemsize)

    def store(self, records: np.ndarray) -> None:
        self.bytes.copy_(torch.from_numpy(records.view(np.uint8)))
