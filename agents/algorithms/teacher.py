"""Asks an expert for a label at each step of a rollout."""

import logging

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from agents.agent import Agent
from buffers.rollout import Rollout
from experts.expert import Expert
from taxi_il.core.batch import Step
from taxi_il.core.policy import Policy
from taxi_il.utils.errors import InputError

log = logging.getLogger("taxi_il")


class Teacher:
    """A label is the expert's action, or if it can say more, a flag for each action that is best."""

    def __init__(self, expert: Policy, agent: Agent, rollout: Rollout, needs_flags: bool) -> None:
        self._expert, self._agent, self._rollout = expert, agent, rollout
        self._check_has_no_memory()
        actions, shield = rollout.actions, agent.shield
        self._gives_flags = needs_flags or isinstance(expert, Expert) or shield is not None
        flags = (*actions.shape, shield.num_choices if shield else agent.codec.action_space.size)
        self.labels = actions.new_zeros(flags, dtype=torch.bool) if self._gives_flags else torch.zeros_like(actions)
        self.regrets: Tensor | None = None

    def ask_for_regrets(self, latest: Step, warns: bool) -> None:
        """From now on `regrets` is filled beside `labels`, if the expert has any."""
        if self._agent.shield:
            features = self._agent.architecture.features
            raise InputError(
                f"regret_coef rates actions, but a network on {features} features leaves those to a shield"
            )
        if self._regrets_in(self._expert.view(latest)) is not None:
            self.regrets = torch.zeros_like(self.labels, dtype=torch.float32)
        elif warns:  # no error, since the tuned defaults cannot know of an expert that was handed to `train`
            log.warning("regret_coef has no effect: this expert reports no regrets here, so only its labels teach.")

    def label(self, time: int, latest: Step, features: Tensor) -> Tensor:
        """Stores this step's labels, and returns the actions that the expert would take."""
        seen, labels, of_acting = self._expert.view(latest), self.labels[time], self._rollout.of_acting
        if self.regrets is not None and (regrets := self._regrets_in(seen)) is not None:
            labels.copy_(self.regrets[time].copy_(of_acting(regrets)) == 0)
        else:
            labels.copy_(self._best(seen, features) if self._gives_flags else of_acting(self._expert.act(seen)))
        self._check_has_no_memory()  # a function shows only now which networks it calls
        if not self._gives_flags:
            return labels
        # Any of the best, at random, so that the buffer sees every shortest path.
        return (labels * (1 + torch.rand_like(labels, dtype=torch.float32))).argmax(-1)

    def _regrets_in(self, seen: Tensor) -> Tensor | None:
        return self._expert.regrets(seen) if isinstance(self._expert, Expert) else None

    def _best(self, seen: Tensor, features: Tensor) -> Tensor:
        """Flags for the expert's actions, or for a shield the choices that agree with them."""
        expert, shield = self._expert, self._agent.shield
        if shield and (choices := shield.choices_of(expert, seen, features)) is not None:
            return choices
        size = self._agent.codec.action_space.size
        best = expert.best_actions(seen) if isinstance(expert, Expert) else one_hot(expert.act(seen), size).bool()
        return shield.choices_towards(features, best.to(features.device)) if shield else self._rollout.of_acting(best)

    def _check_has_no_memory(self) -> None:
        if self._expert.has_memory:
            raise InputError("an agent with memory cannot be the expert, which must label any observation on its own")
