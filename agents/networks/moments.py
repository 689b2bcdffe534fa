"""A running mean and variance, kept as module buffers so that checkpoints carry them."""

import torch
from torch import Tensor, nn

from taxi_il.training.cluster import Cluster


class RunningMoments(nn.Module):
    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    def update(self, samples: Tensor, cluster: Cluster) -> None:
        """Add every process's `samples`, [count, *shape], by Chan's formula."""
        samples = samples.double()
        added = cluster.sum(torch.tensor(len(samples), dtype=torch.float64, device=samples.device))
        batch_mean = cluster.sum(samples.sum(0)) / added.clamp(min=1)
        squares = cluster.sum((samples - batch_mean).square().sum(0))
        shift, total = batch_mean - self.mean, (self.count + added).clamp(min=1)
        self.variance.copy_(
            (self.variance * self.count + squares + shift.square() * self.count * added / total) / total
        )
        self.mean += shift * added / total
        self.count += added

    def std(self) -> Tensor:
        return (self.variance + 1e-8).sqrt()
