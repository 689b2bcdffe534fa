"""Taxi worlds on the batch simulator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from taxi_il.domains.taxi.sim.lookups import count_taxis
from taxi_il.domains.taxi.sim.observe import write_observations
from taxi_il.domains.taxi.sim.records import NOWHERE, world_dtype
from taxi_il.domains.taxi.sim.reset import begin_episode, draw_episode, resume_episode
from taxi_il.domains.taxi.sim.rules import advance
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.starts import Places, Start
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World
from taxi_il.sim.simulator import SPECIALISE_FROM, BatchSimulator, Simulated
from taxi_il.sim.stepping import Dynamics, Result


@compiled
def _advance(rules: Rules, world: World, actions: Array, out: Result) -> tuple[bool, int]:
    outcome, cut = advance(rules, world, actions)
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
def _mark_living(rules: Rules, world: World, rows: Array, acts: Array) -> None:
    for taxi in range(count_taxis(rules, world)):
        acts[taxi] = not world.taxis[taxi].dead


DYNAMICS = Dynamics(draw_episode, _advance, write_observations, _mark_living)
_RESUMING = DYNAMICS._replace(start=resume_episode)


class Simulator(BatchSimulator):
    """With `starts`, each `reset` puts the worlds there."""

    def __init__(
        self,
        task: TaskTables,
        num_envs: int,
        seed: int = 0,
        first_world: int = 0,
        starts: Sequence[Start] | None = None,
        restarts: bool = True,
    ) -> None:
        self.task, self.starts = task, starts
        # A specialised kernel is compiled for this task alone, so its worlds need no spare room.
        room = (task.num_taxis, task.num_passengers) if num_envs >= SPECIALISE_FROM else task.room
        self._stored_bytes = world_dtype(*room, with_scratch=False).itemsize
        simulated = Simulated(DYNAMICS, task.rules, world_dtype(*room), task.codec, task.variants[0].step_limit)
        super().__init__(simulated, num_envs, seed, first_world, restarts)

    def reset(self) -> Tensor:
        if self.starts is None:
            return super().reset()
        self._place(self.starts)
        return self._reset_by(DYNAMICS._replace(start=begin_episode))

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
        self.worlds.store(worlds)
