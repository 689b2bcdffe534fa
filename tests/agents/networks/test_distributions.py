import pytest
import torch
from torch import distributions
from torch.testing import assert_close

from agents.networks.distributions import Categorical, Gaussian


def categorical():
    logits = torch.randn(5, 3, 4)
    return Categorical(logits), distributions.Categorical(logits=logits)


def gaussian():
    mean, log_std = torch.randn(5, 3, 4), torch.randn(4)
    return Gaussian(mean, log_std), distributions.Independent(distributions.Normal(mean, log_std.exp()), 1)


@pytest.mark.parametrize("make", [categorical, gaussian])
def test_it_agrees_with_torch(make):
    torch.manual_seed(0)
    (ours, theirs), (our_other, their_other) = make(), make()
    actions = ours.sample()
    assert_close(ours.log_prob(actions), theirs.log_prob(actions))
    assert_close(ours.entropy(), theirs.entropy())
    assert_close(ours.mode(), theirs.mode)
    assert_close(ours.kl_to(our_other), distributions.kl_divergence(theirs, their_other))


def test_samples_follow_the_distribution():
    torch.manual_seed(0)
    chances = torch.tensor([0.7, 0.0, 0.2, 0.1])
    counts = Categorical(chances.log().clamp(min=-1e9).expand(20_000, 4)).sample().bincount()
    assert counts[1] == 0
    assert_close(counts / 20_000, chances, atol=0.01, rtol=0)
    draws = Gaussian(torch.full((20_000, 1), 3.0), torch.tensor([2.0]).log()).sample()
    assert (draws.mean().item(), draws.std().item()) == pytest.approx((3, 2), abs=0.05)


def test_flagged_actions_pool_their_probability():
    pooled = Categorical(torch.tensor([0.5, 0.3, 0.2]).log()).log_prob(torch.tensor([True, False, True]))
    assert pooled.exp().item() == pytest.approx(0.7)
