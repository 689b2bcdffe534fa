"""The network for `pixels` features: images of bytes, [height, width, channels], of any size."""

from typing import Any

import torch
from torch import Tensor, nn

from agents.networks.plain import ActorAndCritic, EachAgent
from agents.networks.shrinking import Shrink
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor

_PATCH, _FILTERS = 4, 16
_MOST_PATCHES = 200
"""A larger image is halved in size until it has no more, so that the cost of a step hardly depends on it."""


def actor_and_critic(architecture: Any, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    sizes = architecture.width, architecture.depth
    actor = PixelNetwork(preprocess.shape, domain.codec.action_space.size, *sizes)
    return actor, _Critic(PixelNetwork(preprocess.shape, 1, *sizes), domain.traits.shares_reward)


class PixelNetwork(nn.Sequential):
    """Two convolutions describe each patch of the image in a few numbers, and an MLP reads them all."""

    def __init__(self, shape: tuple[int, ...], outputs: int, width: int, depth: int) -> None:
        height, breadth, colours = shape
        factor = 1
        while _num_patches(height // factor, breadth // factor) > _MOST_PATCHES and 2 * factor <= min(height, breadth):
            factor *= 2
        channels = max(width // 32, 4)
        inputs = channels * (_num_patches(height // factor, breadth // factor) + 1)
        hidden = [
            module for index in range(depth) for module in (nn.Linear(width if index else inputs, width), nn.ReLU())
        ]
        super().__init__(
            Shrink(factor, _PATCH),
            nn.Conv2d(colours, _FILTERS, kernel_size=_PATCH, stride=_PATCH),
            nn.ReLU(inplace=True),
            nn.Conv2d(_FILTERS, channels, kernel_size=1),
            _MeanAndDeviations(),
            *hidden,
            nn.Linear(width, outputs),
        )


class _MeanAndDeviations(nn.Module):
    """Gives what all patches have in common only once, or the background would drown the few that matter."""

    def forward(self, planes: Tensor) -> Tensor:
        mean = planes.mean((2, 3), keepdim=True)
        return torch.cat([mean.flatten(1), (planes - mean).flatten(1)], 1)


class _Critic(EachAgent):
    network: PixelNetwork

    def start_from(self, actor: PixelNetwork) -> None:
        """The actor has already learned to see."""
        for own, learned in list(zip(self.network, actor, strict=True))[:-1]:
            own.load_state_dict(learned.state_dict())


def _num_patches(height: int, breadth: int) -> int:
    return -(-height // _PATCH) * -(-breadth // _PATCH)
