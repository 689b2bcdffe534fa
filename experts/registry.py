"""Which experts each domain has: ours, which are listed here, and any that a user's domain declares."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from experts.expert import Expert
from experts.hanabi import rule_based
from experts.mapf.experts import MAX_COMPARED_ROBOTS, Pibt, WindowPlanner
from experts.overcooked.planner import MAX_PLANNED_COOKS, KitchenPlanner
from experts.taxi.bfs import BfsAgent
from experts.taxi.bound import LowerBound
from experts.taxi.optimal import OptimalAgent
from experts.taxi.planner import FleetPlanner
from taxi_il.core.domain import Domain
from taxi_il.domains.hanabi.domain import Hanabi
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.overcooked.domain import Overcooked
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.utils.errors import InputError, not_among
from taxi_il.utils.invocation import command_line


class Offer(NamedTuple):
    make: Callable[[Any, torch.device], Expert]
    """From the domain and a device."""
    suits: Callable[[Any], bool] = lambda domain: True
    """Whether an evaluation of this task shows the expert unasked."""


_EXPERTS: dict[str, dict[str, Offer]] = {
    TaxiDomain.kind: {
        "bfs": Offer(BfsAgent),
        "planner": Offer(FleetPlanner, lambda taxis: taxis.task.options.num_taxis > 1 or taxis.task.options.demand),
        "optimal": Offer(OptimalAgent),
    },
    Overcooked.kind: {"planner": Offer(KitchenPlanner, lambda kitchen: kitchen.num_players <= MAX_PLANNED_COOKS)},
    Hanabi.kind: {"rule_based": Offer(rule_based)},
    Mapf.kind: {
        "planner": Offer(WindowPlanner, lambda fleet: fleet.num_players <= MAX_COMPARED_ROBOTS),
        "pibt": Offer(Pibt),
    },
}
_LOWER_BOUNDS = {TaxiDomain.kind: LowerBound}


def experts_of(domain: Domain | type[Domain]) -> dict[str, Offer]:
    return _EXPERTS.get(domain.kind) or {name: Offer(make) for name, make in getattr(domain, "experts", {}).items()}


def compared_experts(domain: Domain) -> list[str]:
    return [name for name, offer in experts_of(domain).items() if offer.suits(domain)]


def baseline_of(domain: Domain) -> str | None:
    """The expert that policies are measured against."""
    return next(iter(compared_experts(domain)), None)


def make_expert(domain: Domain, name: str, device: torch.device) -> Any:
    if not (offers := experts_of(domain)):
        raise InputError(
            f"{domain.name} has no built-in expert; use `{command_line('ppo')}`, which needs none, "
            "or from Python pass your own as train(..., expert=)"
        )
    if name not in offers:
        raise not_among("expert", name, offers)
    return offers[name].make(domain, device)


def lower_bound(domain: Domain) -> Any:
    """An object whose `steps(obs)` no policy can beat, or None. It raises `NoOptimum` for a task that has none."""
    return _LOWER_BOUNDS[domain.kind](domain) if domain.kind in _LOWER_BOUNDS else None
