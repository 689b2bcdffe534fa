"""Finds the states from which the planner would drive in circles.

Local search starts afresh at each step, and two neighbouring cells may get plans that each send a taxi to the other.
Likewise two taxis may trade routes each time that one gives way.
An expert without memory cannot notice that afterwards, so it plays itself ahead to its next pickup or drop-off.
Every state on a way that gets there passes the same test, so the planner keeps to it.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from experts.taxi.routes import can_serve, stop_cell
from taxi_il.domains.taxi.sim.observe import observing_kernel, write_observations
from taxi_il.domains.taxi.sim.records import NOWHERE, NUM_MOVES, UNLIMITED
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Records, Rules, World

Planner = Callable[[Tensor], tuple[Records, Tensor, Tensor]]
"""From observations to routes, best actions, and whether a plan was found."""


def reaches_a_stop(
    tables: TaskTables, plan: Planner, obs: Tensor, routes: Records, best: Tensor, asked: Tensor
) -> Tensor:
    """[envs]: whether following `plan` serves a passenger, among the worlds `asked`. It gave `routes` and `best`."""
    reaches, worlds = torch.zeros_like(asked), torch.arange(len(obs))
    earlier = obs = obs.to(torch.int32)
    # Longer than almost any drive, and the same in every state.
    for _ in range(16 + 4 * int(tables.atlas.mean_distances.max())):
        after, serves = torch.zeros_like(obs), torch.zeros_like(asked)
        tables.run(play_step, obs, routes, best, after, serves)
        reaches[worlds[asked & serves]] = True
        goes_on = asked & ~serves & (after != earlier).flatten(1).any(1)
        if not goes_on.any():
            break
        worlds, earlier, obs = worlds[goes_on], obs[goes_on], after[goes_on]
        routes, best, asked = plan(obs)
    return reaches


@observing_kernel
@compiled
def play_step(index: int, rules: Rules, world: World, routes: Array, best: Array, after: Array, serves: Array) -> None:
    """Passengers stay as they are, since the test ends once one is served."""
    for taxi in range(rules.num_taxis):
        own, own_rules, route, action = world.taxis[taxi], rules.taxis[taxi], routes[index, taxi], 0
        while not best[index, taxi, action]:
            action += 1
        if route.length and route.station == NOWHERE and own.cell == stop_cell(world, route.stops[0]):
            serves[index] |= can_serve(rules, world, taxi, route.stops[0])
        if not own.dead:
            own.engine_on |= action == own_rules.engine_on_action
            if action < NUM_MOVES:
                own.cell = rules.cells[own.cell].neighbours[action]
            if own.fuel != UNLIMITED:
                own.fuel = own_rules.max_fuel if action == own_rules.refuel_action else own.fuel - int(own.engine_on)
    write_observations(rules, world, after[index])
