"""DAgger (Ross et al., 2011). While the expert alone drives, it is behaviour cloning from a live expert."""

import logging
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from agents.agent import Agent
from agents.algorithms.bc import Cloning
from agents.algorithms.dataset_samples import DatasetSamples
from agents.algorithms.learner import RolloutLearner
from agents.algorithms.samples import samples_of, sequences_of
from agents.config import ImitationConfig
from buffers.replay import ReplayBuffer
from experts.expert import Expert
from taxi_il.core.batch import BatchEnv
from taxi_il.core.policy import FunctionPolicy, Policy
from taxi_il.training.cluster import Cluster
from taxi_il.training.migrations import add_masks
from taxi_il.utils.errors import InputError

log = logging.getLogger("taxi_il")


def _check_has_no_memory(expert: Policy) -> None:
    if expert.has_memory:
        raise InputError("an agent with memory cannot be the expert, which must label any observation on its own")


class ImitationLearner(RolloutLearner):
    """Each iteration drives the worlds, stores the expert's label for every state visited, and trains on the buffer.

    A `dataset` stands in for the expert's first round: the buffer begins with it, and the first policy learns from it.
    """

    def __init__(
        self,
        agent: Agent,
        env: BatchEnv,
        expert: Policy,
        config: ImitationConfig,
        cluster: Cluster,
        dataset: DatasetSamples | None = None,
    ) -> None:
        _check_has_no_memory(expert)
        if not expert.codec.is_like(agent.codec):
            # As with a planner on a wrapped environment: it must be handed the environment's own observations.
            expert = FunctionPolicy(agent.codec.for_teacher(), expert)
        stays_on_device = isinstance(expert, Expert) and expert.stays_on_device
        super().__init__(agent, env, config, cluster, plans_on_host=not stays_on_device)
        self._expert, self._config = expert, config
        regret_coef = config.regret_coef if config.regret_coef and self._can_learn_regrets() else 0.0
        self.cloning = Cloning(agent, config, cluster, config.compile, self.graphs_updates, regret_coef)
        self.optimizers = [self.cloning.optimizer]
        batch_size = cluster.share(config.batch_size, "batch_size")
        memories, capacity = self.rollout.memories, config.buffer_capacity // cluster.size
        self._sample_size = len(memories.sequences) * agent.labels_in_a_step if memories else 1
        """The labels in one sample of the buffer."""
        capacity, batch_size = (-(-labels // self._sample_size) for labels in (capacity, batch_size))
        self._dataset = dataset
        self._labels_asked: int | None = 0
        """Of the expert, by this process. None if a checkpoint did not say."""
        first = dataset.share(cluster, len(memories.sequences) if memories else None) if dataset else []
        self.buffer = ReplayBuffer(capacity + (len(first[0]) if first else 0), batch_size, agent.device)
        actions = self.rollout.actions
        flags = (*actions.shape, agent.shield.num_choices if agent.shield else agent.codec.action_space.size)
        self._labels_are_flags = isinstance(expert, Expert) or agent.shield is not None
        self._labels_are_flags |= dataset is not None and dataset.labels_are_flags
        self._labels = (
            actions.new_zeros(flags, dtype=torch.bool) if self._labels_are_flags else torch.zeros_like(actions)
        )
        self._regrets = actions.new_zeros(flags, dtype=torch.float32) if regret_coef else None
        self._beta = torch.ones((), device=agent.device)
        if first:
            unrated = [torch.full(first[1].shape, torch.nan, device=agent.device)] if regret_coef else []
            self.buffer.extend(*unrated, *first)

    def choose_actions(self, time: int, features: Tensor, masks: Tensor | None) -> Tensor:
        seen, labels = self._expert.view(self.env.latest), self._labels[time]
        if self._labels_are_flags:
            if self._regrets is None:
                best = labels.copy_(self._best(seen, features))
            else:
                regrets = self._regrets_in(seen)
                assert regrets is not None
                best = labels.copy_(self._regrets[time].copy_(self.rollout.of_acting(regrets)) == 0)
            # Any of the best, at random, so that the buffer sees every shortest path.
            taught = (best * (1 + torch.rand_like(best, dtype=torch.float32))).argmax(-1)
        else:
            taught = labels.copy_(self.rollout.of_acting(self._expert.act(seen)))
        _check_has_no_memory(self._expert)  # a function shows only now which networks it calls
        if not (self._config.dagger or self.rollout.memories):
            return taught
        # Even where it never drives, a network with memory watches, since a stored sequence begins with its memory.
        distribution, memory = self.model.distribution_and_memory(features, masks, self.rollout.history_at(time))
        self.rollout.record_memory(time, memory)
        expert_drives = torch.rand(len(seen), *[1] * (taught.dim() - 1), device=taught.device) < self._beta
        return torch.where(expert_drives, taught, distribution.sample())

    def learn(self, iteration: int, num_iterations: int) -> dict[str, float]:
        config = self._config
        if self._dataset and iteration == 0:
            one_pass = self._dataset.num_labels // config.batch_size
            self.cloning.train_on(self.buffer, max(one_pass, config.updates_per_iteration))
        rounds = iteration + (self._dataset is not None)
        beta = max(0.0, 1 - rounds / max(config.beta_decay * num_iterations, 1)) if config.dagger else 1.0
        self._beta.fill_(beta)
        self.collect()
        features, alive = self.rollout.features[:-1], self.rollout.alive[:-1]
        masks = None if self.rollout.masks is None else self.rollout.masks[:-1]
        self._store(features, masks, alive)
        self.model.observe(features, alive, self.cluster)
        loss = self.cloning.train_on(self.buffer, config.updates_per_iteration)
        labels = len(self.buffer) * self._sample_size * self.cluster.size
        return {"loss": loss, "beta": beta, "labels": labels, "expert_labels": self._count_labels(iteration, alive)}

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"buffer": self.buffer}

    def state_dict(self) -> dict[str, Any]:
        checksums = self._dataset.checksums if self._dataset else {}
        return super().state_dict() | {"labels_asked": self._labels_asked, **checksums}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self._dataset:
            self._dataset.check_unchanged(state)
        self._labels_asked = state["labels_asked"]
        if self.rollout.masks is not None and state.get("buffer_may_lack_masks"):
            add_masks(state["buffer"]["columns"], self.model.masks_in, self.rollout.masks.shape[-1])
        super().load_state_dict(state)

    def _count_labels(self, iteration: int, alive: Tensor) -> int:
        """Adds a rollout's labels, and returns all so far: every process's, and the dataset's."""
        # Without a stored count, every agent is taken to have acted in every earlier step.
        before = iteration * alive.numel() if self._labels_asked is None else self._labels_asked
        asked = before + alive.sum()
        self._labels_asked = int(asked)
        return int(self.cluster.sum(asked)) + (self._dataset.num_labels if self._dataset else 0)

    def _store(self, features: Tensor, masks: Tensor | None, alive: Tensor) -> None:
        if not (memories := self.rollout.memories):
            regrets = [] if self._regrets is None else [self._regrets[alive]]
            self.buffer.extend(*regrets, *samples_of(self.agent, features, self._labels, masks, alive))
            return
        picks = memories.sequences
        features, labels, alive = (rows.flatten(0, 1)[picks] for rows in (features, self._labels, alive))
        masks = None if masks is None else masks.flatten(0, 1)[picks]
        history = memories.along(picks, memories.actor)
        self.buffer.extend(*sequences_of(self.agent, features, labels, masks, alive, history))

    def _can_learn_regrets(self) -> bool:
        if self.agent.shield:
            features = self.agent.architecture.features
            raise InputError(
                f"regret_coef rates actions, but a network on {features} features leaves those to a shield"
            )
        has_regrets = self._regrets_in(self._expert.view(self.env.latest)) is not None
        # No error, since the tuned defaults cannot know of an expert that was handed to `train`.
        if not has_regrets and self.cluster.leads:
            log.warning("regret_coef has no effect: this expert reports no regrets here, so only its labels teach.")
        return has_regrets

    def _regrets_in(self, seen: Tensor) -> Tensor | None:
        return self._expert.regrets(seen) if isinstance(self._expert, Expert) else None

    def _best(self, seen: Tensor, features: Tensor) -> Tensor:
        """Flags for the expert's actions, or for a shield the choices that agree with them."""
        expert, shield = self._expert, self.agent.shield
        if shield and (choices := shield.choices_of(expert, seen, features)) is not None:
            return choices
        size = self.agent.codec.action_space.size
        best = expert.best_actions(seen) if isinstance(expert, Expert) else one_hot(expert.act(seen), size).bool()
        return shield.choices_towards(features, best.to(features.device)) if shield else self.rollout.of_acting(best)
