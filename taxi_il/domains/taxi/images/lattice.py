"""Where the map's cells lie in an image."""

from typing import NamedTuple

from taxi_il.domains.taxi.world.observations import image_shape
from taxi_il.domains.taxi.world.options import Options

CELL_WIDTH = 16
_TALL, _SHORT = 16, 12


class Lattice(NamedTuple):
    """`rows` by `cols` cells from the pixel (`top`, `left`). The rest of the image is black.

    Every size is a multiple of 4, and `top` and `left` are whole cells, so that a CNN's strides can line up with them.
    """

    top: int
    left: int
    rows: int
    cols: int
    cell_height: int

    @classmethod
    def of(cls, options: Options, taxi: int) -> "Lattice":
        grid, view = options.domain_map, options.taxis[taxi].field_of_view
        rows, cols = (grid.height, grid.width) if view is None else (2 * view + 1, 2 * view + 1)
        height, width, _ = image_shape(options, taxi)
        cell_height = _TALL if view is None and (rows + 1) * _TALL <= height else _SHORT
        top, left = _margin(height, rows, cell_height), _margin(width, cols, CELL_WIDTH)
        return cls(top, left, rows, cols, cell_height)


def _margin(pixels: int, cells: int, cell_size: int) -> int:
    """As near to the middle as whole cells allow."""
    return (pixels // cell_size - cells + 1) // 2 * cell_size
