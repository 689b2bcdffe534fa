"""The taxi's wrappers, at the path where multi-taxi keeps its own."""

from taxi_il.domains.taxi.envs.fixed_locations import (
    FixedPassengerDestinationsWrapper,
    FixedPassengerStartLocationsWrapper,
    FixedTaxiStartLocationsWrapper,
)
from taxi_il.domains.taxi.envs.parallel_wrappers import (
    AssertOutOfBoundsParallelWrapper,
    OrderEnforcingParallelWrapper,
    SingleAgentParallelEnvToGymWrapper,
    SingleTaxiWrapper,
)

__all__ = [
    "AssertOutOfBoundsParallelWrapper",
    "FixedPassengerDestinationsWrapper",
    "FixedPassengerStartLocationsWrapper",
    "FixedTaxiStartLocationsWrapper",
    "OrderEnforcingParallelWrapper",
    "SingleAgentParallelEnvToGymWrapper",
    "SingleTaxiWrapper",
]
