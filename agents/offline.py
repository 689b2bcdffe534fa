"""Behaviour cloning from stored demonstrations."""

import zlib
from typing import Any

from agents.agent import Agent
from agents.config import ImitationConfig
from agents.footprint import check_training_fits
from agents.imitation import Cloning, samples_of
from buffers import ReplayBuffer
from taxi_il.demonstrations import Demonstrations
from taxi_il.errors import InputError
from taxi_il.training.cluster import Cluster

_STEPS_AT_ONCE = 4096


class OfflineLearner:
    """Holds the whole dataset. An iteration makes the gradient steps of a live one, and steps no world."""

    def __init__(self, agent: Agent, demonstrations: Demonstrations, config: ImitationConfig, cluster: Cluster) -> None:
        self.agent, self.model = agent, agent.model
        self._config = config
        self._cloning = Cloning(agent, config.learning_rate, config.clip_grad_norm, cluster)
        obs, labels = demonstrations.read()
        check_training_fits(agent, obs, config, cluster)
        self._checksum = zlib.crc32(labels.numpy().tobytes(), zlib.crc32(obs.numpy().tobytes()))
        batch_size = cluster.share(config.batch_size, "batch_size")
        samples = len(labels) if agent.shield else int(labels.any(-1).sum())
        self.buffer = ReplayBuffer(max(samples, batch_size), batch_size, agent.device)
        for some_obs, some_labels in zip(obs.split(_STEPS_AT_ONCE), labels.split(_STEPS_AT_ONCE), strict=True):
            features, flags = agent.preprocess(some_obs.to(agent.device)), some_labels.to(agent.device)
            alive = flags.any(-1)
            flags = agent.shield.choices_towards(features, flags) if agent.shield else flags
            self.buffer.extend(*samples_of(agent, features, flags, agent.masks(some_obs.to(agent.device)), alive))
            self.model.observe(features, alive, Cluster())  # every process sees the same

    def iterate(self, iteration: int, num_iterations: int) -> dict[str, float]:
        config = self._config
        self._cloning.optimizer.scale_learning_rate(
            1 - iteration / num_iterations if config.anneal_learning_rate else 1
        )
        return {"loss": self._cloning.train_on(self.buffer, config.updates_per_iteration), "labels": len(self.buffer)}

    def state_dict(self) -> dict[str, Any]:
        optimizer = self._cloning.optimizer.state_dict()
        return {"model": self.model.state_dict(), "optimizer": optimizer, "checksum": self._checksum}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["checksum"] != self._checksum:
            raise InputError(f"the demonstrations in {self._config.demonstrations} have changed since this run began")
        self.model.load_state_dict(state["model"])
        self._cloning.optimizer.load_state_dict(state["optimizer"])
