"""What `agents` adds to each domain: networks for its features, and the way that its tuned settings are chosen."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agents.experiment.tuning import Tuning
from agents.external.tuning import ExternalTuning
from agents.hanabi import network as hanabi_network
from agents.hanabi.tuning import HanabiTuning
from agents.mapf import network as mapf_network
from agents.mapf.shield import Shield as MapfShield
from agents.mapf.tuning import FleetTuning
from agents.networks import pixels
from agents.networks.plain import ActorAndCritic, cnn_pair, mlp_pair
from agents.networks.shield import Shield
from agents.overcooked import network as kitchen_network
from agents.overcooked.tuning import KitchenTuning
from agents.presets.crowds import CrowdTuning
from agents.taxi import dispatch, fleet, fuel, routes, symbolic
from agents.taxi.dispatch_shield import DispatchShield
from agents.taxi.shield import Shield as FleetShield
from agents.taxi.tuning import TaxiTuning
from taxi_il.core.domain import Domain


class Network(NamedTuple):
    build: Callable[..., ActorAndCritic] = mlp_pair
    """From the architecture, the domain and the preprocessor."""
    shield: Callable[..., Shield] | None = None
    """From those and a device."""


_NETWORKS = {
    ("taxi", "symbolic"): Network(symbolic.build),
    ("taxi", "routes"): Network(routes.build),
    ("taxi", "fuel"): Network(fuel.build),
    ("taxi", "fleet"): Network(fleet.build, FleetShield),
    ("taxi", "dispatch"): Network(dispatch.build, DispatchShield),
    ("taxi", "grid"): Network(cnn_pair),
    ("taxi", "pixels"): Network(pixels.actor_and_critic),
    ("overcooked", "kitchen"): Network(kitchen_network.actor_and_critic),
    ("hanabi", "beliefs"): Network(hanabi_network.actor_and_critic),
    ("mapf", "local"): Network(mapf_network.actor_and_critic, MapfShield),
    ("external", "pixels"): Network(pixels.actor_and_critic),
}
_TUNINGS: dict[str, type[Tuning]] = {
    "taxi": TaxiTuning,
    "overcooked": KitchenTuning,
    "hanabi": HanabiTuning,
    "mapf": FleetTuning,
    "external": ExternalTuning,
}


def network_for(domain: Domain, features: str) -> Network:
    """Features that are not listed get the plain MLP."""
    return _NETWORKS.get((domain.kind, features), Network())


def tuning_for(domain: Domain, config: Any) -> Tuning:
    return _TUNINGS.get(domain.kind, CrowdTuning)(domain, config)
