"""Passengers who keep calling: at a rate, around hubs that change through the day, or as a log of trips has them."""

import math
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, StrictInt, model_validator

from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.domains.taxi.world.trips import days_of
from taxi_il.training.seeds import Purpose
from taxi_il.utils.errors import InputError, validating
from taxi_il.utils.validation import Checked

MAX_DAY_STEPS = 10_000
MAX_DAY_REQUESTS = 20_000
MAX_PERIODS = 1000

_Rate = Annotated[float, Field(strict=True, ge=0)]
_Share = Annotated[float, Field(strict=True, ge=0, le=1)]


class Period(Checked):
    """It lasts until the next one starts. What it leaves out is as the whole demand has it."""

    start: StrictInt = Field(ge=0)
    hubs: tuple[tuple[StrictInt, StrictInt], ...] | None = None
    rate: _Rate | None = None
    hub_share: _Share | None = None


class Demand(Checked):
    rate: _Rate | None = None
    hubs: tuple[tuple[StrictInt, StrictInt], ...] = ()
    hub_share: _Share = 0.7
    hub_radius: StrictInt = Field(2, ge=0)
    periods: tuple[Period, ...] = Field((), max_length=MAX_PERIODS)
    trips: str | None = Field(None, repr=False)
    """The log, as `read_trips` returns it."""
    held_out: float = Field(0.2, strict=True, ge=0, lt=0.5)

    def timetable(self) -> list[Period]:
        """From step 0 on, with nothing left out."""
        usual = Period(start=0, hubs=self.hubs, rate=self.rate or 0.0, hub_share=self.hub_share)
        periods = [usual.model_copy(update=period.model_dump(exclude_none=True)) for period in self.periods]
        return periods if periods and not periods[0].start else [usual, *periods]

    def days(self, step_limit: int, purpose: Purpose | None) -> list[np.ndarray]:
        """A log's last days are for testing, and those before them for validation. Without a purpose, for training."""
        days = days_of(self.trips, step_limit) if self.trips else []
        if not (days and self.held_out):
            return days
        if len(days) < 3:
            if purpose in (Purpose.TEST, None):
                return days
            raise InputError(
                f"training holds some days out, for which the log of trips needs 3, not {len(days)}; give it a day "
                "column, or set held_out = 0 under [demand] to train and score on the same days"
            )
        count = min(max(round(self.held_out * len(days)), 1), (len(days) - 1) // 2)
        if purpose in (Purpose.VALIDATION, Purpose.VERDICT):
            return days[-2 * count : -count]
        return days[-count:] if purpose == Purpose.TEST else days[: -2 * count]

    def most_requests(self, step_limit: int) -> int:
        """In one day."""
        if self.trips:
            return max(map(len, days_of(self.trips, step_limit)))
        periods = self.timetable()
        bounds = [*(min(period.start, step_limit) for period in periods), step_limit]
        return sum(
            math.ceil(own.rate or 0) * (end - start)
            for own, (start, end) in zip(periods, pairwise(bounds), strict=True)
        )

    def check_fits(self, grid: Grid, step_limit: int) -> None:
        for period in self.timetable():
            with validating("hubs"):
                for hub in period.hubs or ():
                    grid.free_cell(*hub)
        if (most := self.most_requests(step_limit)) > MAX_DAY_REQUESTS:
            raise InputError(f"a day may bring {most:,.0f} requests; the limit is {MAX_DAY_REQUESTS:,}")
        if not most:
            raise InputError(f"needs a rate above 0 within a day, whose steps are 0 to {step_limit - 1}")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        of_log = self.model_fields_set & {"trips", "held_out"}
        if self.trips and (others := self.model_fields_set - of_log):
            raise ValueError(f"{min(others)} does nothing beside trips, which say when and where everybody calls")
        if not self.trips and (of_log or not any(period.rate for period in self.timetable())):
            raise ValueError("held_out needs trips" if of_log else "needs a rate above 0, or trips")
        if any(later.start <= earlier.start for earlier, later in pairwise(self.periods)):
            raise ValueError("each of the periods must start after the one before")
        return self
