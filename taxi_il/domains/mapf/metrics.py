"""What a fleet is judged by."""

from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from taxi_il.core.scoring import Metric, Scoring
from taxi_il.domains.mapf.floors import Floors
from taxi_il.grid import distances_to

_GOALS_AT_ONCE = 64


def _throughput(worlds: Any) -> np.ndarray:
    return worlds.goals_reached / np.maximum(worlds.steps, 1)


LIFELONG = Scoring(
    metrics={
        "throughput": Metric(_throughput, higher_is_better=True),
        "longest_trip": Metric(attrgetter("longest_trip"), higher_is_better=False),
    },
    score="throughput",
)


def one_shot(floors: Floors, robots: int) -> Scoring:
    metrics = {"sum_of_costs": partial(_sum_of_costs, robots), "cost_over_bound": partial(_over_bound, floors, robots)}
    own = {name: Metric(function, higher_is_better=False) for name, function in metrics.items()}
    return Scoring(("solved", "out_of_time"), minimizes_steps=True, metrics=own)


def _sum_of_costs(robots: int, worlds: Any) -> np.ndarray:
    return worlds.robots["cost"][:, :robots].sum(1)


def _over_bound(floors: Floors, robots: int, worlds: Any) -> np.ndarray:
    """The bound is the sum of the shortest paths. Costs are counted from 1, so no path counts for less."""
    bounds = np.zeros(len(worlds))
    for index, (at, fleet) in enumerate(zip(worlds.map, np.asarray(worlds.robots)[:, :robots], strict=True)):
        for some in np.array_split(fleet, -(-robots // _GOALS_AT_ONCE)):
            paths = distances_to(floors.neighbours[at], some["goal"])[np.arange(len(some)), some["origin"]]
            bounds[index] += np.maximum(paths, 1).sum()
    return _sum_of_costs(robots, worlds) / bounds
