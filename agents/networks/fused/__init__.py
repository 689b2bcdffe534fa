"""Operations that do in one pass over memory what torch does in many, or does slowly on a CPU.

Each has a plain formula beside it, which a GPU, `torch.compile` and an export use, and to which a test holds it.
"""

import torch
from torch import Tensor

from taxi_il.utils.hardware import is_on_host


def can_fuse(tensor: Tensor) -> bool:
    return is_on_host(tensor) and tensor.dtype == torch.float32
