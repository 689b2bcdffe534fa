"""The samples that imitation keeps in a replay buffer."""

import torch
from torch import Tensor

from agents.agent import Agent
from buffers.memories import History


def samples_of(agent: Agent, features: Tensor, labels: Tensor, masks: Tensor | None, alive: Tensor) -> list[Tensor]:
    """Columns for the replay buffer. A sample is one living agent, or for a joint network one whole world."""
    if agent.shield is None or not agent.is_joint:
        columns = [column for column in (features, labels, masks) if column is not None]
        # Where all are alive, as in most tasks, this spares a copy of the whole rollout.
        return [column.flatten(0, alive.dim() - 1) if alive.all() else column[alive] for column in columns]
    features, labels = features.flatten(0, alive.dim() - 2), labels.flatten(0, alive.dim() - 2)
    kept = agent.shield.is_instructive(features, labels)
    kept[0] = True  # so that the buffer is never empty, even in a task that leaves no choice
    return [features[kept], labels[kept]]


def sequences_of(
    agent: Agent, features: Tensor, labels: Tensor, masks: Tensor | None, alive: Tensor, history: History
) -> list[Tensor]:
    """Columns for the replay buffer, from ones shaped [steps, sequences, agents, ...]. No step can be left out."""
    counts = alive
    if agent.shield and agent.is_joint:
        is_instructive = agent.shield.is_instructive(features.flatten(0, 1), labels.flatten(0, 1))
        counts = alive & is_instructive.view(*alive.shape[:2], 1)
    if labels.dtype == torch.bool:
        labels = labels | ~alive[..., None]  # a label without a flag has no gradient but NaN
    columns = history.begins, history.acts, counts, features, labels, masks
    return [history.memory, *(column.transpose(0, 1) for column in columns if column is not None)]
