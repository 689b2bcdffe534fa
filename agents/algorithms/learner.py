"""What the imitation and PPO learners share: a batch of worlds, and driving it for one rollout."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from agents.agent import Agent
from agents.algorithms.optimizer import Optimizer
from agents.algorithms.weak_binding import WeaklyBound, weakly
from agents.networks.reuse import in_rollout
from buffers.rollout import Rollout
from taxi_il.core.batch import BatchEnv
from taxi_il.core.preprocessors import trusting
from taxi_il.training.cluster import Cluster
from taxi_il.training.config import TrainingConfig
from taxi_il.training.cuda_graphs import graphed


def torch_compiled(method: Any, enabled: bool) -> Callable[..., Any]:
    """Compiles a method without making a reference cycle."""
    return WeaklyBound(torch.compile(method.__func__, dynamic=False), method.__self__) if enabled else weakly(method)


class RolloutLearner(ABC):
    optimizers: list[Optimizer]

    def __init__(
        self,
        agent: Agent,
        env: BatchEnv,
        config: TrainingConfig,
        cluster: Cluster,
        plans_on_host: bool = False,
        agent_samples: bool = False,
    ) -> None:
        self.agent, self.model, self.env, self.cluster = agent, agent.model, env, cluster
        self._anneals = config.anneal_learning_rate
        masked = agent.masks(env.latest.obs) is not None
        self.rollout = Rollout(config, env.latest, agent.preprocess, agent.domain, masked, agent.device, agent_samples)
        uses_graphs = config.cuda_graphs and agent.device.type == "cuda"
        self.collect = graphed(weakly(self._collect), uses_graphs and env.latest.obs.is_cuda and not plans_on_host)
        # Gradients are averaged across processes inside the update, which is kept out of graphs.
        self.graphs_updates = uses_graphs and cluster.size == 1
        env.reset()

    @abstractmethod
    def choose_actions(self, time: int, features: Tensor, masks: Tensor | None) -> Tensor:
        """The actions at one step of a rollout, or the choices for a shield. Nothing here may wait for the GPU."""

    @abstractmethod
    def learn(self, iteration: int, num_iterations: int) -> dict[str, float]:
        """Collect a rollout and learn from it."""

    def iterate(self, iteration: int, num_iterations: int) -> dict[str, float]:
        for optimizer in self.optimizers:
            optimizer.scale_learning_rate(1 - iteration / num_iterations if self._anneals else 1)
        metrics = self.learn(iteration, num_iterations)
        total_return, episodes = self.cluster.sum(self.rollout.finish_episodes()).tolist()
        return metrics | ({"train_return": total_return / episodes} if episodes else {})

    def parts(self) -> dict[str, Any]:
        """Everything with a state to save."""
        optimizers = {f"optimizer{index}": optimizer for index, optimizer in enumerate(self.optimizers)}
        memories = {"memories": self.rollout.memories} if self.rollout.memories else {}
        return {"model": self.model, "env": self.env, "rollout": self.rollout, **optimizers, **memories}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts().items():
            part.load_state_dict(state[name])
        if self.rollout.memories and not self.agent.domain.traits.is_simulated:
            self.rollout.memories.forget()  # the episodes that were under way have been dropped

    @torch.no_grad()
    def _collect(self) -> None:
        rollout, env, actor = self.rollout, self.env, cast(Any, self.model.actor)
        if rollout.memories:
            rollout.memories.carry_over()
        with in_rollout(self.model), trusting():
            for time in range(rollout.horizon):
                features, masks = rollout.record_state(time, env.latest)
                # Some choices, such as where to wait, cancel out if they are drawn anew at each step.
                if time % getattr(actor, "hold_steps", 1):
                    actor.hold(features, rollout.features[time - 1], rollout.actions[time - 1])
                rollout.actions[time] = self.choose_actions(time, features, masks)
                actions = self.agent.actions_for(rollout.obs[time], features, rollout.actions[time])
                rollout.record_step(time, env.step(rollout.for_all_players(actions)))
            rollout.record_state(rollout.horizon, env.latest)
