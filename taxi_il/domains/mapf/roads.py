"""From observations to what planners, features and the shield reason with: each robot's regret for each move."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from taxi_il.core.preprocessors import are_trusted
from taxi_il.domains.mapf.dead_ends import dead_ends
from taxi_il.domains.mapf.floors import Floors
from taxi_il.domains.mapf.guidance import UNIT, move_costs
from taxi_il.domains.mapf.rules import AGE, CHECKSUM, COL, GOAL_COL, GOAL_ROW, MAP, ROW, STEP
from taxi_il.domains.mapf.settings import FleetSettings
from taxi_il.grid import STAY, DistanceCache
from taxi_il.grid.distances import MAX_TABLE_BYTES
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import check_memory, is_on_host

IMPOSSIBLE = 2**20
"""The regret of a move into a wall."""
ARRIVED = -1
"""In a plan, the slot of a robot that has reached its goal, and has not been told the next."""
_USUAL_SIDE = 24
"""On a map with a longer side, robots age more slowly, so that an age means as much on every map."""
_FEW_DEAD_ENDS = 0.01
"""In a one-shot task, a map with a larger share of its cells in dead ends gets no guidance."""


class Scene(NamedTuple):
    """One world, or with a first axis more a batch, whose first five arrays are then by map and not by world.

    Moves are those of `taxi_il.grid`, and move `m ^ 1` is the opposite of `m`.
    """

    neighbours: Array
    costs: Array
    exits: Array
    gates: Array
    ways: Array
    tables: Array
    """[slots, cells], for a batch too: the cost of the way to a goal."""
    is_lifelong: bool
    map: Array
    step: Array
    cells: Array
    slots: Array
    ages: Array


@compiled
def scene_of(batch: Scene, index: int) -> Scene:
    at = batch.map[index]
    of_map = batch.neighbours[at], batch.costs[at], batch.exits[at], batch.gates[at], batch.ways[at]
    of_world = at, batch.step[index], batch.cells[index], batch.slots[index], batch.ages[index]
    return Scene(*of_map, batch.tables, batch.is_lifelong, *of_world)


@compiled
def regret(scene: Scene, slot: int, cell: int, move: int) -> int:
    """How much more it costs to reach the goal of `slot` after this move than after the best."""
    after = cell if move == STAY else scene.neighbours[cell, move]
    if after == cell and move != STAY:
        return IMPOSSIBLE
    if slot == ARRIVED:  # wherever its next goal is, it is unlikely to be in a dead end
        if move == STAY:
            return 0 if scene.exits[cell] == STAY else UNIT
        return 0 if scene.exits[cell] == move else 1 if scene.exits[after] == STAY else 2 * UNIT
    distance = np.int64(scene.tables[slot, cell])
    if move == STAY:
        return scene.costs[cell, STAY] if distance else 0
    return scene.costs[cell, move] + scene.tables[slot, after] - distance


@compiled
def move_to(scene: Scene, cell: int, after: int) -> int:
    for move in range(STAY):
        if after != cell and scene.neighbours[cell, move] == after:
            return move
    return STAY


@compiled
def jitter(scene: Scene, robot: int, move: int) -> int:
    """From 0 to 15, to break ties. It changes with the step, or two robots could dodge each other for ever."""
    mixed = (np.int64(scene.step) * 40503 + np.int64(scene.cells[robot]) * 8 + move) & 0xFFFFFFF
    mixed = (mixed * 0x21F0AAAD) & 0xFFFFFFFF
    return int((((mixed ^ (mixed >> 15)) * 0x735A2D97) >> 28) & 15)


@compiled
def best_move(scene: Scene, robot: int, cell: int) -> int:
    """Of the four that are not waiting."""
    best, least = 0, 32 * IMPOSSIBLE
    for move in range(STAY):
        key = 16 * regret(scene, scene.slots[robot], cell, move) + jitter(scene, robot, move)
        if key < least:
            best, least = move, key
    return best


class Roads:
    """It holds a table of distances for each goal in use, and forgets the oldest when memory is short."""

    def __init__(self, floors: Floors, settings: FleetSettings, device: torch.device) -> None:
        exits, gates = dead_ends(floors)
        # Robots that pass each other in a dead end count on a way being as short in both directions.
        must_pass = (exits != STAY).sum(1) > _FEW_DEAD_ENDS * (~floors.blocked).sum(1)
        costs = move_costs(floors, settings.num_agents, settings.guidance & (settings.is_lifelong | ~must_pass))
        self.floors, self.device, self._costs, self._is_lifelong = floors, device, costs, settings.is_lifelong
        by_map = floors.neighbours, costs, exits, gates, floors.ways
        self._by_map = [torch.from_numpy(own).to(device) for own in by_map]
        self._distances = DistanceCache(floors.neighbours, device=device, costs=costs[..., :STAY])
        paces = np.maximum(np.sqrt((~floors.blocked).sum(1)) // _USUAL_SIDE, 1)
        self._paces = torch.from_numpy(paces).to(device, torch.int32)
        self._shapes = np.array([own.shape for own in floors.symbols])

    def scenes(self, obs: Tensor) -> Scene:
        """It holds until the next call."""
        if not (are_trusted.get() and not is_on_host(obs) and self._holds_all_goals):
            self._check_and_load(obs)
        floors, rows = self.floors, obs[..., : CHECKSUM + 1].to(self.device, torch.int32)
        maps = rows[:, :1, MAP]
        goals = floors.cell_at(rows[..., GOAL_ROW], rows[..., GOAL_COL])
        slots = self._distances.slots[maps * floors.num_cells + goals]
        cells, ages = floors.cell_at(rows[..., ROW], rows[..., COL]), rows[..., AGE] // self._paces[maps]
        of_worlds = (own.contiguous() for own in (maps[:, 0], rows[:, 0, STEP], cells, slots, ages))
        return Scene._make([*self._by_map, self._distances.tables, self._is_lifelong, *of_worlds])

    @cached_property
    def _holds_all_goals(self) -> bool:
        """Loads them if they fit, after which nobody need ask a GPU which are in use."""
        if fits := self._distances.capacity == self.floors.blocked.size:
            self._distances.load(np.flatnonzero(~self.floors.blocked))
        return fits

    def _check_and_load(self, obs: Tensor) -> None:
        floors, rows = self.floors, obs[..., : CHECKSUM + 1].cpu().numpy().astype(np.int32)
        maps = self._checked_maps(rows)
        cells, goals = (
            floors.cell_at(rows[..., row], rows[..., col]) for row, col in ((ROW, COL), (GOAL_ROW, GOAL_COL))
        )
        if (floors.regions[maps, cells] != floors.regions[maps, goals]).any() or floors.blocked[maps, cells].any():
            raise InputError("in these observations a robot stands in a wall, or cannot reach its goal")
        if (np.diff(np.sort(cells)) == 0).any():
            raise InputError("in these observations two robots stand on one cell")
        self._make_room(goals.size)
        self._distances.load(maps * floors.num_cells + goals)

    def _checked_maps(self, rows: np.ndarray) -> np.ndarray:
        """[envs, 1]. Kernels check no index, so rows of another task must not reach them."""
        maps = rows[:, :1, MAP].clip(0, self.floors.num_maps - 1)
        if not rows[..., CHECKSUM].all():
            raise InputError("the robots' moves are chosen together, so every robot's observation is needed")
        places = rows[..., : GOAL_COL + 1]
        is_inside = (places >= 0) & (places < np.tile(self._shapes[maps], 2))
        if (rows[..., CHECKSUM] != self.floors.checksums[maps]).any() or not is_inside.all():
            raise InputError("these observations are of another map; to play it, use load_agent(run, env=env)")
        return maps

    def _make_room(self, num_goals: int) -> None:
        cache, num_goals = self._distances, min(num_goals, int((~self.floors.blocked).sum()))
        if num_goals > cache.capacity:
            needed = max(num_goals * cache.tables[0].nbytes, MAX_TABLE_BYTES)
            check_memory(needed, self.device, f"the distances to {num_goals:,} goals", "num_envs or num_agents")
            self._distances = DistanceCache(self.floors.neighbours, needed, self.device, self._costs[..., :STAY])
