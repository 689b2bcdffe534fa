"""Torch's account of two GPUs, for code that only chooses between them."""

from contextlib import contextmanager
from types import SimpleNamespace

import torch


def two_gpus(monkeypatch):
    """Returns what holds the index of the `current` one."""
    gpus = SimpleNamespace(current=0)

    @contextmanager
    def device(chosen):
        before, gpus.current = gpus.current, chosen.index
        yield
        gpus.current = before

    fakes = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "current_device": lambda: gpus.current,
        "set_device": lambda index: setattr(gpus, "current", index),
        "device": device,
        "current_stream": lambda: SimpleNamespace(cuda_stream=f"a stream of GPU {gpus.current}"),
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    return gpus
