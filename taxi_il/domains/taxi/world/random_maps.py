"""A seeded generator of connected maps."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from taxi_il.domains.taxi.world.grid import MAX_CELLS, Grid
from taxi_il.utils.errors import validating
from taxi_il.utils.validation import Checked

Side = Annotated[int, Field(ge=2, le=100, strict=True)]
Seed = Annotated[int, Field(ge=0, strict=True)]
MAX_CELL_PAIRS = MAX_CELLS**2
"""The maps of one task may need as large a distance table as the largest single map does."""


class RandomMaps(Checked):
    """A family of generated maps: how many, and the ranges of their sizes, ends included."""

    count: int = Field(256, ge=1, le=4096, strict=True)
    seed: Seed = 0
    heights: tuple[Side, Side] = (6, 11)
    widths: tuple[Side, Side] = (8, 18)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.heights[0] > self.heights[1] or self.widths[0] > self.widths[1]:
            raise ValueError("heights and widths are [least, most]")
        most = MAX_CELL_PAIRS // (self.heights[1] * self.widths[1]) ** 2
        if self.count > most:
            raise ValueError(f"count is {self.count}, but the limit for maps this large is {most}")
        return self

    def generate(self) -> list[Grid]:
        rng = np.random.default_rng(self.seed)
        sizes = [
            (rng.integers(*self.heights, endpoint=True), rng.integers(*self.widths, endpoint=True))
            for _ in range(self.count)
        ]
        return [
            Grid.parse(random_map(int(height), int(width), seed=int(rng.integers(2**63)))) for height, width in sizes
        ]


class _Request(Checked):
    height: Side
    width: Side
    seed: Seed


def random_map(height: int, width: int, seed: int) -> list[str]:
    """A map with walls, blocked cells and both kinds of station, in which every free cell reaches every other."""
    from taxi_il.grid import largest_region

    with validating():
        _Request(height=height, width=width, seed=seed)
    rng = np.random.default_rng(seed)
    while True:
        symbols = np.where(rng.random((height, width)) < rng.uniform(0, 0.15), "X", " ")
        walls = np.zeros((height, width), dtype=bool)
        # Runs of wall make detours; single walls barely change distances.
        for _ in range(int(height * width * rng.uniform(0.03, 0.14))):
            top = rng.integers(-1, height)
            walls[max(top, 0) : top + rng.integers(2, 5), rng.integers(width)] = True
        largest = np.flatnonzero(largest_region(symbols == "X", walls))
        if len(largest) >= max(2, 0.75 * height * width):
            break
    symbols[:] = "X"
    symbols.flat[largest] = " "
    stations = rng.choice(largest, size=min(4, len(largest)), replace=False)
    symbols.flat[stations] = list("FGFG"[: len(stations)])
    return list(Grid.of_cells(symbols, walls).rows)
