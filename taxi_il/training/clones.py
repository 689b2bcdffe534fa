"""How a fine-tuned run remembers the policy that it started from, which may be overwritten later."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from taxi_il.training.checkpoints import load_as_stored, load_plain_data
from taxi_il.training.config import read_params_file
from taxi_il.training.locations import BEST, LAST, PARAMS, find_policy
from taxi_il.utils.errors import InputError

_SHIPPED_CLONE = "dagger-params.json"


def record_of_clone(init: str | Path) -> dict[str, Any]:
    """For the run's last checkpoint."""
    return {"checksum": checksum_of_policy(init), "params": _params_beside(init)}


def checksum_of_policy(run: str | Path) -> int:
    """Of the weights alone, so that it outlasts a new way to store them."""
    checksum = 0
    for _, tensor in sorted(load_as_stored(find_policy(run))["model"].items()):
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().tobytes(), checksum)
    return checksum


def checksum_of_clone(run: Path) -> int | None:
    """What a fine-tuned run has recorded, if anything."""
    return _recorded(run, "checksum")


def params_of_clone(run: Path, init: str) -> dict[str, Any] | None:
    """The settings of the run that it was fine-tuned from, as it recorded them, or else as they are now."""
    return _recorded(run, "params") or _params_beside(init)


def teacher_of(run: Path) -> str | None:
    """The expert that taught the clone from which it was fine-tuned. A shipped run has that clone's settings."""
    with suppress(InputError):
        return (_recorded(run, "params") or read_params_file(run / _SHIPPED_CLONE)).get("expert")
    return None


def find_clone(run: Path, named_runs: Mapping[str, Path]) -> str | None:
    """Which of `named_runs` it was fine-tuned from: by the weights, or where it has no record of them, by the path."""
    with suppress(InputError):  # a policy needs none of its run's other files to be scored
        # A shipped run's clone is not shipped, though a user's run may lie at the same path.
        if (run / _SHIPPED_CLONE).exists() or not (init := read_params_file(run / PARAMS).get("init")):
            return None
        recorded = checksum_of_clone(run)
        for name, other in named_runs.items():
            if other == run or not (other / BEST).exists():
                continue
            is_at_init = Path(init).resolve() in (other.resolve(), other.resolve() / BEST)
            if recorded is None:
                if is_at_init:
                    return name
            # A sibling that gained nothing holds the clone's weights too.
            elif checksum_of_policy(other) == recorded and (is_at_init or checksum_of_clone(other) != recorded):
                return name
    return None


def _recorded(run: Path, key: str) -> Any:
    with suppress(InputError, FileNotFoundError):
        return load_plain_data(run / LAST).get("clone", {}).get(key)


def _params_beside(policy: str | Path) -> dict[str, Any] | None:
    with suppress(InputError):
        return read_params_file(find_policy(policy).with_name(PARAMS))
    return None
