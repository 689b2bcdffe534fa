"""Turns the robots' choices into one step without a collision.

It is centralised: PIBT goes through the whole fleet, in an order that the robots' claims decide together with their
ages. Each tries its moves in order of regret, with some leeway for its favourite. Nothing is played ahead.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from agents.networks.actor_critic import Architecture
from experts.mapf.experts import WindowPlanner
from taxi_il.core.policy import Policy
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.features import HEADING, REGRETS, TURNS
from taxi_il.domains.mapf.guidance import UNIT
from taxi_il.domains.mapf.traffic import CLAIMS, FAVOURITES, NO_FAVOURITE, safe_actions

_CLAIM_BY_FREE_STEPS = [0, 2, 3, 3, 4, 4, 5, 5, 5, 5, 6]


class Shield:
    """A choice is a claim and a favourite: ahead, back, left, right, wait or none, as the features are turned."""

    num_choices = CLAIMS * FAVOURITES

    def __init__(
        self, architecture: Architecture, domain: Mapf, preprocess: Preprocessor, device: torch.device
    ) -> None:
        self._domain, self._device = domain, device
        self._turns = pad(torch.from_numpy(TURNS), (0, 1), value=NO_FAVOURITE).to(device)

    def actions(self, obs: Tensor, features: Tensor, choices: Tensor) -> Tensor:
        turned = choices % FAVOURITES
        on_the_map = choices - turned + self._turns[features[..., HEADING].long(), turned]
        return safe_actions(self._domain.roads(self._device).scenes(obs), on_the_map).to(choices.device)

    def choices_towards(self, features: Tensor, actions: Tensor, claims: Tensor | None = None) -> Tensor:
        """Without `claims`, a robot that makes a best move claims more than the middle, and any other less."""
        # Waiting is the first action, and the last move.
        made = actions.roll(-1, -1).gather(-1, self._turns[features[..., HEADING].long(), :NO_FAVOURITE])
        regrets = features[..., REGRETS : REGRETS + NO_FAVOURITE]
        is_unhindered = (made & (regrets == 0)).any(-1, keepdim=True)
        # A robot that gets its way shows nothing of where it would have gone instead.
        favourites = torch.cat([made | (is_unhindered & (regrets >= UNIT)), is_unhindered], -1)
        if claims is None:
            above_the_middle = torch.arange(CLAIMS, device=features.device) - CLAIMS // 2
            claims = torch.where(is_unhindered, above_the_middle > 0, above_the_middle < 0)
        return (claims[..., :, None] & favourites[..., None, :]).flatten(-2)

    def choices_of(self, expert: Policy, obs: Tensor, features: Tensor) -> Tensor | None:
        """The longer the planner lets a robot go unhindered, the more it should claim."""
        if not isinstance(expert, WindowPlanner):
            return None
        actions, free_steps = expert.plan(obs).to(features.device)
        claims = one_hot(free_steps.new_tensor(_CLAIM_BY_FREE_STEPS)[free_steps], CLAIMS).bool()
        return self.choices_towards(features, one_hot(actions, NO_FAVOURITE).bool(), claims)

    def is_instructive(self, features: Tensor, labels: Tensor) -> Tensor:
        return ~labels.flatten(1).all(1)
