"""Proximal policy optimisation (Schulman et al., 2017). docs/ppo.md explains each departure from the paper."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from agents.agent import Agent
from agents.algorithms.advantages import AdvantageEstimator
from agents.algorithms.choices import Choices
from agents.algorithms.learner import RolloutLearner, torch_compiled
from agents.algorithms.optimizer import descend, optimizer_for
from agents.algorithms.sample_unit import samples_in_a_step
from agents.algorithms.weak_binding import weakly
from agents.config import FinetuneConfig, PpoConfig
from agents.networks.distributions import draw_from
from agents.networks.fused.sampling import Drawn, plain_straying
from buffers.memories import History
from taxi_il.core.batch import BatchEnv
from taxi_il.training.cluster import Cluster
from taxi_il.training.cuda_graphs import graphed

_METRICS = ("value_loss", "policy_loss", "entropy", "approx_kl", "clip_fraction")


class PpoLearner(RolloutLearner):
    """A sample is one step of one world, or with `agent_samples` of one agent. Agents that are not alive weigh nothing.

    A network with memory differs in one thing: its minibatches are sequences of steps, which it replays in order from
    the memory that it had when they began.
    """

    def __init__(self, agent: Agent, env: BatchEnv, config: PpoConfig, cluster: Cluster) -> None:
        super().__init__(agent, env, config, cluster, agent_samples=samples_in_a_step(config, agent.domain) > 1)
        self._config, self._batch_size = config, cluster.share(config.batch_size, "batch_size")
        self.model.temperature *= config.logit_temperature
        self._kl_anchor = config.kl_anchor if isinstance(config, FinetuneConfig) else 0.0
        self._anchor = copy.deepcopy(self.model).requires_grad_(False) if self._kl_anchor else None
        self.optimizers = [
            optimizer_for(parameters, self.model, config, cluster)
            for parameters in (self.model.critic_parameters(), self.model.policy_parameters())
        ]
        self.estimate = AdvantageEstimator(agent, self.rollout, config, cluster)
        self.advantages, self.values, self.returns = (torch.zeros_like(self.rollout.rewards) for _ in range(3))
        skips_steps = config.choice_threshold and not (config.memory or agent.codec.action_space.continuous)
        self._choices = Choices(self.rollout, config.choice_threshold, cluster) if skips_steps else None
        self._sample = torch_compiled(self._sample_actions, config.compile)
        self._losses = torch_compiled(self.losses, config.compile)
        self._update_critic = graphed(partial(weakly(self._update), trains_policy=False), self.graphs_updates)
        self._update_both = graphed(partial(weakly(self._update), trains_policy=True), self.graphs_updates)

    def choose_actions(self, time: int, features: Tensor, masks: Tensor | None) -> Tensor:
        rollout = self.rollout
        distribution, (actions, rollout.log_probs[time], straying), memory = self._sample(
            features, masks, rollout.history_at(time)
        )
        rollout.record_memory(time, memory)
        if self._choices:
            self._choices.record(time, plain_straying(distribution.log_probs) if straying is None else straying)
        return actions

    def learn(self, iteration: int, num_iterations: int) -> dict[str, float]:
        config, alive = self._config, self.rollout.alive[:-1]
        self.collect()
        is_choice = self._choices.flags.unflatten(1, (self.env.num_envs, -1)) if self._choices else None
        advantages, values = self.estimate(is_choice)
        learned = alive if is_choice is None else alive & is_choice[:-1]
        self.values.copy_(values)
        self.returns.copy_(values + advantages)
        error_variance = self._mean_and_variance(advantages, learned)[1]
        advantages = self.agent.domain.pooled_advantages(self.rollout.obs[:-1], advantages)
        mean, variance = self._mean_and_variance(advantages, learned)
        if config.normalize_advantages:
            advantages = (advantages - mean) / (variance.sqrt() + 1e-8)
        self.advantages.copy_(advantages)

        # However short the run, at least half of it trains the policy.
        warms_up = iteration < min(config.critic_warmup, num_iterations // 2)
        update = self._update_critic if warms_up else self._update_both
        for _ in range(config.n_epochs):
            minibatches = self._shuffled_minibatches()
            totals = torch.zeros(len(_METRICS), device=self.agent.device)
            for picks in minibatches:
                totals += update(picks)
            metrics = dict(zip(_METRICS, (self.cluster.mean(totals) / len(minibatches)).tolist(), strict=True))
            if config.target_kl and metrics["approx_kl"] > config.target_kl:
                break

        # Only now, or the policy would change between the rollout and its first update. New statistics would also
        # change a clone, which the warm-up must leave alone.
        if not (warms_up and isinstance(config, FinetuneConfig)):
            self.model.observe(self.rollout.features[:-1], alive, self.cluster)
        unexplained = error_variance / self._mean_and_variance(self.returns, learned)[1].clamp(min=1e-8)
        if self._choices:
            metrics["choice_fraction"] = self._choices.share()
        return metrics | {"explained_variance": 1 - float(unexplained)}

    def losses(self, picks: Tensor, trains_policy: bool) -> tuple[Tensor, Tensor]:
        """The loss on the picked samples, and the `_METRICS`."""
        config, rollout = self._config, self.rollout

        def picked(rows: Tensor) -> Tensor:
            return rollout.by_sample(rows).flatten(0, 1).index_select(0, picks.flatten())

        features, alive = picked(rollout.features), picked(rollout.alive)
        weights = alive / alive.sum().clamp(min=1)
        actor_history, critic_history = rollout.histories_along(picks)

        values, returns = self.model.value(features, picked(rollout.state), critic_history), picked(self.returns)
        value_errors = (values - returns).square()
        if config.clip_value:
            old_values = picked(self.values)
            clipped_values = old_values + (values - old_values).clamp(-config.clip_value, config.clip_value)
            value_errors = torch.maximum(value_errors, (clipped_values - returns).square())
        value_loss = 0.5 * (value_errors * weights).sum()
        if not trains_policy:
            return config.vf_coef * value_loss, pad(value_loss.detach()[None], (0, len(_METRICS) - 1))

        masks = None if rollout.masks is None else picked(rollout.masks)
        distribution = self.model.distribution(features, masks, actor_history)
        log_ratios = distribution.log_prob(picked(rollout.actions)) - picked(rollout.log_probs)
        ratios, advantages = log_ratios.exp(), picked(self.advantages)
        clipped_ratios = ratios.clamp(1 - config.clip_range, 1 + config.clip_range)
        policy_loss = -(torch.minimum(ratios * advantages, clipped_ratios * advantages) * weights).sum()
        loss = policy_loss + config.vf_coef * value_loss
        with torch.set_grad_enabled(config.entropy_coef > 0):
            entropy = (distribution.entropy() * weights).sum()
        if config.entropy_coef:
            loss = loss - config.entropy_coef * entropy
        if self._anchor:
            anchored: Any = self._anchor.distribution(features, masks, actor_history)
            loss = loss + self._kl_anchor * (anchored.kl_to(distribution) * weights).sum()

        with torch.no_grad():
            approx_kl = ((ratios - 1 - log_ratios) * weights).sum()
            clip_fraction = ((ratios != clipped_ratios) * weights).sum()
            metrics = torch.stack([value_loss, policy_loss, entropy, approx_kl, clip_fraction])
        return loss, metrics

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"estimate": self.estimate} | ({"anchor": self._anchor} if self._anchor else {})

    def _sample_actions(
        self, features: Tensor, masks: Tensor | None, history: History | None
    ) -> tuple[Any, Drawn, Tensor | None]:
        """Continuous actions are stored as sampled. Only the environment's copy is clipped to its bounds."""
        distribution, memory = self.model.distribution_and_memory(features, masks, history)
        return distribution, draw_from(distribution), memory

    def _update(self, picks: Tensor, trains_policy: bool) -> Tensor:
        loss, metrics = self._losses(picks, trains_policy)
        descend(loss, self.optimizers if trains_policy else self.optimizers[:1])
        return metrics

    def _shuffled_minibatches(self) -> tuple[Tensor, ...]:
        """Indices into the flattened rollout. Minibatches are evened out, so that none is a tiny remainder."""
        if self.rollout.memories:
            sequences = self.rollout.memories.sequences
            shuffled = sequences[:, torch.randperm(sequences.shape[1], device=sequences.device)]
            return shuffled.tensor_split(min(-(-shuffled.numel() // self._batch_size), shuffled.shape[1]), dim=1)
        # Samples are numbered with each world's steps together, or each agent's, so that a run is consecutive steps.
        horizon, width = self.rollout.by_sample(self.rollout.rewards).shape[:2]
        if self._choices:
            # Each is full, since a CUDA graph takes one size, and all processes take as many steps.
            count = max(1, round(self._choices.share() * horizon * width / self._batch_size))
            chosen = self._choices.flags[:-1].T.flatten().nonzero()[:, 0]
            chosen = chosen[self._shuffled(len(chosen))]
            size = min(self._batch_size, horizon * width)
            numbers = chosen[torch.arange(count * size, device=chosen.device) % len(chosen)]
        else:
            count, numbers = -(-horizon * width // self._batch_size), self._shuffled(horizon * width)
        return (numbers % horizon * width + numbers // horizon).tensor_split(count)

    def _shuffled(self, count: int) -> Tensor:
        """The numbers below `count`, in runs of consecutive ones."""
        run_length, device = self._config.shuffle_run_length, self.agent.device
        runs = torch.randperm(-(-count // run_length), device=device)
        numbers = (runs[:, None] * run_length + torch.arange(run_length, device=device)).flatten()
        return numbers[numbers < count] if count % run_length else numbers

    def _mean_and_variance(self, rows: Tensor, alive: Tensor) -> tuple[Tensor, Tensor]:
        """Over the living agents of all processes."""
        count, total = self.cluster.sum(torch.stack([alive.sum(), (rows * alive).sum()]))
        mean = total / count.clamp(min=1)
        return mean, self.cluster.sum(((rows - mean).square() * alive).sum()) / count.clamp(min=1)
