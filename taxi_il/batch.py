"""The seam between environments and everything else: a batch of worlds, stepped with tensors."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor


class Step(NamedTuple):
    """What a step returns. An environment may reuse these tensors at its next step, so copy what you keep."""

    obs: Tensor
    """[envs, agents, entries]. Where an episode ended, the first observation of the next."""
    reward: Tensor
    """[envs, agents]"""
    terminated: Tensor
    """[envs, agents]: the agent's episode reached an end of its own."""
    truncated: Tensor
    """[envs, agents]: the agent's episode was cut by a time limit."""
    final_obs: Tensor
    """Like `obs`, and meaningful only where an episode ended or an agent was truncated: its last observation."""
    alive: Tensor
    """[envs, agents]: whose next action counts."""
    ended: Tensor
    """[envs]: the episode is over for all agents, and the world has been reset."""
    outcome: Tensor
    """[envs]: an `Outcome` where the episode ended."""

    @classmethod
    def zeros(cls, shape: tuple[int, int, int], dtype: torch.dtype, device: torch.device) -> "Step":
        def flags(*size: int) -> Tensor:
            return torch.zeros(size, dtype=torch.bool, device=device)

        envs, agents, _ = shape
        return cls(
            obs=torch.zeros(shape, dtype=dtype, device=device),
            reward=torch.zeros(envs, agents, device=device),
            terminated=flags(envs, agents),
            truncated=flags(envs, agents),
            final_obs=torch.zeros(shape, dtype=dtype, device=device),
            alive=flags(envs, agents),
            ended=flags(envs),
            outcome=torch.zeros(envs, dtype=torch.int8, device=device),
        )


@dataclass(frozen=True)
class ActionSpace:
    """`size` discrete actions, or `size` real numbers."""

    size: int
    continuous: bool = False


class BatchEnv(Protocol):
    """Worlds that step together and reset their own ended episodes."""

    num_envs: int
    latest: Step
    """The latest step. After `reset`, its `obs` and `alive` describe the starts."""

    def reset(self) -> Tensor:
        """Start every world afresh, and return the observations."""

    def step(self, actions: Tensor) -> Step:
        """`actions` is int64 [envs, agents], or float [envs, agents, size] if continuous."""

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run needs, as tensors and plain data."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None: ...
