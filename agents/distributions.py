"""Action distributions. They skip the checks of `torch.distributions`, which cost time and a GPU synchronisation."""

import math

import torch
from torch import Tensor

_LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    def __init__(self, logits: Tensor) -> None:
        self.log_probs = logits.log_softmax(-1)

    def sample(self) -> Tensor:
        """The Gumbel-max trick."""
        return (self.log_probs - torch.rand_like(self.log_probs).clamp_(min=1e-20).log_().neg_().log_()).argmax(-1)

    def mode(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        """Of one action each; or, given a flag for each action, of taking any of the flagged ones."""
        if actions.dtype == torch.bool:
            return self.log_probs.masked_fill(~actions, -torch.inf).logsumexp(-1)
        return self.log_probs.gather(-1, actions[..., None])[..., 0]

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl_to(self, other: "Categorical") -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)


class Gaussian:
    """Independent across an action's entries."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def sample(self) -> Tensor:
        return torch.addcmul(self.mean, torch.randn_like(self.mean), self.log_std.exp())

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        return (
            -0.5 * ((actions - self.mean) / self.log_std.exp()).square().sum(-1)
            - (self.log_std + _LOG_SQRT_TWO_PI).sum()
        )

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + _LOG_SQRT_TWO_PI).sum().expand(self.mean.shape[:-1])

    def kl_to(self, other: "Gaussian") -> Tensor:
        spread = ((2 * self.log_std).exp() + (self.mean - other.mean).square()) / (2 * other.log_std).exp()
        return (other.log_std - self.log_std + (spread - 1) / 2).sum(-1)
