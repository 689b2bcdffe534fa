"""The seam between whatever acts and everything else."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from taxi_il.core.batch import Step
from taxi_il.core.codec import Codec
from taxi_il.core.domain import Domain
from taxi_il.core.sampling import EpisodeStreams
from taxi_il.utils.errors import InputError

SHIELD_NEEDS_ALL = "a shield keeps the agents apart only while it moves them all"


class Policy(ABC):
    codec: Codec
    sample: bool | None = None
    """Whether its network samples actions or plays greedily. None if it has no network."""
    has_memory = has_shield = False
    takes_batches = True
    """If not, it must be given one episode at a time."""
    plays_ended_worlds = False
    """Whether `act` may still be given a world whose episode is over. Its actions there count for nothing."""

    @abstractmethod
    def act(self, obs: Tensor) -> Tensor:
        """Actions for a batch of observations, [envs, agents, entries]."""

    def view(self, step: Step) -> Tensor:
        """What `act` takes of a step. A teacher may look at the state instead."""
        return step.obs

    def reset(self) -> None:  # noqa: B027
        """Call between episodes. A policy without memory has nothing to forget."""

    def keep(self, worlds: Tensor) -> None:  # noqa: B027
        """From now on `act` is given only the flagged worlds of its last batch."""

    def reseed(self, seed: int, first_episode: int = 0) -> None:  # noqa: B027
        """Its next episodes count from `first_episode`. What it draws in one depends on `seed` and that number."""

    def with_sampling(self, sample: bool | None) -> Self:
        """The same policy, whose network samples or is greedy. None changes nothing."""
        return self

    def twin(self) -> Self:
        """The same policy, to play other episodes at the same time."""
        return self.with_sampling(self.sample)

    def earned(self, reward: Tensor) -> Tensor:
        """What a step's rewards, [envs, agents], add to its returns."""
        return self.codec.total_reward(reward)

    def caveats(self, played_on: Domain) -> list[str]:
        """Why it may do badly in that domain. Each is a sentence without its subject."""
        return []

    def __call__(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        """The action for one observation, or the action dict for an observation dict. `info` may hold action masks."""
        codec = self.codec
        actions = self.act(torch.from_numpy(codec.encode(obs, info)[None])).cpu().numpy()[0]
        if not codec.uses_dicts(obs):
            return codec.to_env(actions[0])
        return {name: codec.to_env(action) for name, action in zip(codec.agents, actions, strict=True) if name in obs}


class RandomPolicy(Policy):
    """Uniform over the legal actions, and between a box's bounds."""

    def __init__(self, codec: Codec, seed: int = 0) -> None:
        self.codec, self._streams = codec, EpisodeStreams(seed)

    def act(self, obs: Tensor) -> Tensor:
        like = obs.new_empty(*obs.shape[:2], self.codec.action_space.size, dtype=torch.float32)
        return self.codec.random_actions(self._streams.for_batch(len(obs)).randn_like(like), obs)

    def reset(self) -> None:
        self._streams.reset()

    def keep(self, worlds: Tensor) -> None:
        self._streams.keep(worlds)

    def reseed(self, seed: int, first_episode: int = 0) -> None:
        self._streams = EpisodeStreams(seed, first_episode)

    def twin(self) -> Self:
        return type(self)(self.codec)


@dataclass
class PlayState:
    """What a network carries from one step of its episodes to the next."""

    sample: bool
    streams: EpisodeStreams
    memory: Tensor | None = None
    """[envs, agents, size], from an episode's first step on."""
    shielded_actions: Tensor | None = None
    """The latest that its shield gave, if it has one."""


@dataclass
class _Episode:
    """One that a `FunctionPolicy` is playing, with the state of each network that its function has called."""

    owner: "FunctionPolicy"
    number: int
    states: dict[Policy, PlayState] = field(default_factory=dict)


_episode: ContextVar[_Episode | None] = ContextVar("episode", default=None)


def current_state(policy: Policy, own: PlayState) -> PlayState:
    """A network's `own` state, unless a user's function is calling it for one episode among many."""
    if (episode := _episode.get()) is None:
        return own
    if policy not in episode.states:
        episode.states[policy] = episode.owner.state_for(policy, own, episode.number)
    return episode.states[policy]


class FunctionPolicy(Policy):
    """Any callable that takes an environment's observation and returns its action.

    A network of ours that it calls has a memory for each episode. Any other memory needs an object with a `reset`
    method, which plays one episode at a time.
    """

    def __init__(self, codec: Codec, function: Callable[[Any], Any]) -> None:
        self.codec, self._function = codec, function
        self._name = getattr(function, "__name__", type(function).__name__)
        holder = getattr(function, "__self__", function)
        self._reset_function = None if isinstance(holder, Policy) else getattr(holder, "reset", None)
        self.takes_batches = self._reset_function is None
        self._networks: dict[Policy, None] = {}
        """Those that it has called, in order."""
        self._episodes: list[_Episode] = []
        self._seed: int | None = None
        self._first_episode = 0
        self._forced_sample: bool | None = None

    def reset(self) -> None:
        self._episodes = []
        if self._reset_function:
            self._reset_function()

    def keep(self, worlds: Tensor) -> None:
        self._episodes = list(compress(self._episodes, worlds.tolist()))

    def reseed(self, seed: int, first_episode: int = 0) -> None:
        self._seed, self._first_episode = seed, first_episode

    def with_sampling(self, sample: bool | None) -> Self:
        twin = copy.copy(self)
        twin._forced_sample = sample
        return twin

    @property
    def has_shield(self) -> bool:  # type: ignore[override]
        return any(network.has_shield for network in self._networks)

    def twin(self) -> Self:
        twin = copy.copy(self)
        twin._episodes = []
        return twin

    def caveats(self, played_on: Domain) -> list[str]:
        return [caveat for network in self._networks for caveat in network.caveats(played_on)]

    def state_for(self, network: Policy, own: PlayState, episode: int) -> PlayState:
        """For a network that the function calls for the first time in an episode."""
        sample = own.sample if self._forced_sample is None else self._forced_sample
        self._networks[network] = None
        self.sample, self.has_memory = self.sample or sample, self.has_memory or network.has_memory
        # An empty view takes its keys from the same source as the network's own streams.
        return PlayState(sample, own.streams[:0] if self._seed is None else EpisodeStreams(self._seed, episode))

    def act(self, obs: Tensor) -> Tensor:
        codec, space = self.codec, self.codec.action_space
        actions = (
            np.zeros((*obs.shape[:2], space.size), np.float32)
            if space.continuous
            else np.zeros(obs.shape[:2], np.int64)
        )
        if len(self._episodes) != len(obs):
            self._episodes = [_Episode(self, self._first_episode + env) for env in range(len(obs))]
        for env, rows in enumerate(obs.cpu().numpy()):
            answer = self._ask(self._episodes[env], codec.decode(rows))
            by_name = answer if codec.speaks_dicts else {codec.agents[0]: answer}
            if not isinstance(by_name, Mapping) or not any(name in by_name for name in codec.agents):
                raise self._refusal(answer, f"a dict of actions keyed by {', '.join(map(str, codec.agents))}")
            for agent, name in enumerate(codec.agents):
                if name in by_name:
                    actions[env, agent] = self._read(by_name[name])
            self._check_shields(self._episodes[env], actions[env], [name in by_name for name in codec.agents])
        return torch.from_numpy(actions).to(obs.device)

    def _ask(self, episode: _Episode, obs: Any) -> Any:
        token = _episode.set(episode)
        try:
            return self._function(obs)
        finally:
            _episode.reset(token)

    def _check_shields(self, episode: _Episode, actions: np.ndarray, is_given: list[bool]) -> None:
        """A function may choose among networks with shields, but not take some agents' actions from each."""
        offers = [state.shielded_actions for state in episode.states.values() if state.shielded_actions is not None]
        for state in episode.states.values():
            state.shielded_actions = None
        is_whole = any((offer[0].cpu().numpy() == actions)[is_given].all() for offer in offers)
        if offers and len(episode.states) > 1 and not is_whole:
            raise InputError(f"{self._name} mixes the actions of several networks, but {SHIELD_NEEDS_ALL}")

    def _read(self, action: Any) -> Any:
        space = self.codec.action_space
        if space.continuous:
            with suppress(ValueError):
                return self.codec.from_env(action).reshape(space.size)
            has_choices = self.codec.mask_size > 0
            raise self._refusal(action, "in the action space" if has_choices else f"an action of {space.size} numbers")
        numbers = np.ravel(action)
        if len(numbers) == 1 and numbers.dtype.kind in "biu":
            index = self.codec.from_env(int(numbers[0]))
            if 0 <= index < space.size:
                return index
        raise self._refusal(action, f"one of the environment's {space.size} actions")

    def _refusal(self, answer: Any, expected: str) -> InputError:
        return InputError(f"{self._name} returned {answer!r:.80}, not {expected}")
