"""The seam between environments and everything else: a batch of worlds, stepped with tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor


class _Transition(NamedTuple):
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
    """[envs]: how the episode ended, as a code of the domain's `Scoring`; 0 where it does not say."""


class Step(_Transition):
    """What a step returns. An environment may reuse these tensors at its next step, so copy what you keep.

    It unpacks into the eight tensors above. Those below are attributes alone, and None in a domain without them.
    """

    shaped_reward: Tensor | None = None
    """[envs, agents]: a hint for learning, which no score counts."""
    state: Tensor | None = None
    """[envs, agents, entries]: what each agent cannot see, for critics and teachers."""
    final_state: Tensor | None = None
    """To `state` as `final_obs` is to `obs`."""
    read_masks: Callable[[Tensor], Tensor | None] | None = None

    @property
    def action_mask(self) -> Tensor | None:
        """[envs, agents, actions]: which actions are legal now."""
        return self.read_masks(self.obs) if self.read_masks else None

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
