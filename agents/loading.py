"""From a checkpoint to an agent."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from agents.agent import Agent
from agents.networks.actor_critic import Architecture
from taxi_il.core.domain import Domain
from taxi_il.domains.registry import check_integer, described_domain, domain_of, task_of_env
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.locations import find_policy
from taxi_il.utils.errors import InputError, validating
from taxi_il.utils.hardware import resolve_device


class SavedPolicy(NamedTuple):
    path: Path
    architecture: Architecture
    trained_on: Domain
    weights: dict[str, Tensor]
    sample: bool


def read_policy(run: str | Path) -> SavedPolicy:
    """`run` is as in `load_agent`."""
    path = find_policy(run)
    return saved_policy(path, load_checkpoint(path))


def saved_policy(path: Path, saved: Mapping[str, Any]) -> SavedPolicy:
    """`saved` is from the checkpoint at `path`."""
    with validating(path):
        blueprint = saved.get("blueprint")
        if not blueprint:
            raise InputError("it holds a bare module's weights, not an agent's")
        architecture, trained_on = Architecture(**blueprint["architecture"]), described_domain(blueprint["domain"])
    return SavedPolicy(path, architecture, trained_on, saved["model"], blueprint["sample"])


def load_agent(
    run: str | Path,
    env: Any = None,
    device: str | torch.device = "cpu",
    network: nn.Module | None = None,
    *,
    sample: bool | None = None,
    seed: int = 0,
) -> Agent:
    """The best policy of a run, a file from `save_model`, or a pretrained policy by name.

    With `env`, it plays that instead of what it was trained on. `network` is needed only for a run that trained a
    user's own module, since a checkpoint holds no code. `sample` says whether it draws its actions, from `seed`, or
    plays greedily; by default it does as its checkpoint says.
    """
    check_integer("seed", seed, least=0)
    agent = restore_agent(run, env, resolve_device(device), network, sample)
    agent.reseed(seed)
    for caveat in agent.caveats(agent.domain):
        warnings.warn(f"{run} {caveat}", stacklevel=2)
    return agent


def restore_agent(
    run: str | Path, env: Any, device: torch.device, network: nn.Module | None = None, sample: bool | None = None
) -> Agent:
    """`load_agent` for a caller that reports the agent's caveats itself."""
    return agent_of(read_policy(run), env, device, network, sample)


def agent_of(
    saved: SavedPolicy, env: Any, device: torch.device, network: nn.Module | None = None, sample: bool | None = None
) -> Agent:
    path, architecture, trained_on, weights, samples_by_default = saved
    with validating(path):
        if architecture.is_custom != (network is not None):
            raise InputError(
                "it holds the weights of your own module; pass one as load_agent(run, network=...)"
                if architecture.is_custom
                else "it holds one of taxi-il's networks, so takes no `network`"
            )
        domain = trained_on if env is None else trained_on.transfer.aligned(_played(trained_on, env))
        _check_fit(trained_on, domain, architecture.features)
    agent = Agent(domain, architecture, device, network)
    agent.trained_on, agent.sample = trained_on, samples_by_default if sample is None else sample
    try:
        agent.model.load_state_dict(weights)
    except RuntimeError as error:
        if "_core." in str(error) and domain is not trained_on and network is None:
            raise InputError(
                f"{path}: a policy with memory needs features and actions of the sizes that it was trained with, "
                f"and {domain.name}'s differ from {trained_on.name}'s"
            ) from None
        raise InputError(f"{path}: the weights do not fit the network: {' '.join(str(error).split())}") from None
    return agent


def _played(trained_on: Domain, env: Any) -> Domain:
    """In an environment of its own domain, a policy reads the bare observations, whatever wraps them."""
    own = task_of_env(env.unwrapped) if hasattr(env, "unwrapped") else None
    return own if own and own.kind == trained_on.kind else domain_of(env)


def _check_fit(trained_on: Domain, played_on: Domain, features: str) -> None:
    """Refuse a domain that a network trained with these features would misread."""
    if aspect := trained_on.transfer.first_difference(played_on, features):
        advice = trained_on.transfer.advice if played_on.kind == trained_on.kind else ""
        raise InputError(
            f"the policy was trained on {trained_on.name} with {features} features and does not fit "
            f"{played_on.name}, which differs in its {aspect}{advice}"
        )
