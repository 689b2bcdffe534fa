"""Draws a rollout's discrete actions by the Gumbel-max trick, without the logarithms of those that cannot win."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array

_NEGLIGIBLE = -25.0
"""A log-probability too small for any float32 random number to pick."""
_ONE, _TINY = np.float32(1), np.float32(1e-20)


class Drawn(NamedTuple):
    actions: Tensor
    log_probs: Tensor
    straying: Tensor | None = None
    """The chance of an action other than the best, where that came for free."""


def draw(log_probs: Tensor) -> Drawn:
    """From [envs, agents, actions]. It takes the same random numbers as `Categorical.sample`."""
    envs, agents, _ = log_probs.shape
    drawn = Drawn(*(log_probs.new_empty(envs, agents, dtype=dtype) for dtype in (torch.int64, None, None)))
    _draw(log_probs.device, (envs, agents), log_probs.detach(), torch.rand_like(log_probs), *drawn)
    return drawn


def plain_straying(log_probs: Tensor) -> Tensor:
    """Actions that tie exactly, as two equally short ways to one stop do, all count as the best."""
    return log_probs.exp().where(log_probs < log_probs.amax(-1, keepdim=True), 0).sum(-1)


@Kernel
@compiled
def _draw(
    index: int, agent: int, rows: Array, numbers: Array, actions: Array, of_actions: Array, straying: Array
) -> None:
    """The winner has the largest `chance / -log(number)`, which is at most `chance / (1 - number)`."""
    row, own = rows[index, agent], numbers[index, agent]
    best, chosen, lead, strays = row[0], 0, 0.0, 0.0
    for log_prob in row:
        best = max(best, log_prob)
    for action in range(len(row)):
        if row[action] > _NEGLIGIBLE:
            chance = np.exp(row[action])
            strays += chance * (row[action] < best)
            if chance > lead * (_ONE - own[action]):
                key = chance / -np.log(max(own[action], _TINY))
                chosen, lead = action if key > lead else chosen, max(lead, key)
    actions[index, agent], of_actions[index, agent], straying[index, agent] = chosen, row[chosen], strays
