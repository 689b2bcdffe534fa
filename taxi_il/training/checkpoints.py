"""Checkpoint files: nested dicts of tensors and plain data, as safetensors with JSON metadata. No pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from taxi_il.errors import InputError, check_format_version
from taxi_il.files import write_atomically

CHECKPOINT_FORMAT_VERSION = 1
_METADATA_KEY = "taxi_il"
_TENSOR = "$tensor"


def save_checkpoint(path: Path, state: Mapping[str, Any]) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def set_aside(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor):
            tensors[name] = value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            return {_TENSOR: name}
        if isinstance(value, Mapping):
            return {key: set_aside(item, f"{name}/{key}" if name else key) for key, item in value.items()}
        return value

    outline = json.dumps(set_aside({"format_version": CHECKPOINT_FORMAT_VERSION, **state}, ""), allow_nan=False)
    write_atomically(path, save(tensors, {_METADATA_KEY: outline}))


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Tensors come back on the CPU, wherever they were saved from."""
    with path.open("rb") as raw:
        # Eight bytes give the length of the header, which is a JSON object.
        if raw.read(9)[8:] not in (b"{", b""):
            raise InputError(f"{path} is not a safetensors file, so not a checkpoint; pickled weights are never loaded")
    try:
        with safe_open(path, "pt") as file:
            outline = (file.metadata() or {}).get(_METADATA_KEY)
            if outline is None or not isinstance(json.loads(outline), dict):
                raise InputError(f"{path} is a safetensors file, but not a taxi-il checkpoint")
            check_format_version(path, json.loads(outline), CHECKPOINT_FORMAT_VERSION)
            return json.loads(
                outline, object_hook=lambda item: file.get_tensor(item[_TENSOR]).clone() if _TENSOR in item else item
            )
    except (SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is truncated or damaged ({error})") from None


def save_model(model: torch.nn.Module, checkpoint_dir: str | Path, name: str) -> Path:
    """Write `checkpoint_dir/name.safetensors`. `load_agent` opens it, if the model is an agent's."""
    path = Path(checkpoint_dir) / f"{name.removesuffix('.safetensors')}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    save_checkpoint(path, policy_state(model))
    return path


def policy_state(model: torch.nn.Module) -> dict[str, Any]:
    return {"blueprint": getattr(model, "blueprint", None), "model": model.state_dict()}
