"""The codec for Gymnasium spaces."""

import copy
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from taxi_il.core.batch import ActionSpace
from taxi_il.core.codec import Codec
from taxi_il.envs.external.actions import VectorActions
from taxi_il.envs.external.space_descriptions import (
    build_name,
    build_space,
    describe_name,
    describe_space,
    is_plain_name,
)
from taxi_il.utils.errors import InputError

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
        names = description["agents"] or ["agent"]
        self.agents, self._has_plain_names = list(build_name(names)), is_plain_name(names)
        self.masked: bool = description["masked"]
        self._observations = build_space(description["observations"])
        actions = build_space(description["actions"])
        self._vectors = None if isinstance(actions, spaces.Discrete) else VectorActions(actions)
        self._actions: Any = actions
        self._flat_size = spaces.flatdim(self._observations)
        if self._flat_size > MAX_OBSERVATION_SIZE:
            raise InputError(f"observations have {self._flat_size:,} entries; the limit is {MAX_OBSERVATION_SIZE:,}")
        self.action_space = self._vectors.action_space if self._vectors else ActionSpace(spaces.flatdim(actions))
        self.image = _image_in(self._observations)
        self._holds_bytes = bool(self.image and self.image.is_all)
        self.dtype, self.absent = (torch.uint8, 0) if self._holds_bytes else (torch.float32, np.nan)
        self.num_entries = int(self._flat_size) + self.masked * self.action_space.size
        """Of the observation and the mask."""
        self.observation_size = self.num_entries + self._holds_bytes

    @classmethod
    def of(
        cls, observations: spaces.Space, actions: spaces.Space, agents: list[Any] | None, masked: bool
    ) -> "SpaceCodec":
        codec = cls(
            {
                "observations": describe_space(observations),
                "actions": describe_space(actions, is_action=True),
                "agents": None if agents is None else [describe_name(name) for name in agents],
                "masked": masked,
            }
        )
        codec.agents = list(agents or codec.agents)
        return codec

    @property
    def mask_size(self) -> int:
        return self._vectors.num_options if self._vectors else self.action_space.size

    def named_by(self, env: Any) -> "SpaceCodec":
        if self._has_plain_names:
            return self
        codec = copy.copy(self)
        codec._adopt_names(env.possible_agents)
        return codec

    def encode(self, obs: Any, info: Mapping[str, Any] | None = None) -> np.ndarray:
        if not self._has_plain_names and isinstance(obs, Mapping):
            self._adopt_names(obs)
        return super().encode(obs, info)

    def _adopt_names(self, names: Collection[Hashable]) -> None:
        """Put the environment's own names in place of those that print alike, in order."""
        self.agents = agents = list(self.agents)
        free = [seat for seat, name in enumerate(agents) if name not in names]
        for name in [name for name in names if name not in agents]:
            if seats := [seat for seat in free if self.description["agents"][seat] == describe_name(name)]:
                agents[seats[0]] = name
                free.remove(seats[0])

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
        if self._vectors:
            return self._vectors.column_mask(mask)
        if np.shape(mask) != (self.action_space.size,):
            raise InputError(f"an action mask should hold {self.action_space.size} flags, not {mask!r:.80}")
        return np.asarray(mask)

    def decode_one(self, agent: int, row: np.ndarray) -> Any:
        return spaces.unflatten(self._observations, row[: self._flat_size].copy())

    def is_absent(self, row: np.ndarray) -> bool:
        return bool(row[-1] == 0 if self._holds_bytes else np.isnan(row).all())

    def to_env(self, action: np.ndarray) -> Any:
        return self._vectors.to_env(action) if self._vectors else int(action) + int(self._actions.start)

    def from_env(self, action: Any) -> Any:
        return self._vectors.from_env(action) if self._vectors else action - int(self._actions.start)

    def random_actions(self, noise: torch.Tensor, obs: torch.Tensor) -> torch.Tensor:
        if self._vectors:
            return self._vectors.random(noise, self.action_masks(obs))
        return super().random_actions(noise, obs)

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


def bounds_of(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value of each entry."""
    match space:
        case spaces.Box():
            return space.low, space.high
        case spaces.Discrete():
            return np.array(space.start), np.array(space.start + space.n - 1)
        case spaces.MultiDiscrete():
            return space.start, space.start + space.nvec - 1
        case spaces.MultiBinary():
            return np.zeros(space.shape, int), np.ones(space.shape, int)
    raise InputError(f"the space {space} is not supported")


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
