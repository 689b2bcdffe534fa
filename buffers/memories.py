"""What a network with memory needs besides its features, and the storage of that over a rollout."""

from typing import NamedTuple

import torch
from torch import Tensor


class History(NamedTuple):
    """Places samples in their episodes. They are consecutive steps of some worlds, ordered [steps, worlds, agents]."""

    memory: Tensor
    """[worlds, players, size]: what each player remembers before the first of the steps."""
    begins: Tensor
    """[steps, worlds]: where an episode begins, so that everything before it is forgotten."""
    acts: Tensor
    """[steps, worlds, players]: who takes the step in. The others' memories stay as they are."""

    @classmethod
    def one_step(cls, memory: Tensor, acts: Tensor) -> "History":
        """A step in the course of an episode. `acts` is [worlds, players]."""
        return cls(memory, acts.new_zeros(1, len(acts)), acts[None])

    def of_worlds(self, worlds: slice) -> "History":
        return History(self.memory[worlds], self.begins[:, worlds], self.acts[:, worlds])


class Memories:
    """Tensors are [steps, envs, ...], and but for `final_acts` have one more row for the world after the rollout.

    Players who take turns each have a memory of their own. A shared one would show them each other's observations.
    """

    def __init__(
        self, horizon: int, envs: int, players: int, size: int, sequence_length: int, device: torch.device
    ) -> None:
        self.actor, self.critic = (torch.zeros(horizon + 1, envs, players, size, device=device) for _ in range(2))
        self.begins = torch.ones(horizon + 1, envs, dtype=torch.bool, device=device)
        self.acts = torch.zeros(horizon + 1, envs, players, dtype=torch.bool, device=device)
        self.final_acts = torch.ones_like(self.acts[1:])
        length = min(sequence_length, horizon)
        # Where the length does not divide the horizon, the last sequence overlaps the one before it.
        first_steps = torch.arange(0, horizon, length, device=device).clamp(max=horizon - length)
        firsts = (first_steps[:, None] * envs + torch.arange(envs, device=device)).flatten()
        self.sequences = firsts + envs * torch.arange(length, device=device)[:, None]
        """[length, sequences]: indices into the flattened rollout, which cover it."""

    def carry_over(self) -> None:
        """Begin a rollout where the last one stopped."""
        for rows in self._carried().values():
            rows[0] = rows[-1]

    def forget(self) -> None:
        """Make the next rollout begin new episodes."""
        self.begins[-1] = True

    def at(self, steps: slice, memory: Tensor) -> History:
        """Of all worlds. `memory` is `actor` or `critic`."""
        return History(memory[steps.start], self.begins[steps], self.acts[steps])

    def along(self, sequences: Tensor, memory: Tensor) -> History:
        """Of some columns of `sequences`. `memory` is `actor` or `critic`."""
        begins, acts = (rows.flatten(0, 1)[sequences] for rows in (self.begins, self.acts))
        return History(memory.flatten(0, 1)[sequences[0]], begins, acts)

    def _carried(self) -> dict[str, Tensor]:
        return {"actor": self.actor, "critic": self.critic, "begins": self.begins}

    def state_dict(self) -> dict[str, Tensor]:
        return {name: rows[-1] for name, rows in self._carried().items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, rows in self._carried().items():
            rows[-1] = state[name]
