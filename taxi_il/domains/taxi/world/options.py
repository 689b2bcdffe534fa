"""multi-taxi's keyword arguments, checked. docs/tasks.md says what each means."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, InstanceOf, StrictBool, StrictInt, field_validator, model_validator

from taxi_il.domains.taxi.world.demand import MAX_DAY_STEPS, Demand
from taxi_il.domains.taxi.world.events import Event, default_rewards
from taxi_il.domains.taxi.world.grid import MOVES, Grid
from taxi_il.domains.taxi.world.map_sources import read_map
from taxi_il.domains.taxi.world.trips import read_trips
from taxi_il.utils.errors import InputError, unknown, validating
from taxi_il.utils.validation import Checked, plain

MAX_TAXIS = 32
MAX_PASSENGERS = 128
MAX_AMOUNT = 1_000_000
_FEWEST_SLOTS = 16
_DISPATCHED_TAXI = {"has_standby_action": True, "can_see_other_taxi_info": True}
"""The defaults with `demand`."""
_NOT_WITH_DEMAND = ("pickup_only", "pickup_order", "dropoff_order", "max_fuel", "field_of_view", "has_image")

Amount = Annotated[StrictInt, Field(ge=1, le=MAX_AMOUNT)]
_INF_IS_NONE = BeforeValidator(lambda value: None if value == math.inf else value)
_UPPER_CASE = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
_LOWER_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Limit = Annotated[Amount | None, _INF_IS_NONE]
Number = Annotated[float, Field(strict=True)]


class TaxiOptions(Checked):
    max_steps: Limit = None
    max_capacity: Limit = None
    max_fuel: Limit = None
    fuel_type: Annotated[Literal["F", "G"], _UPPER_CASE] = "F"
    has_standby_action: StrictBool = False
    has_engine_control: StrictBool = False
    engine_off_on_empty_tank: StrictBool = False
    can_refuel_on_empty: StrictBool = False
    can_collide: StrictBool = False
    passenger_fumble: StrictBool = False
    specify_passenger_pickup: StrictBool = False
    specify_passenger_dropoff: StrictBool = False
    can_see_other_taxi_info: StrictBool = False
    reward_table: dict[str, Annotated[Number, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]] = Field(default_factory=dict)
    stochastic_actions: dict[str, dict[str, Annotated[Number, Field(ge=0)]]] = Field(default_factory=dict)
    observation_type: Annotated[Literal["symbolic", "image", "mixed"], _LOWER_CASE] = "symbolic"
    field_of_view: Annotated[Annotated[StrictInt, Field(ge=0, le=MAX_AMOUNT)] | None, _INF_IS_NONE] = None

    @property
    def has_image(self) -> bool:
        return self.observation_type != "symbolic"

    @field_validator("reward_table")
    @classmethod
    def _known_events(cls, table: dict[str, float]) -> dict[str, float]:
        for name in table:
            if name.upper() not in Event.__members__:
                raise unknown("event", name, Event.__members__)
        return {name.upper(): reward for name, reward in table.items()}

    @field_validator("stochastic_actions")
    @classmethod
    def _sum_to_one(cls, table: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        for chosen, chances in table.items():
            if not math.isclose(sum(chances.values()), 1, abs_tol=1e-6):
                raise ValueError(f"the probabilities for {chosen!r} sum to {sum(chances.values()):g}, not 1")
        return {chosen.lower(): {name.lower(): p for name, p in chances.items()} for chosen, chances in table.items()}


class Options(Checked):
    """The rules of one world. Build it with `from_keywords`."""

    num_taxis: StrictInt = Field(1, ge=1, le=MAX_TAXIS)
    num_passengers: StrictInt = Field(1, ge=1, le=MAX_PASSENGERS)
    domain_map: Annotated[InstanceOf[Grid], BeforeValidator(read_map)] = Grid.named("DEFAULT_MAP")
    pickup_only: StrictBool = False
    pickup_order: tuple[StrictInt, ...] = ()
    dropoff_order: tuple[StrictInt, ...] = ()
    no_intermediate_dropoff: StrictBool = False
    intermediate_dropoff_reward_by_distance: StrictBool = False
    distinct_taxi_initial_locations: StrictBool = True
    distinct_passenger_initial_pickups: StrictBool = True
    distinct_passenger_dropoffs: StrictBool = True
    allow_collided_taxis_on_reset: StrictBool = False
    allow_arrived_passengers_on_reset: StrictBool = False
    clear_dead_taxis: StrictBool = False
    step_limit: Limit = None
    demand: Demand | None = None
    taxis: tuple[TaxiOptions, ...] = ()

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], checks_room: bool = True, folder: Path = Path()) -> "Options":
        """`None` means the default. A per-taxi option is one value, or a list with one value per taxi.

        Leave out `checks_room` for options whose map is yet to be replaced. A log of trips is looked for from `folder`.
        """
        for key in keywords:
            if key not in KEYWORDS:
                raise unknown("option", key, KEYWORDS)
        given = {key: plain(value) for key, value in keywords.items() if value is not None}
        per_taxi = {key: given.pop(key) for key in TaxiOptions.model_fields if key in given}
        if (demand := given.pop("demand", None)) is not None:
            per_taxi = _DISPATCHED_TAXI | per_taxi
        with validating():
            world = cls(**given)
            options = world.model_copy(update={"taxis": _split(per_taxi, world.num_taxis)})
        if demand is not None:
            options = options._with_demand(demand, folder)
        if checks_room:
            options._check_room()
        options._check_stochastic_actions()
        return options

    def keywords(self) -> dict[str, Any]:
        """What `from_keywords` needs to rebuild these options, as strict JSON."""
        keywords = self.model_dump(exclude={"taxis", "domain_map"}, exclude_defaults=True, mode="json")
        for key, default in TaxiOptions():
            values = [getattr(taxi, key) for taxi in self.taxis]
            if any(value != default for value in values) or (self.demand and key in _DISPATCHED_TAXI):
                keywords[key] = values[0] if values.count(values[0]) == len(values) else values
        if self.demand:
            keywords["num_passengers"] = self.num_passengers
        return keywords | {"domain_map": list(self.domain_map.rows)}

    @property
    def day_length(self) -> int:
        """With `demand`, which needs a step limit."""
        return self.step_limit or 0

    @property
    def agents(self) -> list[str]:
        return [f"taxi_{index}" for index in range(self.num_taxis)]

    @property
    def is_stochastic(self) -> bool:
        return any(taxi.stochastic_actions for taxi in self.taxis)

    def with_taxis(self, **changes: Any) -> "Options":
        """With these values, unchecked, for every taxi."""
        return self.model_copy(update={"taxis": tuple(taxi.model_copy(update=changes) for taxi in self.taxis)})

    def rewards(self, taxi: int) -> dict[Event, float]:
        table = self.taxis[taxi].reward_table
        return default_rewards(self.pickup_only, bool(self.demand)) | {Event[name]: own for name, own in table.items()}

    def action_names(self, taxi: int) -> list[str]:
        own = self.taxis[taxi]

        def service(name: str, one_per_passenger: bool) -> list[str]:
            return [f"{name}{index}" for index in range(self.num_passengers)] if one_per_passenger else [name]

        return [
            *MOVES,
            *service("pickup", own.specify_passenger_pickup),
            *([] if self.pickup_only else service("dropoff", own.specify_passenger_dropoff)),
            *(["standby"] if own.has_standby_action else []),
            *(["engine_on", "engine_off"] if own.has_engine_control else []),
            *(["refuel"] if own.max_fuel else []),
        ]

    @model_validator(mode="after")
    def _check_orders(self) -> Self:
        for name, order in (("pickup_order", self.pickup_order), ("dropoff_order", self.dropoff_order)):
            for passenger in order:
                if not 0 <= passenger < self.num_passengers:
                    raise ValueError(
                        f"{name} names passenger {passenger}, but the ids are 0 to {self.num_passengers - 1}"
                    )
                if order.count(passenger) > 1:
                    raise ValueError(f"{name} names passenger {passenger} twice")
        return self

    def _with_demand(self, given: Any, folder: Path) -> "Options":
        has_view = any(taxi.field_of_view is not None for taxi in self.taxis)
        for name in _NOT_WITH_DEMAND:
            if any(getattr(own, name, None) for own in (self, *self.taxis)) or (name == "field_of_view" and has_view):
                raise InputError(f"demand cannot be combined with {'images' if name == 'has_image' else name}")
        if "no_intermediate_dropoff" in self.model_fields_set and not self.no_intermediate_dropoff:
            raise InputError("demand needs no_intermediate_dropoff, or a taxi could end a wait and put the rider out")
        if not 0 < self.day_length <= MAX_DAY_STEPS:
            raise InputError(f"demand needs a step_limit of at most {MAX_DAY_STEPS:,}, which is the length of a day")
        with validating("demand"):
            if isinstance(given, Mapping) and given.get("trips") is not None:
                with validating("trips"):
                    given = {**given, "trips": read_trips(given["trips"], self.domain_map, self.day_length, folder)}
            demand = Demand.model_validate(given)
            demand.check_fits(self.domain_map, self.day_length)
        seats = sum(min(taxi.max_capacity or 4, 4) for taxi in self.taxis)
        slots = min(max(seats + 3 * self.num_taxis // 2, _FEWEST_SLOTS), MAX_PASSENGERS)
        defaults = {} if "num_passengers" in self.model_fields_set else {"num_passengers": slots}
        return self.model_copy(update=defaults | {"demand": demand, "no_intermediate_dropoff": True})

    def _check_room(self) -> None:
        apart = 0 if self.allow_collided_taxis_on_reset else sum(taxi.can_collide for taxi in self.taxis)
        delivers = not self.pickup_only
        distinct = self.distinct_passenger_initial_pickups or (delivers and self.distinct_passenger_dropoffs)
        needs = {
            "num_taxis": self.num_taxis if self.distinct_taxi_initial_locations else max(apart, 1),
            "num_passengers": max(
                self.num_passengers if distinct and not self.demand else 1,
                2 if self.demand or (delivers and not self.allow_arrived_passengers_on_reset) else 1,
            ),
        }
        free = len(self.domain_map.free_cells)
        for name, cells in needs.items():
            if cells > free:
                raise InputError(f"{name}: needs {cells} free cells, but the map has {free}")

    def _check_stochastic_actions(self) -> None:
        for index, taxi in enumerate(self.taxis):
            names = self.action_names(index)
            for chosen, chances in taxi.stochastic_actions.items():
                for name in (chosen, *chances):
                    if name not in names:
                        raise InputError(f"stochastic_actions: {unknown('action', name, names)}")


KEYWORDS = [name for name in (*Options.model_fields, *TaxiOptions.model_fields) if name != "taxis"]


def _split(per_taxi: dict[str, Any], num_taxis: int) -> tuple[TaxiOptions, ...]:
    columns = {key: value if isinstance(value, list) else [value] * num_taxis for key, value in per_taxi.items()}
    for key, values in columns.items():
        if len(values) != num_taxis:
            raise InputError(f"{key}: has {len(values)} values for {num_taxis} taxis")
    taxis = [
        TaxiOptions(**{key: values[index] for key, values in columns.items() if values[index] is not None})
        for index in range(num_taxis)
    ]
    if sum(taxi.can_collide for taxi in taxis) < 2:
        taxis = [taxi.model_copy(update={"can_collide": False}) for taxi in taxis]
    return tuple(taxis)
