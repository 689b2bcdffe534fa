"""Translates between a `State` and a world's record."""

import math
from collections.abc import Container
from operator import index as as_index
from typing import Any

import numpy as np

from taxi_il.domains.taxi.envs.state import NO_DESTINATION, Passenger, State, Taxi
from taxi_il.domains.taxi.sim.records import NOBODY, NOWHERE, UNLIMITED
from taxi_il.domains.taxi.world.enums import FuelType
from taxi_il.domains.taxi.world.options import Options
from taxi_il.utils.errors import InputError


def taxi_limits(options: Options, taxi: int) -> dict[str, Any]:
    """What a `Taxi` repeats of the options."""
    own = options.taxis[taxi]
    return {
        "max_capacity": math.inf if options.pickup_only else own.max_capacity or math.inf,
        "max_fuel": own.max_fuel or math.inf,
        "fuel_type": FuelType(own.fuel_type),
        "max_steps": own.max_steps or math.inf,
        "can_collide": own.can_collide,
    }


class StateRecords:
    """Reads and writes the first of `worlds`."""

    def __init__(self, options: Options, worlds: np.ndarray) -> None:
        self._options, self._grid, self._agents = options, options.domain_map, options.agents
        self._limits = [taxi_limits(options, taxi) for taxi in range(options.num_taxis)]
        fields = ["cell", "fuel", "steps", "engine_on", "collided", "in_episode"]
        self._taxis = worlds["taxis"][0, : options.num_taxis][fields]
        self._passengers = worlds["passengers"][0, : options.num_passengers]

    def read(self) -> State:
        width = self._grid.width
        taxis = [
            Taxi(
                number,
                divmod(cell, width),
                fuel=math.inf if fuel == UNLIMITED else fuel,
                n_steps=steps,
                engine_on=engine_on,
                collided=collided,
                **self._limits[number],
            )
            for number, (cell, fuel, steps, engine_on, collided, _) in enumerate(self._taxis.tolist())
        ]
        passengers = [
            Passenger(number, divmod(cell, width), NO_DESTINATION if home == NOWHERE else divmod(home, width), carrier)
            for number, (cell, home, carrier) in enumerate(self._passengers.tolist())
        ]
        for passenger in passengers:
            if passenger.in_taxi:
                taxis[passenger.carrying_taxi].passengers.add(passenger)
        return State(taxis, passengers)

    def write(self, state: State, staying: Container[str]) -> None:
        """Kernels have no bounds checks, so all is checked first. `staying` are in the episode even if dead."""
        options = self._options
        if not (hasattr(state, "taxis") and hasattr(state, "passengers")):
            raise InputError(f"expected a state from state(), not {state!r:.60}")
        if (len(state.taxis), len(state.passengers)) != (options.num_taxis, options.num_passengers):
            raise InputError(
                f"the state has {len(state.taxis)} taxis and {len(state.passengers)} passengers, "
                f"but the environment has {options.num_taxis} and {options.num_passengers}"
            )
        passengers = [self._passenger_record(number, own) for number, own in enumerate(state.passengers)]
        taxis = [(*self._taxi_record(number, state), name in staying) for number, name in enumerate(self._agents)]
        self._taxis[:], self._passengers[:] = taxis, passengers

    def _taxi_record(self, number: int, state: State) -> tuple[Any, ...]:
        taxi, name, limits = state.taxis[number], self._agents[number], self._limits[number]
        for option, value in limits.items():
            if getattr(taxi, option) != value:
                raise InputError(f"{name}'s {option} is {value} in this environment, and a state cannot change it")
        for rider in taxi.passengers:
            if rider.carrying_taxi != number:
                raise InputError(
                    f"passenger {rider.id} is among {name}'s passengers, but its carrying_taxi is "
                    f"{rider.carrying_taxi}; pick_up and drop_off change both"
                )
        if limits["max_fuel"] != math.inf:
            fuel = _whole_number(taxi.fuel, 0, limits["max_fuel"], f"{name}'s fuel")
        elif taxi.fuel == math.inf:
            fuel = UNLIMITED
        else:
            raise InputError(f"{name} has no max_fuel, so its fuel must be inf, not {taxi.fuel!r}")
        if not (taxi.engine_on or self._options.taxis[number].has_engine_control):
            raise InputError(f"{name} lacks has_engine_control, so its engine cannot be off")
        steps = _whole_number(taxi.n_steps, 0, UNLIMITED - 1, f"{name}'s n_steps")
        return self._cell(taxi.location, f"{name}'s location"), fuel, steps, bool(taxi.engine_on), bool(taxi.collided)

    def _passenger_record(self, number: int, passenger: Passenger) -> tuple[int, int, int]:
        name, options = f"passenger {number}", self._options
        return (
            self._cell(passenger.location, f"{name}'s location"),
            NOWHERE if options.pickup_only else self._cell(passenger.destination, f"{name}'s destination"),
            _whole_number(passenger.carrying_taxi, NOBODY, options.num_taxis - 1, f"{name}'s carrying_taxi"),
        )

    def _cell(self, place: Any, what: str) -> int:
        try:
            return self._grid.free_cell(*map(as_index, place))
        except TypeError:
            raise InputError(f"{what} must be two integers, (row, col), not {place!r}") from None
        except InputError as error:
            raise InputError(f"{what}: {error}") from None


def _whole_number(value: Any, least: int, most: int, what: str) -> int:
    if not (isinstance(value, int | float | np.number) and least <= value <= most and value == int(value)):
        raise InputError(f"{what} must be an integer from {least} to {most}, not {value!r}")
    return int(value)
