"""The seam between a domain and everything else. A domain offers; shared code asks, and never which domain it holds."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import torch
from torch import Tensor

from taxi_il.core.batch import BatchEnv
from taxi_il.core.codec import Codec
from taxi_il.core.parts import Chart, Diagnostics, Peer, Recording
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.core.scoring import Scoring
from taxi_il.core.transfer import Transfer
from taxi_il.utils.errors import InputError, not_among

if TYPE_CHECKING:
    from taxi_il.core.policy import Policy

SIMULATOR = "simulator"
TASK_FORMAT_VERSION = 1
ENV_TASK_NAME = "env"
"""Of a task that is read from an environment, and has no name of its own."""


@dataclass(frozen=True)
class Features:
    """One way to show a domain to a network."""

    preprocessor: Callable[[Any, torch.device], Preprocessor]
    """From the domain and a device."""
    note: str = ""
    """What these features work out for the network. It is printed beside every score."""
    are_joint: bool = False
    """Whether the network takes all agents' features at once, and chooses for them together."""
    instead_for_own_network: str | None = None
    """Where these would be the default, the features for a user's own module, which takes one agent at a time."""


class FeatureSet(dict[str, Features]):
    """By name. The first is the default."""

    @property
    def default(self) -> str:
        return next(iter(self))

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"{not_among('features', name, self)}, for this task")


@dataclass(frozen=True)
class Traits:
    """The facts about a task that learners and evaluation go by."""

    step_limit: int | None = None
    shares_reward: bool = False
    """Whether the agents are one team, with one reward and one episode."""
    takes_turns: bool = False
    """Whether the team's agents act one at a time. The one who acts is the one with a legal action."""
    prefers_agent_samples: bool = False
    """Whether PPO's sample is one agent's step by default, as suits a world of many agents."""
    state_size: int = 0
    """Of an agent's row in `Step.state`."""
    shapes_rewards: bool = False
    """Whether the domain has a `potential`, or fills `Step.shaped_reward`."""
    has_chance: bool = False
    """Whether luck plays a part after the start."""
    action_noise: float = 0.0
    has_one_start: bool = False
    num_given_starts: int = 0
    """How many starts evaluation was given to play, instead of drawing them."""
    backends: tuple[str, ...] = (SIMULATOR,)
    """What can play it. The first is the default."""
    is_simulated: bool = False
    evaluation_batch_size: int = 16
    test_episodes: int = 100
    """How many an evaluation plays unasked."""
    recorded_days: int = 0
    """If it replays a log: how many of its days are for testing. As many are for validation."""

    @property
    def repeats_itself(self) -> bool:
        """Whether a greedy policy plays the same episode every time."""
        return self.has_one_start and not self.has_chance


class Domain(ABC):
    """A class is a kind of problem, and an instance one task of it.

    Our experts and networks for a domain are listed in the layers above it: `experts/registry.py` and
    `agents/registry.py`.
    """

    kind: ClassVar[str]
    name: str
    codec: Codec
    features: FeatureSet
    traits = Traits()
    scoring = Scoring()

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """What a checkpoint keeps of the domain, as JSON."""

    @abstractmethod
    def training_batch(self, num_envs: int, device: torch.device, seed: int, first_world: int = 0) -> BatchEnv: ...

    @abstractmethod
    def evaluation_batch(self, episodes: range, device: torch.device, seed: int) -> BatchEnv:
        """One world for each episode. An episode's start depends on `seed` and its own number alone."""

    @abstractmethod
    def environment(self, render_mode: str | None = None) -> Any:
        """One world as a Gymnasium or PettingZoo environment."""

    def configured(self, backend: str | None = None, workers: int = 0, starts: Path | None = None) -> Self:
        """The same task, ready to be trained on or evaluated with these settings."""
        if starts:
            raise InputError(f"{self.name} takes no --starts")
        if backend and backend not in self.traits.backends:
            warnings.warn(f"{self.name} has no backend {backend!r}, so that setting does nothing", stacklevel=2)
        return self

    def with_action_noise(self, chance: float) -> Self:
        """The same task, in which each agent's action is replaced by a random one with this chance."""
        if chance:
            raise InputError(f"{self.name} has no action_noise")
        return self

    # The optional parts.

    @property
    def action_names(self) -> tuple[str, ...]:
        """Of the discrete actions, for a person who plays."""
        return tuple(map(str, range(self.codec.action_space.size)))

    @property
    def transfer(self) -> Transfer:
        return Transfer(self)

    def recording(self, mode: str) -> Recording:
        """`mode` says how it will be shown: `ansi` or `rgb_array`."""
        raise InputError(f"episodes of {self.name} cannot be drawn")

    def charts(self, policies: Mapping[str, "Policy"], num_episodes: int, seed: int) -> list[Chart]:
        """Its own, for the report of an evaluation of these policies."""
        return []

    def diagnostics(self) -> Diagnostics | None:
        return None

    def potential(self, obs: Tensor) -> Tensor | None:
        """[envs, 1]: a guess at the reward to come, for shaping that leaves the best policy as it is."""
        return None

    def pooled_advantages(self, obs: Tensor, advantages: Tensor) -> Tensor:
        """[steps, envs, agents]: what an agent's action is judged by, which may include those whom it affects."""
        return advantages

    def peer(self) -> Peer | None:
        return None
