"""Behaviour cloning from stored demonstrations."""

import zlib
from typing import Any

import torch
from torch import Tensor

from agents.agent import Agent
from agents.config import ImitationConfig
from agents.footprint import check_training_fits
from agents.imitation import Cloning, labels_in_a_step, samples_of, sequences_of
from buffers import ReplayBuffer
from buffers.memories import History
from taxi_il.demonstrations import Demonstrations
from taxi_il.errors import InputError
from taxi_il.hardware import check_memory
from taxi_il.preprocessors import feature_bytes, worlds_at_once
from taxi_il.training.cluster import Cluster

_STEPS_AT_ONCE = 4096
_PADDING = -1


class OfflineLearner:
    """Holds the whole dataset. An iteration makes the gradient steps of a live one, and steps no world."""

    def __init__(self, agent: Agent, demonstrations: Demonstrations, config: ImitationConfig, cluster: Cluster) -> None:
        self.agent, self.model = agent, agent.model
        self._config = config
        self._cloning = Cloning(agent, config.learning_rate, config.clip_grad_norm, cluster)
        obs, labels, lengths = demonstrations.read_episodes()
        check_training_fits(agent, obs, config, cluster)
        self._checksum = zlib.crc32(labels.numpy().tobytes(), zlib.crc32(obs.numpy().tobytes()))
        self._at_once = min(_STEPS_AT_ONCE, worlds_at_once(agent.preprocess, obs))
        batch_size = cluster.share(config.batch_size, "batch_size")
        if config.memory:
            self.buffer, self._num_labels = self._episodes(obs, labels, lengths, batch_size), int(labels.any(-1).sum())
        else:
            self.buffer = self._steps(obs, labels, batch_size)
            self._num_labels = len(self.buffer)

    def iterate(self, iteration: int, num_iterations: int) -> dict[str, float]:
        config = self._config
        self._cloning.optimizer.scale_learning_rate(
            1 - iteration / num_iterations if config.anneal_learning_rate else 1
        )
        return {"loss": self._cloning.train_on(self.buffer, config.updates_per_iteration), "labels": self._num_labels}

    def state_dict(self) -> dict[str, Any]:
        optimizer = self._cloning.optimizer.state_dict()
        return {"model": self.model.state_dict(), "optimizer": optimizer, "checksum": self._checksum}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["checksum"] != self._checksum:
            raise InputError(f"the demonstrations in {self._config.demonstrations} have changed since this run began")
        self.model.load_state_dict(state["model"])
        self._cloning.optimizer.load_state_dict(state["optimizer"])

    def _steps(self, obs: Tensor, labels: Tensor, batch_size: int) -> ReplayBuffer:
        agent = self.agent
        samples = len(labels) if agent.shield else int(labels.any(-1).sum())
        self._check_fits(samples * (obs.shape[1] if agent.shield else 1))
        buffer = ReplayBuffer(max(samples, batch_size), batch_size, agent.device)
        for some_obs, some_labels in zip(obs.split(self._at_once), labels.split(self._at_once), strict=True):
            buffer.extend(*samples_of(agent, *self._columns(some_obs, some_labels)))
        return buffer

    def _episodes(self, obs: Tensor, labels: Tensor, lengths: list[int], batch_size: int) -> ReplayBuffer:
        """No memory was recorded that a sequence could begin with, so each is made of whole episodes."""
        agent, (steps, begins) = self.agent, _packed(lengths)
        length, count = steps.shape
        self._check_fits(steps.numel() * obs.shape[1])
        batch_size = -(-batch_size // (length * labels_in_a_step(agent)))
        buffer, at_once = ReplayBuffer(max(count, batch_size), batch_size, agent.device), -(-self._at_once // length)
        for picks, some_begins in zip(steps.split(at_once, 1), begins.split(at_once, 1), strict=True):
            some_obs, some_labels = obs[picks], labels[picks] & (picks != _PADDING)[..., None, None]
            features, flags, masks, alive = self._columns(some_obs, some_labels)
            blank = torch.zeros(*alive.shape[1:], self._config.memory, device=agent.device)
            history = History(blank, some_begins.to(agent.device), alive)
            buffer.extend(*sequences_of(agent, features, flags, masks, alive, history))
        return buffer

    def _columns(self, obs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
        """Features, labels, masks and who is alive, for steps that are [..., agents, entries]."""
        agent, steps = self.agent, obs.shape[:-2]
        obs, flags = (rows.to(agent.device).flatten(0, -3) for rows in (obs, labels))
        features, masks, alive = agent.preprocess(obs), agent.masks(obs), flags.any(-1)
        flags = agent.shield.choices_towards(features, flags) if agent.shield else flags
        self.model.observe(features, alive, Cluster())  # every process sees the same
        features, flags, alive = (rows.unflatten(0, steps) for rows in (features, flags, alive))
        return features, flags, None if masks is None else masks.unflatten(0, steps), alive

    def _check_fits(self, num_observations: int) -> None:
        needed = num_observations * feature_bytes(self.agent.preprocess)
        what = f"the {self._config.features} features of {self._config.demonstrations}"
        check_memory(needed, self.agent.device, what, "record.py's --episodes, or clone a live expert")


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
