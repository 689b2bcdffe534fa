"""Behaviour cloning from stored demonstrations."""

from typing import Any

from agents.agent import Agent
from agents.config import ImitationConfig
from agents.dataset_samples import DatasetSamples
from agents.footprint import check_training_fits
from agents.imitation import Cloning
from taxi_il.training.cluster import Cluster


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
