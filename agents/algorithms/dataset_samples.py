"""Turns stored demonstrations into the samples that imitation learns from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.agent import Agent
from agents.algorithms.samples import samples_of, sequences_of
from agents.algorithms.steadiness import is_unsteady
from agents.config import ImitationConfig
from buffers import ReplayBuffer
from buffers.memories import History
from taxi_il.core.preprocessors import feature_bytes, worlds_at_once
from taxi_il.datasets.encoding import LabelledSteps
from taxi_il.demonstrations import Demonstrations
from taxi_il.training.cluster import Cluster
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import check_memory

_STEPS_AT_ONCE = 4096
_PADDING = -1
_COPIES_FOR_DAGGER = 4  # its buffer, which goes into checkpoints, and three more while one is saved


class DatasetSamples:
    """A run's demonstrations: those to learn from in `buffer`, and any others in `held_out`.

    The first also go into the agent's observation statistics.
    """

    def __init__(self, agent: Agent, config: ImitationConfig, cluster: Cluster) -> None:
        assert config.demonstrations
        self._agent, self._config = agent, config
        steps = Demonstrations.open(config.demonstrations).steps_for(agent.domain)
        self.checksums = steps.checksums()
        self.is_unsteady = config.is_offline and config.sample is None and is_unsteady(steps, agent.codec.action_space)
        steps, held_out = _split(steps, config) if config.is_offline and config.holdout else (steps, None)
        self.num_labels = int(steps.acts.sum())
        self.labels_are_flags = steps.labels.dtype == torch.bool
        self.some_obs = steps.obs[:_STEPS_AT_ONCE].clone()
        self._at_once = min(_STEPS_AT_ONCE, worlds_at_once(agent.preprocess, steps.obs))
        batch_size = cluster.share(config.batch_size, "batch_size")
        buffer_of = self._episodes if config.memory else self._steps
        self.buffer = buffer_of(steps, batch_size, observes=True)
        self.held_out = buffer_of(held_out, batch_size, observes=False) if held_out else None

    def check_unchanged(self, state: Mapping[str, Any]) -> None:
        """Against the `checksums` in a checkpoint."""
        if any(state.get(name, checksum) != checksum for name, checksum in self.checksums.items()):
            raise InputError(f"the demonstrations in {self._config.demonstrations} have changed since this run began")

    def share(self, cluster: Cluster, sequence_length: int | None) -> list[Tensor]:
        """Hands over this process's part of the samples, as columns for a live learner's buffer, and keeps none."""
        columns = list(self.buffer.state_dict()["columns"].values())
        del self.buffer
        if sequence_length:
            columns = self._cut(columns, sequence_length)
        count = len(columns[0])
        return [column[cluster.rank % count :: cluster.size] for column in columns]

    def _steps(self, steps: LabelledSteps, batch_size: int, observes: bool) -> ReplayBuffer:
        agent = self._agent
        samples = len(steps.obs) if agent.is_joint else int(steps.acts.sum())
        self._check_fits(samples * (steps.obs.shape[1] if agent.is_joint else 1))
        buffer = ReplayBuffer(max(samples, batch_size), batch_size, agent.device)
        parts = (rows.split(self._at_once) for rows in (steps.obs, steps.labels, steps.acts))
        for obs, labels, acts in zip(*parts, strict=True):
            buffer.extend(*samples_of(agent, *self._columns(obs, labels, acts, observes)))
        return buffer

    def _episodes(self, steps: LabelledSteps, batch_size: int, observes: bool) -> ReplayBuffer:
        """No memory was recorded that a sequence could begin with, so each is made of whole episodes."""
        path = self._config.demonstrations
        if steps.episode_lengths is None:
            raise InputError(f"memory needs to know where episodes begin; add episode_starts or dones to {path}")
        if not steps.names_players:
            raise InputError(f"each player has its own memory, so the observations in {path} need an axis of players")
        agent, (places, begins) = self._agent, _packed(steps.episode_lengths)
        length, count = places.shape
        self._check_fits(places.numel() * steps.obs.shape[1])
        batch_size = -(-batch_size // (length * agent.labels_in_a_step))
        buffer, at_once = ReplayBuffer(max(count, batch_size), batch_size, agent.device), -(-self._at_once // length)
        for picks, some_begins in zip(places.split(at_once, 1), begins.split(at_once, 1), strict=True):
            acts = steps.acts[picks] & (picks != _PADDING)[..., None]
            features, labels, masks, alive = self._columns(steps.obs[picks], steps.labels[picks], acts, observes)
            blank = torch.zeros(*acts.shape[1:], self._config.memory, device=agent.device)
            history = History(blank, some_begins.to(agent.device), acts.to(agent.device))
            buffer.extend(*sequences_of(agent, features, labels, masks, alive, history))
        return buffer

    def _columns(
        self, obs: Tensor, labels: Tensor, acts: Tensor, observes: bool
    ) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
        """Features, labels, masks and who is alive, as a rollout holds them, for `acts` that are [..., agents]."""
        agent, steps = self._agent, acts.shape[:-1]
        obs, labels, alive = (rows.to(agent.device).flatten(0, len(steps) - 1) for rows in (obs, labels, acts))
        if agent.domain.traits.takes_turns:
            acting = torch.arange(len(alive), device=agent.device), alive.byte().argmax(-1)
            obs, labels, alive = (rows[acting][:, None] for rows in (obs, labels, alive))
        features, masks = agent.preprocess(obs), agent.masks(obs)
        if features.is_floating_point():
            features = features.nan_to_num()  # an external agent that has gone is marked by NaN
        labels = agent.shield.choices_towards(features, labels) if agent.shield else labels
        if observes:
            agent.model.observe(features, alive, Cluster())  # every process sees the same
        features, labels, alive = (rows.unflatten(0, steps) for rows in (features, labels, alive))
        return features, labels, None if masks is None else masks.unflatten(0, steps), alive

    @torch.no_grad()
    def _cut(self, columns: list[Tensor], length: int) -> list[Tensor]:
        """Sequences as short as a rollout's. Like those, each begins with what the network of its time remembered."""
        memory, *by_step = columns
        total, pieces = by_step[0].shape[1], []
        for some in torch.arange(len(memory)).split(-(-self._at_once // length)):
            remembered = memory[some]
            for first in range(0, total, length):
                # The last piece is filled up with copies of the last step, which do not count.
                steps = torch.arange(first, first + length)
                piece = [column[some[:, None], steps.clamp(max=total - 1)] for column in by_step]
                begins, acts, counts, features, _, *masks = piece
                counts[:, total - first :] = False
                kept = counts.flatten(1).any(1) | (first == 0)
                pieces.append([column[kept] for column in (remembered, *piece)])
                history = History(remembered, begins.T, acts.transpose(0, 1))
                legal = masks[0].transpose(0, 1) if masks else None
                _, after = self._agent.model.distribution_and_memory(features.transpose(0, 1), legal, history)
                assert after is not None
                remembered = after[-1]
        return [torch.cat(column) for column in zip(*pieces, strict=True)]

    def _check_fits(self, num_observations: int) -> None:
        copies = 1 if self._config.is_offline else _COPIES_FOR_DAGGER
        needed = copies * num_observations * feature_bytes(self._agent.preprocess)
        what = f"the {self._config.features} features of {self._config.demonstrations}"
        check_memory(needed, self._agent.device, what, "its number of episodes, or clone a live expert")


def _split(steps: LabelledSteps, config: ImitationConfig) -> tuple[LabelledSteps, LabelledSteps | None]:
    """The steps to learn from, and those held out. Neighbouring steps are alike, so episodes are kept whole.

    Where they are not marked, the end of the data is held out. A single episode is too little to spare any.
    """
    assert config.holdout
    lengths = torch.tensor(steps.episode_lengths or [1] * len(steps.obs))
    count = min(max(round(config.holdout * len(lengths)), 1), len(lengths) - 1)
    order = np.random.default_rng(seed_for(Purpose.HOLDOUT, config.seed)).permutation(len(lengths))
    is_held_out = (
        torch.from_numpy(order < count) if steps.episode_lengths else torch.arange(len(lengths)).flip(0) < count
    )
    # A person's recording may be one long episode and a few steps of the next. The longer part is the one to learn.
    if config.holdout < 0.5 and lengths[is_held_out].sum() > lengths[~is_held_out].sum():
        is_held_out = ~is_held_out

    def part(episodes: Tensor) -> LabelledSteps:
        rows = episodes.repeat_interleave(lengths)
        own_lengths = steps.episode_lengths and lengths[episodes].tolist()
        return replace(
            steps, obs=steps.obs[rows], labels=steps.labels[rows], acts=steps.acts[rows], episode_lengths=own_lengths
        )

    return (part(~is_held_out), part(is_held_out)) if count else (steps, None)


def _packed(lengths: list[int]) -> tuple[Tensor, Tensor]:
    """Episodes end to end, in sequences as long as the longest.

    Returns each place's step in the dataset and whether an episode begins there, both [length, sequences].
    """
    longest, first_step = max(lengths), 0
    sequences: list[list[int]] = [[]]
    for length in lengths:
        if len(sequences[-1]) + length > longest:
            sequences.append([])
        sequences[-1] += range(first_step, first_step + length)
        first_step += length
    steps = torch.tensor([sequence + [_PADDING] * (longest - len(sequence)) for sequence in sequences]).T
    return steps, torch.isin(steps, torch.tensor([0, *lengths[:-1]]).cumsum(0))
