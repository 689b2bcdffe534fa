"""How a fine-tuned run remembers the policy that it started from, which may be overwritten later."""

import zlib
from pathlib import Path

import torch

from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.locations import LAST, find_policy

CLONE_KEY = "clone_checksum"
"""In the run's last checkpoint."""


def checksum_of_policy(run: str | Path) -> int:
    """Of the weights alone, so that it outlasts a new way to store them."""
    checksum = 0
    for _, tensor in sorted(load_checkpoint(find_policy(run))["model"].items()):
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().tobytes(), checksum)
    return checksum


def checksum_of_clone(run: Path) -> int | None:
    """What a fine-tuned run has recorded, if anything."""
    return load_checkpoint(run / LAST).get(CLONE_KEY) if (run / LAST).exists() else None
