"""An ONNX file has no dicts or tuples, so each array in an observation or an action gets a name of its own."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces


def named_leaves(name: str, value: Any) -> dict[str, Any]:
    """Of a space or of one of its members, in the order of a row. Parts are named as in `observation.goal.0`."""
    if isinstance(value, Mapping | spaces.Dict):
        parts = {key: value[key] for key in sorted(value.keys(), key=str)}
    elif isinstance(value, tuple | spaces.Tuple):
        parts = dict(enumerate(value))
    else:
        return {name: value}
    return {own: leaf for key, part in parts.items() for own, leaf in named_leaves(f"{name}.{key}", part).items()}
