"""From a network's outputs to a distribution over actions that are rows of numbers."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn

from agents.networks.distributions import Distribution, Factored, Gaussian, OneHotChoices, Rescaled
from taxi_il.envs.external.actions import VectorActionSpace


class VectorActionHead(nn.Module):
    """An output is the logit of an option, or the mean of a box's entry.

    With `rescales`, means of -1 and 1 stand for the box's bounds. A checkpoint keeps that `centre` and `scale`.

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
        if space.box_columns:
            centres, scales = torch.tensor(space.centres), torch.tensor(space.scales)
            self.register_buffer("centre", centres if rescales else torch.zeros_like(centres))
            self.register_buffer("scale", scales if rescales else torch.ones_like(scales))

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

    def _gaussian(self, means: Tensor, log_std: Tensor) -> Rescaled:
        return Rescaled(Gaussian(means, log_std), self.centre, self.scale)
