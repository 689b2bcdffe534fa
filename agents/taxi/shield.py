"""Turns the stop that the network chose for each taxi into one step without a collision.

A taxi prefers the cells nearest to its stop. Where two want the same cell, or would swap, the one with the lower
number goes first, unless the other is short of fuel. Nothing is played ahead.
"""

import torch
from torch import Tensor

from experts import PlannerAgent
from experts.taxi.planner import FleetPlanner
from experts.taxi.right_of_way import AT_WORK, IDLE, priority_to_refuel
from experts.taxi.traffic import book_cells, follow_bookings, run_in_traffic, stay_action
from taxi_il.core.policy import Policy
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.features.fleet import PASSENGER
from taxi_il.domains.taxi.features.routes import FIRST_ACTION, IS_OPEN, IS_STATION, STOP_CELL
from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.records import NOWHERE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World


class Shield:
    """A choice is a row of `fleet` features. A taxi with no open row waits, and makes way."""

    def __init__(self, domain: TaxiDomain, preprocess: Preprocessor, device: torch.device) -> None:
        self._tables, self.num_choices = domain.tables(device), preprocess.layout.num_stops

    def actions(self, obs: Tensor, features: Tensor, choices: Tensor) -> Tensor:
        chosen = features.take_along_dim(choices[..., None, None], dim=2)[:, :, 0].to(self._tables.device).contiguous()
        return run_in_traffic(self._tables, keep_apart, obs, chosen).byte().argmax(-1).to(choices.device)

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


@observing_kernel
@compiled
def keep_apart(
    index: int, rules: Rules, world: World, atlas: Array, chosen: Array, plans: Array, scratch: Array, best: Array
) -> None:
    distances = atlas.distances[world.variant]
    for taxi in range(rules.num_taxis):
        row, plan, cell = chosen[index, taxi], plans[index, taxi], world.taxis[taxi].cell
        plan.goal, plan.priority = cell, IDLE
        if row[IS_OPEN]:
            plan.goal, plan.priority = row[STOP_CELL], AT_WORK
            if row[IS_STATION]:
                plan.priority = priority_to_refuel(rules, world, taxi, distances[plan.goal, cell])
            for action in range(best.shape[2]):
                best[index, taxi, action] = row[FIRST_ACTION + action] != 0
        else:
            best[index, taxi, stay_action(rules, world, taxi)] = True
    if rules.has_collisions:
        book_cells(rules, world, distances, plans[index], scratch[index])
        follow_bookings(rules, world, plans[index], scratch[index], best[index])
