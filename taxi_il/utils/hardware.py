"""Choosing a device, and refusing work that will not fit on it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from taxi_il.utils.errors import InputError, unknown

CPU = torch.device("cpu")
_is_as_on_a_gpu = ContextVar("is_as_on_a_gpu", default=False)


class _CgroupFiles(NamedTuple):
    """Where one version of Linux's control groups says how much memory a group may use, and uses."""

    mount: str
    limit: str
    usage: str
    cache: tuple[str, ...]
    """The entries of `memory.stat` for cached files, which count as used but are dropped on demand."""


_CGROUP_V1 = _CgroupFiles(
    "sys/fs/cgroup/memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_CGROUP_V2 = _CgroupFiles("sys/fs/cgroup", "memory.max", "memory.current", ("active_file", "inactive_file"))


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


def is_on_host(tensor: torch.Tensor) -> bool:
    """Whether to take a CPU's shortcuts: reading values, and shapes that depend on them. A GPU would have to wait."""
    return tensor.is_cpu and not torch.compiler.is_compiling() and not _is_as_on_a_gpu.get()


@contextmanager
def as_on_a_gpu() -> Iterator[None]:
    """Within this, a CPU takes the paths that a GPU would, so that they can be counted and tested without one."""
    before = _is_as_on_a_gpu.set(True)
    try:
        yield
    finally:
        _is_as_on_a_gpu.reset(before)


def check_memory(needed: int, device: torch.device, what: str, settings: str) -> None:
    """Refuse at once what the system would otherwise kill later."""
    if device.type == "cuda":
        # The driver counts as used what torch has freed and keeps for its next tensors.
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + reusable
    else:  # the processes that torchrun started on this machine each want as much
        free = free_ram() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if needed > free:
        raise InputError(
            f"{what} would take {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free; lower {settings}"
        )


def free_ram(root: Path = Path("/")) -> int:
    """The bytes that this process can still take: the machine's, or fewer in a container or a Slurm job."""
    return min([psutil.virtual_memory().available, *_room_in_cgroups(root)])


def _room_in_cgroups(root: Path) -> Iterator[int]:
    """A limit may be set on the process's own group or on any above it."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, own = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files, group = _CGROUP_V1 if controllers else _CGROUP_V2, Path(own.lstrip("/"))
        for folder in (root / files.mount / name for name in (group, *group.parents)):
            # A container sees only some of the groups, and one without a limit says "max".
            with suppress(OSError, ValueError):
                room = int((folder / files.limit).read_text()) - int((folder / files.usage).read_text())
                stat = folder / "memory.stat"
                counts = dict(map(str.split, stat.read_text().splitlines())) if stat.exists() else {}
                yield max(room + sum(int(counts.get(name, 0)) for name in files.cache), 0)


def keep_freed_memory() -> None:
    """Spare each minibatch the page faults of memory that the last one gave back to the system.

    glibc keeps twice as much as the largest block that it has freed, of up to 32 MiB. This one is never touched.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device=CPU)


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """0 leaves the count as it is."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
