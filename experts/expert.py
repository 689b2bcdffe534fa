"""What every planner offers."""

from abc import abstractmethod

import torch
from torch import Tensor

from taxi_il.policy import Policy


class Expert(Policy):
    @abstractmethod
    def best_actions(self, obs: Tensor) -> Tensor:
        """[envs, agents, actions]: every action that the expert rates best, in any state. Never empty."""

    def act(self, obs: Tensor) -> Tensor:
        return self.best_actions(obs).to(torch.uint8).argmax(-1)
