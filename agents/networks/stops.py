"""What the `symbolic` and `routes` networks share.

Both rate a stop as `-(the way there) + (how good it is to serve it next)`. The second term compares the stops with
one another and does not see where the taxi is, just as the true cost to go does not. So a greedy taxi does not change
its mind on the way, and one lesson about the order holds for every cell that the taxi might stand on.
"""

import torch
from torch import Tensor, nn

NEVER = -1e4
"""A score that no softmax picks. Finite, so that a taxi with nothing to do still has a distribution."""


class StopGraph(nn.Module):
    """Rounds of message passing among any number of stops."""

    def __init__(self, width: int, depth: int, num_links: int = 0) -> None:
        super().__init__()
        messages = max(width // 2, 1)
        self.ends = nn.ModuleList(nn.Linear(width, 2 * messages) for _ in range(depth))
        self.links = nn.ModuleList(nn.Linear(num_links, messages, bias=False) for _ in range(depth if num_links else 0))
        self.updates = nn.ModuleList(
            nn.Sequential(nn.Linear(width + 2 * messages, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(depth)
        )

    def forward(self, stops: Tensor, present: Tensor, links: Tensor | None = None) -> Tensor:
        """`stops` is [samples, stops, width], `present` [samples, stops, 1], `links` [samples, stops, stops, links]."""
        # Adding NEVER before the ReLU silences absent stops, and each stop's message to itself.
        silence = NEVER * ((1 - present)[:, None] + torch.eye(stops.shape[1], device=stops.device)[..., None])
        for index, (ends, update) in enumerate(zip(self.ends, self.updates, strict=True)):
            receiver, sender = ends(stops).chunk(2, -1)
            pairs = (
                silence + sender[:, None]
                if links is None
                else self.links[index](links).add_(silence).add_(sender[:, None])
            )
            messages = pairs.add_(receiver[:, :, None]).relu_()
            stops = stops + update(torch.cat([stops, messages.sum(2) / 4, messages.amax(2)], -1))
        return stops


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
        best = scores.logsumexp(1)[:, :1]
        best = best * (best > NEVER / 2)
        pooled = self.each_taxi(torch.cat([summary, best / scale], -1)).view(samples, taxis, -1).mean(1)
        value = best.view(samples, taxis).mean(1, keepdim=True) + scale.view(samples, taxis)[:, :1] * self.team(pooled)
        return value.expand(samples, taxis)
