"""Adam with gradient averaging and clipping."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from taxi_il.errors import InputError
from taxi_il.training.cluster import Cluster


class Optimizer:
    """Makes the parameters views of one vector, so that averaging, clipping and Adam are one operation each."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], learning_rate: float, clip_grad_norm: float, cluster: Cluster
    ) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        if not self.parameters:
            raise InputError("the network's `actor` and `critic` each need trainable parameters of their own")
        self._clip_grad_norm, self._cluster, self._learning_rate = clip_grad_norm, cluster, learning_rate
        self._weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self._weights, self.parameters)
        self._weights.grad = self._gradient = torch.zeros_like(self._weights)
        # A tensor, since a CUDA graph would freeze a number.
        self._current_rate = torch.tensor(learning_rate, device=self._weights.device)
        self._adam = torch.optim.Adam(
            [self._weights], self._current_rate, eps=1e-5, fused=True, capturable=self._weights.is_cuda
        )

    def scale_learning_rate(self, factor: float) -> None:
        self._current_rate.fill_(self._learning_rate * factor)

    def step(self, gradients: Sequence[Tensor]) -> None:
        torch.cat([gradient.reshape(-1) for gradient in gradients], out=self._gradient)
        self._cluster.mean(self._gradient)
        if self._clip_grad_norm:
            self._gradient.div_((self._gradient.norm() / self._clip_grad_norm).clamp_(min=1))
        self._adam.step()

    def state_dict(self) -> dict[str, Any]:
        return dict(self._adam.state.get(self._weights, {}))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.state[self._weights] = {name: tensor.to(self._weights.device) for name, tensor in state.items()}


def descend(loss: Tensor, optimizers: Sequence[Optimizer]) -> None:
    parameters = [parameter for optimizer in optimizers for parameter in optimizer.parameters]
    gradients = iter(torch.autograd.grad(loss, parameters, materialize_grads=True))
    for optimizer in optimizers:
        optimizer.step([next(gradients) for _ in optimizer.parameters])
