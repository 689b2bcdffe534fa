"""PIBT, priority inheritance with backtracking: from the moves that agents want, one step without a collision."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from taxi_il.grid.bookings import (
    NOBODY,
    NOWHERE,
    PER_AGENT,
    PER_CELL,
    Bookings,
    book,
    bookings_in,
    can_book,
    has_yet_to_book,
    place,
    sort_by_priority,
)
from taxi_il.grid.neighbours import STAY, cell_after, checked_indices, checked_neighbours
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU


def pibt_scratch_size(num_agents: int, num_cells: int) -> int:
    """How many int32 `pibt` needs to work in."""
    return (1 + PER_AGENT) * num_agents + PER_CELL * num_cells


@compiled
def _next_choice(neighbours: Array, bookings: Bookings, agent: int, ranking: Array, tried: Array) -> int:
    """The cell of the agent's best move that is possible and not yet tried, or `NOWHERE`."""
    here = bookings.cells[agent]
    while tried[agent] < len(ranking):
        move = ranking[tried[agent]]
        tried[agent] += 1
        cell = cell_after(neighbours, here, move)
        if (cell != here or move == STAY) and can_book(bookings, agent, cell):
            return cell
    return NOWHERE


@compiled
def pibt(neighbours: Array, cells: Array, rankings: Array, priorities: Array, moves: Array, scratch: Array) -> None:
    """Write a move for each agent, such that no two meet on a cell or swap cells.

    `cells` are distinct, or -1 for an agent that is off the map. `rankings[agent]` lists its moves, the best first;
    it stays if none is possible. The highest priority chooses first. `scratch` may hold anything.
    """
    count = len(cells)
    tried, bookings = scratch[:count], bookings_in(scratch[count:], count)
    for agent in range(count):
        place(bookings, agent, cells[agent])
        tried[agent] = 0
    sort_by_priority(bookings, priorities)
    for leader in bookings.order:
        agent = leader if has_yet_to_book(bookings, leader) else NOBODY
        while agent != NOBODY:
            agent = book(bookings, agent, _next_choice(neighbours, bookings, agent, rankings[agent], tried))
    for agent in range(count):
        stays = bookings.next_cells[agent] == cells[agent]
        moves[agent] = STAY if stays else rankings[agent, tried[agent] - 1]


@compiled
def rank_moves(neighbours: Array, distances: Array, cell: int, first: int, ranking: Array) -> None:
    """Write all five moves, by the `distances` of the cells that they lead to. Ties go round from the move `first`.

    Draw `first` at random, or two agents may dodge each other the same way for ever.
    """
    for nth in range(STAY + 1):
        move, at = (first + nth) % (STAY + 1), nth
        distance = distances[cell_after(neighbours, cell, move)]
        while at > 0 and distances[cell_after(neighbours, cell, ranking[at - 1])] > distance:
            ranking[at], at = ranking[at - 1], at - 1
        ranking[at] = move


@compiled
def age_priorities(priorities: Array, cells: Array, goals: Array) -> None:
    """Raise each priority by 1, so that whoever has waited longest goes first. On its goal, keep only the fraction."""
    for agent in range(len(cells)):
        priorities[agent] = priorities[agent] % 1 if cells[agent] == goals[agent] else priorities[agent] + 1


@compiled
def _pibt_of_one_world(
    index: int, neighbours: Array, cells: Array, rankings: Array, priorities: Array, moves: Array, scratch: Array
) -> None:
    pibt(neighbours, cells, rankings, priorities, moves, scratch)


_PIBT = Kernel(_pibt_of_one_world)


def pibt_moves(neighbours: ArrayLike, cells: ArrayLike, rankings: ArrayLike, priorities: ArrayLike) -> np.ndarray:
    """[agents]: `pibt`, for plain Python. Every agent is on the map."""
    table = checked_neighbours(neighbours)
    places, ranked = checked_indices("cells", cells, len(table)), checked_indices("rankings", rankings, STAY + 1)
    urgency = np.array(priorities, np.float64)
    if ranked.ndim != 2 or not places.shape == urgency.shape == ranked.shape[:1]:
        raise InputError(
            "cells, rankings and priorities should be [agents], [agents, moves] and [agents], "
            f"not {list(places.shape)}, {list(ranked.shape)} and {list(urgency.shape)}"
        )
    if len(shared := np.flatnonzero(np.bincount(places) > 1)):
        raise InputError(f"several agents stand on cell {shared[0]}")
    moves, scratch = np.empty_like(places), np.empty(pibt_scratch_size(len(places), len(table)), np.int32)
    _PIBT(CPU, 1, *map(torch.from_numpy, (table, places, ranked, urgency, moves, scratch)))
    return moves
