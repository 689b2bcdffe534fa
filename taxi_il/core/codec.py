"""Translates between what an environment speaks and the rows of numbers in a batch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from taxi_il.core.batch import ActionSpace, Step
from taxi_il.utils.errors import InputError


class Codec(ABC):
    """One agent is spoken to directly, and several through dicts keyed by their names."""

    agents: list[Any]
    """Their names, which an external environment may make of anything hashable."""
    speaks_dicts: bool
    action_space: ActionSpace
    observation_size: int
    dtype: torch.dtype
    absent: float
    """Fills the row of an agent that has no observation."""
    has_common_reward = False
    """Whether each agent is paid the team's whole reward, which a return then counts once."""
    refuses_illegal_actions = False
    """Whether an action outside the mask is an error. If so, each row ends with its mask."""

    @abstractmethod
    def encode_one(self, agent: int, obs: Any, info: Mapping[str, Any]) -> np.ndarray: ...

    @abstractmethod
    def decode_one(self, agent: int, row: np.ndarray) -> Any: ...

    @abstractmethod
    def is_absent(self, row: np.ndarray) -> bool: ...

    def to_env(self, action: np.ndarray) -> Any:
        """One agent's action in a batch, as a member of the environment's action space."""
        return int(action)

    def from_env(self, action: Any) -> Any:
        """The reverse of `to_env`. It also takes several actions along leading axes."""
        return action

    def random_actions(self, noise: torch.Tensor, obs: torch.Tensor) -> torch.Tensor:
        """Uniform over the legal actions, given standard normal `noise` shaped [envs, agents, action_space.size]."""
        masks = self.action_masks(obs)
        return (noise if masks is None else noise.masked_fill(~masks, -torch.inf)).argmax(-1)

    def action_masks(self, obs: torch.Tensor) -> torch.Tensor | None:
        """[envs, agents, actions]: which discrete actions are legal, or None if all always are."""
        return None

    @property
    def mask_size(self) -> int:
        """How many flags an environment's action mask holds. Actions without a discrete part have none."""
        return self.action_space.size

    def illegal_action(self, agent: int, action: int, rows: np.ndarray) -> str:
        legal = np.flatnonzero(rows[agent, -self.action_space.size :]).tolist()
        return f"{self.agents[agent]}'s action {action} is not legal now; the legal ones are {legal}"

    def total_reward(self, reward: torch.Tensor) -> torch.Tensor:
        """What a step adds to the episode's return. The last axis is the agents'."""
        return reward[..., 0].double() if self.has_common_reward else reward.sum(-1, dtype=torch.float64)

    def empty_step(self, num_envs: int, device: torch.device) -> Step:
        step = Step.zeros((num_envs, len(self.agents), self.observation_size), self.dtype, device)
        step.read_masks = self.action_masks
        return step

    def uses_dicts(self, obs: Any) -> bool:
        return self.speaks_dicts

    def for_environment(self, env: Any) -> "Codec":
        """The codec for playing in `env`, which may observe what a simulator's rows only imply."""
        return self

    def for_teacher(self) -> "Codec":
        """The codec for a teacher that is a function. It is shown whatever the rows hold, as the experts are."""
        return self

    def visible(self, obs: torch.Tensor) -> torch.Tensor:
        """A batch's rows, without anything that only the simulator's teachers and features may read."""
        return obs

    def named_by(self, env: Any) -> "Codec":
        """This codec, with the agents' names as `env` has them."""
        return self

    def is_like(self, other: "Codec") -> bool:
        """Whether the two lay out rows alike."""
        own, theirs = ((type(codec), codec.observation_size, codec.action_space) for codec in (self, other))
        return own == theirs

    def encode(self, obs: Any, info: Mapping[str, Any] | None = None) -> np.ndarray:
        """[agents, entries]"""
        rows = torch.full(
            (len(self.agents), self.observation_size), self.absent, dtype=self.dtype, device="cpu"
        ).numpy()
        info = info or {}
        if not self.uses_dicts(obs):
            obs, info = {self.agents[0]: obs}, {self.agents[0]: info}
        if not isinstance(obs, Mapping) or not any(name in obs for name in self.agents):
            raise InputError(f"expected a dict of observations keyed by {', '.join(map(str, self.agents))}")
        for agent, name in enumerate(self.agents):
            if name in obs:
                row = self.encode_one(agent, obs[name], info.get(name, {}))
                rows[agent, : len(row)] = row
                rows[agent, len(row) :] = 0
        return rows

    def decode(self, rows: np.ndarray) -> Any:
        """What the environment gave. Like it, a dict leaves out the agents that have gone."""
        if not self.speaks_dicts:
            return self.decode_one(0, rows[0])
        return {
            name: self.decode_one(agent, row)
            for agent, (name, row) in enumerate(zip(self.agents, rows, strict=True))
            if not self.is_absent(row)
        }
