"""How far a fleet is from done, for telling a deadlock from slowness."""

import torch
from torch import Tensor

from taxi_il.domains.taxi.sim.observe import read_world
from taxi_il.domains.taxi.sim.stops import stops_left
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array


@compiled
def count_stops(index: int, variants: Array, worlds: Array, obs: Array, stops: Array) -> None:
    stops[index] = stops_left(read_world(variants, worlds[index], obs[index]), worlds[index])


COUNT_STOPS = Kernel(count_stops)


def count_stops_left(tables: TaskTables, obs: Tensor) -> Tensor:
    """[envs]: the pickups and drop-offs still to be made."""
    return tables.compute(COUNT_STOPS, obs, shape=(), dtype=torch.int32)
