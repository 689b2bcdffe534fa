"""What can happen to a taxi in a step, and what each event pays by default."""

from enum import IntEnum, auto
from functools import cache

from taxi_il.domains.taxi.world.enums import Shared


class Event(Shared, IntEnum):
    """Names and numbers are multi-taxi's. The number is also the event's bit in the simulator."""

    STEP = auto()
    MOVE = auto()
    PICKUP = auto()
    INTERMEDIATE_DROPOFF = auto()
    FINAL_DROPOFF = auto()
    REFUEL = auto()
    TURN_ENGINE_ON = auto()
    TURN_ENGINE_OFF = auto()
    STANDBY_ENGINE_ON = auto()
    STANDBY_ENGINE_OFF = auto()
    USE_ENGINE_WHILE_OFF = auto()
    ENGINE_ALREADY_ON = auto()
    BAD_PICKUP = auto()
    BAD_DROPOFF = auto()
    BAD_REFUEL = auto()
    BAD_FUEL = auto()
    USE_ENGINE_WHILE_NO_FUEL = auto()
    STUCK_WITHOUT_FUEL = auto()
    OUT_OF_TIME = auto()
    HIT_OBSTACLE = auto()
    COLLISION = auto()
    DEAD = auto()
    OBJECTIVE = auto()


class Outcome(IntEnum):
    """How an episode ended. Environments that do not say report `UNKNOWN`."""

    UNKNOWN = 0
    SOLVED = auto()
    OUT_OF_TIME = auto()
    OUT_OF_FUEL = auto()
    COLLISION = auto()


_AFTER_THE_ACTION = (Event.COLLISION, Event.OBJECTIVE, Event.STUCK_WITHOUT_FUEL, Event.OUT_OF_TIME)
_IN_ORDER = (*(event for event in Event if event not in _AFTER_THE_ACTION), *_AFTER_THE_ACTION)


@cache
def events_in(bits: int) -> tuple[Event, ...]:
    """The events of a step in the order they happened, from the simulator's one bit per event."""
    return tuple(event for event in _IN_ORDER if bits >> event & 1)


def default_rewards(pickup_only: bool, has_demand: bool = False) -> dict[Event, float]:
    if has_demand:  # the rules charge for waiting, and that is the whole aim
        return dict.fromkeys(Event, 0.0) | {Event.COLLISION: -100.0}
    return dict.fromkeys(Event, 0.0) | {
        Event.STEP: -1.0,
        Event.DEAD: -1.0,
        Event.COLLISION: -100.0,
        Event.STUCK_WITHOUT_FUEL: -100.0,
        Event.FINAL_DROPOFF: 100.0,
        Event.PICKUP: 100.0 if pickup_only else 0.0,
    }
