"""DAgger (Ross et al., 2011). While the expert alone drives, it is behaviour cloning from a live expert."""

from typing import Any

import torch
from torch import Tensor

from agents.agent import Agent
from agents.algorithms.bc import Cloning
from agents.algorithms.dataset_samples import DatasetSamples
from agents.algorithms.learner import RolloutLearner
from agents.algorithms.samples import samples_of, sequences_of
from agents.algorithms.teacher import Teacher
from agents.config import ImitationConfig
from agents.networks.distributions import draw_from
from buffers.replay import ReplayBuffer
from experts.expert import Expert
from taxi_il.core.batch import BatchEnv
from taxi_il.core.policy import FunctionPolicy, Policy
from taxi_il.training.cluster import Cluster
from taxi_il.training.migrations import add_masks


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
        if not expert.codec.is_like(agent.codec):
            # As with a planner on a wrapped environment: it must be handed the environment's own observations.
            expert = FunctionPolicy(agent.codec.for_teacher(), expert)
        stays_on_device = isinstance(expert, Expert) and expert.stays_on_device
        super().__init__(agent, env, config, cluster, plans_on_host=not stays_on_device)
        self._config, self._dataset = config, dataset
        self._teacher = Teacher(expert, agent, self.rollout, needs_flags=bool(dataset and dataset.labels_are_flags))
        if config.regret_coef:
            self._teacher.ask_for_regrets(env.latest, warns=cluster.leads)
        regret_coef = 0.0 if self._teacher.regrets is None else config.regret_coef
        self.cloning = Cloning(agent, config, cluster, config.compile, self.graphs_updates, regret_coef)
        self.optimizers = [self.cloning.optimizer]
        self._beta = torch.ones((), device=agent.device)
        """The chance that the expert takes a step."""
        self._labels_asked: int | None = 0
        """Of the expert, by this process. None if a checkpoint did not say."""

        sequence_length = len(self.rollout.memories.sequences) if self.rollout.memories else None
        self._sample_size = sequence_length * agent.labels_in_a_step if sequence_length else 1
        """The labels in one sample of the buffer."""
        in_labels = config.buffer_capacity // cluster.size, cluster.share(config.batch_size, "batch_size")
        capacity, batch_size = (-(-labels // self._sample_size) for labels in in_labels)
        first = dataset.share(cluster, sequence_length) if dataset else []
        self.buffer = ReplayBuffer(capacity + (len(first[0]) if first else 0), batch_size, agent.device)
        if first:
            unrated = [torch.full(first[1].shape, torch.nan, device=agent.device)] if regret_coef else []
            self.buffer.extend(*unrated, *first)

    def choose_actions(self, time: int, features: Tensor, masks: Tensor | None) -> Tensor:
        taught = self._teacher.label(time, self.env.latest, features)
        if not (self._config.dagger or self.rollout.memories):
            return taught
        # Even where it never drives, a network with memory watches, since a stored sequence begins with its memory.
        distribution, memory = self.model.distribution_and_memory(features, masks, self.rollout.history_at(time))
        self.rollout.record_memory(time, memory)
        expert_drives = torch.rand(len(taught), *[1] * (taught.dim() - 1), device=taught.device) < self._beta
        return torch.where(expert_drives, taught, draw_from(distribution).actions)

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
        labels, regrets = self._teacher.labels, self._teacher.regrets
        if not (memories := self.rollout.memories):
            rated = [] if regrets is None else [regrets[alive]]
            self.buffer.extend(*rated, *samples_of(self.agent, features, labels, masks, alive))
            return
        picks = memories.sequences
        features, labels, alive = (rows.flatten(0, 1)[picks] for rows in (features, labels, alive))
        masks = None if masks is None else masks.flatten(0, 1)[picks]
        history = memories.along(picks, memories.actor)
        self.buffer.extend(*sequences_of(self.agent, features, labels, masks, alive, history))
