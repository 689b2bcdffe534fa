"""One step of a policy as a module that holds nothing but tensor operations, and no state."""

import math

import torch
from torch import Tensor, nn

from agents.agent import Agent
from agents.export.actions import env_actions
from agents.export.inputs import Inputs
from agents.networks.distributions import Categorical, Distribution
from buffers.memories import History

MEMORY, NOISE = "memory", "noise"
CHOICE, NEXT_MEMORY, LOG_PROBS = "choice", "next_memory", "log_probs"


class PolicyGraph(nn.Module):
    def __init__(self, agent: Agent, inputs: Inputs) -> None:
        super().__init__()
        self.model, self._agent, self._inputs = agent.model, agent, inputs

    def forward(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        agent, inputs = self._agent, self._inputs
        memory = inputs.with_agents(given[MEMORY]) if agent.has_memory else None
        distribution, memory = decide(agent, inputs.features(given), inputs.masks(given), memory)
        chosen = choose(distribution, inputs.with_agents(given[NOISE]) if agent.sample else None)
        results = {CHOICE: chosen, NEXT_MEMORY: memory}
        results[LOG_PROBS] = distribution.log_probs if isinstance(distribution, Categorical) else None
        outputs = {name: own if inputs.is_joint else own[:, 0] for name, own in results.items() if own is not None}
        return outputs if agent.shield else env_actions(agent.codec, outputs.pop(CHOICE)) | outputs


def decide(
    agent: Agent, features: Tensor, masks: Tensor | None, memory: Tensor | None
) -> tuple[Distribution, Tensor | None]:
    """The action distribution and the next memory of agents that all act. Tensors are [samples, agents, ...]."""
    acts = torch.ones(1, *features.shape[:2], dtype=torch.bool)
    history = None if memory is None else History(memory, ~acts[..., 0], acts)
    distribution, memories = agent.model.distribution_and_memory(features, masks, history)
    return distribution, None if memories is None else memories[0]


def choose(distribution: Distribution, noise: Tensor | None) -> Tensor:
    return distribution.mode() if noise is None else distribution.sample(_GivenNoise(noise))


class _GivenNoise:
    """Draws from standard normal numbers, one for each output of the network.

    Random operators in the graph could be neither seeded by the caller nor checked against the policy.
    """

    def __init__(self, noise: Tensor) -> None:
        self._unused = noise

    def randn_like(self, like: Tensor) -> Tensor:
        count = math.prod(like.shape[2:])
        drawn, self._unused = self._unused[..., :count], self._unused[..., count:]
        return drawn.reshape(like.shape)

    def rand_like(self, like: Tensor) -> Tensor:
        """Below 1, which would give even an illegal action an infinite score."""
        return (0.5 + 0.5 * torch.erf(self.randn_like(like) / math.sqrt(2))).clamp(max=1 - 2**-23)
