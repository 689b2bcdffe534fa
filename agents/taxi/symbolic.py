"""The network for `symbolic` features, which learns the way to a stop as well as the order."""

import torch
from torch import Tensor, nn

from agents.networks.actor_critic import Architecture
from agents.networks.plain import ActorAndCritic
from agents.taxi.stops import NEVER, StopCritic, StopGraph
from agents.taxi.symbolic_single import ORDER_GAIN, SCALE, SingleObservationActor
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.taxi.features.symbolic import (
    OFFSET,
    ONWARD_CELL,
    PRESENT,
    STOP_CELL,
    STOP_COL,
    STOP_ROW,
    TAXI_CELL,
)


class SymbolicRater(nn.Module):
    """Scores each action as a way towards each stop."""

    def __init__(self, vocabulary_size: int, num_actions: int, width: int, depth: int) -> None:
        super().__init__()
        order_width = max(width // 2, 1)
        self.way_words = nn.Parameter(0.3 * torch.randn(vocabulary_size, width))
        self.order_words = nn.Parameter(0.1 * torch.randn(vocabulary_size, order_width))
        self.way = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, num_actions))
        self.graph = StopGraph(order_width, depth)
        self.order = nn.Linear(order_width, 1)
        nn.init.zeros_(self.order.weight)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        columns = features.permute(2, 1, 0).contiguous()
        present = columns[PRESENT, ..., None].float()
        way = self.way(_embed(self.way_words, [columns[TAXI_CELL], columns[OFFSET], *columns[STOP_CELL:]]))
        places = torch.stack([columns[STOP_ROW], columns[STOP_COL]], -1) / SCALE
        offsets = places[:, None] - places
        links = torch.cat([offsets, offsets.abs()], -1)
        stops, summary = self.graph(_embed(self.order_words, list(columns[ONWARD_CELL:])), present, links)
        scores = SCALE * (way + ORDER_GAIN * self.order(stops)) + NEVER * (1 - present)
        return scores, summary, torch.full_like(present[0], SCALE)


class SymbolicActor(nn.Module):
    def __init__(self, rater: SymbolicRater) -> None:
        super().__init__()
        self.rater = rater
        self._single: tuple[int, SingleObservationActor] | None = None

    def forward(self, features: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() or torch.compiler.is_compiling()) and len(features) == 1 and features.is_cpu:
            rows = features.numpy()[0]
            if len(rows := rows[rows[:, PRESENT] > 0]):
                return torch.from_numpy(self._single_observation_actor().logits(rows)[None])
        return self.rater(features)[0].amax(0)

    def _single_observation_actor(self) -> SingleObservationActor:
        # An optimiser or a deep copy gives the weights new memory.
        address = self.rater.way_words.data_ptr()
        if self._single is None or self._single[0] != address:
            self._single = address, SingleObservationActor(self.rater)
        return self._single[1]


class SymbolicCritic(StopCritic):
    def start_from(self, actor: SymbolicActor) -> None:
        """The actor already knows the map."""
        self.rater.load_state_dict(actor.rater.state_dict())


def build(architecture: Architecture, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    sizes = preprocess.layout.size, domain.codec.action_space.size, architecture.width, architecture.depth
    actor, critic = SymbolicRater(*sizes), SymbolicRater(*sizes)
    return SymbolicActor(actor), SymbolicCritic(critic, critic.order.in_features)


def _embed(table: Tensor, columns: list[Tensor]) -> Tensor:
    """The sum of the columns' embeddings. On a CPU, `index_select` has a much faster backward than `nn.Embedding`."""
    first, *others = (table.index_select(0, column.flatten().long()) for column in columns)
    for rows in others:
        first += rows
    return first.view(*columns[0].shape, -1)
