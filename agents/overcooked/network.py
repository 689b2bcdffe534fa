"""The network for `kitchen` features."""

from typing import Any

from torch import Tensor, nn

from agents.networks.plain import ActorAndCritic
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor


def actor_and_critic(architecture: Any, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    sizes = preprocess.shape[0], architecture.width, architecture.depth
    return _Mlp(*sizes, domain.codec.action_space.size), _TeamCritic(*sizes, 1)


class _Mlp(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int, outputs: int) -> None:
        super().__init__()
        layers = [nn.Linear(width if index else inputs, width) for index in range(depth)]
        self.hidden = nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU(inplace=True))))
        self.head = nn.Linear(width, outputs)
        for layer in layers:
            # Few of the features are on at a time, so the first layer needs larger weights than is usual.
            nn.init.normal_(layer.weight, std=0.2 if layer is layers[0] else (2 / width) ** 0.5)
        nn.init.orthogonal_(self.head.weight, 0.01)
        nn.init.zeros_(self.head.bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.hidden(features.float()))


class _TeamCritic(_Mlp):
    """Every cook sees the whole kitchen, so the first one's features are enough to value it for all."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features[:, 0]).expand(features.shape[:2])

    def start_from(self, actor: _Mlp) -> None:
        self.hidden.load_state_dict(actor.hidden.state_dict())
