"""Draws a rollout's discrete actions, with one random number for each and not for each option."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array

_NEGLIGIBLE = -20.0
"""A log-probability too small for a float32 random number to pick. Skipping those spares most of the work."""


class Drawn(NamedTuple):
    actions: Tensor
    log_probs: Tensor
    straying: Tensor | None = None
    """The chance of an action other than the best, where that came for free."""


def draw(log_probs: Tensor) -> Drawn:
    """From [envs, agents, actions]."""
    shape = log_probs.shape[:2]
    drawn = Drawn(log_probs.new_empty(shape, dtype=torch.int64), torch.rand(shape), log_probs.new_empty(shape))
    _draw(log_probs.device, (shape[0], shape[1]), log_probs, *drawn)
    return drawn


def plain_straying(log_probs: Tensor) -> Tensor:
    """Actions that tie exactly, as two equally short ways to one stop do, all count as the best."""
    return log_probs.exp().where(log_probs < log_probs.amax(-1, keepdim=True), 0).sum(-1)


@Kernel
@compiled
def _draw(index: int, agent: int, rows: Array, actions: Array, numbers: Array, straying: Array) -> None:
    """Each of the random `numbers` is replaced by the log-probability of the action that it chose."""
    row, left = rows[index, agent], numbers[index, agent]
    best, chosen, strays = row[0], 0, 0.0
    for log_prob in row:
        best = max(best, log_prob)
    for action in range(len(row)):
        if row[action] > _NEGLIGIBLE:
            chance = np.exp(row[action])
            chosen = action if left >= 0 else chosen
            left, strays = left - chance, strays + chance * (row[action] < best)
    actions[index, agent], numbers[index, agent], straying[index, agent] = chosen, row[chosen], strays
