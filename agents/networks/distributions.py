"""Action distributions. They skip the checks of `torch.distributions`, which cost time and a GPU synchronisation.

`sample` draws from `random`: the module `torch` in training, and `EpisodeStreams` in play.
"""

import math
from typing import Any

import torch
from torch import Tensor

from agents.networks.fused import can_fuse
from agents.networks.fused.sampling import Drawn, draw

_LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Categorical:
    def __init__(self, logits: Tensor) -> None:
        # A CPU works on 16 entries of the last axis at a time, so with few actions it is quicker to put them first.
        if can_fuse(logits) and logits.shape[-1] < 16 and logits.numel() >= 1024:
            self.log_probs = logits.movedim(-1, 0).log_softmax(0).movedim(0, -1).contiguous()
        else:
            self.log_probs = logits.log_softmax(-1)

    def sample(self, random: Any = torch) -> Tensor:
        """The Gumbel-max trick."""
        return (self.log_probs - random.rand_like(self.log_probs).clamp_(min=1e-20).log_().neg_().log_()).argmax(-1)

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

    def sample(self, random: Any = torch) -> Tensor:
        return torch.addcmul(self.mean, random.randn_like(self.mean), self.log_std.exp())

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


class Rescaled:
    """A Gaussian that is moved and stretched. Entropy is the Gaussian's own, so it does not depend on the units."""

    def __init__(self, unit: Gaussian, centre: Tensor, scale: Tensor) -> None:
        self.unit, self.centre, self.scale = unit, centre, scale

    def sample(self, random: Any = torch) -> Tensor:
        return torch.addcmul(self.centre, self.unit.sample(random), self.scale)

    def mode(self) -> Tensor:
        return torch.addcmul(self.centre, self.unit.mode(), self.scale)

    def log_prob(self, actions: Tensor) -> Tensor:
        """Of the actions in the Gaussian's units. That differs from theirs by a constant, which no loss depends on."""
        return self.unit.log_prob((actions - self.centre) / self.scale)

    def entropy(self) -> Tensor:
        return self.unit.entropy()

    def kl_to(self, other: "Rescaled") -> Tensor:
        return self.unit.kl_to(other.unit)


class OneHotChoices:
    """Independent choices among equally many options. Logits and actions are [..., choices, options]."""

    def __init__(self, logits: Tensor) -> None:
        self.each = Categorical(logits)

    def sample(self, random: Any = torch) -> Tensor:
        return self._one_hot(self.each.sample(random))

    def mode(self) -> Tensor:
        return self._one_hot(self.each.mode())

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.each.log_prob(actions.argmax(-1)).sum(-1)

    def entropy(self) -> Tensor:
        return self.each.entropy().sum(-1)

    def kl_to(self, other: "OneHotChoices") -> Tensor:
        return self.each.kl_to(other.each).sum(-1)

    def _one_hot(self, chosen: Tensor) -> Tensor:
        return torch.zeros_like(self.each.log_probs).scatter_(-1, chosen[..., None], 1.0)


class Factored:
    """Independent distributions, each over its own `columns` of an action. `like` is shaped as the actions are."""

    def __init__(self, factors: list[Any], columns: list[Tensor], like: Tensor) -> None:
        self.factors, self._columns, self._like = factors, columns, like

    def sample(self, random: Any = torch) -> Tensor:
        return self._joined([factor.sample(random) for factor in self.factors])

    def mode(self) -> Tensor:
        return self._joined([factor.mode() for factor in self.factors])

    def log_prob(self, actions: Tensor) -> Tensor:
        pairs = zip(self.factors, self._columns, strict=True)
        return torch.stack([factor.log_prob(actions[..., columns]) for factor, columns in pairs]).sum(0)

    def entropy(self) -> Tensor:
        return torch.stack([factor.entropy() for factor in self.factors]).sum(0)

    def kl_to(self, other: "Factored") -> Tensor:
        return torch.stack([own.kl_to(theirs) for own, theirs in zip(self.factors, other.factors, strict=True)]).sum(0)

    def _joined(self, parts: list[Tensor]) -> Tensor:
        actions = torch.empty_like(self._like)
        for part, columns in zip(parts, self._columns, strict=True):
            actions[..., columns] = part
        return actions


Distribution = Categorical | Gaussian | Rescaled | Factored


def draw_from(distribution: Distribution) -> Drawn:
    """Actions for a rollout, with their log-probabilities."""
    if isinstance(distribution, Categorical) and can_fuse(distribution.log_probs):
        return draw(distribution.log_probs)
    actions = distribution.sample()
    return Drawn(actions, distribution.log_prob(actions))
