"""The map as it is once dead taxis block some of its cells."""

import numpy as np

from taxi_il.domains.taxi.sim.records import NOWHERE, NUM_MOVES
from taxi_il.domains.taxi.sim.rules import is_obstacle
from taxi_il.grid import fill_distances
from taxi_il.sim.kernels import compiled, compiled_for_cpu
from taxi_il.sim.records import Array, Rules, World


@compiled
def _wall_off(rules: Rules, cell: int) -> None:
    for move in range(NUM_MOVES):
        beside = rules.cells[cell].neighbours[move]
        rules.cells[cell].neighbours[move] = cell
        for back in range(NUM_MOVES):
            if rules.cells[beside].neighbours[back] == cell:
                rules.cells[beside].neighbours[back] = beside


@compiled_for_cpu
def around_wrecks(variants: Array, world: World, distances: Array) -> tuple[Array, Array]:
    """The rules, in an array of one, with walls around the dead taxis, and the distances that go with them.

    Only the rows of passengers, destinations and stations hold; an idle taxi's goal is any cell, and keeps its row.
    """
    roads, has_wrecks = variants[world.variant : world.variant + 1], False
    rules = roads[0]
    for taxi in range(rules.num_taxis):
        if world.taxis[taxi].dead and is_obstacle(rules, world, taxi):
            if not has_wrecks:
                roads, has_wrecks = roads.copy(), True
            _wall_off(roads[0], world.taxis[taxi].cell)
    if not has_wrecks:
        return roads, distances
    detours, queue = distances.copy(), np.empty(len(distances), np.int32)
    is_goal = np.zeros(len(distances), np.bool_)
    for index in range(rules.num_passengers):
        is_goal[world.passengers[index].cell] = True
        if world.passengers[index].destination != NOWHERE:
            is_goal[world.passengers[index].destination] = True
    for cell in range(rules.height * rules.width):
        if is_goal[cell] or rules.cells[cell].station_kind:
            fill_distances(roads[0].cells["neighbours"], cell, detours[cell], queue)
    return roads, detours
