"""Taxi worlds on the batch simulator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from taxi_il.domains.taxi.sim.arrivals import advance_day, begin_day, start_day
from taxi_il.domains.taxi.sim.days import trip_records, with_demand
from taxi_il.domains.taxi.sim.lookups import count_taxis
from taxi_il.domains.taxi.sim.observe import write_observations
from taxi_il.domains.taxi.sim.records import NOT_YET, NOWHERE, TRIP, capacity, world_dtype
from taxi_il.domains.taxi.sim.reset import begin_episode, draw_episode, resume_episode
from taxi_il.domains.taxi.sim.rules import advance
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.starts import Places, Start, room_for_requests
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Records, Rules, World
from taxi_il.sim.simulator import SPECIALISE_FROM, BatchSimulator, Simulated
from taxi_il.sim.stepping import Dynamics, Result
from taxi_il.training.seeds import Purpose


@compiled
def _report(rules: Rules, world: World, outcome: Outcome, cut: bool, out: Result) -> tuple[bool, int]:
    ended = outcome != Outcome.UNKNOWN
    for taxi in range(count_taxis(rules, world)):
        own = world.taxis[taxi]
        leaves = (ended and not cut) or (own.dead and rules.clear_dead_taxis)
        out.reward[taxi] = own.reward
        out.terminated[taxi] = own.in_episode and leaves
        out.truncated[taxi] = own.in_episode and cut and not leaves
        own.in_episode = own.in_episode and not leaves
    return ended, outcome.value


@compiled
def _advance(rules: Rules, world: World, actions: Array, out: Result) -> tuple[bool, int]:
    outcome, cut = advance(rules, world, actions)
    return _report(rules, world, outcome, cut, out)


@compiled
def _advance_day(rules: Rules, world: World, actions: Array, out: Result) -> tuple[bool, int]:
    return _report(rules, world, advance_day(rules, world, actions), False, out)[0], Outcome.UNKNOWN.value


@compiled
def _mark_living(rules: Rules, world: World, rows: Array, acts: Array) -> None:
    for taxi in range(count_taxis(rules, world)):
        acts[taxi] = not world.taxis[taxi].dead


DYNAMICS = Dynamics(draw_episode, _advance, write_observations, _mark_living)
_RESUMING = DYNAMICS._replace(start=resume_episode)
DAY_DYNAMICS = DYNAMICS._replace(start=start_day, advance=_advance_day)


class Simulator(BatchSimulator):
    """With `starts`, each `reset` puts the worlds there. `purpose` chooses among the days of a log of trips."""

    def __init__(
        self,
        task: TaskTables,
        num_envs: int,
        seed: int = 0,
        first_world: int = 0,
        starts: Sequence[Start] | None = None,
        restarts: bool = True,
        purpose: Purpose | None = None,
    ) -> None:
        self.task, self.starts, options = task, starts, task.variants[0]
        # A specialised kernel is compiled for this task alone, so its worlds need no spare room.
        room = (task.num_taxis, task.num_passengers) if num_envs >= SPECIALISE_FROM else task.room
        self._stored_bytes = world_dtype(*room, with_scratch=False).itemsize
        dynamics, rules, dtype, days = DYNAMICS, task.rules, world_dtype(*room), []
        if options.demand:
            dynamics, days = DAY_DYNAMICS, options.demand.days(options.day_length, purpose)
            rules = Records.of(with_demand(task.rules.numpy(), options, days), task.device)
            dtype = world_dtype(*room, requests=capacity(room_for_requests(options), 256))
            self._stored_bytes = dtype.itemsize
        super().__init__(
            Simulated(dynamics, rules, dtype, task.codec, options.step_limit), num_envs, seed, first_world, restarts
        )
        if days and purpose and not restarts:  # each day in turn, so that none is left out
            worlds = self.worlds.numpy()
            worlds["given_day"] = 1 + (first_world + np.arange(num_envs)) % len(days)
            self.worlds.store(worlds)

    def reset(self) -> Tensor:
        if self.starts is None:
            return super().reset()
        self._place(self.starts)
        begin = begin_day if self.task.variants[0].demand else begin_episode
        return self._reset_by(self._task.dynamics._replace(start=begin))

    def resume(self) -> Tensor:
        """Carry on from what has been written into `worlds`."""
        return self._reset_by(_RESUMING)

    def current_start(self, index: int) -> Start:
        """Where everything stands in a world."""
        world = self.worlds.numpy().view(np.recarray)[index]
        options = self.task.variants[world.variant]
        taxis, passengers = world.taxis[: options.num_taxis], world.passengers[: options.num_passengers]

        def places(cells: np.ndarray) -> Places:
            return tuple(divmod(int(cell), options.domain_map.width) for cell in cells if cell != NOWHERE)

        return Start(
            taxis=places(taxis["cell"]),
            passengers=places(passengers["cell"]),
            destinations=places(passengers["destination"]),
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"worlds": self.worlds.bytes.view(self.num_envs, -1)[:, : self._stored_bytes]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state | {"worlds": state["worlds"].reshape(self.num_envs, -1)})

    def _place(self, starts: Sequence[Start]) -> None:
        def cells(places: list[Places]) -> np.ndarray:
            return np.array(places) @ (self.task.variants[0].domain_map.width, 1) if places[0] else np.array(NOWHERE)

        worlds = self.worlds.numpy()
        taxis, passengers = worlds["taxis"][:, : self.num_agents], worlds["passengers"][:, : self.task.num_passengers]
        taxis["cell"] = cells([start.taxis for start in starts])
        passengers["cell"] = cells([start.passengers for start in starts])
        passengers["destination"] = cells([start.destinations for start in starts])
        for index, start in enumerate(starts):
            if start.requests is not None:
                trips = np.array(sorted(start.requests, key=lambda trip: trip[0]), np.int64).reshape(-1, 5)
                requests = worlds["requests"][index, : len(trips)]
                requests[list(TRIP.names or ())] = trip_records(trips, self.task.variants[0].domain_map)
                requests["picked_up"] = requests["delivered"] = NOT_YET
                worlds["num_requests"][index] = len(trips)
        self.worlds.store(worlds)
