"""Storage for `horizon` consecutive steps of a batch of worlds."""

import math

import torch
from torch import Tensor

from buffers.memories import History, Memories
from taxi_il.core.batch import Step
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.training.config import TrainingConfig


class Rollout:
    """Tensors are [steps, envs, agents, ...], and hold copies, since environments reuse their buffers.

    `obs`, `features`, `state`, `masks` and `alive` describe the world before each step, and have one more row for the
    world after. Where a team takes turns, it is stored as one agent who makes every move and is paid every reward.
    """

    def __init__(
        self,
        config: TrainingConfig,
        like: Step,
        preprocess: Preprocessor,
        domain: Domain,
        masked: bool,
        device: torch.device,
        agent_samples: bool = False,
    ) -> None:
        horizon, (envs, players, entries) = config.horizon, like.obs.shape
        agents, actions = 1 if domain.traits.takes_turns else players, domain.codec.action_space

        def rows(steps: int, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(steps, envs, agents, *shape, dtype=dtype, device=device)

        self.horizon, self._preprocess, self._codec = horizon, preprocess, domain.codec
        self._takes_turns, self._players, self._agent_samples = domain.traits.takes_turns, players, agent_samples
        self._worlds = torch.arange(envs, device=device)
        self._seats: Tensor | None = None
        # An external agent that has gone leaves NaN behind, which a weight of zero would not keep out of the loss.
        self._may_hold_nan = agents > 1 and math.isnan(domain.codec.absent)
        self.obs = rows(horizon + 1, entries, dtype=like.obs.dtype)
        self.features = rows(horizon + 1, *preprocess.shape, dtype=preprocess.dtype)
        self.state = rows(horizon + 1, domain.traits.state_size)
        self.masks = rows(horizon + 1, actions.size, dtype=torch.bool) if masked else None
        self.alive = rows(horizon + 1, dtype=torch.bool)
        self.actions = rows(horizon, actions.size) if actions.continuous else rows(horizon, dtype=torch.int64)
        self.log_probs, self.rewards = rows(horizon), rows(horizon)
        self.shaped_rewards = None if like.shaped_reward is None else rows(horizon)
        self.terminated = rows(horizon, dtype=torch.bool)
        self.truncated = rows(horizon, dtype=torch.bool)
        self.final_obs = rows(horizon, entries, dtype=like.obs.dtype)
        self.final_state = rows(horizon, domain.traits.state_size)
        self.ended = torch.zeros(horizon, envs, dtype=torch.bool, device=device)
        self.unfinished_returns = torch.zeros(envs, dtype=torch.float64, device=device)
        self.memories = (
            Memories(horizon, envs, players, config.memory, config.sequence_length, device) if config.memory else None
        )

    def by_sample(self, rows: Tensor) -> Tensor:
        """A view, [steps, samples, agents of a sample, ...]. With `agent_samples`, an agent is like a world of one."""
        return rows.flatten(1, 2).unsqueeze(2) if self._agent_samples else rows

    def record_state(self, time: int, latest: Step) -> tuple[Tensor, Tensor | None]:
        """Returns the features and the action masks."""
        self._seats = self._whose_turn(latest.obs)
        self.obs[time], self.alive[time] = self.of_acting(latest.obs), self.of_acting(latest.alive)
        if self.memories:
            self.memories.acts[time] = self.alive[time] if self._seats is None else self._flagged(self._seats)
        if latest.state is not None:
            self.state[time] = self.of_acting(latest.state)
        features = self.features[time].copy_(self._preprocess(self.obs[time]))
        if self._may_hold_nan:
            features.masked_fill_(~self.alive[time, ..., None], 0)
        masks = self._codec.action_masks(self.obs[time])
        return features, None if masks is None or self.masks is None else self.masks[time].copy_(masks)

    def history_at(self, time: int) -> History | None:
        """The actor's, for the step that it is about to take. None without memory, as in the next two."""
        return self.memories.at(slice(time, time + 1), self.memories.actor) if self.memories else None

    def record_memory(self, time: int, memory: Tensor | None) -> None:
        if self.memories and memory is not None:
            self.memories.actor[time + 1] = memory[0]

    def histories_along(self, sequences: Tensor) -> tuple[History | None, History | None]:
        """The actor's and the critic's."""
        if not (memories := self.memories):
            return None, None
        return memories.along(sequences, memories.actor), memories.along(sequences, memories.critic)

    def for_all_players(self, actions: Tensor) -> Tensor:
        """In turns, all players are handed the one action, and it counts for the one whose turn it is."""
        return actions.expand(-1, self._players) if self._takes_turns else actions

    def record_step(self, time: int, step: Step) -> None:
        self.rewards[time], self.ended[time] = self.of_acting(step.reward), step.ended
        self.terminated[time], self.truncated[time] = self.of_acting(step.terminated), self.of_acting(step.truncated)
        if self.shaped_rewards is not None and step.shaped_reward is not None:
            self.shaped_rewards[time] = self.of_acting(step.shaped_reward)
        self._seats = self._whose_turn(step.final_obs)
        self.final_obs[time] = self.of_acting(step.final_obs)
        if step.final_state is not None:
            self.final_state[time] = self.of_acting(step.final_state)
        if self.memories:
            self.memories.begins[time + 1] = self.ended[time]
            if self._seats is not None:
                self.memories.final_acts[time] = self._flagged(self._seats)

    def of_acting(self, rows: Tensor) -> Tensor:
        """[envs, players, ...] as it is stored: in turns, only the acting player's part."""
        return rows if self._seats is None else rows.to(self._seats.device)[self._worlds, self._seats][:, None]

    def finish_episodes(self) -> Tensor:
        """The total return of the episodes that ended in this rollout, and their number. Call once a rollout."""
        rewards = self._codec.total_reward(self.rewards)
        ends_later = self.ended.flip(0).cumsum(0).flip(0) > 0
        total = (rewards * ends_later).sum() + (self.unfinished_returns * ends_later[0]).sum()
        self.unfinished_returns.mul_(~ends_later[0]).add_((rewards * ~ends_later).sum(0))
        return torch.stack([total, self.ended.sum()])

    def state_dict(self) -> dict[str, Tensor]:
        return {"unfinished_returns": self.unfinished_returns}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.unfinished_returns.copy_(state["unfinished_returns"])

    def _flagged(self, seats: Tensor) -> Tensor:
        return seats[:, None] == torch.arange(self._players, device=seats.device)

    def _whose_turn(self, obs: Tensor) -> Tensor | None:
        masks = self._codec.action_masks(obs) if self._takes_turns else None
        return None if masks is None else masks.any(-1).byte().argmax(-1).to(self._worlds.device)
