"""One name for every domain's planner."""

from typing import Any

import torch
from torch import Tensor

from experts.expert import Expert
from experts.registry import experts_of, make_expert
from taxi_il.core.batch import Step
from taxi_il.domains.registry import domain_of
from taxi_il.utils.errors import InputError

_NAME = "planner"


class PlannerAgent(Expert):
    """The planner of `env`'s domain, for taxis, cooks or robots. `env` is an environment, or a task's name or file."""

    def __init__(self, env: Any, device: str | torch.device = "cpu") -> None:
        domain = domain_of(getattr(env, "unwrapped", env))
        if _NAME not in experts_of(domain):
            raise InputError(f"{domain.name} has no planner")
        self._planner = make_expert(domain, _NAME, torch.device(device))
        self.codec = self._planner.codec

    def view(self, step: Step) -> Tensor:
        return self._planner.view(step)

    def best_actions(self, obs: Tensor) -> Tensor:
        return self._planner.best_actions(obs)

    def assignment(self, obs: Tensor) -> Any:
        """For taxis: whom each serves next, and where it refuels first."""
        return self._planner.assignment(obs)
