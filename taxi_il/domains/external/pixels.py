"""`pixels` features of an external environment: the image in its observation."""

import math
from typing import Any

import torch
from torch import Tensor

from taxi_il.utils.errors import InputError


class Pixels:
    """Always [height, width, channels]. A grey image has one channel, and a stack of frames those of all its frames."""

    dtype, layout = torch.uint8, None

    def __init__(self, domain: Any, device: torch.device) -> None:
        if not (image := domain.codec.image):
            raise InputError(
                f"pixels features need one image, a uint8 Box with two to four axes, in {domain.name}'s observation; "
                "use flat"
            )
        self._entries = slice(image.start, image.start + math.prod(image.shape))
        self._stack = frames, height, width, colours = _as_stack(image.shape)
        self.shape: tuple[int, ...] = (height, width, frames * colours)

    def __call__(self, obs: Tensor) -> Tensor:
        # Beside other entries an image travels as floats, which are NaN for an absent agent.
        entries = obs[..., self._entries]
        entries = entries.nan_to_num().to(self.dtype) if entries.is_floating_point() else entries
        return entries.unflatten(-1, self._stack).movedim(-4, -2).flatten(-2)

    from_observation = __call__


def _as_stack(shape: tuple[int, ...]) -> tuple[int, ...]:
    """[frames, height, width, colours]. Of three axes, the shorter of the outer two counts the channels."""
    if len(shape) == 2:
        return 1, *shape, 1
    if len(shape) == 3:
        return (*shape, 1) if shape[0] < shape[2] else (1, *shape)
    return shape
