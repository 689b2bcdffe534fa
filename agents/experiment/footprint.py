"""Refuses a rollout, a replay buffer or a gradient step that will not fit, before training begins."""

import warnings
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from agents.algorithms.sample_unit import samples_in_a_step
from agents.config import ImitationConfig, PpoConfig
from taxi_il.core.domain import Domain
from taxi_il.core.preprocessors import feature_bytes
from taxi_il.envs.external.worker_batch import MAX_HOST_ENVS
from taxi_il.training.cluster import Cluster
from taxi_il.training.config import TrainingConfig
from taxi_il.utils.hardware import CPU, check_memory

if TYPE_CHECKING:  # an agent needs the registry, whose tunings need the sizes here
    from agents.agent import Agent

_PROBE = 8
_COPIES_TO_SAVE = 3  # a checkpoint's own tensors, and two of its bytes while they are serialised
_COPIES_OF_WEIGHTS = 4  # gradients, their joined copy and Adam's two moments
_NUMBERS_IN_A_ROW = 16  # rewards, advantages, returns and their working copies


def feature_size(domain: Domain, features: str) -> int:
    """The bytes of one agent's features."""
    with warnings.catch_warnings(action="ignore"):  # the agent's own preprocessor gives them
        return feature_bytes(domain.features[features].preprocessor(domain, CPU))


def rollout_bytes(domain: Domain, features: str, horizon: int, memory: int) -> int:
    """For one world: its part of a `Rollout`, and the observations that the world itself holds."""
    codec, players = domain.codec, len(domain.codec.agents)
    observations = 2 * codec.observation_size * codec.dtype.itemsize  # the next one, and an episode's final one
    numbers = 2 * domain.traits.state_size + codec.action_space.size + _NUMBERS_IN_A_ROW
    row_bytes = feature_size(domain, features) + observations + 4 * numbers
    step_bytes = (1 if domain.traits.takes_turns else players) * row_bytes + 2 * 4 * players * memory
    return (horizon + 1) * step_bytes + players * (row_bytes + observations)


def check_rollout_fits(domain: Domain, config: TrainingConfig, device: torch.device, cluster: Cluster) -> None:
    """Before a world is made or a kernel compiled."""
    envs = config.num_envs // cluster.size
    if not domain.traits.is_simulated and envs > MAX_HOST_ENVS:
        return  # the domain refuses that at once, and names the limit
    needed = envs * rollout_bytes(domain, str(config.features), config.horizon, config.memory)
    check_memory(needed, device, f"a rollout of {config.horizon:,} steps in {envs:,} worlds", "num_envs or horizon")


def check_training_fits(agent: "Agent", obs: Tensor, config: TrainingConfig, cluster: Cluster) -> None:
    """`obs` are any of the domain's observations. Worlds are checked where they are made."""
    imitates, device = isinstance(config, ImitationConfig), agent.device
    features = agent.preprocess(obs[: 2 * _PROBE].to(device))
    if isinstance(config, ImitationConfig) and not config.is_offline:
        pair_bytes = (features[0] if agent.is_joint else features[0, 0]).nbytes + 2 * agent.codec.action_space.size
        what = f"a replay buffer of {config.buffer_capacity:,} labels"
        check_memory(config.buffer_capacity // cluster.size * pair_bytes, device, what, "buffer_capacity")
        filled = min(config.buffer_capacity, config.n_timesteps * agent.labels_in_a_step)
        copies = _COPIES_TO_SAVE + (device.type == "cpu")
        check_memory(copies * filled * pair_bytes, CPU, f"saving {what} in a checkpoint", "buffer_capacity")

    in_a_step = samples_in_a_step(config, agent.domain) if isinstance(config, PpoConfig) else 1
    is_one_agent = (imitates and not agent.is_joint) or agent.domain.traits.takes_turns or in_a_step > 1

    def held_for(count: int) -> int:
        samples = features[torch.arange(count, device=device) % len(features)]
        return _held_for_backward(agent, samples[:, :1] if is_one_agent else samples, with_critic=not imitates)

    # The difference leaves out what does not grow with the batch.
    sample_bytes = max(held_for(2 * _PROBE) - held_for(_PROBE), 0) // _PROBE
    sample_bytes += (features[0, 0] if is_one_agent else features[0]).nbytes  # a working copy, which is not held
    batch_size = config.batch_size if imitates else min(config.batch_size, config.num_envs * config.horizon * in_a_step)
    weight_bytes = sum(parameter.nbytes for parameter in agent.model.parameters())
    needed = batch_size // cluster.size * sample_bytes + _COPIES_OF_WEIGHTS * weight_bytes
    check_memory(needed, device, f"a gradient step on {batch_size:,} samples", "batch_size or width")


def _held_for_backward(agent: "Agent", samples: Tensor, with_critic: bool) -> int:
    """Measured, since it depends on the network, which may be a user's."""
    storages = {samples.untyped_storage().data_ptr(): samples.untyped_storage()}

    def note(tensor: Tensor) -> None:
        if tensor.layout == torch.strided:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda _: samples):
        agent.model.distribution(samples)
        if with_critic:
            agent.model.value(
                samples, torch.zeros(*samples.shape[:2], agent.domain.traits.state_size, device=agent.device)
            )
    return sum(storage.nbytes() for storage in storages.values())
