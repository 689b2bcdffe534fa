"""The potential for reward shaping: the bonus that a team has still to collect."""

import torch
from torch import Tensor

from taxi_il.domains.taxi.sim.observe import observing_kernel
from taxi_il.domains.taxi.sim.rules import jobs_left
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.events import Event
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules, World


@observing_kernel
@compiled
def write_bonus(index: int, rules: Rules, world: World, bonus: Array) -> None:
    paid_by = Event.PICKUP.value if rules.pickup_only else Event.FINAL_DROPOFF.value
    bonus[index] = jobs_left(rules, world) * rules.taxis[0].rewards[paid_by]


def bonus_left(tables: TaskTables, obs: Tensor) -> Tensor:
    """[envs, 1]: each taxi's even share of the bonus."""
    return tables.compute(write_bonus, obs, shape=(), dtype=torch.float32)[:, None] / tables.num_taxis
