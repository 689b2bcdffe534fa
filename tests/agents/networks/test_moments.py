import torch

from agents.networks.moments import RunningMoments
from taxi_il.training.cluster import Cluster


def test_uneven_batches_give_the_moments_of_all_their_samples():
    samples = 1000 + torch.randn(100, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 5, 0])
    moments = RunningMoments(3)
    for batch in samples.split([0, 1, 60, 0, 39]):
        moments.update(batch, Cluster())
    assert moments.count == 100
    torch.testing.assert_close(moments.mean, samples.mean(0))
    torch.testing.assert_close(moments.variance, samples.var(0, correction=0), rtol=1e-3, atol=0)
    assert moments.std().min() > 0
