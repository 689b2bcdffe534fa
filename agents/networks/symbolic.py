"""The network for `symbolic` features, which learns the way to a stop as well as the order."""

import torch
from torch import Tensor, nn

from agents.networks.stops import NEVER, StopGraph
from taxi_il.features.symbolic import OFFSET, ONWARD_CELL, PRESENT, STOP_CELL, TAXI_CELL

_SCALE = 4.0
"""Scores are in steps; this brings the layers' outputs to that size."""


class SymbolicRater(nn.Module):
    """Scores each action as a way towards each stop."""

    def __init__(self, vocabulary_size: int, num_actions: int, width: int, depth: int) -> None:
        super().__init__()
        order_width = max(width // 2, 1)
        self.way_words = nn.Parameter(0.3 * torch.randn(vocabulary_size, width))
        self.order_words = nn.Parameter(0.3 * torch.randn(vocabulary_size, order_width))
        self.way = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, num_actions))
        self.graph = StopGraph(order_width, depth)
        self.order = nn.Linear(order_width, 1)
        nn.init.zeros_(self.order.weight)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        columns = features.permute(2, 0, 1)
        present = columns[PRESENT, ..., None].float()
        way = self.way(_embed(self.way_words, [columns[TAXI_CELL], columns[OFFSET], *columns[STOP_CELL:]]))
        stops = self.graph(_embed(self.order_words, list(columns[ONWARD_CELL:])), present)
        scores = _SCALE * (way + self.order(stops)) + NEVER * (1 - present)
        return scores, (stops * present).sum(1) / 4, torch.full_like(present[:, 0], _SCALE)


class SymbolicActor(nn.Module):
    def __init__(self, rater: SymbolicRater) -> None:
        super().__init__()
        self.rater = rater

    def forward(self, features: Tensor) -> Tensor:
        return self.rater(features)[0].amax(1)


def _embed(table: Tensor, columns: list[Tensor]) -> Tensor:
    """The sum of the columns' embeddings. On a CPU, `index_select` has a much faster backward than `nn.Embedding`."""
    words = torch.stack(columns)
    return table.index_select(0, words.flatten()).view(*words.shape, -1).sum(0)
