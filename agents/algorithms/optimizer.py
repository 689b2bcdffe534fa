"""Adam, or Muon for the weight matrices and Adam for the rest, with gradient averaging and clipping."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from agents.algorithms.muon import MOMENTUM, Muon, weight_matrices
from taxi_il.training.cluster import Cluster
from taxi_il.training.config import TrainingConfig
from taxi_il.utils.errors import InputError

_ADAM: dict[str, Any] = {
    "beta2": 0.999,
    "eps": 1e-5,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


class Optimizer:
    """Makes the parameters views of one vector, so that averaging, clipping and Adam are one operation each."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        learning_rate: float,
        clip_grad_norm: float,
        cluster: Cluster,
        for_muon: set[Tensor] | None = None,
    ) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        if not self.parameters:
            raise InputError("the network's `actor` and `critic` each need trainable parameters of their own")
        self._clip_grad_norm, self._cluster, self._learning_rate = clip_grad_norm, cluster, learning_rate
        self._weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self._weights, self.parameters)
        self._gradient = torch.zeros_like(self._weights)
        self._muon = Muon(self.parameters, for_muon) if for_muon and for_muon.intersection(self.parameters) else None
        # A tensor, since a CUDA graph would freeze a number.
        self._current_rate = torch.tensor(learning_rate, device=self._weights.device)
        self._state = {name: torch.zeros_like(self._weights) for name in ("exp_avg", "exp_avg_sq")}
        self._state["step"] = torch.zeros((), device=self._weights.device)

    def scale_learning_rate(self, factor: float) -> None:
        self._current_rate.fill_(self._learning_rate * factor)

    def step(self, gradients: Sequence[Tensor]) -> None:
        torch.cat([gradient.reshape(-1) for gradient in gradients], out=self._gradient)
        self._cluster.mean(self._gradient)
        if self._clip_grad_norm:
            self._gradient.div_((self._gradient.norm() / self._clip_grad_norm).clamp_(min=1))
        before = self._weights.clone() if self._muon else self._weights
        # Not the Adam class, whose step takes four times as long and which imports torch's compiler, in two seconds.
        adam(
            [self._weights],
            [self._gradient],
            exp_avgs=[self._state["exp_avg"]],
            exp_avg_sqs=[self._state["exp_avg_sq"]],
            max_exp_avg_sqs=[],
            state_steps=[self._state["step"]],
            lr=self._current_rate,
            fused=True,
            capturable=self._weights.is_cuda,
            beta1=MOMENTUM if self._muon else 0.9,
            **_ADAM,
        )
        # Muon's step replaces Adam's, whose running mean is its momentum.
        if self._muon:
            updates = self._muon.updates(self._gradient, self._state["exp_avg"])
            self._weights.lerp_(before.addcmul_(updates, self._current_rate, value=-1), self._muon.covers)

    def state_dict(self) -> dict[str, Any]:
        return dict(self._state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in state.items():
            self._state[name].copy_(tensor)


def optimizer_for(
    parameters: Iterable[nn.Parameter], network: nn.Module, config: TrainingConfig, cluster: Cluster
) -> Optimizer:
    for_muon = weight_matrices(network) if config.optimizer == "muon" else None
    return Optimizer(parameters, config.learning_rate, config.clip_grad_norm, cluster, for_muon)


def descend(loss: Tensor, optimizers: Sequence[Optimizer]) -> None:
    parameters = [parameter for optimizer in optimizers for parameter in optimizer.parameters]
    gradients = iter(torch.autograd.grad(loss, parameters, materialize_grads=True))
    for optimizer in optimizers:
        optimizer.step([next(gradients) for _ in optimizer.parameters])
