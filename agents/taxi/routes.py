"""The network for `routes` features. Its weights fit any map and any number of passengers."""

import torch
from torch import Tensor, nn

from agents.networks.actor_critic import Architecture
from agents.networks.fused.messages import Graph
from agents.networks.plain import ActorAndCritic
from agents.networks.reuse import Reuse
from agents.taxi.stops import NEVER, StopCritic, StopGraph
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.taxi.features import routes as column
from taxi_il.domains.taxi.features.routes import NUM_LINKS, RoutesLayout

_SWERVE_WIDTH = 32
_SWERVE_HANDICAP = 4.0
"""In an untrained network, a move that leads to no stop starts this far below the best stop, in logits."""


class RoutesRater(nn.Module):
    """Scores each stop, in steps."""

    def __init__(self, layout: RoutesLayout, width: int, depth: int) -> None:
        super().__init__()
        self.layout, self.first_link = layout, column.FIRST_ACTION + layout.num_actions
        self.embed = nn.Sequential(
            nn.Linear(column.FIRST_ACTION - column.PRESENT, width), nn.ReLU(True), nn.Linear(width, width)
        )
        self.graph, self.reuse = StopGraph(width, depth), Reuse()
        self.order = nn.Linear(width, 1)
        nn.init.zeros_(self.order.weight)
        # Learned, but high from the start: a few stranded taxis would drown every other lesson in their variance.
        self.out_of_range_cost = nn.Parameter(torch.tensor(5.0))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = features[:, : self.layout.num_stops]
        # Between two services only the taxi moves, so neighbouring steps share all of this work.
        order, summary = self.reuse(self._compare, self.graph_columns(rows))
        by_stop = rows.transpose(0, 1)[..., None]
        scores = order.transpose(0, 1) - by_stop[:, :, column.DISTANCE] + NEVER * (1 - by_stop[:, :, column.IS_OPEN])
        return scores, summary, by_stop[0, :, column.MEAN_DISTANCE].float()

    def graph_columns(self, rows: Tensor) -> Tensor:
        return torch.cat([rows[..., column.MEAN_DISTANCE : column.FIRST_ACTION], rows[..., self.first_link :]], -1)

    def split_columns(self, stops: Tensor) -> list[Tensor]:
        """The map's mean distance, the flags, the lengths and the links, each [stops, samples, columns]."""
        sizes = [1, column.ONWARD_LEG - column.PRESENT, column.FIRST_ACTION - column.ONWARD_LEG]
        by_stop = stops.transpose(0, 1).contiguous().float()
        return list(by_stop.split([*sizes, NUM_LINKS * len(by_stop)], -1))

    def pass_messages(self, scale: Tensor, flags: Tensor, lengths: Tensor, links: Tensor) -> tuple[Tensor, Tensor]:
        """Lengths are measured in the map's mean distance, so that what is learned on one map holds on another."""
        links = (2 * links / scale - 2).unflatten(-1, (-1, NUM_LINKS)).permute(2, 0, 3, 1)
        stops = self.embed(torch.cat([flags, lengths / scale], -1).flatten(0, 1))
        return self.graph(stops, Graph(links.contiguous(), flags[..., 0].contiguous()))

    def _compare(self, stops: Tensor) -> list[Tensor]:
        scale, flags, lengths, links = self.split_columns(stops)
        compared, summary = self.pass_messages(scale, flags, lengths, links)
        is_safe = flags[..., column.IS_SAFE - column.PRESENT, None]
        # A station is no end in itself, so the way there includes refuelling and driving on to a stop.
        detour = flags[..., column.IS_STATION - column.PRESENT, None] * (1 + lengths[..., :1])
        order = scale * (self.order(compared) - self.out_of_range_cost * (1 - is_safe)) - detour
        return [order.transpose(0, 1), summary]


class RoutesActor(nn.Module):
    """Gives each action the score of the best stop that it leads towards."""

    least_log_prob = NEVER / 10
    """A label that it is built never to play, such as waiting on an empty road, should teach nothing."""

    def __init__(self, rater: RoutesRater, width: int) -> None:
        super().__init__()
        self.rater = rater
        self.log_sharpness = nn.Parameter(torch.zeros(()))
        # These three score the next cells. Stored weights are keyed by their names.
        self.dodge_context = nn.Linear(width, _SWERVE_WIDTH)
        self.dodge_flags = nn.Linear(column.END_OF_NEXT_CELL - column.PRESENT + 2, _SWERVE_WIDTH)
        self.dodge = nn.Linear(_SWERVE_WIDTH, 2)
        nn.init.zeros_(self.dodge.weight)
        nn.init.zeros_(self.dodge.bias)

    def forward(self, features: Tensor) -> Tensor:
        layout = self.rater.layout
        scores, summary, _ = self.rater(features)
        rows = features.transpose(0, 1)
        leads = rows[..., column.FIRST_ACTION : column.FIRST_ACTION + layout.num_actions].contiguous() > 0
        sharpened = (scores - scores.amax(0)).clamp(min=NEVER / 10) * self.log_sharpness.exp()
        logits = torch.where(leads[: layout.num_stops], sharpened, NEVER).amax(0)
        if layout.num_next_cells:
            logits = self._with_swerving(logits, rows[layout.num_stops :], leads[layout.num_stops :], summary)
        return logits

    def _with_swerving(self, logits: Tensor, next_cells: Tensor, leads: Tensor, summary: Tensor) -> Tensor:
        """Let each move and waiting be chosen for its own sake, and be held back when its cell is in danger."""
        appeal = (leads * logits.detach().exp()).sum(-1, keepdim=True)
        is_serving = 1 - appeal.amax(0).expand_as(appeal)
        flags = torch.cat([next_cells[..., column.PRESENT : column.END_OF_NEXT_CELL], appeal, is_serving], -1)
        own_score, caution = self.dodge((self.dodge_flags(flags) + self.dodge_context(summary)).relu()).split(1, -1)
        for_own_sake = torch.where(leads, own_score - _SWERVE_HANDICAP, NEVER).amax(0)
        return torch.logaddexp(logits, for_own_sake) - (leads * caution).sum(0)


def build(architecture: Architecture, domain: Domain, preprocess: Preprocessor) -> ActorAndCritic:
    width = architecture.width
    actor, critic = (RoutesRater(preprocess.layout, width, architecture.depth) for _ in range(2))
    return RoutesActor(actor, width), StopCritic(critic, width)
