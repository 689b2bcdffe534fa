"""The codec for Gymnasium spaces."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from taxi_il.batch import ActionSpace
from taxi_il.codec import Codec
from taxi_il.errors import InputError

MASK_KEY = "action_mask"
MAX_OBSERVATION_SIZE = 1_000_000


class ImagePart(NamedTuple):
    """Where an observation's image lies in its row."""

    start: int
    shape: tuple[int, ...]
    is_all: bool
    """Whether the observation holds nothing else, but for an action mask."""


class SpaceCodec(Codec):
    """Observations flattened, discrete parts one-hot, followed by the action mask if there is one.

    The rows of an image are bytes. These have no NaN to mark an absent agent, so they end with a 1 for a present one.
    """

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description = description
        self.speaks_dicts = description["agents"] is not None
        self.agents = description["agents"] or ["agent"]
        self.masked: bool = description["masked"]
        self._observations = _build(description["observations"])
        self._actions: Any = _build(description["actions"])
        self._flat_size = spaces.flatdim(self._observations)
        if self._flat_size > MAX_OBSERVATION_SIZE:
            raise InputError(f"observations have {self._flat_size:,} entries; the limit is {MAX_OBSERVATION_SIZE:,}")
        self.action_space = ActionSpace(int(spaces.flatdim(self._actions)), isinstance(self._actions, spaces.Box))
        self.image = _image_in(self._observations)
        self._holds_bytes = bool(self.image and self.image.is_all)
        self.dtype, self.absent = (torch.uint8, 0) if self._holds_bytes else (torch.float32, np.nan)
        self.num_entries = int(self._flat_size) + self.masked * self.action_space.size
        """Of the observation and the mask."""
        self.observation_size = self.num_entries + self._holds_bytes

    @classmethod
    def of(
        cls, observations: spaces.Space, actions: spaces.Space, agents: list[str] | None, masked: bool
    ) -> "SpaceCodec":
        continuous = isinstance(actions, spaces.Box) and np.issubdtype(actions.dtype, np.floating)
        if not (continuous or isinstance(actions, spaces.Discrete)):
            raise InputError(f"the action space {actions} is not supported; use Discrete, or a Box of floats")
        action_description = _describe(actions)
        if isinstance(actions, spaces.Box):
            # JSON has no infinity, and the largest float clips no differently.
            action_description |= {name: np.nan_to_num(getattr(actions, name)).tolist() for name in ("low", "high")}
        return cls(
            {
                "observations": _describe(observations),
                "actions": action_description,
                "agents": agents,
                "masked": masked and not continuous,
            }
        )

    def encode_one(self, agent: int, obs: Any, info: Mapping[str, Any]) -> np.ndarray:
        try:
            row = np.asarray(spaces.flatten(self._observations, obs))
        except (LookupError, TypeError, ValueError):
            raise InputError(f"the observation {obs!r:.80} does not fit this environment's space") from None
        if len(row) != self._flat_size:
            raise InputError(f"the observation has {len(row)} entries, but this environment's have {self._flat_size}")
        if self.masked:
            row = np.concatenate([row, self._mask(obs, info)])
        return np.append(row, np.uint8(1)) if self._holds_bytes else row

    def _mask(self, obs: Any, info: Mapping[str, Any]) -> np.ndarray:
        mask = find_mask(obs, info)
        if mask is None:
            raise InputError(
                f"this environment masks actions; call agent(obs, info), with the mask as info[{MASK_KEY!r}]"
            )
        if np.shape(mask) != (self.action_space.size,):
            raise InputError(f"an action mask should hold {self.action_space.size} flags, not {mask!r:.80}")
        return np.asarray(mask)

    def decode_one(self, agent: int, row: np.ndarray) -> Any:
        return spaces.unflatten(self._observations, row[: self._flat_size].copy())

    def is_absent(self, row: np.ndarray) -> bool:
        return bool(row[-1] == 0 if self._holds_bytes else np.isnan(row).all())

    def to_env(self, action: np.ndarray) -> Any:
        space = self._actions
        if self.action_space.continuous:
            return np.asarray(np.minimum(np.maximum(action.reshape(space.shape), space.low), space.high), space.dtype)
        return int(action) + int(space.start)

    def from_env(self, action: Any) -> Any:
        return action if self.action_space.continuous else action - int(self._actions.start)

    def action_masks(self, obs: torch.Tensor) -> torch.Tensor | None:
        return obs[..., self._flat_size : self.num_entries] > 0 if self.masked else None

    def layout(self) -> dict[str, Any]:
        """What a network that reads these rows depends on."""
        return {
            "kind of environment": "spaces",
            "observations": self.description["observations"],
            "actions": self.description["actions"],
            "action masks": self.masked,
        }


def find_mask(obs: Any, info: Mapping[str, Any]) -> Any:
    return obs[MASK_KEY] if isinstance(obs, Mapping) and MASK_KEY in obs else info.get(MASK_KEY)


def _image_in(space: spaces.Space) -> ImagePart | None:
    """The space itself, or the only part of a Dict or Tuple, that is a Box of bytes with two to four axes."""
    parts = (
        dict(space)
        if isinstance(space, spaces.Dict)
        else dict(enumerate(space if isinstance(space, spaces.Tuple) else [space]))
    )
    images, start = [], 0
    for key, part in parts.items():
        if key != MASK_KEY and isinstance(part, spaces.Box) and part.dtype == np.uint8 and 2 <= len(part.shape) <= 4:
            images.append(ImagePart(start, part.shape, is_all=parts.keys() <= {key, MASK_KEY}))
        start += spaces.flatdim(part)
    return images[0] if len(images) == 1 else None


def _describe(space: spaces.Space) -> dict[str, Any]:
    """`space` as JSON, as far as flattening depends on it."""
    match space:
        case spaces.Box():
            return {"kind": "box", "shape": list(space.shape), "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"kind": "discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "multi_discrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"kind": "box", "shape": list(space.shape), "dtype": str(space.dtype)}
        case spaces.Tuple():
            return {"kind": "tuple", "parts": [_describe(part) for part in space]}
        case spaces.Dict():
            # Sorted, so that an environment that lists its keys in another order is read the same.
            return {"kind": "dict", "parts": [[key, _describe(space[key])] for key in sorted(space, key=str)]}
    raise InputError(f"the observation space {space} is not supported; use Box, Discrete, MultiDiscrete, Tuple or Dict")


def _build(description: Mapping[str, Any]) -> spaces.Space:
    match description:
        case {"kind": "box", "low": low, "high": high, "dtype": dtype}:
            return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
        case {"kind": "box", "shape": shape, "dtype": dtype}:
            return spaces.Box(0, 1, tuple(shape), dtype=dtype)
        case {"kind": "discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"kind": "multi_discrete", "nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, start=start)
        case {"kind": "tuple", "parts": parts}:
            return spaces.Tuple(_build(part) for part in parts)
        case {"kind": "dict", "parts": parts}:
            return spaces.Dict([(key, _build(part)) for key, part in parts])
    raise InputError(f"cannot read the space {description}")
