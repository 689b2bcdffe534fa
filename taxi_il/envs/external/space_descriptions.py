"""Gymnasium spaces and agents' names as the JSON that a checkpoint keeps, and back."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from taxi_il.utils.errors import InputError


def describe_space(space: spaces.Space, is_action: bool = False) -> dict[str, Any]:
    """An observation space as far as flattening depends on it, and an action space as far as its members do."""
    match space:
        case spaces.Box() if is_action:
            # JSON has no infinity, and the largest float clips no differently.
            bounds = {name: np.nan_to_num(getattr(space, name)).tolist() for name in ("low", "high")}
            return describe_space(space) | bounds
        case spaces.MultiBinary() if is_action:
            return {"kind": "multi_binary", "shape": list(space.shape)}
        case spaces.Box() | spaces.MultiBinary():
            return {"kind": "box", "shape": list(space.shape), "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"kind": "discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            dtype = {"dtype": str(space.dtype)} if is_action else {}
            return {"kind": "multi_discrete", "nvec": space.nvec.tolist(), "start": space.start.tolist(), **dtype}
        case spaces.Tuple():
            return {"kind": "tuple", "parts": [describe_space(part, is_action) for part in space]}
        case spaces.Dict():
            # Sorted, so that an environment that lists its keys in another order is read the same.
            keys = sorted(space, key=str)
            return {"kind": "dict", "parts": [[describe_name(k), describe_space(space[k], is_action)] for k in keys]}
    raise InputError(
        f"the {'action' if is_action else 'observation'} space {space} is not supported; "
        "use Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict"
    )


def build_space(description: Mapping[str, Any]) -> spaces.Space:
    match description:
        case {"kind": "box", "low": low, "high": high, "dtype": dtype}:
            return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
        case {"kind": "box", "shape": shape, "dtype": dtype}:
            return spaces.Box(0, 1, tuple(shape), dtype=dtype)
        case {"kind": "multi_binary", "shape": shape}:
            return spaces.MultiBinary(shape)
        case {"kind": "discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"kind": "multi_discrete", "nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, description.get("dtype", "int64"), start=start)
        case {"kind": "tuple", "parts": parts}:
            return spaces.Tuple(build_space(part) for part in parts)
        case {"kind": "dict", "parts": parts}:
            return spaces.Dict([(build_name(key), build_space(part)) for key, part in parts])
    raise InputError(f"cannot read the space {description}")


def describe_name(name: Hashable) -> Any:
    """A name that JSON cannot hold, such as an enum's member, is known by how it prints."""
    match name:
        case None | str() | int() | float():
            return name
        case np.integer() | np.floating() | np.bool_():
            return name.item()
        case tuple():
            return [describe_name(part) for part in name]
        case frozenset():
            return {"object": str(sorted(map(repr, name)))}
    return {"object": re.sub(r" at 0x[0-9a-fA-F]+", "", repr(name))}


def is_plain_name(description: Any) -> bool:
    """Whether `build_name` gives back a name equal to the one described."""
    return all(map(is_plain_name, description)) if isinstance(description, list) else not isinstance(description, dict)


def build_name(description: Any) -> Any:
    """A name that is not plain comes back as the text that it prints."""
    if isinstance(description, dict):
        return description["object"]
    return tuple(map(build_name, description)) if isinstance(description, list | tuple) else description
