"""multi-taxi's arguments: their order, and the attributes under which an environment shows them."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

from taxi_il.domains.taxi.envs.domain_map import DomainMap
from taxi_il.domains.taxi.envs.state_records import taxi_limits
from taxi_il.domains.taxi.world.enums import ObservationType
from taxi_il.domains.taxi.world.options import Options
from taxi_il.utils.errors import InputError

_POSITIONAL = (
    *("num_taxis", "num_passengers", "domain_map", "pickup_only", "pickup_order", "dropoff_order"),
    *("no_intermediate_dropoff", "intermediate_dropoff_reward_by_distance", "distinct_taxi_initial_locations"),
    *("distinct_passenger_initial_pickups", "distinct_passenger_dropoffs", "allow_collided_taxis_on_reset"),
    *("allow_arrived_passengers_on_reset", "clear_dead_taxis", "max_steps", "max_capacity", "max_fuel", "fuel_type"),
    *("has_standby_action", "has_engine_control", "engine_off_on_empty_tank", "can_refuel_on_empty", "can_collide"),
    *("passenger_fumble", "specify_passenger_pickup", "specify_passenger_dropoff", "reward_table"),
    *("stochastic_actions", "observation_type", "can_see_other_taxi_info", "field_of_view", "render_mode"),
    "initial_seed",
)


def by_name(arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
    if len(arguments) > len(_POSITIONAL):
        raise InputError(f"an environment takes up to {len(_POSITIONAL)} positional arguments, not {len(arguments)}")
    named = dict(zip(_POSITIONAL, arguments, strict=False))
    if twice := named.keys() & keywords.keys():
        raise InputError(f"{min(twice)} is given both by position and by name")
    return named | dict(keywords)


class OptionAttributes:
    """Each option as an attribute; a taxi's as a mapping from the agents' names.

    They are read-only, since the simulator has its own copy and would ignore a change.
    """

    options: Options

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_attributes"}

    @cached_property
    def _attributes(self) -> dict[str, Any]:
        return _attributes_of(self.options)


def _attributes_of(options: Options) -> dict[str, Any]:
    taxis = [_taxi_attributes(options, taxi) for taxi in range(options.num_taxis)]
    return {
        **{name: value for name, value in options if name != "taxis"},
        "domain_map": DomainMap(options.domain_map),
        "pickup_order": list(options.pickup_order),
        "dropoff_order": list(options.dropoff_order),
        "intermediate_dropoff_penalty_by_distance": options.intermediate_dropoff_reward_by_distance,
        **{
            name: MappingProxyType({agent: own[name] for agent, own in zip(options.agents, taxis, strict=True)})
            for name in taxis[0]
        },
    }


def _taxi_attributes(options: Options, taxi: int) -> dict[str, Any]:
    own = options.taxis[taxi]
    return {
        **dict(own),
        **taxi_limits(options, taxi),
        "engine_off_on_empty_tank": own.engine_off_on_empty_tank and own.has_engine_control,
        "reward_table": MappingProxyType(options.rewards(taxi)),
        "stochastic_actions": MappingProxyType(
            {chosen: MappingProxyType(chances) for chosen, chances in own.stochastic_actions.items()}
        ),
        "observation_type": ObservationType(own.observation_type),
        "field_of_view": own.field_of_view if own.has_image else own.field_of_view or 0,
        "infinite_fuel": own.max_fuel is None,
        "infinite_steps": own.max_steps is None,
    }


def _read_only(name: str) -> property:
    def refuse(env: OptionAttributes, value: Any) -> None:
        raise InputError(f"{name} is fixed once an environment is made; make a new one")

    return property(lambda env: env._attributes[name], refuse)


for _name in _attributes_of(Options.from_keywords({})):
    setattr(OptionAttributes, _name, _read_only(_name))
