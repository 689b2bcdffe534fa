"""Behaviour cloning in a training loop of your own."""

from typing import Any

import torch
from torch import Tensor, nn

from agents.agent import Agent
from agents.algorithms.bc import Cloning
from agents.config import ImitationConfig
from agents.networks.actor_critic import Architecture
from buffers.replay import to_tensor
from taxi_il.domains.registry import domain_of
from taxi_il.training.cluster import Cluster
from taxi_il.utils.errors import InputError, validating
from taxi_il.utils.hardware import resolve_device


class BCAgent(Agent):
    """An agent to train in a loop of your own. `features` defaults to the domain's first: for taxis, `symbolic`."""

    def __init__(
        self,
        env: Any,
        features: str | None = None,
        learning_rate: float = 3e-3,
        device: str | torch.device = "cpu",
        network: nn.Module | None = None,
        *,
        sample: bool = False,
    ) -> None:
        domain = domain_of(env)
        with validating():
            architecture = Architecture.model_validate(
                {"features": features or domain.features.default, "is_custom": network is not None}
            )
        super().__init__(domain, architecture, resolve_device(device), network)
        self.sample = sample
        if self.shield:
            raise InputError(f"{features} features are learned for all agents at once, so train them with train()")
        settings = ImitationConfig.model_construct(learning_rate=learning_rate, clip_grad_norm=1.0)
        self._cloning = Cloning(self, settings, Cluster())

    def learner_step(self, batch_obs: Any, expert_actions: Any) -> float:
        """One gradient step on observations from `map_preprocess` and the expert's actions. Returns the loss."""
        features, shape = to_tensor(batch_obs), self.preprocess.shape
        if features.shape[1:] != shape or not len(features):
            raise InputError(
                f"batch_obs should be shaped [batch, {', '.join(map(str, shape))}], not {list(features.shape)}; "
                f"pass each observation through map_preprocess(env, obs, {self.architecture.features!r})"
            )
        labels = self._labels(expert_actions, len(features))
        return float(self._cloning.step(features.to(self.device, self.preprocess.dtype), labels.to(self.device)))

    def _labels(self, actions: Any, count: int) -> Tensor:
        space = self.codec.action_space
        if space.continuous and self.codec.mask_size:  # discrete parts, whose labels are one-hot
            actions = [self.codec.from_env(action) for action in actions]
        actions = to_tensor(actions)
        if actions.dtype == torch.bool and actions.shape == (count, space.size) and not space.continuous:
            if not actions.any(-1).all():
                raise InputError("expert_actions has a row that flags no action")
            return actions
        if actions.numel() != count * (space.size if space.continuous else 1):
            raise InputError(f"expert_actions is shaped {list(actions.shape)}, but batch_obs has {count} observations")
        if space.continuous:
            return actions.float().reshape(count, -1)
        labels = self.codec.from_env(actions.long().reshape(count))
        if (actions != actions.long()).any() or not 0 <= labels.min() <= labels.max() < space.size:
            raise InputError(f"expert_actions holds an action outside the environment's {space.size}")
        return labels
