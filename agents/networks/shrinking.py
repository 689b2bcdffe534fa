"""Makes images of bytes smaller, by averaging squares of pixels."""

import numpy as np
import torch
from torch import Tensor, nn

from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array
from taxi_il.utils.hardware import is_on_host

_UNIT = 64
"""Bytes are divided by this. It learns faster than 255, since an image's small marks fill only a part of a patch."""


class Shrink(nn.Module):
    """From uint8 [samples, height, width, channels] to floats [samples, channels, height / factor, width / factor].

    Pixels that do not fill a square are dropped, and the result is padded with black to a `multiple` each way.
    """

    def __init__(self, factor: int, multiple: int) -> None:
        super().__init__()
        self.factor, self.multiple = factor, multiple

    def forward(self, images: Tensor) -> Tensor:
        factor, (samples, height, width, channels) = self.factor, images.shape
        rows, cols = height // factor, width // factor
        below, beside = -rows % self.multiple, -cols % self.multiple
        if not is_on_host(images):
            small = nn.functional.avg_pool2d(images.permute(0, 3, 1, 2) / _UNIT, factor)
            return nn.functional.pad(small, (0, beside, 0, below))
        # On a CPU, turning every byte into a float first would take several times as long as the whole network.
        small = images.new_zeros(samples, rows + below, cols + beside, channels, dtype=torch.float32)
        scratch = images.new_empty(samples, 2, width * channels, dtype=torch.int32)
        AVERAGE_SQUARES(images.device, samples, images.contiguous().flatten(2), factor, scratch, small)
        return small.permute(0, 3, 1, 2)


@compiled
def average_squares(index: int, images: Array, factor: int, scratch: Array, small: Array) -> None:
    """Adds whole lines at a time, down and then across, which vectorises. Indices are unsigned for the same reason."""
    down, across, channels = scratch[index, 0], scratch[index, 1], small.shape[3]
    width, scale = len(down) // (factor * channels), np.float32(1 / (_UNIT * factor * factor))
    for row in range(images.shape[1] // factor):
        for byte in range(len(down)):
            down[np.uint64(byte)], across[np.uint64(byte)] = 0, 0
        for step in range(factor):
            line = images[index, row * factor + step]
            for byte in range(len(down)):
                down[np.uint64(byte)] += line[np.uint64(byte)]
        for step in range(factor):
            shifted = down[step * channels :]
            for byte in range(len(shifted)):
                across[np.uint64(byte)] += shifted[np.uint64(byte)]
        for channel in range(channels):
            for col in range(width):
                total = across[np.uint64(col * factor * channels + channel)]
                small[index, row, np.uint64(col), channel] = scale * np.float32(total)


AVERAGE_SQUARES = Kernel(average_squares)
