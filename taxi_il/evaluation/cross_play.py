"""Cross-play: how well two policies do together, each in one seat of a team of two."""

from collections.abc import Sequence

import torch
from torch import Tensor

from taxi_il.core.domain import Domain
from taxi_il.core.policy import Policy
from taxi_il.utils.errors import InputError


class Team(Policy):
    """Agent `i` acts as `policies[i]` would in that seat. All read the observations, and none the hidden state."""

    def __init__(self, policies: Sequence[Policy]) -> None:
        self.codec, self._policies = policies[0].codec, policies
        self.takes_batches = all(policy.takes_batches for policy in policies)

    def act(self, obs: Tensor) -> Tensor:
        return torch.stack([policy.act(obs)[:, seat] for seat, policy in enumerate(self._policies)], 1)

    def reset(self) -> None:
        for policy in self._policies:
            policy.reset()

    def keep(self, worlds: Tensor) -> None:
        for policy in self._policies:
            policy.keep(worlds)

    def reseed(self, seed: int, first_episode: int = 0) -> None:
        for policy in self._policies:
            policy.reseed(seed, first_episode)


def check_has_two_seats(domain: Domain) -> None:
    if len(domain.codec.agents) != 2 or not domain.traits.shares_reward:
        raise InputError(f"cross-play is for a team of two with one reward, which {domain.name} does not have")
