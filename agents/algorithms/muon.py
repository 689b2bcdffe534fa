"""Muon's update for weight matrices (Jordan et al., 2024), scaled to share Adam's learning rate (Liu et al., 2025).

A gradient is dominated by a few directions. Muon moves equally far in all of them, by making the momentum orthogonal.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
_ENTRY_SIZE = 0.3
"""The root mean square of an update, in learning rates. That of Adam's is about the same."""
_SMALLEST_SIDE = 8
"""A thinner matrix, such as an output layer, has too few directions to even out."""
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
_NEWTON_SCHULZ_STEPS = 5


def weight_matrices(network: nn.Module) -> set[Tensor]:
    """Those that Muon suits. Biases, embeddings and convolutions are left to Adam."""
    layers = (module for module in network.modules() if isinstance(module, nn.Linear))
    return {layer.weight for layer in layers if min(layer.weight.shape) >= _SMALLEST_SIDE}


def places_by_shape(parameters: Sequence[Tensor], matrices: set[Tensor]) -> list[Tensor]:
    """Where the `matrices` lie in the vector of all `parameters`, as [matrices, short side, long side] for each shape.

    `torch.optim.Muon` takes them one at a time, which for small ones is mostly overhead.
    """
    groups, first = defaultdict(list), 0
    for parameter in parameters:
        if parameter in matrices:
            places = torch.arange(first, first + parameter.numel(), device=parameter.device).view_as(parameter)
            places = places.T if places.shape[0] > places.shape[1] else places
            groups[places.shape].append(places)
        first += parameter.numel()
    return [torch.stack(group) for group in groups.values()]


def muon_updates(gradients: Tensor, momenta: Tensor) -> Tensor:
    """For matrices that are no taller than wide. Each update's singular values are all about equal."""
    matrices = gradients.lerp(momenta, MOMENTUM)  # Nesterov's look-ahead
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices * (_ENTRY_SIZE * math.sqrt(matrices.shape[-1]))
