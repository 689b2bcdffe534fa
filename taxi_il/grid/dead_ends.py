"""Finds dead ends. PIBT alone gets stuck in them, since an agent inside cannot be pushed aside, only further in."""

from taxi_il.grid.bookings import NOBODY, NOWHERE, Bookings, occupant_of
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array


@compiled
def _is_packed(neighbours: Array, bookings: Bookings, entrance: int, first: int) -> bool:
    """Whether the way from `entrance` through `first` is a blind alley with an agent on every cell."""
    behind, here = entrance, first
    for _ in range(len(bookings.cells)):
        if occupant_of(bookings, here) == NOBODY:
            return False
        exits, ahead = 0, NOWHERE
        for cell in neighbours[here]:
            if cell != here and cell != behind:
                exits, ahead = exits + 1, cell
        if exits != 1:
            return exits == 0
        behind, here = here, ahead
    return False


@compiled
def is_dead_end(neighbours: Array, bookings: Bookings, entrance: int, first: int) -> bool:
    """Whether the way from `entrance` through `first` ends without passing a side way that has room."""
    behind, here = entrance, first
    for _ in range(len(neighbours)):
        exits, ahead = 0, NOWHERE
        for cell in neighbours[here]:
            if cell != here and cell != behind and not _is_packed(neighbours, bookings, here, cell):
                exits, ahead = exits + 1, cell
        if exits != 1:
            return exits == 0
        behind, here = here, ahead
    return False
