"""The options of a task that change how it should be played, as against its sizes and its starts."""

from taxi_il.core.domain import rule_text
from taxi_il.domains.taxi.world.options import Options

_OF_THE_WORLD = ("pickup_order", "dropoff_order")
_OF_A_TAXI = (
    *("max_fuel", "max_capacity", "max_steps", "can_collide", "has_engine_control", "stochastic_actions"),
    *("passenger_fumble", "specify_passenger_pickup", "specify_passenger_dropoff"),
)


def rules_in_force(options: Options) -> set[str]:
    """Only those that are on, since play that keeps to a rule is still sound without it."""
    values = [(name, getattr(options, name)) for name in _OF_THE_WORLD]
    values += [(name, getattr(taxi, name)) for taxi in options.taxis for name in _OF_A_TAXI]
    values += [("drop-offs", not options.pickup_only), ("other taxis", options.num_taxis > 1)]
    return {rule_text(name, value) for name, value in values if value}
