"""Which steps of a rollout offered the policy a real choice.

A trained taxi mostly drives on, sure of its next action, and such a step teaches PPO next to nothing. Treating it as
part of the choice before it spares both networks most of their work.
"""

import torch
from torch import Tensor

from buffers.rollout import Rollout
from taxi_il.training.cluster import Cluster


class Choices:
    def __init__(self, rollout: Rollout, threshold: float, cluster: Cluster) -> None:
        self._rollout, self._threshold, self._cluster = rollout, threshold, cluster
        self.flags = torch.ones_like(rollout.by_sample(rollout.alive)[..., 0])
        """[steps + 1, samples]. The first and last rows stay set, so that the critic can value where a rollout ends."""

    def record(self, time: int, straying: Tensor) -> None:
        """`straying` is the chance of an action other than the best. It depends on the state and not on the action
        drawn, so the gradient's estimate stays unbiased."""
        if time:
            is_unsure = (straying >= self._threshold) & self._rollout.alive[time]
            self.flags[time] = self._rollout.by_sample(is_unsure[None])[0].any(-1)

    def share(self) -> float:
        """Of the samples of all processes."""
        return float(self._cluster.mean(self.flags[:-1].float().mean()))
