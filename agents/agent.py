"""A network as a policy."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from agents.model import ActorCritic, Architecture
from agents.shield import Shield
from buffers.memories import History
from taxi_il.domain import ENV_TASK_NAME, Domain
from taxi_il.domains.registry import described_domain, domain_of
from taxi_il.errors import InputError, validating
from taxi_il.hardware import resolve_device
from taxi_il.lazy import resolved
from taxi_il.policy import Policy
from taxi_il.preprocessors import worlds_at_once
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.locations import find_policy


class Agent(Policy):
    """Plays greedily, with the network alone, and its features' shield if they have one.

    With memory, each call is the next step of the same episodes, until `reset`.
    """

    def __init__(
        self, domain: Domain, architecture: Architecture, device: torch.device, network: nn.Module | None = None
    ) -> None:
        self.domain, self.codec, self.architecture, self.device = domain, domain.codec, architecture, device
        self.preprocess = domain.preprocessor(architecture.features, device)
        # Never in training mode: dropout or batch statistics would part PPO's stored log-probabilities from new ones.
        self.model = ActorCritic(architecture, domain, self.preprocess, network).to(device).eval()
        make_shield = resolved(domain.features_named(architecture.features).shield)
        self.shield: Shield | None = make_shield(domain, self.preprocess, device) if make_shield else None
        self._memory: Tensor | None = None
        """[envs, agents, size], from an episode's first step on."""
        if network is not None:
            self._check_outputs()

    @torch.no_grad()
    def act(self, obs: Tensor) -> Tensor:
        rows = obs.to(self.device)
        history, at_once = self._history(rows), worlds_at_once(self.preprocess, rows)
        if len(rows) <= at_once:
            actions, self._memory = self._actions_and_memory(rows, history)
            return actions.to(obs.device)
        shares = [slice(first, first + at_once) for first in range(0, len(rows), at_once)]
        parts = [self._actions_and_memory(rows[some], history.of_worlds(some) if history else None) for some in shares]
        self._memory = torch.cat([memory for _, memory in parts if memory is not None]) if history else None
        return torch.cat([actions for actions, _ in parts]).to(obs.device)

    def reset(self, ended: Tensor | None = None) -> None:
        """Forget the last episode; in a batch, `ended` flags the worlds to forget."""
        if ended is None or self._memory is None:
            self._memory = None
        elif ended.shape != (len(self._memory),) or ended.dtype != torch.bool:
            raise InputError(f"ended should hold a flag for each of {len(self._memory)} worlds, not {ended!r:.60}")
        else:
            self._memory = self._memory.masked_fill(ended.to(self.device)[:, None, None], 0)

    def keep(self, worlds: Tensor) -> None:
        if self._memory is not None:
            self._memory = self._memory[worlds.to(self.device)] if worlds.any() else None

    def __call__(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        names = self.codec.agents
        if not self.architecture.memory or len(names) == 1:
            return super().__call__(obs, info)
        if not self.codec.uses_dicts(obs):
            raise InputError(f"each player has its own memory, so say whose turn it is: agent({{{names[0]!r}: obs}})")
        before, actions = self._memory, super().__call__(obs, info)
        assert self._memory is not None
        others = [index for index, name in enumerate(names) if name not in obs]
        self._memory[:, others] = 0 if before is None else before[:, others]
        return actions

    def masks(self, obs: Tensor) -> Tensor | None:
        """For the network's outputs. A shield keeps to the legal actions by itself."""
        return None if self.shield else self.codec.action_masks(obs)

    def actions_for(self, obs: Tensor, features: Tensor, choices: Tensor) -> Tensor:
        return self.shield.actions(obs, features, choices) if self.shield else choices

    def _actions_and_memory(self, obs: Tensor, history: History | None) -> tuple[Tensor, Tensor | None]:
        features = self.preprocess(obs)
        distribution, memory = self.model.distribution_and_memory(features, self.masks(obs), history)
        return self.actions_for(obs, features, distribution.mode()), None if memory is None else memory[0]

    def _history(self, obs: Tensor) -> History | None:
        if not self.architecture.memory:
            return None
        if self._memory is None:
            self._memory = torch.zeros(*obs.shape[:2], self.architecture.memory, device=self.device)
        if len(self._memory) != len(obs):
            raise InputError(
                f"the agent remembers {len(self._memory):,} worlds, not {len(obs):,}; call agent.reset() first"
            )
        return History.one_step(self._memory, self._acting(obs))

    def _acting(self, obs: Tensor) -> Tensor:
        """[envs, agents]: who is in the episode and has a legal action. Only they add a step to their memory."""
        codec, masks = self.codec, self.codec.action_masks(obs)
        acts = obs.new_ones(obs.shape[:2], dtype=torch.bool) if masks is None else masks.any(-1)
        filler = torch.full((codec.observation_size,), codec.absent, dtype=codec.dtype, device="cpu")
        if len(codec.agents) > 1 and obs.dtype == codec.dtype and codec.is_absent(filler.numpy()):
            acts = acts & ~((obs == codec.absent) | obs.isnan()).all(-1)
        return acts

    @torch.no_grad()
    def _check_outputs(self) -> None:
        """A user's actor with too few outputs would train without complaint, and never take the last actions."""
        features = torch.zeros(2, *self.preprocess.shape, dtype=self.preprocess.dtype, device=self.device)
        size = self.codec.action_space.size
        try:
            outputs = self.model.actor(features)
            self.model.value(features[None])
        except RuntimeError as error:
            raise InputError(
                f"the network must map {features.dtype} features shaped [samples, "
                f"{', '.join(map(str, self.preprocess.shape))}] to {size} outputs and one value a sample: {error}"
            ) from None
        if outputs.shape != (2, size):
            raise InputError(f"the network's actor gives {list(outputs.shape[1:])} outputs a sample, not [{size}]")


class SavedPolicy(NamedTuple):
    path: Path
    architecture: Architecture
    trained_on: Domain
    weights: dict[str, Tensor]


def read_policy(run: str | Path) -> SavedPolicy:
    """`run` is as in `load_agent`."""
    path = find_policy(run)
    saved = load_checkpoint(path)
    with validating(path):
        blueprint = saved.get("blueprint")
        if not blueprint:
            raise InputError("it holds a bare module's weights, not an agent's")
        architecture, trained_on = Architecture(**blueprint["architecture"]), described_domain(blueprint["domain"])
    return SavedPolicy(path, architecture, trained_on, saved["model"])


def load_agent(
    run: str | Path, env: Any = None, device: str | torch.device = "cpu", network: nn.Module | None = None
) -> Agent:
    """The best policy of a run, a file from `save_model`, or a pretrained policy by name.

    With `env`, it plays that instead of what it was trained on. `network` is needed only for a run that trained a
    user's own module, since a checkpoint holds no code.
    """
    path, architecture, trained_on, weights = read_policy(run)
    with validating(path):
        if architecture.is_custom != (network is not None):
            raise InputError(
                "it holds the weights of your own module; pass one as load_agent(run, network=...)"
                if architecture.is_custom
                else "it holds one of taxi-il's networks, so takes no `network`"
            )
        domain = trained_on if env is None else trained_on.aligned(_played(trained_on, env))
        _check_fit(trained_on, domain, architecture.features)
    if new_rules := trained_on.unfamiliar_rules(domain):
        warnings.warn(
            f"{run} was trained without {' or '.join(new_rules)}, so it may fail on {domain.name}", stacklevel=2
        )
    elif edits := _edits_since(trained_on, domain):
        warnings.warn(f"{run} was trained on a {domain.name} that differs in {', '.join(edits)}", stacklevel=2)
    agent = Agent(domain, architecture, resolve_device(device), network)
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
    return (hasattr(env, "unwrapped") and trained_on.of_env(env.unwrapped)) or domain_of(env)


def _check_fit(trained_on: Domain, played_on: Domain, features: str) -> None:
    """Refuse a domain that a network trained with these features would misread."""
    if aspect := trained_on.first_difference(played_on, features):
        raise InputError(
            f"the policy was trained on {trained_on.name} with {features} features and does not fit "
            f"{played_on.name}, which differs in its {aspect}{trained_on.transfer_advice(played_on)}"
        )


def _edits_since(trained_on: Domain, domain: Domain) -> list[str]:
    """The keys that have changed in a task's file since training."""
    if not trained_on.name == domain.name != ENV_TASK_NAME:
        return []
    before, now = (own.description().get("definition", {}) for own in (trained_on, domain))
    return [key for key in before | now if before.get(key) != now.get(key)]
