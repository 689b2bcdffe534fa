"""Behaviour cloning: its gradient step, and a learner that takes such steps on stored demonstrations."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from agents.agent import Agent
from agents.algorithms.dataset_samples import DatasetSamples
from agents.algorithms.learner import torch_compiled
from agents.algorithms.optimizer import descend, optimizer_for
from agents.algorithms.weak_binding import weakly
from agents.config import ImitationConfig
from agents.experiment.footprint import check_training_fits
from agents.networks.actor_critic import ActorCritic
from agents.networks.distributions import Categorical
from buffers.memories import History
from buffers.replay import ReplayBuffer
from taxi_il.training.cluster import Cluster
from taxi_il.training.cuda_graphs import graphed
from taxi_il.utils.errors import unknown

_MOST_BATCHES_TO_SCORE = 32
_RULED_OUT = 20.0
"""An action of infinite regret should be at least this far below the best, in logits."""


def regret_error(log_probs: Tensor, regrets: Tensor, playable: Tensor) -> Tensor:
    """For each sample, how far the `playable` actions' logits are from minus their regrets, up to a common shift."""
    is_finite = regrets.isfinite()
    errors, rated = log_probs + regrets.where(is_finite, _RULED_OUT), playable & is_finite
    errors = errors - errors.where(rated, 0).sum(-1, keepdim=True) / rated.sum(-1, keepdim=True).clamp(min=1)
    # The labels alone would leave a ruinous action just behind the best, from where it sometimes wins.
    errors = errors.where(is_finite, errors.relu()).where(playable, 0)
    # Not squared, or the rare huge regret would drown the close calls on which play turns.
    return smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none").sum(-1)


def _cloned_parameters(model: ActorCritic, frozen: Sequence[str]) -> list[nn.Parameter]:
    parts, frozen = dict(list(model.actor.named_modules())[1:]), [name for name in frozen if name != "none"]
    for name in frozen:
        if name not in parts:
            raise unknown("part of the actor", name, [*parts, "none"])
    left_out = {parameter for name in frozen for parameter in parts[name].parameters()}
    return [parameter for parameter in model.policy_parameters() if parameter not in left_out]


class Cloning:
    """The gradient step of imitation. A sample is features, a label and, in a domain that has them, an action mask.

    For a network with memory it is a sequence of steps of one world, in the columns that `sequences_of` makes.
    With a `regret_coef`, each action's regret comes before the other columns. It is NaN where nobody rated it.
    """

    def __init__(
        self,
        agent: Agent,
        config: ImitationConfig,
        cluster: Cluster,
        compiles: bool = False,
        graphs: bool = False,
        regret_coef: float = 0.0,
    ) -> None:
        self._model, self._cluster, self._regret_coef = agent.model, cluster, regret_coef
        self._least_log_prob = getattr(agent.model.actor, "least_log_prob", -torch.inf)
        self.optimizer = optimizer_for(_cloned_parameters(agent.model, config.frozen), agent.model, config, cluster)
        loss = self._sequence_loss if agent.architecture.memory else self._regret_loss if regret_coef else self._loss
        self._plain_loss, self._compiled_loss = weakly(loss), torch_compiled(loss, compiles)
        self.step = graphed(weakly(self._step), graphs)

    def _loss(self, features: Tensor, labels: Tensor, masks: Tensor | None = None) -> Tensor:
        """A label may flag several actions. Any of them will do, so the network is not made to learn a tie-break."""
        return -self._model.distribution(features, masks).log_prob(labels).clamp(min=self._least_log_prob).mean()

    def _regret_loss(self, regrets: Tensor, features: Tensor, labels: Tensor, masks: Tensor | None = None) -> Tensor:
        """A label says only which action wins. Regrets also say by how much, and rank the losers."""
        distribution = self._model.distribution(features, masks)
        assert isinstance(distribution, Categorical)
        playable = (distribution.log_probs > self._least_log_prob) & ~regrets.isnan()
        errors = regret_error(distribution.log_probs, regrets, playable if masks is None else playable & masks)
        return (self._regret_coef * errors - distribution.log_prob(labels).clamp(min=self._least_log_prob)).mean()

    def _sequence_loss(self, memory: Tensor, *columns: Tensor) -> Tensor:
        begins, acts, counts, features, labels, *masks = (column.transpose(0, 1) for column in columns)
        distribution = self._model.distribution(features, masks[0] if masks else None, History(memory, begins, acts))
        log_probs = distribution.log_prob(labels).clamp(min=self._least_log_prob)
        return -log_probs.where(counts, 0).sum() / counts.sum().clamp(min=1)

    def _step(self, *samples: Tensor) -> Tensor:
        loss = self._compiled_loss(*samples)
        descend(loss, [self.optimizer])
        return loss.detach()

    def train_on(self, buffer: ReplayBuffer, num_updates: int) -> float:
        """Returns the mean loss."""
        total = torch.zeros((), device=buffer.device)
        for _ in range(num_updates):
            total += self.step(*buffer.sample())
        return float(self._cluster.mean(total)) / num_updates

    @torch.no_grad()
    def loss_on(self, buffer: ReplayBuffer) -> float:
        """The mean loss on the same samples every time: all of them, or some batches spread evenly over many."""
        columns = buffer.state_dict()["columns"].values()
        # Odd, or of two agents whose samples alternate it would take only one.
        stride = -(-len(buffer) // (_MOST_BATCHES_TO_SCORE * buffer.batch_size)) | 1
        batches = list(zip(*(column[::stride].split(buffer.batch_size) for column in columns), strict=True))
        total = torch.stack([self._plain_loss(*batch) * len(batch[0]) for batch in batches]).sum()
        return float(self._cluster.mean(total)) / sum(len(batch[0]) for batch in batches)


class OfflineLearner:
    """Holds the whole dataset. An iteration makes the gradient steps of a live one, and steps no world."""

    def __init__(self, agent: Agent, config: ImitationConfig, cluster: Cluster) -> None:
        self.agent, self.model = agent, agent.model
        self._config = config
        self._cloning = Cloning(agent, config, cluster)
        self._dataset = DatasetSamples(agent, config, cluster)
        self.buffer, self.held_out = self._dataset.buffer, self._dataset.held_out
        agent.sample = config.sample or self._dataset.is_unsteady
        check_training_fits(agent, self._dataset.some_obs, config, cluster)

    def iterate(self, iteration: int, num_iterations: int) -> dict[str, float]:
        config = self._config
        self._cloning.optimizer.scale_learning_rate(
            1 - iteration / num_iterations if config.anneal_learning_rate else 1
        )
        loss, in_dataset = self._cloning.train_on(self.buffer, config.updates_per_iteration), self._dataset.num_labels
        metrics = {"loss": loss} | ({"held_out_loss": self._cloning.loss_on(self.held_out)} if self.held_out else {})
        return metrics | {"labels": in_dataset if config.memory else len(self.buffer), "expert_labels": in_dataset}

    def state_dict(self) -> dict[str, Any]:
        optimizer = self._cloning.optimizer.state_dict()
        return {"model": self.model.state_dict(), "optimizer": optimizer, **self._dataset.checksums}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._dataset.check_unchanged(state)
        self.model.load_state_dict(state["model"])
        self._cloning.optimizer.load_state_dict(state["optimizer"])
