"""The names of actions, fuels and kinds of observation, as multi-taxi's enums have them."""

from enum import Enum
from typing import Any


class Shared:
    """For an enum whose members equal multi-taxi's of the same name, and find them in a dict or a set."""

    _name_: str

    def __eq__(self, other: Any) -> bool:
        kind = type(other)
        if kind.__module__.startswith("multi_taxi.") and kind.__name__ == type(self).__name__:
            return bool(other.name == self._name_)
        # Not even an `IntEnum`'s number is equal, since what is equal must hash alike, and multi-taxi hashes the name.
        return self is other if isinstance(other, int) else NotImplemented

    def __ne__(self, other: Any) -> bool:
        is_equal = self.__eq__(other)
        return is_equal if is_equal is NotImplemented else not is_equal

    def __hash__(self) -> int:
        return hash(self._name_)


class Action(Shared, Enum):
    SOUTH = "south"
    NORTH = "north"
    EAST = "east"
    WEST = "west"
    PICKUP = "pickup"
    DROPOFF = "dropoff"
    ENGINE_ON = "engine_on"
    ENGINE_OFF = "engine_off"
    STANDBY = "standby"
    REFUEL = "refuel"


class FuelType(Shared, Enum):
    FUEL = "F"
    GAS = "G"


class ObservationType(Shared, Enum):
    SYMBOLIC = "symbolic"
    IMAGE = "image"
    MIXED = "mixed"


MOVE_ACTIONS = [Action.SOUTH, Action.NORTH, Action.EAST, Action.WEST]
ENGINE_ACTIONS = [Action.ENGINE_ON, Action.ENGINE_OFF]
