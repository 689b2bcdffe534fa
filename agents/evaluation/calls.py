"""Counts a piece of work's calls of torch's operators, and those at which the host would wait for a GPU.

On a GPU most calls are launches, and each wait leaves it idle. Both can be counted on a CPU.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode  # the path that torch's manual gives

from taxi_il.utils.hardware import as_on_a_gpu

_READS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2", "unique_dim", "bincount"}
"""Operators whose result, or its shape, is read from the device. So is that of indexing with flags."""
_INDEXES = {"index", "index_put", "index_put_"}


class Calls(NamedTuple):
    operators: int
    waits: int


def count_calls(work: Callable[[], object]) -> Calls:
    """The work takes the paths that it would on a GPU. Our own kernels are not torch's, and are not counted."""
    with as_on_a_gpu(), _Copies() as copies, _Operators() as operators:
        work()
    return Calls(operators.count, operators.waits + copies.count)


class _Operators(TorchDispatchMode):
    count = waits = 0

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name = operator.overloadpacket.__name__
        by_flags = name in _INDEXES and any(own is not None and own.dtype == torch.bool for own in arguments[1])
        self.count += 1
        self.waits += by_flags or name in _READS
        return operator(*arguments, **keywords or {})


class _Copies(TorchFunctionMode):
    """To the host. On a CPU they reach no operator."""

    count = 0

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        self.count += function in (Tensor.cpu, Tensor.tolist)
        return function(*arguments, **keywords or {})
