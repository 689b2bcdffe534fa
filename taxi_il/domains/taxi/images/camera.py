"""Draws what taxis see, from a batch's symbolic rows."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from taxi_il.domains.taxi.images.lattice import Lattice
from taxi_il.domains.taxi.images.look import empty_map, palette
from taxi_il.domains.taxi.images.painting import Canvas, paint_contents, paint_map_line
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.observations import image_shape
from taxi_il.sim.records import Records
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import check_memory


class Camera:
    """For one taxi, or by default for all, whose images must then be alike in shape."""

    def __init__(self, tables: TaskTables, taxi: int | None = None) -> None:
        self._tables, variants = tables, tables.variants
        self._taxis = range(tables.num_taxis) if taxi is None else range(taxi, taxi + 1)
        shapes = {image_shape(options, own) for options in variants for own in self._taxis}
        if len(shapes) > 1:
            raise InputError(
                "a batch needs images of one shape; give all taxis the same field_of_view, "
                "and set one if the maps differ in size"
            )
        self.shape, self.lattice = shapes.pop(), Lattice.of(variants[0], self._taxis[0])
        check_memory(self.bytes_per_world, tables.device, "one world's images", "field_of_view")
        self._follows_taxi = variants[0].taxis[self._taxis[0]].field_of_view is not None
        pictures = [empty_map(options.domain_map, self.lattice.cell_height) for options in variants]
        padded = np.zeros((len(pictures), *np.max([picture.shape for picture in pictures], axis=0)), np.uint8)
        for room, picture in zip(padded, pictures, strict=True):
            room[: picture.shape[0], : picture.shape[1]] = picture
        self._empty_maps = torch.from_numpy(padded).flatten(2).to(tables.device)
        palettes = np.stack([palette(options, tables.num_passengers) for options in variants])
        self._palettes = torch.from_numpy(palettes).to(tables.device)

    @property
    def bytes_per_world(self) -> int:
        return len(self._taxis) * math.prod(self.shape)

    def blank(self, num_envs: int) -> Tensor:
        """Black images for so many worlds: [envs, taxis, height, width, 3]."""
        return torch.zeros(num_envs, len(self._taxis), *self.shape, dtype=torch.uint8, device=self._tables.device)

    def bind(self, rows: Tensor, images: Tensor, is_wanted: Tensor | None = None) -> Callable[[], None]:
        """A call that draws whatever `rows` holds by then into `images` from `blank`, for all or the flagged worlds."""
        tables, device, count = self._tables, self._tables.device, len(rows)
        canvas = Canvas(
            images.flatten(3),
            torch.ones(count, dtype=torch.bool, device=device) if is_wanted is None else is_wanted,
            self._taxis[0],
            self.lattice,
            self._follows_taxi,
            self._empty_maps,
            self._palettes,
        )
        scratch = Records((count,), tables.world_dtype, device)
        lines = count * len(self._taxis) * self.lattice.rows * self.lattice.cell_height
        paint_map = paint_map_line.bind(device, lines, rows, canvas)
        paint_rest = paint_contents.bind(device, count, tables.rules, scratch, rows, canvas)

        def draw() -> None:
            paint_map()
            paint_rest()

        return draw

    def __call__(self, rows: Tensor) -> Tensor:
        images = self.blank(len(rows))
        if len(rows):
            self.bind(self._tables.state_rows(rows), images)()
        return images.to(rows.device)
