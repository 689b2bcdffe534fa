"""The network for `local` features: one MLP for every robot, which corrects the ranking of its moves by regret."""

from typing import Any

from torch import Tensor, nn

from agents.networks.plain import ActorAndCritic, EachAgent
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.mapf.features import HEADING, NO_WAY, ONE, REGRETS
from taxi_il.domains.mapf.guidance import UNIT

_CHOICES, _INTO_A_WALL = 5, -30.0


def actor_and_critic(architecture: Any, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    sizes = architecture.width, architecture.depth
    return _Actor(*sizes, _CHOICES), _Critic(_Mlp(*sizes, 1), is_team=False)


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
        regrets = features[:, REGRETS : REGRETS + _CHOICES]
        return (super().forward(features) - regrets * (2 / UNIT)).masked_fill(regrets == NO_WAY, _INTO_A_WALL)


class _Critic(EachAgent):
    network: _Mlp

    def start_from(self, actor: _Actor) -> None:
        self.network.hidden.load_state_dict(actor.hidden.state_dict())
