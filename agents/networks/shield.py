"""The part of a policy that stands between its network and the world."""

from typing import Protocol

from torch import Tensor

from taxi_il.core.policy import Policy


class Shield(Protocol):
    """The network makes a choice for each agent, and the shield turns those into actions that are safe together.

    It has no chance and no weights. So learners take the choices for the policy's actions, and the probabilities that
    PPO compares are exactly those of what happened, however the shield stepped in.
    """

    num_choices: int

    def actions(self, obs: Tensor, features: Tensor, choices: Tensor) -> Tensor:
        """`choices` and the actions are [envs, agents]."""

    def choices_towards(self, features: Tensor, actions: Tensor) -> Tensor:
        """From flags for actions, flags for the choices that would begin with one of them. Never empty."""

    def choices_of(self, expert: Policy, obs: Tensor, features: Tensor) -> Tensor | None:
        """Flags for what an expert would choose, if it can say more than its actions."""

    def is_instructive(self, features: Tensor, labels: Tensor) -> Tensor:
        """[envs]: whether the labels rule out any choice that the network could make."""
