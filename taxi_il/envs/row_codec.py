"""The codec of a compiled domain, whose kernels write observations straight into rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from taxi_il.core.batch import ActionSpace
from taxi_il.core.codec import Codec
from taxi_il.envs.external.spaces import MASK_KEY, bounds_of
from taxi_il.utils.errors import InputError

OBSERVATION_KEY = "observation"


class RowCodec(Codec):
    """A row is the observation, followed by the action mask if there is one. Without a legal action, nobody acts."""

    absent = 0

    def __init__(self, space: spaces.Space, num_actions: int, players: list[str], masked: bool, is_team: bool) -> None:
        if not isinstance(space, spaces.Box | spaces.MultiDiscrete):
            raise InputError(f"observation_space should be a Box or a MultiDiscrete, not {space}")
        self.space, self.masked = space, masked
        self.refuses_illegal_actions, self.has_common_reward = masked, is_team
        self.agents, self.speaks_dicts = players, len(players) > 1
        self.action_space = ActionSpace(num_actions)
        self.entries = int(np.prod(space.shape))
        self.observation_size = self.entries + masked * num_actions
        self.dtype = torch.from_numpy(np.zeros(0, space.dtype)).dtype
        if isinstance(space, spaces.MultiDiscrete) and space.start.any():
            raise InputError("a MultiDiscrete observation_space should start at 0")
        self.low, self.high = (bound.ravel() for bound in bounds_of(space))

    def agent_space(self) -> spaces.Space:
        """Of what an environment shows one agent."""
        if not self.masked:
            return self.space
        return spaces.Dict(
            {OBSERVATION_KEY: self.space, MASK_KEY: spaces.Box(0, 1, (self.action_space.size,), np.int8)}
        )

    def uses_dicts(self, obs: Any) -> bool:
        """One player's observation may also come without a name."""
        return isinstance(obs, Mapping) and OBSERVATION_KEY not in obs

    def encode_one(self, agent: int, obs: Any, info: Mapping[str, Any]) -> np.ndarray:
        if not self.masked:
            return self._checked(obs)
        if not (isinstance(obs, Mapping) and {OBSERVATION_KEY, MASK_KEY} <= obs.keys()):
            raise InputError(f"expected a dict with {OBSERVATION_KEY!r} and {MASK_KEY!r}, not {obs!r:.80}")
        if np.shape(obs[MASK_KEY]) != (self.action_space.size,):
            raise InputError(f"an action mask should hold {self.action_space.size} flags, not {obs[MASK_KEY]!r:.80}")
        return np.concatenate([self._checked(obs[OBSERVATION_KEY]), obs[MASK_KEY]])

    def decode_one(self, agent: int, row: np.ndarray) -> Any:
        """It also takes several rows along leading axes."""
        obs = row[..., : self.entries].astype(self.space.dtype).reshape(row.shape[:-1] + self.space.shape)
        return {OBSERVATION_KEY: obs, MASK_KEY: row[..., self.entries :].astype(np.int8)} if self.masked else obs

    def observed(self, rows: np.ndarray) -> Any:
        """From the simulator's rows, [envs, agents, entries], to new arrays of what the first agent observes."""
        return self.decode_one(0, rows[:, 0])

    def is_absent(self, row: np.ndarray) -> bool:
        return self.masked and not row[self.entries :].any()

    def action_masks(self, obs: torch.Tensor) -> torch.Tensor | None:
        return obs[..., self.entries :] > 0 if self.masked else None

    def _checked(self, obs: Any) -> np.ndarray:
        row = np.ravel(obs)
        if 1 < np.ndim(obs) == len(self.space.shape) and np.shape(obs) != self.space.shape:
            raise InputError(f"the observation should be shaped {self.space.shape}, not {np.shape(obs)}")
        if row.dtype.kind not in "biuf" or len(row) != self.entries:
            raise InputError(f"the observation should hold {self.entries} numbers, not {obs!r:.80}")
        # Kernels look tables up by integer entries, and check no bounds.
        if not self.dtype.is_floating_point and not (inside := (row >= self.low) & (row <= self.high)).all():
            where = [int(axis) for axis in np.unravel_index(inside.argmin(), self.space.shape)]
            raise InputError(
                f"the observation is outside this task's observation space, with {row[inside.argmin()]} at {where}; "
                "to play another task, use load_agent(run, env=env)"
            )
        return row
