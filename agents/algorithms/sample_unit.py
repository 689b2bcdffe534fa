"""Whether PPO's sample is a step of one world, with all its agents, or a step of one agent."""

from agents.config import PpoConfig
from taxi_il.core.domain import Domain
from taxi_il.utils.errors import InputError


def samples_in_a_step(config: PpoConfig, domain: Domain) -> int:
    """How many samples one step of one world makes: 1, or one for each agent."""
    traits = domain.traits
    agents = 1 if traits.takes_turns else len(domain.codec.agents)
    if agents == 1 or not (traits.prefers_agent_samples if config.agent_samples is None else config.agent_samples):
        return 1
    obstacles = {
        f"the network for {config.features} features chooses for all agents together": (
            domain.features[str(config.features)].are_joint
        ),
        f"the agents of {domain.name} share their reward, so the critic pools their values": traits.shares_reward,
        "a network with memory replays sequences of whole worlds": config.memory,
    }
    obstacle = next((reason for reason, holds in obstacles.items() if holds), None)
    if obstacle and config.agent_samples:
        raise InputError(f"agent_samples cannot be used here: {obstacle}")
    return 1 if obstacle else agents
