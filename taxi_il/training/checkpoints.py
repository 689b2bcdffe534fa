"""Checkpoint files: nested dicts of tensors and plain data, as safetensors with JSON metadata. No pickle."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from taxi_il.training.migrations import FORMAT_VERSION, upgrade_checkpoint
from taxi_il.utils.errors import InputError, check_format_version
from taxi_il.utils.files import write_atomically

_METADATA_KEY = "taxi_il"
_TENSOR, _CHECKSUM = "$tensor", "$crc32"


def save_checkpoint(path: Path, state: Mapping[str, Any]) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def set_aside(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor):
            tensors[name] = value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            return {_TENSOR: name}
        if isinstance(value, Mapping):
            return {key: set_aside(item, f"{name}/{key}" if name else key) for key, item in value.items()}
        return value

    outline = set_aside({"format_version": FORMAT_VERSION, **state}, "")
    # Not a metadata key of its own: safetensors writes those in any order, and equal states should give equal files.
    outline[_CHECKSUM] = _checksum(outline, tensors)
    write_atomically(path, save(tensors, {_METADATA_KEY: json.dumps(outline, allow_nan=False)}))


def load_checkpoint(path: Path) -> dict[str, Any]:
    """In today's format. Tensors come back on the CPU, wherever they were saved from."""
    return upgrade_checkpoint(load_as_stored(path))


def load_as_stored(path: Path) -> dict[str, Any]:
    """A file without a checksum is taken on trust."""
    with _opened(path) as (file, outline):
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118, it is no dict
    if _CHECKSUM in outline and outline.pop(_CHECKSUM) != _checksum(outline, tensors):
        raise InputError(f"{path} is damaged: its content does not match its checksum")

    def put_back(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if _TENSOR not in value:
            return {key: put_back(item) for key, item in value.items()}
        if value[_TENSOR] not in tensors:
            raise InputError(f"{path} is damaged: it lacks the tensor {value[_TENSOR]}")
        return tensors[value[_TENSOR]]

    return put_back(outline)


def load_plain_data(path: Path) -> dict[str, Any]:
    """A checkpoint with placeholders for its tensors. It reads only the header, so the checksum goes unchecked."""
    with _opened(path) as (_, outline):
        return upgrade_checkpoint(outline)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    with path.open("rb") as raw:
        # Eight bytes give the length of the header, which is a JSON object.
        if raw.read(9)[8:] not in (b"{", b""):
            raise InputError(f"{path} is damaged, or is not a safetensors file; pickled weights are never loaded")
    try:
        with safe_open(path, "pt") as file:
            outline = json.loads((file.metadata() or {}).get(_METADATA_KEY, "null"))
            if not isinstance(outline, dict):
                raise InputError(f"{path} is a safetensors file, but not a taxi-il checkpoint")
            check_format_version(path, outline, FORMAT_VERSION)
            yield file, outline
    except (SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is truncated or damaged ({error})") from None


def _checksum(outline: Mapping[str, Any], tensors: Mapping[str, torch.Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(outline).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return checksum


def save_model(model: torch.nn.Module, checkpoint_dir: str | Path, name: str) -> Path:
    """Write `checkpoint_dir/name.safetensors`. `load_agent` opens it, if the model is an agent's."""
    if not hasattr(model, "state_dict"):
        raise InputError(f"save_model takes a torch module, such as agent.model, not a {type(model).__name__}")
    path = Path(checkpoint_dir) / f"{name.removesuffix('.safetensors')}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    save_checkpoint(path, policy_state(model))
    return path


def policy_state(model: torch.nn.Module) -> dict[str, Any]:
    return {"blueprint": getattr(model, "blueprint", None), "model": model.state_dict()}
