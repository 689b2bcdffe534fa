"""`pixels` features: each taxi's image."""

import math
from typing import Any

import torch
from torch import Tensor

from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.images.codecs import images_in
from taxi_il.utils.errors import InputError


class Pixels:
    """Draws the simulator's rows, and passes on images that are already drawn. `layout` is their `Lattice`."""

    dtype = torch.uint8

    def __init__(self, domain: Any, device: torch.device) -> None:
        tables = domain.tables(device, reads_views=True)
        taxis = [(options, taxi) for options in tables.variants for taxi in range(tables.num_taxis)]
        if len({tuple(options.action_names(taxi)) for options, taxi in taxis}) > 1:
            raise InputError(f"pixels features need taxis with the same actions; {domain.name} needs routes")
        if len({options.taxis[taxi].has_image for options, taxi in taxis}) > 1:
            raise InputError("pixels features need images for all taxis or for none; change observation_type")
        self._camera, self._state_size = Camera(tables), tables.observation_size
        self.shape: tuple[int, ...] = self._camera.shape
        self.layout = self._camera.lattice
        self.from_observation = self._first_entries if domain.task.has_images else None

    def __call__(self, obs: Tensor) -> Tensor:
        if obs.dim() > 3:
            if (obs.shape[2:], obs.dtype) != (self.shape, self.dtype):
                raise InputError(f"expected uint8 images of {list(self.shape)}, not {obs.dtype} {list(obs.shape[2:])}")
            return obs
        return images_in(obs, self._state_size, self.shape) if obs.shape[-1] > self._state_size else self._camera(obs)

    def _first_entries(self, observed: Tensor) -> Tensor:
        """In a mixed observation, the symbolic part follows the image."""
        return observed[..., : math.prod(self.shape)].unflatten(-1, self.shape)
