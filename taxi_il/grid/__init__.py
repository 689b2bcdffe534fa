"""Grids as plain arrays, for any domain: neighbours, distances, MovingAI files and PIBT."""

from taxi_il.grid.distance_cache import DistanceCache
from taxi_il.grid.distances import (
    UNREACHABLE,
    diameter,
    distance_type,
    distances_to,
    fill_distances,
    unreachable_in,
)
from taxi_il.grid.moving_ai import MovingAiMap, read_map, read_scenario
from taxi_il.grid.neighbours import MOVES, STAY, cell_after, largest_region, neighbours_of, regions_of
from taxi_il.grid.priority_inheritance import age_priorities, pibt, pibt_moves, pibt_scratch_size, rank_moves

__all__ = [
    "MOVES",
    "STAY",
    "UNREACHABLE",
    "DistanceCache",
    "MovingAiMap",
    "age_priorities",
    "cell_after",
    "diameter",
    "distance_type",
    "distances_to",
    "fill_distances",
    "largest_region",
    "neighbours_of",
    "pibt",
    "pibt_moves",
    "pibt_scratch_size",
    "rank_moves",
    "read_map",
    "read_scenario",
    "regions_of",
    "unreachable_in",
]
