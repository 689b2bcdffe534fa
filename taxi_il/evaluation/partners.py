"""A policy in one seat, and a partner in all the others. Training, validation, evaluation and cross-play share this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from taxi_il.core.batch import Step
from taxi_il.core.domain import Domain
from taxi_il.core.policy import SHIELD_NEEDS_ALL, Policy
from taxi_il.core.sampling import EpisodeStreams
from taxi_il.utils.errors import InputError, not_among

WAYS_TO_STAY = ("stay", "standby", "wait", "noop")
"""The names of actions that do nothing."""


@dataclass(frozen=True)
class Partner:
    name: str
    policy: Policy | None
    """None stands for a copy of whoever it plays with."""
    share: float = 1.0
    """Of the episodes, relative to the other partners' shares."""
    hesitation: float = 0.0
    """Each episode draws a chance up to this, with which it stands still at each step, if its domain has a way to."""
    slip: float = 0.0
    """The same for a random action."""


class Seating(NamedTuple):
    """What each world's episode has drawn."""

    seat: Tensor
    policy: Tensor
    """An index into the pool's `policies`."""
    hesitation: Tensor
    slip: Tensor


class Pool:
    """The partners to draw from. `seat` names the only one that they leave free, or else any may be."""

    def __init__(self, partners: Sequence[Partner], domain: Domain, seat: str | int | None = None) -> None:
        self.partners, self.domain, self.seats = partners, domain, seats_of(domain, seat)
        self.policies = list(dict.fromkeys(partner.policy for partner in partners))
        self.has_flaws = any(partner.hesitation or partner.slip for partner in partners)
        self._stay = next((at for at, name in enumerate(domain.action_names) if name.lower() in WAYS_TO_STAY), None)
        self.check_shields()

    def check_shields(self) -> None:
        """A function shows only in play that it calls a network with one."""
        for partner in self.partners:
            check_can_share(partner.name, partner.policy)

    def draw(self, turns: Tensor, chances: Tensor) -> Seating:
        """`turns` are integers, which go round the seats. `chances` are [worlds, 3], uniform between 0 and 1."""
        rows = [(own.share, self.policies.index(own.policy), own.hesitation, own.slip) for own in self.partners]
        table = chances.new_tensor(rows)
        drawn = table[torch.bucketize(chances[:, 0] * table[:, 0].sum(), table[:-1, 0].cumsum(0))]
        seats = turns.new_tensor(self.seats)[turns % len(self.seats)]
        return Seating(seats, drawn[:, 1].long(), drawn[:, 2] * chances[:, 1], drawn[:, 3] * chances[:, 2])

    def joint_actions(
        self, own: Tensor, theirs: Tensor, obs: Tensor, seating: Seating, source: EpisodeStreams
    ) -> Tensor:
        """`own` in the free seat, and `theirs` with their flaws in the rest. `source` may also be `torch`."""

        def where(flags: Tensor, one: Tensor | int, other: Tensor) -> Tensor:
            return torch.where(flags[..., None] if other.is_floating_point() else flags, one, other)

        codec = self.domain.codec
        if self.has_flaws:
            noise = source.randn_like(obs.new_empty(*obs.shape[:2], codec.action_space.size, dtype=torch.float32))
            hesitates, slips = source.rand_like(noise.new_empty(*obs.shape[:2], 2)).unbind(-1)
            theirs = where(slips < seating.slip[:, None], codec.random_actions(noise, obs), theirs)
            if self._stay is not None:
                masks = codec.action_masks(obs)
                may_stay = True if masks is None else masks[..., self._stay]
                theirs = where((hesitates < seating.hesitation[:, None]) & may_stay, self._stay, theirs)
        return where(self.is_free(seating), own, theirs)

    def is_free(self, seating: Seating) -> Tensor:
        """[worlds, agents]"""
        return seating.seat[:, None] == torch.arange(len(self.domain.codec.agents), device=seating.seat.device)


class Beside(Policy):
    """`policy` plays one seat, and a partner from the pool the others. Episodes take the seats in turn.

    Each is shown every seat's observation, as when it plays alone, and only its own seats' actions count.
    """

    def __init__(self, name: str, policy: Policy, pool: Pool) -> None:
        check_can_share(name, policy)
        self.codec, self._name, self._policy, self._pool = policy.codec, name, policy, pool
        # Twins, so that one network on both sides has a memory for each.
        self._partners = {at: own.twin() for at, own in enumerate(pool.policies) if own is not None}
        self.takes_batches = all(own.takes_batches for own in self._everyone())
        self._step: Step | None = None
        self._seating: Seating | None = None
        self._worlds = torch.arange(0)
        """Those of the batch that are still being played."""
        self._streams, self._first_episode = EpisodeStreams(1), 0

    @property
    def sample(self) -> bool | None:  # type: ignore[override]
        return self._policy.sample

    def view(self, step: Step) -> Tensor:
        self._step = step
        return step.obs

    def act(self, obs: Tensor) -> Tensor:
        if self._seating is None or len(self._worlds) != len(obs):
            self._worlds = torch.arange(len(obs), device=obs.device)
            chances = self._streams.for_batch(len(obs)).rand_like(obs.new_empty(len(obs), 3, dtype=torch.float32))
            self._seating = self._pool.draw(self._first_episode + self._worlds, chances)

        def ask(policy: Policy, some: Tensor | slice) -> Tensor:
            rows = obs[some] if self._step is None else policy.view(self._step)[self._worlds[some]]
            return policy.act(rows).to(obs.device)

        own = ask(self._policy, slice(None))
        theirs = own.clone()
        for at, partner in self._partners.items():
            if (some := self._seating.policy == at).any():
                theirs[some] = ask(partner, some)
        self._step = None
        check_can_share(self._name, self._policy)
        self._pool.check_shields()
        return self._pool.joint_actions(own, theirs, obs, self._seating, self._streams)

    def earned(self, reward: Tensor) -> Tensor:
        """Among agents who are no team, the partner's rewards are not the policy's, and may be at its expense."""
        if self._seating is None or self._pool.domain.traits.shares_reward:
            return super().earned(reward)
        return reward[self._pool.is_free(self._seating)].double()

    def reset(self) -> None:
        self._seating = None
        self._streams.reset()
        for policy in self._everyone():
            policy.reset()

    def keep(self, worlds: Tensor) -> None:
        if self._seating is None or worlds.all():
            return
        self._policy.keep(worlds)
        for at, partner in self._partners.items():
            partner.keep(worlds[self._seating.policy == at])
        self._streams.keep(worlds)
        self._seating, self._worlds = Seating._make(rows[worlds] for rows in self._seating), self._worlds[worlds]

    def reseed(self, seed: int, first_episode: int = 0) -> None:
        self._streams, self._first_episode = EpisodeStreams(seed + 1, first_episode), first_episode
        self._policy.reseed(seed, first_episode)
        for at, partner in self._partners.items():
            partner.reseed(seed + 2 + at, first_episode)

    def with_sampling(self, sample: bool | None) -> Self:
        """The partners play as they did."""
        return type(self)(self._name, self._policy.with_sampling(sample), self._pool)

    def caveats(self, played_on: Domain) -> list[str]:
        return self._policy.caveats(played_on)

    def _everyone(self) -> list[Policy]:
        return [self._policy, *self._partners.values()]


def seated(policy: Policy, pool: Pool | None, name: str = "the policy") -> Policy:
    """Without a pool it plays every seat."""
    return Beside(name, policy, pool) if pool else policy


def seats_of(domain: Domain, seat: str | int | None = None) -> list[int]:
    """All, or the one with that name or number."""
    names = [str(agent) for agent in domain.codec.agents]
    if len(names) < 2:
        raise InputError(f"{domain.name} has one agent, and so no seat for a partner")
    if seat is None:
        return list(range(len(names)))
    for known in (names, [str(number) for number in range(len(names))]):
        if str(seat) in known:
            return [known.index(str(seat))]
    raise not_among("seat", seat, names)


def check_can_share(name: str, policy: Policy | None) -> None:
    if policy is not None and policy.has_shield:
        raise InputError(f"{name} cannot play beside others: {SHIELD_NEEDS_ALL}")
