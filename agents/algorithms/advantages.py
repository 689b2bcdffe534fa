"""From a rollout's rewards to the advantages and value targets that PPO learns from."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from agents.agent import Agent
from agents.config import PpoConfig
from agents.networks.moments import RunningMoments
from buffers.memories import History, Memories
from buffers.rollout import Rollout
from taxi_il.training.cluster import Cluster
from taxi_il.utils.errors import InputError


def generalized_advantages(
    rewards: Tensor, values: Tensor, next_values: Tensor, continues: Tensor, gamma: float, gae_lambda: float | Tensor
) -> Tensor:
    """GAE over [steps, ...]. `continues` is False on an episode's last step, so that nothing leaks back across it."""
    advantages = rewards + gamma * next_values - values
    steps, carried = advantages.unbind(), (gamma * gae_lambda * continues).unbind()
    for time in reversed(range(len(rewards) - 1)):
        steps[time].addcmul_(carried[time], steps[time + 1])
    return advantages


class AdvantageEstimator(nn.Module):
    """A module only so that the reward statistics are saved and moved with it."""

    discounted_returns: Tensor

    def __init__(self, agent: Agent, rollout: Rollout, config: PpoConfig, cluster: Cluster) -> None:
        super().__init__()
        if config.shape_rewards and not agent.domain.traits.shapes_rewards:
            raise InputError(f"shape_rewards is set, but {agent.domain.name} has no shaped reward")
        self._has_potential = config.shape_rewards and agent.domain.potential(rollout.obs[0]) is not None
        self._agent, self._rollout, self._config, self._cluster = agent, rollout, config, cluster
        with agent.device:
            self.return_moments = RunningMoments()
        self.register_buffer("discounted_returns", torch.zeros_like(rollout.rewards[0]))

    @torch.no_grad()
    def forward(self, is_choice: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The rollout's advantages and values, each [steps, envs, agents].

        With `is_choice`, [steps + 1, envs, 1 or agents], they hold only where it is set, and the critic skips the rest.
        """
        rollout, config = self._rollout, self._config
        rewards, truncated, continues = self._episodes()
        if self._has_potential:
            potential: Any = self._agent.domain.potential
            potentials, next_potentials = self._now_and_next(
                self._of_each_state(potential, [rollout.obs]), potential, [rollout.final_obs], truncated, continues
            )
            rewards = rewards + next_potentials - potentials
        if config.clip_reward:
            rewards = rewards.clamp(-config.clip_reward, config.clip_reward)
        if config.scale_rewards:
            rewards = rewards / self._return_deviation(rewards, continues)
        values, next_values = self._values(truncated, continues, is_choice)
        # A lambda of 1 looks straight past a state, whatever value it is given.
        gae_lambda = config.gae_lambda if is_choice is None else torch.where(is_choice[1:], config.gae_lambda, 1)
        return generalized_advantages(rewards, values, next_values, continues, config.gamma, gae_lambda), values

    def _episodes(self) -> tuple[Tensor, ...]:
        """Rewards, where a time limit cut the episode, and where it goes on. A team has all three in common."""
        rollout = self._rollout
        rewards, truncated, going_on = rollout.rewards, rollout.truncated, ~rollout.ended[..., None]
        if self._config.shape_rewards and rollout.shaped_rewards is not None:
            rewards = rewards + rollout.shaped_rewards
        if not self._agent.domain.traits.shares_reward:
            going_on = going_on & rollout.alive[1:] & ~(rollout.terminated | truncated)
            return rewards.where(rollout.alive[:-1], 0), truncated, going_on
        team = rewards.mean(-1, keepdim=True), truncated.any(-1, keepdim=True), going_on
        return tuple(own.expand_as(rewards) for own in team)

    def _values(self, truncated: Tensor, continues: Tensor, is_choice: Tensor | None) -> tuple[Tensor, Tensor]:
        """Before each step, and after it."""
        rollout, model, memories = self._rollout, self._agent.model, self._rollout.memories

        def final_value(obs: Tensor, state: Tensor, *memory_and_acts: Tensor) -> Tensor:
            history = History.one_step(*memory_and_acts) if memory_and_acts else None
            return model.value(self._agent.preprocess(obs), state, history)

        finals = [rollout.final_obs, rollout.final_state]
        states = [rollout.by_sample(rows) for rows in (rollout.features, rollout.state)]
        if memories:
            values = self._replay_critic(memories)
            finals += [memories.critic[1:], memories.final_acts]
        elif is_choice is not None:
            values = self._values_of_choices(is_choice.flatten(1), *states)
        else:
            values = self._of_each_state(model.value, states)
        values = values.reshape(*rollout.alive.shape[:2], -1)
        return self._now_and_next(values, final_value, finals, truncated, continues)

    def _replay_critic(self, memories: Memories) -> Tensor:
        """The values of a critic with memory, which takes the rollout in order. Stores its memory before each step."""
        rollout, parts = self._rollout, []
        steps, envs = rollout.alive.shape[:2]
        steps_at_once = max(1, 2 * self._config.batch_size // envs)
        for first in range(0, steps, steps_at_once):
            some = slice(first, first + steps_at_once)
            features, state = rollout.features[some].flatten(0, 1), rollout.state[some].flatten(0, 1)
            values, after = self._agent.model.value_and_memory(features, state, memories.at(some, memories.critic))
            assert after is not None
            memories.critic[1:][some] = after[: rollout.horizon - first]
            parts.append(values)
        return torch.cat(parts).unflatten(0, (steps, envs))

    def _values_of_choices(self, is_choice: Tensor, features: Tensor, state: Tensor) -> Tensor:
        """Zero for any other state."""
        values = is_choice.new_zeros(features.shape[:3], dtype=torch.float32)
        for picks in is_choice.T.nonzero().split(2 * self._config.batch_size):
            at = picks[:, 1], picks[:, 0]
            values[at] = self._agent.model.value(features[at], state[at])
        return values

    def _of_each_state(self, measure: Callable[..., Tensor], states: list[Tensor]) -> Tensor:
        # World by world, which keeps consecutive steps together for a network that shares their work.
        steps = len(states[0])
        worlds_at_once = max(1, 2 * self._config.batch_size // steps)
        parts = [
            measure(*(rows.transpose(0, 1).flatten(0, 1) for rows in part)).unflatten(0, (-1, steps))
            for part in zip(*(rows.split(worlds_at_once, 1) for rows in states), strict=True)
        ]
        return torch.cat(parts).transpose(0, 1)

    def _now_and_next(
        self,
        measured: Tensor,
        measure_final: Callable[..., Tensor],
        finals: list[Tensor],
        truncated: Tensor,
        continues: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """From a measure of each of the rollout's states: that of the state before each step, and of the one after.

        After a termination that is zero. After a truncation the world would have gone on, so it is measured on the
        episode's final observation, not on the reset one that follows it in the rollout.
        """
        measured, batch_size = measured.expand(-1, -1, continues.shape[-1]), self._config.batch_size
        following = measured[1:] * continues
        if (cut := truncated.any(-1)).any():
            batches = zip(*(rows[cut].split(batch_size) for rows in finals), strict=True)
            final = torch.cat([measure_final(*batch) for batch in batches])
            following[cut] = torch.where(truncated[cut], final, following[cut])
        return measured[:-1].contiguous(), following

    def _return_deviation(self, rewards: Tensor, continues: Tensor) -> Tensor:
        returns = torch.empty_like(rewards)
        for time in range(len(rewards)):
            returns[time] = self._config.gamma * self.discounted_returns + rewards[time]
            self.discounted_returns = returns[time] * continues[time]
        self.return_moments.update(returns[self._rollout.alive[:-1]], self._cluster)
        return self.return_moments.std()
