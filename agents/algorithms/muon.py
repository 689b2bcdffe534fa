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


class Muon:
    """For the `matrices` that lie in the vector of all `parameters`.

    `torch.optim.Muon` takes them one at a time, which for small ones is mostly overhead. Here those of about one size
    share a batch, padded with zeros, which change nothing.
    """

    def __init__(self, parameters: Sequence[Tensor], matrices: set[Tensor]) -> None:
        sizes = [parameter.numel() for parameter in parameters]
        self._updates, self._scales = (parameters[0].new_zeros(sum(sizes)) for _ in range(2))
        groups = defaultdict(list)
        for parameter, own, scale in zip(
            parameters, self._updates.split(sizes), self._scales.split(sizes), strict=True
        ):
            if parameter in matrices:
                (short, long), matrix = sorted(parameter.shape), own.view_as(parameter)
                groups[-(-short // 32), -(-long // 128)].append(matrix if len(matrix) == short else matrix.T)
                scale.fill_(_ENTRY_SIZE * math.sqrt(long))
        self.covers = self._scales.sign()
        """1 for the entries of the matrices, and 0 for the others."""
        self._matrices, self._batches, self._in_batches = list[Tensor](), list[Tensor](), list[Tensor]()
        for group in groups.values():
            batch = self._updates.new_zeros(len(group), *(max(own.shape[axis] for own in group) for axis in (0, 1)))
            self._matrices += group
            self._batches.append(batch)
            self._in_batches += [batch[at, : len(own), : own.shape[1]] for at, own in enumerate(group)]

    def updates(self, gradient: Tensor, momentum: Tensor) -> Tensor:
        """In learning rates, as a vector like those two."""
        torch.lerp(gradient, momentum, MOMENTUM, out=self._updates)  # Nesterov's look-ahead
        torch._foreach_copy_(self._in_batches, self._matrices)
        for batch in self._batches:
            batch.copy_(_orthogonalized(batch))
        torch._foreach_copy_(self._matrices, self._in_batches)
        return self._updates.mul_(self._scales)


def _orthogonalized(matrices: Tensor) -> Tensor:
    """For matrices that are no taller than wide. Each result's singular values are all near 1."""
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_(min=1e-7)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices.bmm(matrices.mT)
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices
