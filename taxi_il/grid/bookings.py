"""The steps of PIBT, for a caller whose agents choose by rules of their own. `pibt` shows how they fit together.

Agents book their next cells in order of priority. One that stands on a booked cell is pushed: it chooses next, and if
it finds nowhere to go, its pusher chooses again (Okumura et al., 2019).
"""

from typing import NamedTuple

from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array

NOBODY = -1
NOWHERE = -1
PER_AGENT, PER_CELL = 5, 2
"""How many entries of the scratch array `Bookings` takes."""


class Bookings(NamedTuple):
    """An entry for a cell counts only if the agent that it names agrees. So nothing as large as the map is cleared."""

    cells: Array
    next_cells: Array
    """`NOWHERE` until the agent has booked."""
    pushers: Array
    """These links stand in for recursion, which kernels lack."""
    order: Array
    spare_order: Array
    occupants: Array
    bookers: Array


@compiled
def bookings_in(scratch: Array, num_agents: int) -> Bookings:
    """Views of `scratch`, which is int32 and may hold anything. Every agent must then be given its `place`."""
    n, grid = num_agents, scratch[PER_AGENT * num_agents :]
    half = len(grid) // PER_CELL
    return Bookings(
        scratch[:n],
        scratch[n : 2 * n],
        scratch[2 * n : 3 * n],
        scratch[3 * n : 4 * n],
        scratch[4 * n : 5 * n],
        grid[:half],
        grid[half:],
    )


@compiled
def place(bookings: Bookings, agent: int, cell: int) -> None:
    """An agent that is `NOWHERE` takes no part."""
    bookings.cells[agent], bookings.next_cells[agent], bookings.pushers[agent] = cell, NOWHERE, NOBODY
    if cell != NOWHERE:
        bookings.occupants[cell] = agent


@compiled
def _agent_at(agent_by_cell: Array, cell_by_agent: Array, cell: int) -> int:
    agent = agent_by_cell[cell]
    return agent if 0 <= agent < len(cell_by_agent) and cell_by_agent[agent] == cell else NOBODY


@compiled
def occupant_of(bookings: Bookings, cell: int) -> int:
    return _agent_at(bookings.occupants, bookings.cells, cell)


@compiled
def has_yet_to_book(bookings: Bookings, agent: int) -> bool:
    """False for `NOBODY`."""
    return agent != NOBODY and bookings.next_cells[agent] == NOWHERE and bookings.cells[agent] != NOWHERE


@compiled
def can_book(bookings: Bookings, agent: int, cell: int) -> bool:
    """Whether nobody has booked `cell`, and its occupant is not coming the other way."""
    other = occupant_of(bookings, cell)
    swaps = other != NOBODY and bookings.next_cells[other] == bookings.cells[agent]
    return not swaps and _agent_at(bookings.bookers, bookings.next_cells, cell) == NOBODY


@compiled
def reserve(bookings: Bookings, agent: int, cell: int) -> None:
    """Book a cell without pushing its occupant."""
    bookings.next_cells[agent], bookings.bookers[cell] = cell, agent


@compiled
def book(bookings: Bookings, agent: int, cell: int) -> int:
    """Book a cell, or give up and stay if it is `NOWHERE`. Returns who chooses next, or `NOBODY`."""
    if cell == NOWHERE:
        reserve(bookings, agent, bookings.cells[agent])
        return bookings.pushers[agent]
    reserve(bookings, agent, cell)
    pushed = occupant_of(bookings, cell)
    if not has_yet_to_book(bookings, pushed):
        return NOBODY
    bookings.pushers[pushed] = agent
    return pushed


@compiled
def sort_by_priority(bookings: Bookings, priorities: Array) -> None:
    """Fill `order` with the agents, the highest priority first, and equal ones by id. A merge sort."""
    order, merged, count = bookings.order, bookings.spare_order, len(bookings.order)
    for agent in range(count):
        order[agent] = agent
    run = 1
    while run < count:
        for first in range(0, count, 2 * run):
            middle, stop = min(first + run, count), min(first + 2 * run, count)
            left, right = first, middle
            for at in range(first, stop):
                if left == middle or (right < stop and priorities[order[right]] > priorities[order[left]]):
                    merged[at], right = order[right], right + 1
                else:
                    merged[at], left = order[left], left + 1
        for at in range(count):
            order[at] = merged[at]
        run *= 2
