"""The network for `fuel` features, which are those of `routes`, read so that a taxi with a tank keeps to its plan.

The `routes` network shows the fuel to its graph, so every score shifts as the taxi drives, and now and then it turns
back to the station that it has just left, for ever. Here the graph sees nothing that depends on the taxi's position. It
gives each stop a curve of what it costs to leave there short of fuel. A station has no score of its own: it is worth
the best stop that a full tank can go on to, so going back to it never looks better than having left it.
"""

import torch
from torch import Tensor, nn

from agents.networks.actor_critic import Architecture
from agents.networks.plain import ActorAndCritic
from agents.taxi.routes import RoutesActor, RoutesRater
from agents.taxi.stops import NEVER, StopCritic
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.features import routes as column
from taxi_il.domains.taxi.features.routes import NUM_LINKS, RoutesLayout
from taxi_il.utils.hardware import CPU

_NUM_THRESHOLDS = 6
"""A curve rises in steps, one wherever a plan stops being within range."""


class FuelRater(RoutesRater):
    """Tensors here are [samples, ..., stops]. The stops are the passengers', and then the stations."""

    def __init__(self, layout: RoutesLayout, num_passengers: int, width: int, depth: int) -> None:
        super().__init__(layout, width, depth)
        self._num_passengers = num_passengers
        self.curve = nn.Linear(width, 2 * _NUM_THRESHOLDS)
        """The fuel at each threshold, and the cost of having less. Both are in the map's mean distance."""
        nn.init.zeros_(self.curve.weight)
        self.curve.bias.data = torch.cat([torch.linspace(0.5, 4, _NUM_THRESHOLDS), -2 * torch.ones(_NUM_THRESHOLDS)])
        self.log_steepness = nn.Parameter(torch.zeros(_NUM_THRESHOLDS))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = features[:, : self.layout.num_stops].float()
        stations, scale = rows[:, self._num_passengers :], rows[:, :1, column.MEAN_DISTANCE]
        order, curves, summary = self.reuse(self._compare, self._without_the_taxi(rows))

        # [samples, origins, stops]: the first origin is the taxi, and the others are the stations, with a full tank.
        from_stations = stations[..., self.first_link :: NUM_LINKS]
        refuelled = stations[..., column.FUEL_ON_LEAVING, None] - from_stations - 1
        distances = torch.cat([rows[:, None, :, column.DISTANCE], from_stations], 1)
        fuel = torch.cat([rows[:, None, :, column.FUEL_ON_LEAVING], refuelled], 1)
        is_safe = torch.cat([rows[:, None, :, column.IS_SAFE], refuelled > rows[:, None, :, column.TO_STATION]], 1)
        ways = -distances - scale[..., None] * self.out_of_range_cost * (1 - is_safe)

        thresholds, costs = (scale[..., None] * curves)[:, None].chunk(2, -1)
        is_short = torch.sigmoid((thresholds - fuel[..., None]) * self.log_steepness.exp())
        closed = NEVER * (1 - rows[..., column.IS_OPEN])
        scores = ways + (scale * order + closed)[:, None] - (is_short * costs).sum(-1)

        first = self._num_passengers
        after_refuelling = scores[:, 1:, :first].amax(-1) + NEVER * (1 - stations[..., column.PRESENT]) - 1
        for _ in range(stations.shape[1] - 1):  # one station may be the way to the next
            after_refuelling = after_refuelling.maximum((ways[:, 1:, first:] + after_refuelling[:, None]).amax(-1) - 1)
        by_station = ways[:, 0, first:] + closed[:, first:] + after_refuelling
        return torch.cat([scores[:, 0, :first], by_station], 1).T[..., None], summary, scale

    def _without_the_taxi(self, rows: Tensor) -> Tensor:
        """The graph's columns, with zero in those that change as the taxi drives."""
        rows = rows.clone()
        rows[..., column.IS_SAFE] = rows[..., column.FUEL_TO_SPARE] = 0
        rows[:, : self._num_passengers, column.FUEL_ON_LEAVING] = rows[:, self._num_passengers :, column.IS_OPEN] = 0
        return self.graph_columns(rows)

    def _compare(self, stops: Tensor) -> list[Tensor]:
        compared, summary = self.pass_messages(*self.split_columns(stops))
        thresholds, costs = self.curve(compared.transpose(0, 1)).chunk(2, -1)
        return [self.order(compared)[..., 0].T, torch.cat([thresholds, nn.functional.softplus(costs)], -1), summary]


def build(architecture: Architecture, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    assert isinstance(domain, TaxiDomain)
    width = architecture.width
    sizes = preprocess.layout, domain.tables(CPU).num_passengers, width, architecture.depth
    actor, critic = FuelRater(*sizes), FuelRater(*sizes)
    return RoutesActor(actor, width), StopCritic(critic, width)
