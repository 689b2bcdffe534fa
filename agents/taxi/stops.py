"""What the taxi's networks share.

`symbolic` and `routes` both rate a stop as `-(the way there) + (how good it is to serve it next)`. The second term
compares the stops with one another and does not see where the taxi is, just as the true cost to go does not. So a
greedy taxi does not change its mind on the way, and one lesson about the order holds for every cell that it might
stand on.

Tensors here are [stops, samples, ...]: pooling over a leading axis is much faster on a CPU.
"""

import torch
from torch import Tensor, nn

from taxi_il.domains.taxi.features.routes import NUM_LINKS

NEVER = -1e4
"""A score that no softmax picks. Finite, so that a taxi with nothing to do still has a distribution."""
USUAL_STOPS = 4
"""Sums over stops are divided by this, to keep them near the size of one term."""
L2_EPSILON = 1e-4
"""Keeps the gradient of a norm finite where all messages are zero."""


class StopGraph(nn.Module):
    """Rounds of message passing among any number of stops."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(_Round(width) for _ in range(depth))

    def forward(self, stops: Tensor, present: Tensor, links: Tensor) -> tuple[Tensor, Tensor]:
        """`links` is [senders, receivers, samples, NUM_LINKS]. Returns the stops, and a summary for each sample."""
        is_silent = (1 - present)[:, None] + torch.eye(len(stops), device=stops.device)[..., None, None]
        links = torch.cat([links, is_silent], -1)
        for compare in self.rounds:
            stops = compare(stops, links)
        return stops, (stops * present).sum(0) / USUAL_STOPS


class _Round(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        messages = max(width // 2, 1)
        self.sender, self.receiver = nn.Linear(width, messages, bias=False), nn.Linear(width, messages)
        self.link = nn.Linear(NUM_LINKS, messages, bias=False)
        self.update = nn.Sequential(nn.Linear(width + 2 * messages, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, stops: Tensor, links: Tensor) -> Tensor:
        received = self.receiver(stops)
        messages = messages_among_stops(self.sender(stops), received, links, self.link.weight)
        largest = l2_pool(messages)
        return stops + self.update(torch.cat([stops, messages.sum(0) / USUAL_STOPS, largest], -1))


def messages_among_stops(sent: Tensor, received: Tensor, links: Tensor, link_weights: Tensor) -> Tensor:
    """[senders, receivers, ...]. The last of the `links` flags the pairs that are silent."""
    # A weight of NEVER on that link mutes absent stops, and each stop's message to itself, at the ReLU.
    weights = nn.functional.pad(link_weights, (0, 1), value=NEVER)
    return (links @ weights.T + received).add_(sent[:, None]).relu_()


def l2_pool(messages: Tensor) -> Tensor:
    """The Euclidean norm over senders acts much like max pooling, with a far cheaper gradient."""
    return ((messages * messages).sum(0) + L2_EPSILON).sqrt()


class StopCritic(nn.Module):
    """Values a state by its best stop, corrected by a summary of all stops as all taxis see them.

    `rater` returns each stop's score in steps, a summary of the stops, and the size of the map in steps.
    """

    def __init__(self, rater: nn.Module, width: int) -> None:
        super().__init__()
        self.rater = rater
        self.each_taxi = nn.Sequential(nn.Linear(width + 1, width), nn.ReLU())
        self.team = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, features: Tensor) -> Tensor:
        samples, taxis = features.shape[:2]
        scores, summary, scale = self.rater(features.flatten(0, 1))
        best = scores[..., :1].logsumexp(0)
        best = best * (best > NEVER / 2)
        pooled = self.each_taxi(torch.cat([summary, best / scale], -1)).view(samples, taxis, -1).mean(1)
        value = best.view(samples, taxis).mean(1, keepdim=True) + scale.view(samples, taxis)[:, :1] * self.team(pooled)
        return value.expand(samples, taxis)
