"""The network for `dispatch` features. Each taxi chooses one of its stops, or a post at which to wait.

A table of weights by post and time of day stands for where people will call. It starts at zero, and only rewards fill
it, so the network belongs to its map and its day. It fits any number of taxis and seats.
"""

import torch
from torch import Tensor, nn

from agents.networks.actor_critic import Architecture
from agents.networks.plain import ActorAndCritic
from agents.taxi.posts import posts_of
from agents.taxi.stops import NEVER
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.features import dispatch as column
from taxi_il.domains.taxi.world.options import Options
from taxi_il.utils.hardware import is_on_host

_CHANNELS = 3
_KNOTS = (25, 7)
"""Of the table's fine and coarse parts, through the day. Coarse parts learn from more calls, and so sooner."""
_REACHES = (0.1, 0.4)
"""In mean distances: how far a weight spreads to the posts around it, in the fine and coarse parts."""


class _Map(nn.Module):
    """What the network knows of its task. None of it is stored."""

    to_posts: Tensor
    nearest_posts: Tensor
    between: Tensor
    only_post: Tensor
    """Logits that allow no post, and then each one alone."""
    spreads: Tensor
    knots: Tensor
    slopes: Tensor

    def __init__(self, options: Options) -> None:
        super().__init__()
        grid, posts = options.domain_map, posts_of(options.domain_map)
        distances = torch.from_numpy(grid.distances(posts)).float()
        self.day_length, self.scale = options.day_length, max(float(distances[:, posts].mean()), 1.0)
        between = distances[:, posts] / self.scale
        tables = {
            "to_posts": distances.T.contiguous() / self.scale,
            "between": between,
            "nearest_posts": distances.argmin(0),
            "only_post": NEVER * (1 - torch.eye(1 + len(posts))[:, 1:]),
            "spreads": torch.stack([nn.functional.normalize((-between / reach).exp(), dim=1) for reach in _REACHES]),
            "knots": torch.cat([torch.linspace(0, 1, count) for count in _KNOTS]),
            "slopes": torch.cat([torch.full((count,), count - 1.0) for count in _KNOTS]),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def time_of_day(self, clock: Tensor) -> Tensor:
        """[samples, knots]: the weights that interpolate between the knots on either side."""
        return (1 - (clock[:, None] / self.day_length - self.knots).abs() * self.slopes).relu()

    def lead_times(self, taxis: Tensor, delays: Tensor | float = 0) -> Tensor:
        """[samples, taxis, posts]: when each taxi could be there, its work done."""
        ways = nn.functional.embedding(taxis[..., column.FREE_ON].long(), self.to_posts)
        return ways.add_((taxis[..., column.FREE_IN] / self.scale + delays)[..., None])


class _Timetable(nn.Module):
    def __init__(self, layout: _Map) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(_CHANNELS, len(layout.knots), len(_REACHES) * len(layout.spreads[0])))

    def forward(self, layout: _Map, clock: Tensor) -> Tensor:
        """[channels, samples, posts]"""
        table = self.weights @ layout.spreads.transpose(1, 2).flatten(0, 1)
        return layout.time_of_day(clock) @ table


class DispatchActor(nn.Module):
    """Untrained, a taxi takes its nearest stop, but rather than go far for a caller it waits at the nearest post."""

    def __init__(self, options: Options, width: int, depth: int) -> None:
        super().__init__()
        self.map = _Map(options)
        self.timetable = _Timetable(self.map)
        layers = [layer for _ in range(depth - 1) for layer in (nn.Linear(width, width), nn.ReLU())]
        inputs = column.NUM_COLUMNS - column.IS_PICKUP + 1
        self.stop, self.score = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), *layers), nn.Linear(width, 1)
        self.situation, self.gates = nn.Linear(4, 12), nn.Linear(12, _CHANNELS + 1)
        for last in (self.score, self.gates):
            nn.init.zeros_(last.weight)
        self.gates.bias.data.copy_(torch.arange(1 + _CHANNELS) == 1)
        self.gates.weight.data[2:].normal_(0, 0.3)
        self.hold_steps = round(self.map.scale)
        """About the time to drive to a post."""

    def forward(self, features: Tensor) -> Tensor:
        """The logits of the stops, and then of the posts. The posts' add up to the chance of waiting at any."""
        taxis, stops = features[:, :, 0], features[:, :, 1:].flatten(0, 2)
        is_open, own = stops[:, column.IS_OPEN] > 0, taxis.flatten(0, 1)
        picks = _picks(is_open)
        for_stops = torch.zeros(len(stops), device=stops.device).index_put((picks,), self._stop_logits(stops[picks]))
        is_empty, held = own[:, column.IS_EMPTY] > 0, own[:, column.HELD_POST]
        is_free, for_posts = is_empty & (held == 0), self.map.only_post.index_select(0, (held * is_empty).long())
        picks = _picks(is_free)
        chosen = self._post_logits(taxis, picks).log_softmax(-1)
        for_posts = for_posts.index_put((picks,), chosen.where(is_free[picks, None], for_posts[picks]))
        logits = torch.cat([for_stops.masked_fill(~is_open, NEVER).view(len(own), -1), for_posts], -1)
        return logits.view(*features.shape[:2], -1)

    def hold(self, features: Tensor, last_features: Tensor, last_choices: Tensor) -> None:
        """Keep each taxi to its post, or if it was off to a pickup, to its nearest. It may still choose a stop."""
        nearest = self.map.nearest_posts[features[:, :, 0, column.CELL].long()]
        posts = torch.where(last_choices < column.NUM_STOPS, nearest, last_choices - column.NUM_STOPS)
        features[:, :, 0, column.HELD_POST] = (1 + posts) * last_features[:, :, 0, column.IS_EMPTY]

    def _stop_logits(self, stops: Tensor) -> Tensor:
        rows = stops.float()
        counts, lengths = rows[:, column.IS_PICKUP : column.DISTANCE].clamp(max=4), rows[:, column.DISTANCE :]
        distance, lead = lengths[:, 0], (rows[:, column.RIVAL_LEAD] - lengths[:, 0]).clamp(-4, 4)
        inputs = torch.cat([counts, 2 * lengths / self.map.scale, lead[:, None] / 2], -1)
        return 4 * (self.score(self.stop(inputs))[:, 0] + 0.5 - distance / self.map.scale)

    def _post_logits(self, taxis: Tensor, picks: Tensor) -> Tensor:
        """[picks, posts]. `picks` count the taxis through the batch."""
        fleets, numbers = taxis[picks // taxis.shape[1]], picks % taxis.shape[1]
        way = self.map.to_posts[taxis.flatten(0, 1)[picks, column.CELL].long()]
        # Of two taxis on one cell, the one with the lower number counts as nearer, or they would never part.
        order = torch.arange(taxis.shape[1], device=picks.device) - numbers[:, None]
        leads = self.map.lead_times(fleets, torch.where(order == 0, 3, 1e-3 * order))
        soonest = leads.amin(1).clamp_(max=2)
        nearby = (1 - leads).relu_().square_().sum(1)
        ahead = leads.sub_(way[:, None]).sign_().clamp_(max=0).sum(1).clamp_(min=-4)
        situation = torch.stack([2 * way - 2, 2 * soonest - 1, ahead + 2, 2 * nearby - 1]).flatten(1)
        # Features first, since a product with so few of them is several times as slow the other way round.
        hidden = torch.addmm(self.situation.bias[:, None], self.situation.weight, situation).relu_()
        gates = torch.addmm(self.gates.bias[:, None], self.gates.weight, hidden).view(1 + _CHANNELS, *way.shape)
        timetable = self.timetable(self.map, fleets[:, 0, column.CLOCK])
        return 2 * (timetable * gates[1:]).sum(0) + gates[0] - way / 2


class DispatchCritic(nn.Module):
    """Values the team's state by the waiting that is under way, and by how well the taxis cover each post."""

    def __init__(self, options: Options, width: int) -> None:
        super().__init__()
        self.map = _Map(options)
        self.timetable = _Timetable(self.map)
        self.value = nn.Sequential(
            nn.Linear(len(self.map.knots) + 4 + _CHANNELS, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        taxis, layout = features[:, :, 0], self.map
        own, leads = taxis[:, 0].float(), layout.lead_times(taxis)
        held = taxis[..., column.HELD_POST].long()
        heading = torch.where(held[..., None] > 0, layout.between[held - 1] + 0.2, leads).amin(1)
        cover = torch.stack([leads.amin(1), (1 - leads).relu_().square_().sum(1), heading]) - 0.5
        covered = (self.timetable(layout, own[:, column.CLOCK]) * cover).mean(-1).T * 4
        under_way = own[:, column.TOTAL_LEAD] / layout.scale
        fleet = [taxis[..., column.FREE_IN].float().mean(1) / layout.scale, taxis[..., column.IS_ALIVE].float().mean(1)]
        counts = torch.stack([under_way.log1p(), own[:, column.NUM_WAITING].log1p(), *fleet], -1)
        learned = self.value(torch.cat([layout.time_of_day(own[:, column.CLOCK]), counts, covered], -1))[:, 0]
        # Each taxi is paid its share of the cost.
        value = (learned + covered.sum(-1) - under_way) * layout.scale / taxis.shape[1]
        return value[:, None].expand(features.shape[:2])


def _picks(flags: Tensor) -> Tensor:
    """Where to compute. Few flags are set, but only on a CPU do shapes that depend on the data pay."""
    if is_on_host(flags):
        return flags.nonzero()[:, 0]
    return torch.arange(len(flags), device=flags.device)


def build(architecture: Architecture, domain: TaxiDomain, preprocess: Preprocessor) -> ActorAndCritic:
    options = domain.task.options
    return DispatchActor(options, architecture.width, architecture.depth), DispatchCritic(options, architecture.width)
