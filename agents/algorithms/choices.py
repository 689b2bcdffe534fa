"""Which steps of a rollout offered the policy a real choice.

A trained taxi mostly drives on, sure of its next action, and such a step teaches PPO next to nothing. Treating it as
part of the choice before it spares both networks most of their work.
"""

import torch

from agents.networks.distributions import Categorical
from buffers.rollout import Rollout
from taxi_il.training.cluster import Cluster


class Choices:
    def __init__(self, rollout: Rollout, threshold: float, cluster: Cluster) -> None:
        self._rollout, self._threshold, self._cluster = rollout, threshold, cluster
        self.flags = torch.ones_like(rollout.by_sample(rollout.alive)[..., 0])
        """[steps + 1, samples]. The first and last rows stay set, so that the critic can value where a rollout ends."""

    def record(self, time: int, distribution: Categorical) -> None:
        """The flag depends on the state and not on the action drawn, so it leaves the gradient's estimate unbiased."""
        if time:
            log_probs, rollout = distribution.log_probs, self._rollout
            # Actions that tie exactly, as two equally short ways to one stop do, are no choice either.
            straying = log_probs.exp().where(log_probs < log_probs.amax(-1, keepdim=True), 0).sum(-1)
            is_unsure = (straying >= self._threshold) & rollout.alive[time]
            self.flags[time] = rollout.by_sample(is_unsure[None])[0].any(-1)

    def share(self) -> float:
        """Of the samples of all processes."""
        return float(self._cluster.mean(self.flags[:-1].float().mean()))
