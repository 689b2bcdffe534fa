"""The data that kernels work on: the fixed `Rules` of a task's variant, and the changing state of a `World`.

Each is one NumPy record, which a kernel passes around as one pointer and reads at constant offsets.
"""

from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from taxi_il.domains.taxi.world.events import Event
from taxi_il.domains.taxi.world.grid import MOVES
from taxi_il.grid.bookings import NOBODY as NOBODY
from taxi_il.grid.bookings import NOWHERE as NOWHERE
from taxi_il.sim.records import record, world_record

NO_ACTION = -1
NOT_YET = -1
UNLIMITED = 2**30
NUM_MOVES = len(MOVES)
STATION_KINDS = {"F": 1, "G": 2}


class Kind(IntEnum):
    """What an action does. `NOTHING` pads the tables of taxis that have fewer actions than others."""

    NOTHING = 0
    MOVE = 1
    PICKUP = 2
    DROPOFF = 3
    STANDBY = 4
    ENGINE_ON = 5
    ENGINE_OFF = 6
    REFUEL = 7


TAXI_RULES = record(
    "max_steps max_capacity max_fuel field_of_view station_kind num_actions entries_for_taxis "
    "pickup_action dropoff_action standby_action engine_on_action refuel_action",
    "has_engine_control engine_off_on_empty_tank can_refuel_on_empty can_collide can_die passenger_fumble "
    "specify_passenger_pickup specify_passenger_dropoff can_see_other_taxi_info is_stochastic",
    rewards=("f8", (len(Event) + 1,)),
)
ACTION = record("kind passenger")
RANKS = record("pickup dropoff")
"""A passenger's 1-based place in each order, or 0."""
CELL = record("row col station_kind padding", neighbours=("i4", (NUM_MOVES,)))
"""Padded to 32 bytes, so that finding one takes a shift."""

TAXI = record("cell previous_cell fuel steps load events performed", "engine_on collided dead in_episode", reward="f8")
PASSENGER = record("cell destination carrier")
TRIP = record("step origin destination")
REQUEST = record("step origin destination picked_up delivered")
"""The last two are steps, or `NOT_YET`."""


def capacity(needed: int, smallest: int) -> int:
    """Room for `needed` entries. Each record size compiles anew, so sizes double and most tasks share one."""
    return smallest if needed <= smallest else capacity(needed, 2 * smallest)


@cache
def rules_dtype(taxis: int, passengers: int, actions: int, cells: int) -> np.dtype:
    """`chances` is [taxis, chosen action, performed action]."""
    return record(
        "num_taxis num_passengers height width num_free_cells step_limit",
        "pickup_only no_intermediate_dropoff intermediate_dropoff_reward_by_distance distinct_taxi_initial_locations "
        "distinct_passenger_initial_pickups distinct_passenger_dropoffs allow_collided_taxis_on_reset "
        "allow_arrived_passengers_on_reset clear_dead_taxis has_pickup_order has_dropoff_order has_collisions "
        "taxis_are_alike names_variant has_demand",
        taxis=(TAXI_RULES, (taxis,)),
        ranks=(RANKS, (passengers,)),
        actions=(ACTION, (taxis, actions)),
        chances=("f8", (taxis, actions, actions)),
        cells=(CELL, (cells,)),
        free_cells=("i4", (cells,)),
    )


@cache
def world_dtype(taxis: int, passengers: int, with_scratch: bool = True, requests: int = 0) -> np.dtype:
    """The scratch holds an occupancy grid, folded to a size that depends on the fleet and not on the map.

    `first_on` has a taxi for each slot, and `next_on` leads on to the others there. For an environment's `info`, it
    also notes whom each taxi last picked up, whether it had a rider for its last drop-off, and how much it refuelled.
    Checkpoints leave all this out.

    With room for `requests`, it holds a whole day's, and counts how many have come how far. `given_day` is 1 plus the
    day of a log to play, or 0 for any.
    """
    fields: dict[str, Any] = {"taxis": (TAXI, (taxis,)), "passengers": (PASSENGER, (passengers,))}
    if with_scratch:
        fields |= {"first_on": ("i1", (capacity(4 * taxis, 1),)), "next_on": ("i1", (taxis,))}
        fields |= {"boarded": ("i1", (taxis,)), "had_rider": ("i1", (taxis,)), "refuelled": ("i4", (taxis,))}
        fields |= {"called_at": ("i4", (passengers,))}
    if not requests:
        return world_record(record(**fields))
    fields = {"request_in": ("i4", (passengers,)), **fields, "requests": (REQUEST, (requests,))}
    counts = "num_requests num_called num_admitted num_open num_picked_up num_delivered"
    return world_record(record(f"given_day {counts}", **fields))
