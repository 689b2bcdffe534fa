"""Turns the stop that the network chose for each taxi into one step without a collision.

A taxi prefers the cells nearest to its stop. Where two want the same cell, or would swap, one has right of way. With a
`shield_horizon`, a few orders of priority are played ahead as far as the chosen stops and the riders' drop-offs, and
the quickest is followed. With none, the lower number goes first, unless the other taxi is short of fuel.
"""

import torch
from torch import Tensor

from agents.networks.actor_critic import Architecture
from experts import PlannerAgent
from experts.taxi.driving import Fleet, book_best_order
from experts.taxi.planner import FleetPlanner
from experts.taxi.right_of_way import AT_WORK, IDLE, priority_to_refuel
from experts.taxi.routes import ROUTE, stop_cell
from experts.taxi.traffic import book_cells, follow_bookings, stay_action, traffic_workspace
from taxi_il.core.policy import Policy
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.features.fleet import PASSENGER
from taxi_il.domains.taxi.features.routes import FIRST_ACTION, IS_OPEN, IS_STATION, STOP_CELL
from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOWHERE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Record, Rules, World
from taxi_il.sim.workspace import Input, PerWorld


class Shield:
    """A choice is a row of `fleet` features. A taxi with no open row waits, and makes way."""

    def __init__(
        self, architecture: Architecture, domain: TaxiDomain, preprocess: Preprocessor, device: torch.device
    ) -> None:
        self._tables = tables = domain.tables(device)
        self.num_choices, chosen = (
            preprocess.layout.num_stops,
            Input((tables.num_taxis, preprocess.shape[1]), preprocess.dtype),
        )
        if horizon := architecture.shield_horizon:
            room = PerWorld((tables.num_taxis,), ROUTE), PerWorld((), tables.world_dtype)
            self._drive = traffic_workspace(tables, look_ahead, chosen, *room, horizon)
        else:
            self._drive = traffic_workspace(tables, keep_apart, chosen)

    def actions(self, obs: Tensor, features: Tensor, choices: Tensor) -> Tensor:
        chosen = features.take_along_dim(choices[..., None, None], dim=2)[:, :, 0]
        return self._drive(self._tables.state_rows(obs), chosen).view(torch.uint8).argmax(-1).to(choices.device)

    def choices_towards(self, features: Tensor, actions: Tensor) -> Tensor:
        first_actions = features[..., FIRST_ACTION : FIRST_ACTION + actions.shape[-1]] > 0
        return _or_any_choice(features, (first_actions & actions[..., None, :]).any(-1))

    def choices_of(self, expert: Policy, obs: Tensor, features: Tensor) -> Tensor | None:
        if not isinstance(expert, FleetPlanner | PlannerAgent):
            return None
        passenger, station, planned = (tensor.to(features.device)[..., None] for tensor in expert.assignment(obs))
        is_station = features[..., IS_STATION] > 0
        # A taxi with nothing left to do waits at a station, since waiting burns fuel.
        serves = torch.where(passenger < 0, is_station, features[..., PASSENGER] == passenger + 1)
        labels = torch.where(station == NOWHERE, serves, is_station & (features[..., STOP_CELL] == station))
        if (unplanned := ~planned[:, 0]).any():
            best = expert.best_actions(obs[unplanned.to(obs.device)]).to(features.device)
            labels[unplanned] = self.choices_towards(features[unplanned], best)
        return _or_any_choice(features, labels)

    def is_instructive(self, features: Tensor, labels: Tensor) -> Tensor:
        return ((features[..., IS_OPEN] > 0) & ~labels).flatten(1).any(1)


def _or_any_choice(features: Tensor, labels: Tensor) -> Tensor:
    """What the network cannot choose teaches it nothing."""
    is_open = features[..., IS_OPEN] > 0
    possible = is_open | ~is_open.any(-1, keepdim=True)
    return torch.where((labels & is_open).any(-1, keepdim=True), labels & is_open, possible)


@compiled
def _mark_way(rules: Rules, world: World, taxi: int, row: Array, best: Array) -> None:
    for action in range(len(best)):
        best[action] = row[FIRST_ACTION + action] != 0 if row[IS_OPEN] else action == stay_action(rules, world, taxi)


@observing_kernel
@compiled
def keep_apart(
    index: int, rules: Rules, world: World, atlas: Array, chosen: Array, plans: Array, scratch: Array, best: Array
) -> None:
    distances = atlas.distances[world.variant]
    for taxi in range(rules.num_taxis):
        row, plan, cell = chosen[index, taxi], plans[index, taxi], world.taxis[taxi].cell
        plan.goal, plan.priority = (row[STOP_CELL], AT_WORK) if row[IS_OPEN] else (cell, IDLE)
        if row[IS_OPEN] and row[IS_STATION]:
            plan.priority = priority_to_refuel(rules, world, taxi, distances[plan.goal, cell])
        _mark_way(rules, world, taxi, row, best[index, taxi])
    if rules.has_collisions:
        book_cells(rules, world, distances, plans[index], scratch[index])
        follow_bookings(rules, world, plans[index], scratch[index], best[index])


@compiled
def _write_route(rules: Rules, world: World, distances: Array, taxi: int, row: Array, route: Record) -> None:
    """The chosen stop, and then the riders' drop-offs, nearest first. Whom it will pick up later is not known."""
    route.length, route.station, boarding = 0, NOWHERE, row[PASSENGER] - 1
    if not row[IS_OPEN]:
        return
    if row[IS_STATION]:
        route.station = row[STOP_CELL]
    else:
        route.stops[0], route.length = 2 * boarding + (world.passengers[boarding].carrier == taxi), 1
    first = route.length
    for index in range(0 if rules.pickup_only else rules.num_passengers):
        if (world.passengers[index].carrier == taxi) != (index == boarding):
            route.stops[route.length] = 2 * index + 1
            route.length += 1
    cell = row[STOP_CELL]
    for place in range(first, route.length):
        for later in range(place + 1, route.length):
            own, other = route.stops[place], route.stops[later]
            if distances[stop_cell(world, other), cell] < distances[stop_cell(world, own), cell]:
                route.stops[place], route.stops[later] = other, own
        cell = stop_cell(world, route.stops[place])


@observing_kernel
@compiled
def look_ahead(
    index: int,
    rules: Rules,
    world: World,
    atlas: Array,
    chosen: Array,
    routes: Array,
    spares: Array,
    horizon: int,
    plans: Array,
    scratch: Array,
    best: Array,
) -> None:
    distances = atlas.distances[world.variant]
    for taxi in range(rules.num_taxis):
        _write_route(rules, world, distances, taxi, chosen[index, taxi], routes[index, taxi])
        _mark_way(rules, world, taxi, chosen[index, taxi], best[index, taxi])
    if rules.has_collisions:
        fleet = Fleet(distances, atlas.stations[world.variant], routes[index], plans[index], scratch[index])
        book_best_order(rules, world, spares[index], fleet, horizon)
        follow_bookings(rules, world, plans[index], scratch[index], best[index])
