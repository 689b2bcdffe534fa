"""What the taxi's networks share.

`symbolic` and `routes` both rate a stop as `-(the way there) + (how good it is to serve it next)`. The second term
compares the stops with one another and does not see where the taxi is, just as the true cost to go does not. So a
greedy taxi does not change its mind on the way, and one lesson about the order holds for every cell that it might
stand on.

Tensors here are [stops, samples, ...]: pooling over a leading axis is much faster on a CPU.
"""

from typing import cast

import torch
from torch import Tensor, nn

from agents.networks.fused.messages import USUAL_NODES, Graph, pooled_messages
from taxi_il.domains.taxi.features.routes import NUM_LINKS

NEVER = -1e4
"""A score that no softmax picks. Finite, so that a taxi with nothing to do still has a distribution."""


class StopGraph(nn.Module):
    """Rounds of message passing among any number of stops."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(_Round(width) for _ in range(depth))

    def forward(self, stops: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """From [stops * samples, width] to the stops, [stops, samples, width], and a summary for each sample."""
        for compare in self.rounds:
            stops = compare(stops, graph)
        stops = stops.view(*graph.present.shape, stops.shape[1])
        return stops, (stops * (graph.present[..., None] / USUAL_NODES)).sum(0)


class _Round(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        messages = max(width // 2, 1)
        self.sender, self.receiver = nn.Linear(width, messages, bias=False), nn.Linear(width, messages)
        self.link = nn.Linear(NUM_LINKS, messages, bias=False)
        self.update = nn.Sequential(nn.Linear(width + 2 * messages, width), nn.ReLU(True), nn.Linear(width, width))

    def forward(self, stops: Tensor, graph: Graph) -> Tensor:
        heard = messages_among_stops(stops, graph, self.sender, self.receiver, self.link)
        first, _, second = cast(list[nn.Linear], self.update)
        of_own, of_heard = first.weight.T.split([stops.shape[1], len(heard)])
        return stops + second(torch.addmm(first.bias, stops, of_own).addmm_(heard.T, of_heard).relu_())


def messages_among_stops(
    stops: Tensor, graph: Graph, sender: nn.Linear, receiver: nn.Linear, link: nn.Linear
) -> Tensor:
    """From [stops * samples, width] to what each stop hears, [2 * channels, stops * samples]."""
    channels, weights = link.out_features, torch.cat([sender.weight, receiver.weight])
    biases = torch.cat([weights.new_zeros(channels) if sender.bias is None else sender.bias, receiver.bias])
    ends = torch.addmm(biases[:, None], weights, stops.T).view(2, channels, *graph.present.shape)
    return pooled_messages(ends, link.weight, graph).view(2 * channels, -1)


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
