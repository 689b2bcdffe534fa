"""From a network's outputs to a distribution over actions that are rows of numbers."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn

from agents.networks.distributions import Distribution, Factored, Gaussian, OneHotChoices, Rescaled
from taxi_il.envs.external.actions import VectorActionSpace


class VectorActionHead(nn.Module):
    """An output is the logit of an option, or the mean of a box's entry.

    With `rescales`, means of -1 and 1 stand for the box's bounds. A checkpoint keeps that `centre` and `scale`, and
    the means of one without them are in the environment's own units.

    The learned `log_std` is multiplied by `log_std_gain`. Adam moves every parameter at about the same rate, so that
    is a learning rate of its own.
    """

    columns: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, space: VectorActionSpace, log_std_gain: float, rescales: bool) -> None:
        super().__init__()
        self._log_std_gain = log_std_gain
        choices = sorted(space.choices, key=len)
        self._groups = list(Counter(map(len, choices)).items())
        """Choices among equally many options are worked out together: how many options, and how many choices."""
        self._group_sizes = [options * count for options, count in self._groups] + [len(space.box_columns)]
        columns = [column for group in (*choices, space.box_columns) for column in group]
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self._rescales = rescales and (any(space.centres) or any(scale != 1 for scale in space.scales))
        if self._rescales:
            self.register_buffer("centre", torch.tensor(space.centres))
            self.register_buffer("scale", torch.tensor(space.scales))
            self.register_load_state_dict_pre_hook(_unscaled_unless_stored)

    def forward(self, means: Tensor, log_std: Tensor | None, temperature: Tensor, logits: Tensor) -> Distribution:
        """`means` and `logits` both have every column."""
        if log_std is not None:
            log_std = self._log_std_gain * log_std + temperature.log()
        if not self._groups:
            assert log_std is not None
            return self._gaussian(means, log_std)
        *groups, boxes = self.columns.split(self._group_sizes)
        columns = [group.view(-1, options) for group, (options, _) in zip(groups, self._groups, strict=True)]
        factors: list[Any] = [OneHotChoices(logits[..., own]) for own in columns]
        if log_std is not None:
            factors.append(self._gaussian(means[..., boxes], log_std))
            columns.append(boxes)
        return Factored(factors, columns, means)

    def _gaussian(self, means: Tensor, log_std: Tensor) -> Gaussian | Rescaled:
        gaussian = Gaussian(means, log_std)
        return Rescaled(gaussian, self.centre, self.scale) if self._rescales else gaussian


def _unscaled_unless_stored(head: VectorActionHead, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    state.setdefault(f"{prefix}centre", torch.zeros_like(head.centre))
    state.setdefault(f"{prefix}scale", torch.ones_like(head.scale))
