"""Behaviour cloning and DAgger."""

import logging
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, smooth_l1_loss

from agents.agent import Agent
from agents.config import ImitationConfig
from agents.dataset_samples import DatasetSamples
from agents.distributions import Categorical
from agents.learner import RolloutLearner, torch_compiled
from agents.model import Architecture
from agents.optimizer import descend, optimizer_for
from agents.samples import labels_in_a_step, samples_of, sequences_of
from agents.weak_binding import weakly
from buffers.memories import History
from buffers.replay import ReplayBuffer, to_tensor
from experts.expert import Expert
from taxi_il.batch import BatchEnv
from taxi_il.domains.registry import domain_of
from taxi_il.errors import InputError, validating
from taxi_il.hardware import resolve_device
from taxi_il.policy import FunctionPolicy, Policy
from taxi_il.training.cluster import Cluster
from taxi_il.training.cuda_graphs import graphed

log = logging.getLogger("taxi_il")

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
        self.optimizer = optimizer_for(agent.model.policy_parameters(), agent.model, config, cluster)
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
        stride = -(-len(buffer) // (_MOST_BATCHES_TO_SCORE * buffer.batch_size))
        batches = list(zip(*(column[::stride].split(buffer.batch_size) for column in columns), strict=True))
        total = torch.stack([self._plain_loss(*batch) * len(batch[0]) for batch in batches]).sum()
        return float(self._cluster.mean(total)) / sum(len(batch[0]) for batch in batches)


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
                {"features": features or domain.first_features, "is_custom": network is not None}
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
        self._sample_size = len(memories.sequences) * labels_in_a_step(agent) if memories else 1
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
        is_one_label_a_sample = not (self.agent.shield or self.rollout.memories)
        self._labels_asked = state.get("labels_asked", state["buffer"]["pushed"] if is_one_label_a_sample else None)
        columns = state["buffer"]["columns"]
        if self.rollout.masks is not None and len(columns) == 2:  # the buffer was stored without its masks
            masks = self.model.masks_in(columns["0"])
            all_legal = torch.ones(len(columns["0"]), self.rollout.masks.shape[-1], dtype=torch.bool)
            columns["2"] = all_legal if masks is None else masks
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
