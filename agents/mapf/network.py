"""The network for `local` features: one MLP for every robot, which names its claim and its favourite move."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from agents.networks.plain import ActorAndCritic, EachAgent
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.mapf.features import HEADING, NO_WAY, ONE, REGRETS
from taxi_il.domains.mapf.traffic import CLAIMS, FAVOURITES, NO_FAVOURITE

_ANY_MOVE_AT_FIRST, _INTO_A_WALL = -2.0, -30.0
"""Logits of a favourite. Untrained, the network has none and claims the middle, so it plays as `pibt` does."""


def actor_and_critic(architecture: Any, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    sizes = architecture.width, architecture.depth
    return _Actor(*sizes, FAVOURITES + 1), _Critic(_Mlp(*sizes, 1), is_team=False)


class _Mlp(nn.Module):
    def __init__(self, width: int, depth: int, outputs: int) -> None:
        super().__init__()
        layers = [nn.Linear(width if index else HEADING, width) for index in range(depth)]
        self.hidden = nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU(inplace=True))))
        self.head = nn.Linear(width, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.hidden(features[:, :HEADING].float().mul_(1 / ONE)))


class _Actor(_Mlp):
    def forward(self, features: Tensor) -> Tensor:
        favourites, claim = super().forward(features).split(FAVOURITES, 1)
        is_wall = features[:, REGRETS : REGRETS + NO_FAVOURITE] == NO_WAY
        favourites = favourites + pad(torch.where(is_wall, _INTO_A_WALL, _ANY_MOVE_AT_FIRST), (0, 1))
        # A bell around one output, so that what is learned of a claim carries over to its neighbours.
        levels = torch.arange(CLAIMS, device=features.device) - CLAIMS // 2
        return ((claim * levels - levels**2 / 2)[:, :, None] + favourites[:, None]).flatten(1)


class _Critic(EachAgent):
    network: _Mlp

    def start_from(self, actor: _Actor) -> None:
        self.network.hidden.load_state_dict(actor.hidden.state_dict())
