"""The `info` of a step, with multi-taxi's keys."""

from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from taxi_il.domains.taxi.sim.rules import have_met
from taxi_il.domains.taxi.world.events import Event, events_in
from taxi_il.domains.taxi.world.options import Options
from taxi_il.sim.interpreted import interpreted

_SUCCESS_FLAGS = {
    "move_success": {Event.MOVE},
    "pickup_success": {Event.PICKUP, Event.BAD_PICKUP},
    "dropoff_success": {Event.FINAL_DROPOFF, Event.INTERMEDIATE_DROPOFF, Event.BAD_DROPOFF},
    "refuel_success": {Event.REFUEL, Event.BAD_REFUEL, Event.BAD_FUEL},
}
_FAILURES = {
    Event.HIT_OBSTACLE,
    Event.USE_ENGINE_WHILE_OFF,
    Event.USE_ENGINE_WHILE_NO_FUEL,
    Event.BAD_PICKUP,
    Event.BAD_DROPOFF,
    Event.BAD_REFUEL,
    Event.BAD_FUEL,
}
_STEP, _PICKUP, _REFUEL = 1 << Event.STEP, 1 << Event.PICKUP, 1 << Event.REFUEL
_BAD_DROPOFF, _COLLISION = 1 << Event.BAD_DROPOFF, 1 << Event.COLLISION
_have_met = interpreted(have_met)


class StepInfo:
    """Reads what has just happened in the first of `worlds`."""

    def __init__(self, options: Options, worlds: np.ndarray) -> None:
        self._names = [options.action_names(taxi) for taxi in range(options.num_taxis)]
        self._clears_dead = options.clear_dead_taxis
        self._taxis = worlds["taxis"][0, : options.num_taxis]
        self._happened = self._taxis[["events", "performed", "collided"]]
        self._boarded, self._had_rider = worlds["boarded"][0], worlds["had_rider"][0]
        self._refuelled = worlds["refuelled"][0]

    def of(self, taxi: int, chosen: int) -> dict[str, Any]:
        bits, performed, collided = self._happened.item(taxi)
        info = {"events": list(events_in(bits)), **_implied_by(bits)}
        name = self._names[taxi][performed if bits & _STEP else chosen]
        # multi-taxi leaves these two out for an action that names its passenger.
        if bits & _PICKUP and name == "pickup":
            info["picked_up_passenger"] = self._boarded.item(taxi)
        if bits & _BAD_DROPOFF and name == "dropoff" and self._had_rider.item(taxi):
            info["dropped_passenger_at_destination"] = False
        if bits & _REFUEL:
            info["refueled_units"] = self._refuelled.item(taxi)
        if collided and (others := self._collided_with(taxi)):
            info["collided_with"] = others
        info["desired_action"], info["performed_transition"] = self._names[taxi][chosen], name
        return info

    def _collided_with(self, taxi: int) -> list[int]:
        """As in multi-taxi, pairs are taken in order, and one counts unless both of its taxis have crashed already."""
        unaccounted = set(np.flatnonzero(self._taxis["events"] & _COLLISION).tolist())
        if not unaccounted:
            return []
        wrecks = sorted(unaccounted) if self._clears_dead else np.flatnonzero(self._taxis["collided"]).tolist()
        records, others = self._taxis.view(np.recarray), []
        for pair in combinations(wrecks, 2):
            if unaccounted.intersection(pair) and _have_met(records[pair[0]], records[pair[1]]):
                unaccounted.difference_update(pair)
                if taxi in pair:
                    others.append(sum(pair) - taxi)
        return others


@cache
def _implied_by(bits: int) -> dict[str, Any]:
    """The entries that follow from a step's events alone."""
    events = set(events_in(bits))
    entries: dict[str, Any] = {"dead": Event.DEAD in events}
    entries |= {name: not events & _FAILURES for name, signs in _SUCCESS_FLAGS.items() if events & signs}
    if entries.get("dropoff_success"):
        entries["dropped_passenger_at_destination"] = Event.FINAL_DROPOFF in events
    if "refuel_success" in entries:
        entries["refueled_units"] = 0
    return entries
