"""Turns the stop or post that the network chose for each taxi into one step without a collision."""

import torch
from torch import Tensor

from agents.networks.actor_critic import Architecture
from agents.taxi.posts import posts_of
from experts import PlannerAgent
from experts.taxi.planner import FleetPlanner
from experts.taxi.right_of_way import AT_WORK, CAN_WAIT, IDLE
from experts.taxi.traffic import book_cells, follow_bookings, stay_action, traffic_workspace
from taxi_il.core.policy import Policy
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.features.dispatch import CELL, IS_EMPTY, IS_OPEN, IS_PICKUP, NUM_STOPS, PASSENGER, STOP_CELL
from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NUM_MOVES
from taxi_il.domains.taxi.sim.stops import mark_way, service_action
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World
from taxi_il.sim.workspace import Input


class DispatchShield:
    """A choice is one of a taxi's stops, or after those, a post."""

    def __init__(
        self, architecture: Architecture, domain: TaxiDomain, preprocess: Preprocessor, device: torch.device
    ) -> None:
        self._tables, grid = domain.tables(device), domain.task.options.domain_map
        self._posts = torch.from_numpy(posts_of(grid)).to(self._tables.device)
        self._neighbours = torch.from_numpy(grid.neighbours).to(self._tables.device).long()
        self.num_choices = NUM_STOPS + len(self._posts)
        taxis = self._tables.num_taxis
        inputs = Input((taxis, *preprocess.shape), preprocess.dtype), Input((taxis,), torch.int64)
        self._drive = traffic_workspace(self._tables, drive_on, self._posts, *inputs)

    def actions(self, obs: Tensor, features: Tensor, choices: Tensor) -> Tensor:
        best = self._drive(self._tables.state_rows(obs), features, choices)
        return best.view(torch.uint8).argmax(-1).to(choices.device)

    def choices_towards(self, features: Tensor, actions: Tensor) -> Tensor:
        """A taxi that neither serves a stop nor drives towards one is taken to be waiting."""
        rows, flags = (tensor.to(self._tables.device) for tensor in (features, actions))
        here, stops = rows[:, :, :1, CELL].long(), rows[:, :, 1:, STOP_CELL].long()
        distances = self._tables.atlas.distances[0]
        is_nearer = distances[stops[..., None], self._neighbours[here]] < distances[stops, here][..., None]
        towards = (is_nearer & flags[..., None, :NUM_MOVES]).any(-1)
        serves = (stops == here) & flags[..., NUM_MOVES:].any(-1, keepdim=True)
        return self._labels(features, (towards | serves).to(features.device))

    def choices_of(self, expert: Policy, obs: Tensor, features: Tensor) -> Tensor | None:
        if not isinstance(expert, FleetPlanner | PlannerAgent):
            return None
        planned, stops = expert.assignment(obs).passenger.to(features.device)[..., None], features[:, :, 1:]
        is_planned = (stops[..., PASSENGER] == planned) & (stops[..., IS_OPEN] > 0)
        # Any request on that cell leads there, and the rules say who boards.
        place = 1 + 2 * stops[..., STOP_CELL] + stops[..., IS_PICKUP]
        return self._labels(features, place == (place * is_planned).sum(-1, keepdim=True))

    def is_instructive(self, features: Tensor, labels: Tensor) -> Tensor:
        return (self._possible(features) & ~labels).flatten(1).any(1)

    def _possible(self, features: Tensor) -> Tensor:
        may_wait = features[:, :, :1, IS_EMPTY].expand(-1, -1, len(self._posts))
        return torch.cat([features[:, :, 1:, IS_OPEN], may_wait], -1) > 0

    def _labels(self, features: Tensor, for_stops: Tensor) -> Tensor:
        """A teacher does not say where to wait, so any post will do. That leaves PPO all of them to try."""
        possible = self._possible(features)
        for_stops = for_stops & possible[..., :NUM_STOPS]
        waits = ~for_stops.any(-1, keepdim=True) & possible[..., NUM_STOPS:]
        labels = torch.cat([for_stops, waits], -1)
        return labels | (~labels.any(-1, keepdim=True) & (possible | ~possible.any(-1, keepdim=True)))


@observing_kernel
@compiled
def drive_on(
    index: int,
    rules: Rules,
    world: World,
    atlas: Array,
    posts: Array,
    features: Array,
    choices: Array,
    plans: Array,
    scratch: Array,
    best: Array,
) -> None:
    distances = atlas.distances[0]
    for taxi in range(rules.num_taxis):
        plan, choice, action = plans[index, taxi], choices[index, taxi], stay_action(rules, world, taxi)
        plan.goal, plan.priority = world.taxis[taxi].cell, IDLE
        if choice >= NUM_STOPS and posts[choice - NUM_STOPS] != plan.goal:
            plan.goal, plan.priority = posts[choice - NUM_STOPS], CAN_WAIT
        elif choice < NUM_STOPS and features[index, taxi, 1 + choice, IS_OPEN]:
            stop = features[index, taxi, 1 + choice]
            plan.goal, plan.priority = stop[STOP_CELL], AT_WORK
            action = service_action(rules, world, taxi, stop[PASSENGER])
        mark_way(rules, world, taxi, distances, plan.goal, action, best[index, taxi])
    if rules.has_collisions:
        book_cells(rules, world, distances, plans[index], scratch[index])
        follow_bookings(rules, world, plans[index], scratch[index], best[index])
