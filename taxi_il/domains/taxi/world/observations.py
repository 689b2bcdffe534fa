"""The layout of a taxi's observation."""

from collections.abc import Callable
from typing import Any

from taxi_il.domains.taxi.world.options import Options, TaxiOptions


def can_die(taxi: TaxiOptions) -> bool:
    return taxi.can_collide or taxi.max_fuel is not None or taxi.max_steps is not None


def as_observed(options: Options, taxi: int, symbolic: Any, image: Callable[[], Any]) -> Any:
    """Either or both, by the taxi's observation type."""
    kind = options.taxis[taxi].observation_type
    return symbolic if kind == "symbolic" else image() if kind == "image" else {"image": image(), "symbolic": symbolic}


def image_shape(options: Options, taxi: int) -> tuple[int, int, int]:
    """That of multi-taxi's space, which comes from a font with characters of 15 by 8.7 pixels."""
    grid, view = options.domain_map, options.taxis[taxi].field_of_view
    if view is None:
        return 15 * (grid.height + 2) + 5, int(8.7 * (2 * grid.width + 2)), 3
    return 30 * view + 14, (174 * view + 126) // 5, 3


def observation_fields(options: Options, taxi: int) -> dict[str, int]:
    """Each entry of a taxi's symbolic observation, in order: its name, and how many values it can take."""
    fields = _taxi_fields(options, taxi, "")
    if options.taxis[taxi].can_see_other_taxi_info:
        for other in range(options.num_taxis):
            if other != taxi:
                fields |= _taxi_fields(options, other, f"taxi_{other}_")
    if options.demand:
        fields["clock"] = options.day_length + 1
    passenger_fields = _passenger_fields(options)
    for passenger in range(options.num_passengers):
        fields |= {f"passenger_{passenger}_{name}": size for name, size in passenger_fields.items()}
    return fields


def _place(options: Options, name: str) -> dict[str, int]:
    return {f"{name}_row": options.domain_map.height, f"{name}_col": options.domain_map.width}


def _taxi_fields(options: Options, taxi: int, prefix: str) -> dict[str, int]:
    own = options.taxis[taxi]
    fields = _place(options, "location")
    if own.max_fuel:
        fields["remaining_fuel"] = own.max_fuel + 1
    if own.has_engine_control:
        fields["engine_on"] = 2
    if can_die(own):
        fields["is_dead"] = 2
    return {prefix + name: size for name, size in fields.items()}


def _passenger_fields(options: Options) -> dict[str, int]:
    fields = _place(options, "location")
    if not options.pickup_only:
        fields |= _place(options, "destination") | {"arrived": 2}
    if options.pickup_only and options.num_taxis == 1:
        fields["picked_up"] = 2
    else:
        fields |= {f"in_taxi_{index}": 2 for index in range(options.num_taxis)}
    if options.pickup_order:
        fields["pickup_order"] = options.num_passengers + 1
    if options.dropoff_order:
        fields["dropoff_order"] = options.num_passengers + 1
    if options.demand:
        fields["steps_since_call"] = options.day_length + 1
    return fields
