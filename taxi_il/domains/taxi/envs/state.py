"""A world as plain objects that a planner can edit, compare and hash.

Their methods only edit, and check no rules: the simulator alone decides what an action does.
"""

from copy import copy
from dataclasses import dataclass, field
from typing import Any

from taxi_il.domains.taxi.sim.records import NOBODY
from taxi_il.domains.taxi.world.enums import Action, FuelType
from taxi_il.domains.taxi.world.grid import MOVES
from taxi_il.utils.validation import plain

Place = tuple[int, int]
NO_DESTINATION = (-1, -1)


class _ComparedByKey:
    """So that a place that was set as a list equals the same one as a tuple."""

    key: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.key() == other.key()

    def __hash__(self) -> int:
        return hash(self.key())


@dataclass(eq=False)
class Passenger(_ComparedByKey):
    id: int
    location: Place
    destination: Place
    carrying_taxi: int = NOBODY

    @property
    def in_taxi(self) -> bool:
        return self.carrying_taxi != NOBODY

    @property
    def arrived(self) -> bool:
        return not self.in_taxi and tuple(self.location) == tuple(self.destination)

    def picked_up(self, taxi_id: int) -> None:
        self.carrying_taxi = taxi_id

    def dropped_off(self) -> None:
        self.carrying_taxi = NOBODY

    def key(self) -> tuple[Any, ...]:
        return self.id, *self.location, *self.destination, self.carrying_taxi

    def __hash__(self) -> int:
        # By id alone, so that a rider who is edited is still found in its taxi's set.
        return hash(self.id)


@dataclass(eq=False)
class Taxi(_ComparedByKey):
    """A limit that is not set is `inf`, and so is the fuel of a taxi without a tank."""

    id: int
    location: Place
    max_capacity: float
    fuel: float
    max_fuel: float
    fuel_type: FuelType
    n_steps: int
    max_steps: float
    passengers: set[Passenger] = field(default_factory=set)
    can_collide: bool = False
    collided: bool = False
    engine_on: bool = True

    @property
    def name(self) -> str:
        return f"taxi_{self.id}"

    @property
    def capacity(self) -> int:
        """How many seats are taken."""
        return len(self.passengers)

    @property
    def is_full(self) -> bool:
        return self.capacity >= self.max_capacity

    @property
    def empty_tank(self) -> bool:
        return self.fuel <= 0

    @property
    def out_of_time(self) -> bool:
        return self.n_steps >= self.max_steps

    @property
    def engine_off(self) -> bool:
        return not self.engine_on

    def pick_up(self, passenger: Passenger) -> None:
        passenger.picked_up(self.id)
        self.passengers.add(passenger)

    def drop_off(self, passenger: Passenger) -> None:
        self.passengers.remove(passenger)
        passenger.dropped_off()

    def drop_all(self) -> None:
        for rider in list(self.passengers):
            self.drop_off(rider)

    def move(self, direction: Action | str, simulation: bool = False) -> Place | None:
        """Shift by a cell, with all riders. With `simulation`, only say where that would be."""
        down, right = MOVES[plain(direction)]
        target = self.location[0] + down, self.location[1] + right
        if simulation:
            return target
        self.location = target
        for rider in self.passengers:
            rider.location = target
        return None

    def refuel(self, fill: float | None = None) -> None:
        self.fuel = self.max_fuel if fill is None else min(self.fuel + fill, self.max_fuel)

    def toggle_engine(self) -> None:
        self.engine_on = not self.engine_on

    def key(self) -> tuple[Any, ...]:
        limits = self.max_capacity, self.max_fuel, self.fuel_type, self.max_steps, self.can_collide
        riders = frozenset(rider.id for rider in self.passengers)
        return self.id, *self.location, self.fuel, self.n_steps, riders, self.collided, self.engine_on, *limits

    def __contains__(self, passenger: object) -> bool:
        return passenger in self.passengers


@dataclass(eq=False)
class State(_ComparedByKey):
    taxis: list[Taxi]
    passengers: list[Passenger]

    @property
    def taxi_by_name(self) -> dict[str, Taxi]:
        return {taxi.name: taxi for taxi in self.taxis}

    def copy(self) -> "State":
        """One that shares nothing with this state."""
        state = State([copy(taxi) for taxi in self.taxis], [copy(passenger) for passenger in self.passengers])
        for taxi in state.taxis:
            taxi.passengers = {state.passengers[rider.id] for rider in taxi.passengers}
        return state

    def key(self) -> tuple[Any, ...]:
        return *(taxi.key() for taxi in self.taxis), *(passenger.key() for passenger in self.passengers)

    def __deepcopy__(self, memo: dict[int, Any]) -> "State":
        return self.copy()
