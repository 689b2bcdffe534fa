"""Tells deadlocks from slow play, and notices a taxi that fails while the others drive on."""

from typing import Any

import torch
from torch import Tensor

from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.stops import stops_left
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World


@observing_kernel
@compiled
def count_stops(index: int, rules: Rules, world: World, stops: Array) -> None:
    stops[index] = stops_left(rules, world)


class TaxiDiagnostics:
    def __init__(self, domain: Any, steps_across: int) -> None:
        self._domain = domain
        self.deadlock_window = 2 * steps_across
        """Time to cross the map and come back."""

    def work_left(self, obs: Tensor) -> Tensor:
        """[envs]: the pickups and drop-offs still to be made."""
        return self._domain.tables(obs.device).compute(count_stops, obs, shape=(), dtype=torch.int32)

    def agent_failures(self, batch: Any) -> Tensor | None:
        """As in an episode's outcome, a collision counts before an empty tank."""
        if (num_taxis := self._domain.task.options.num_taxis) == 1:
            return None
        if self._domain.is_simulated:
            collided, dead, fuel = (
                batch.worlds.field("taxis", name)[:, :num_taxis] for name in ("collided", "dead", "fuel")
            )
            stranded = dead & (fuel == 0)
        else:
            fleets = [env.unwrapped.state().taxis for env in batch.envs]
            collided = torch.tensor([[bool(taxi.collided) for taxi in fleet] for fleet in fleets])
            stranded = torch.tensor([[bool(taxi.empty_tank) for taxi in fleet] for fleet in fleets])
            stranded &= ~torch.from_numpy(batch.arrays.alive)
        return torch.where(collided.any(1), Outcome.COLLISION.value, stranded.any(1) * Outcome.OUT_OF_FUEL.value)
