"""The network for `symbolic` features, which learns the way to a stop as well as the order."""

import torch
from torch import Tensor, nn

from agents.networks.actor_critic import Architecture
from agents.networks.fused.embedding import embedding_sum
from agents.networks.fused.messages import Graph
from agents.networks.plain import ActorAndCritic
from agents.taxi.stops import NEVER, StopCritic, StopGraph
from agents.taxi.symbolic_single import ORDER_GAIN, SCALE, SingleObservationActor
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.taxi.features.symbolic import (
    ONWARD_CELL,
    PRESENT,
    STOP_CELL,
    STOP_COL,
    STOP_ROW,
    TAXI_CELL,
)
from taxi_il.utils.hardware import is_on_host


class SymbolicRater(nn.Module):
    """Scores each action as a way towards each stop."""

    def __init__(self, vocabulary_size: int, num_actions: int, width: int, depth: int) -> None:
        super().__init__()
        order_width = max(width // 2, 1)
        self.way_words = nn.Parameter(0.3 * torch.randn(vocabulary_size, width))
        self.order_words = nn.Parameter(0.1 * torch.randn(vocabulary_size, order_width))
        self.way = nn.Sequential(nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True), nn.Linear(width, num_actions))
        self.graph = StopGraph(order_width, depth)
        self.order = nn.Linear(order_width, 1)
        nn.init.zeros_(self.order.weight)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        by_stop = features.transpose(0, 1)
        words = by_stop.flatten(0, 1)
        way_words = torch.cat([words[:, TAXI_CELL:ONWARD_CELL], words[:, STOP_CELL:]], 1)
        way = self.way(embedding_sum(self.way_words, way_words)).unflatten(0, by_stop.shape[:2])
        numbers = features[..., PRESENT : STOP_COL + 1].permute(1, 2, 0).contiguous().float()
        present, places = numbers[:, PRESENT], numbers[:, STOP_ROW:] / SCALE
        offsets = places[:, None] - places
        graph = Graph(torch.cat([offsets, offsets.abs()], 2), present)
        stops, summary = self.graph(embedding_sum(self.order_words, words[:, ONWARD_CELL:]), graph)
        scores = SCALE * way.add(self.order(stops), alpha=ORDER_GAIN) + (NEVER * (1 - present))[..., None]
        return scores, summary, summary.new_full((summary.shape[0], 1), SCALE)


class SymbolicActor(nn.Module):
    def __init__(self, rater: SymbolicRater) -> None:
        super().__init__()
        self.rater = rater
        self._single: tuple[int, SingleObservationActor] | None = None

    def forward(self, features: Tensor) -> Tensor:
        if is_on_host(features) and not torch.is_grad_enabled() and len(features) == 1:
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
