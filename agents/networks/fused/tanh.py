"""`tanh` as a ratio of polynomials, which vectorises. It is within 1e-6 of torch's, and several times as fast."""

from typing import Any

import numpy as np
import torch
from numpy.polynomial import Polynomial
from torch import Tensor, nn

from agents.networks.fused import can_fuse
from taxi_il.sim.kernels import Kernel, vectorised
from taxi_il.sim.records import Array

_FEWEST_ENTRIES = 4096
"""With fewer, calling the kernel costs more than it saves."""
_ONE, _SATURATES_AT = np.float32(1), np.float32(8)


def _lambert_fraction(terms: int) -> list[tuple[np.float32, ...]]:
    """x / (1 + x² / (3 + x² / (5 + ...))) is x p(x²) / q(x²). Returns p and q, each from its highest power down."""
    above, below = Polynomial([1.0]), Polynomial([2.0 * terms - 1])
    for odd in range(2 * terms - 3, 0, -2):
        above, below = below, odd * below + Polynomial([0.0, 1.0]) * above
    return [tuple((own.coef[::-1] / below.coef[0]).astype(np.float32)) for own in (above, below)]


_NUMERATOR, _DENOMINATOR = _lambert_fraction(13)


class Tanh(nn.Module):
    """In place, so that it works on memory that the layer before has left in the cache."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (can_fuse(inputs) and inputs.numel() >= _FEWEST_ENTRIES and inputs.is_contiguous()):
            return inputs.tanh_()
        return _Tanh.apply(inputs) if inputs.requires_grad else _tanh_of(inputs)


def _tanh_of(inputs: Tensor) -> Tensor:
    _tanh(inputs.device, 1, inputs.detach().view(-1))
    return inputs


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor) -> Tensor:
        context.mark_dirty(inputs)
        context.save_for_backward(inputs)
        return _tanh_of(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)


@vectorised
def _polynomial(coefficients: tuple[np.float32, ...], x: np.float32) -> np.float32:
    total = np.float32(0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@Kernel
@vectorised
def _tanh(_: int, entries: Array) -> None:
    for at in range(len(entries)):
        x = min(max(entries[at], -_SATURATES_AT), _SATURATES_AT)
        ratio = x * _polynomial(_NUMERATOR, x * x) / _polynomial(_DENOMINATOR, x * x)
        entries[at] = min(max(ratio, -_ONE), _ONE)
