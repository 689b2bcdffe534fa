"""The records that the kernels work on. Sizes are rounded up, so that most tasks share one compiled kernel."""

from typing import Any

import numpy as np

from taxi_il.domains.mapf.floors import Floors
from taxi_il.domains.mapf.settings import FleetSettings
from taxi_il.sim.records import record

_ROBOT = record("cell goal next_goal target origin age cost", "is_retired", key_low="u4", key_high="u4", draws="u4")
"""`age` counts the steps since it was last on a goal. The last three are a random stream of its own."""


def _room(count: int, least: int, factor: int = 2) -> int:
    return least if count <= least else _room(count, least * factor, factor)


def world_fields(floors: Floors, settings: FleetSettings) -> np.dtype:
    """`floor` is the map with its robots. The other two arrays over cells are scratch."""
    cells = ("i2", (_room(floors.num_cells, 4096),))
    robots = _ROBOT, (_room(settings.num_agents, 256, 4),)
    flags = "keeps_map is_arranged"
    return record("map goals_reached longest_trip", flags, robots=robots, floor=cells, claims=cells, goals_taken=cells)


def tables(floors: Floors, settings: FleetSettings, training_maps: int) -> dict[str, Any]:
    maps = _room(floors.num_maps, 1, 256 if floors.num_cells <= 4096 and floors.num_maps <= 256 else 2)
    goal_cells, first_goal = floors.goal_cells
    by_cell = {
        "blocked": floors.blocked.astype(np.uint8),
        "start_cells": (~floors.is_start).argsort(1, kind="stable").astype(np.int32),
        "goal_cells": goal_cells.astype(np.int32),
        "first_goal": first_goal.astype(np.int32),
        "goals_in_reach": floors.goals_in_reach.astype(np.int32),
    }
    by_map = {"num_starts": floors.is_start.sum(1), "checksums": floors.checksums}
    spare_maps, spare_cells = (0, maps - floors.num_maps), (0, _room(floors.num_cells, 4096) - floors.num_cells)
    given = np.zeros((_room(settings.num_agents, 256, 4), 2), np.int32)
    if settings.start:
        cells, goals = floors.cells_of(settings.start, settings.num_agents, settings.is_lifelong)
        given[: len(cells)] = [(cell, own[0]) for cell, own in zip(cells, goals, strict=True)]
    return {
        **{name: np.pad(table, (spare_maps, spare_cells)) for name, table in by_cell.items()},
        **{name: np.pad(table, spare_maps) for name, table in by_map.items()},
        **{"width": floors.width, "num_cells": floors.num_cells, "training_maps": training_maps},
        **{"step_limit": settings.step_limit, "is_lifelong": settings.is_lifelong},
        **{"has_given_start": settings.start is not None, "given": given},
    }
