"""The plain networks: an MLP for rows of numbers, and a CNN for planes."""

import math
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn

from agents.networks.fused.sparse_linear import SparseLinear
from agents.networks.fused.tanh import Tanh
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor

ActorAndCritic = tuple[nn.Module, nn.Module]


def mlp_pair(architecture: Any, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    inputs, sizes = preprocess.shape[0], (architecture.width, architecture.depth)
    actor_gain, critic_gain = (0.01, 1.0) if architecture.orthogonal_init else (None, None)
    actor = mlp(inputs, domain.codec.action_space.size, *sizes, actor_gain)
    return actor, EachAgent(mlp(inputs + domain.traits.state_size, 1, *sizes, critic_gain), domain.traits.shares_reward)


def cnn_pair(architecture: Any, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    sizes = architecture.width, architecture.depth
    actor = Cnn(preprocess.shape, domain.codec.action_space.size, *sizes)
    return actor, EachAgent(Cnn(preprocess.shape, 1, *sizes), domain.traits.shares_reward)


def mlp(inputs: int, outputs: int, width: int, depth: int, final_gain: float | None) -> nn.Sequential:
    """With a `final_gain`, weights start orthogonal. A small one makes the first policy nearly uniform."""
    layers = [SparseLinear(inputs, width), *(nn.Linear(width, size) for size in [*[width] * (depth - 1), outputs])]
    if final_gain is not None:
        for layer in layers:
            nn.init.orthogonal_(layer.weight, final_gain if layer is layers[-1] else math.sqrt(2))
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*(module for layer in layers[:-1] for module in (layer, Tanh())), layers[-1])


class Cnn(nn.Sequential):
    """For planes of bytes."""

    def __init__(self, shape: tuple[int, ...], outputs: int, width: int, depth: int) -> None:
        planes, height, breadth = shape
        channels = max(width // 8, 4)
        # Kernel and stride match, so that every cell keeps weights of its own at a quarter of the cost.
        convolution = nn.Conv2d(planes, channels, kernel_size=2, stride=2, padding=1)
        inputs = channels * (height // 2 + 1) * (breadth // 2 + 1)
        hidden = [
            module for index in range(depth) for module in (nn.Linear(width if index else inputs, width), nn.ReLU())
        ]
        head = nn.Sequential(nn.ReLU(), nn.Flatten(), *hidden, nn.Linear(width, outputs))
        super().__init__(OrderedDict(scale=_FromBytes(), convolution=convolution, head=head))


class _FromBytes(nn.Module):
    def forward(self, planes: Tensor) -> Tensor:
        return planes / 255


class EachAgent(nn.Module):
    """A critic that values each agent from its own features; for a team, by the mean of those values."""

    def __init__(self, network: nn.Module, is_team: bool) -> None:
        super().__init__()
        self.network, self.is_team = network, is_team

    def forward(self, features: Tensor, state: Tensor | None = None) -> Tensor:
        values = self.network(self.rows(features, state)).view(features.shape[:2])
        return team_mean(values) if self.is_team else values

    def rows(self, features: Tensor, state: Tensor | None = None) -> Tensor:
        """The network's input: a row for each agent of each sample."""
        return (features if state is None else torch.cat([features, state], -1)).flatten(0, 1)


def team_mean(values: Tensor) -> Tensor:
    return values.mean(1, keepdim=True).expand_as(values)
