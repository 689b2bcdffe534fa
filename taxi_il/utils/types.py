"""The taxi's enums, at the path where multi-taxi keeps its own."""

from taxi_il.domains.taxi.world.enums import ENGINE_ACTIONS, MOVE_ACTIONS, Action, FuelType, ObservationType
from taxi_il.domains.taxi.world.events import Event

__all__ = ["ENGINE_ACTIONS", "MOVE_ACTIONS", "Action", "Event", "FuelType", "ObservationType"]
