"""Choosing a device, and refusing work that will not fit on it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from taxi_il.errors import InputError, unknown

CPU = torch.device("cpu")


def resolve_device(device: str | torch.device) -> torch.device:
    """`auto` is the GPU where there is one. Under torchrun, each process takes its own."""
    name = str(device)
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    if name != "auto" and not name.startswith("cuda"):
        raise unknown("device", name, ["auto", "cpu", "cuda"])
    if not torch.cuda.is_available():
        raise InputError(f"device is {name}, but PyTorch {torch.__version__} finds no CUDA GPU; use cpu or auto")
    named = name.partition(":")[2]
    index = int(named or os.environ.get("LOCAL_RANK") or torch.cuda.current_device())
    if index >= torch.cuda.device_count():
        raise InputError(f"this process needs GPU {index}, but there are {torch.cuda.device_count()}")
    if not named:
        # NCCL and CUDA graphs work on the current GPU. Naming another must not move them, or a later plain `cuda`.
        torch.cuda.set_device(index)
    return torch.device("cuda", index)


def check_memory(needed: int, device: torch.device, what: str, settings: str) -> None:
    """Refuse at once what the system would otherwise kill later."""
    if device.type == "cuda":
        # The driver counts as used what torch has freed and keeps for its next tensors.
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + reusable
    else:  # the processes that torchrun started on this machine each want as much
        free = psutil.virtual_memory().available // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if needed > free:
        raise InputError(
            f"{what} would take {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free; lower {settings}"
        )


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """0 leaves the count as it is."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
