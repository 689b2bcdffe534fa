"""The priorities by which taxis book cells. The highest books first."""

from taxi_il.domains.taxi.sim.records import UNLIMITED
from taxi_il.grid import UNREACHABLE
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Rules, World

AT_WORK = -UNREACHABLE
"""The highest priority of taxis that serve passengers."""
CAN_WAIT = -2 * UNREACHABLE
"""The highest priority of taxis that top up, or drive to a stop which is not yet due."""
IDLE = -UNLIMITED
_LOW_FUEL = 8
"""A taxi that would reach its station with less than this has right of way over those that serve passengers."""


@compiled
def priority_to_refuel(rules: Rules, world: World, taxi: int, way: int) -> int:
    """For a taxi that is `way` moves from its station."""
    fuel = world.taxis[taxi].fuel
    if rules.taxis[taxi].max_fuel - fuel <= (0 if way == 0 else 2):
        return IDLE
    # The nearest goes first. Ranked by fuel, two taxis would push each other back in turn until both ran dry.
    return (0 if fuel - way < _LOW_FUEL else CAN_WAIT) - way
