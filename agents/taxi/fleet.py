"""The network for `fleet` features, which decides for all taxis at once who serves whom.

It has a token for each taxi and stop. In each round a token hears from its own taxi's other stops, from the tokens
that other taxis have for the same passenger, and from the whole fleet. The weights fit any map, fleet and number of
passengers. Tensors are [stops, worlds, taxis, ...], since pooling over a leading axis is much faster on a CPU.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from agents.networks.actor_critic import Architecture
from agents.networks.fused.messages import L2_EPSILON, USUAL_NODES, Graph
from agents.networks.plain import ActorAndCritic
from agents.taxi.stops import NEVER, messages_among_stops
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.taxi.features import routes as column
from taxi_il.domains.taxi.features.fleet import PASSENGER
from taxi_il.domains.taxi.features.routes import NUM_LINKS, RoutesLayout
from taxi_il.utils.hardware import is_on_host

_GROUP_TOKENS = 3000
"""Fewer tokens than this do not repay the overhead of a pass of their own."""


class Tokens(NamedTuple):
    vectors: Tensor
    present: Tensor
    rows: Tensor
    """Their features, as floats."""
    scale: Tensor
    """[worlds, taxis, 1]: the map's mean distance, in which lengths are measured."""


class _Round(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        size = max(width // 3, 1)
        self.send, self.receive, self.bid = (nn.Linear(width, size) for _ in range(3))
        self.link = nn.Linear(NUM_LINKS, size, bias=False)
        self.hear = nn.Linear(width + 3 * size, width)
        self.hear_fleet = nn.Linear(2 * size, width, bias=False)
        self.update = nn.Linear(width, width)

    def forward(self, tokens: Tensor, graph: Graph, rivals: Tensor) -> Tensor:
        """`tokens` is [stops * worlds * taxis, width]. `rivals` flags, in each world, the pairs with one passenger."""
        size, stops, worlds = self.link.out_features, graph.present.shape[0], rivals.shape[0]
        heard = messages_among_stops(tokens, graph, self.send, self.receive, self.link)
        bids = self.bid(tokens).relu_()
        squares = (bids * bids * graph.present.view(-1, 1)).view(stops, worlds, -1, size)
        best_rival = (rivals @ squares.transpose(0, 1).flatten(1, 2)).add_(L2_EPSILON).sqrt_()
        best_rival = best_rival.view(worlds, stops, -1).transpose(0, 1).reshape(-1, size)
        each_taxi = squares.sum(0).add_(L2_EPSILON).sqrt_()
        fleet = self.hear_fleet(torch.cat([each_taxi, each_taxi.mean(1, keepdim=True).expand_as(each_taxi)], -1))
        of_own, of_heard, of_rival = self.hear.weight.T.split([tokens.shape[1], 2 * size, size])
        hidden = (fleet + self.hear.bias).flatten(0, 1).repeat(stops, 1)
        hidden = hidden.addmm_(tokens, of_own).addmm_(heard.T, of_heard).addmm_(best_rival, of_rival)
        return (tokens + self.update.bias).addmm_(hidden.relu_(), self.update.weight.T)


class FleetEncoder(nn.Module):
    def __init__(self, layout: RoutesLayout, width: int, depth: int) -> None:
        super().__init__()
        self.first_link = column.FIRST_ACTION + layout.num_actions
        inputs = column.FIRST_ACTION - column.PRESENT + 2
        self.embed = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(True), nn.Linear(width, width))
        self.rounds = nn.ModuleList(_Round(width) for _ in range(depth))

    def forward(self, features: Tensor, stops: int) -> Tokens:
        """Reads each taxi's first `stops` rows."""
        by_stop = features[:, :, :stops].permute(2, 0, 1, 3)
        rows = by_stop[..., : column.FIRST_ACTION].float().contiguous()
        scale, present = rows[0, ..., column.MEAN_DISTANCE, None], rows[..., column.PRESENT, None]
        lengths = torch.cat([rows[..., column.DISTANCE, None], rows[..., column.ONWARD_LEG :]], -1) / scale
        # A stop takes a step, which counts for more on a small map.
        inputs = [rows[..., column.PRESENT : column.ONWARD_LEG], 2 * lengths, (4 / scale).expand_as(present)]

        links = by_stop[..., self.first_link : self.first_link + NUM_LINKS * stops].flatten(1, 2)
        links = links.unflatten(-1, (stops, NUM_LINKS)).permute(2, 0, 3, 1).contiguous()
        graph = Graph((links * (2 / scale.flatten())).sub_(2), present.reshape(stops, -1).contiguous())

        passengers = by_stop[..., PASSENGER].transpose(0, 1).flatten(1)
        rivals = (passengers[:, :, None] == passengers.masked_fill(passengers == 0, -1)[:, None]).float()
        rivals *= 1 - torch.eye(rivals.shape[1], device=rows.device)

        vectors = self.embed(torch.cat(inputs, -1).flatten(0, 2))
        for compare in self.rounds:
            vectors = compare(vectors, graph, rivals)
        return Tokens(vectors.unflatten(0, rows.shape[:3]), present, rows, scale)


class FleetActor(nn.Module):
    """Scores each stop as minus the way there, plus what it learns. Untrained, it takes the nearest."""

    def __init__(self, layout: RoutesLayout, width: int, depth: int) -> None:
        super().__init__()
        self.encoder, self.score = FleetEncoder(layout, width, depth), nn.Linear(width, 1)
        nn.init.zeros_(self.score.weight)
        self.out_of_range_cost = nn.Parameter(torch.tensor(5.0))

    def forward(self, features: Tensor) -> Tensor:
        logits = _by_size(self._logits, features)
        return logits.masked_fill(features[..., column.IS_OPEN] == 0, NEVER)

    def _logits(self, features: Tensor, stops: int) -> Tensor:
        vectors, _, rows, scale = self.encoder(features, stops)
        # A station is no end in itself, so the way there includes refuelling and driving on to a stop.
        way = rows[..., column.DISTANCE] + rows[..., column.IS_STATION] * (1 + rows[..., column.ONWARD_LEG])
        merit = self.score(vectors)[..., 0] - self.out_of_range_cost * (1 - rows[..., column.IS_SAFE])
        logits = 4 * (merit - way / scale[..., 0])
        return nn.functional.pad(logits.permute(1, 2, 0), (0, features.shape[2] - stops))


class FleetCritic(nn.Module):
    """Values the team's state, in steps."""

    def __init__(self, layout: RoutesLayout, width: int, depth: int) -> None:
        super().__init__()
        self.encoder = FleetEncoder(layout, width, depth)
        self.each_stop = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(True))
        self.each_taxi = nn.Sequential(nn.Linear(width, width), nn.ReLU(True))
        self.team = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(True), nn.Linear(width, 1))

    def forward(self, features: Tensor) -> Tensor:
        return _by_size(self._value, features).expand(features.shape[:2])

    def start_from(self, actor: FleetActor) -> None:
        """The actor has already learned who will serve whom."""
        self.encoder.load_state_dict(actor.encoder.state_dict())

    def _value(self, features: Tensor, stops: int) -> Tensor:
        vectors, present, _, scale = self.encoder(features, stops)
        taxis = self.each_taxi((self.each_stop(vectors) * present).sum(0) / USUAL_NODES)
        return scale[:, 0] * self.team(torch.cat([taxis.mean(1), taxis.amax(1)], -1))


def _by_size(read: Callable[[Tensor, int], Tensor], features: Tensor) -> Tensor:
    """Most rows are empty late in an episode. On a CPU, worlds are read in groups, each as far as its rows are used."""
    worlds, taxis, stops, _ = features.shape
    if not is_on_host(features):
        return read(features, stops)
    used, order = features[..., column.PRESENT].sum(-1).amax(-1).clamp(min=1).sort()
    groups = max(1, min(worlds, int(used.sum()) * taxis // _GROUP_TOKENS))
    parts = zip(order.tensor_split(groups), used.tensor_split(groups), strict=True)
    return torch.cat([read(features[picks], int(sizes[-1])) for picks, sizes in parts])[order.argsort()]


def build(architecture: Architecture, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    sizes = preprocess.layout, architecture.width, architecture.depth
    return FleetActor(*sizes), FleetCritic(*sizes)
