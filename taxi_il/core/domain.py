"""The seam between a domain and everything else. A domain offers; shared code asks, and never which domain it holds."""

import json
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import gymnasium
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from taxi_il.core.batch import BatchEnv, Step
from taxi_il.core.codec import Codec
from taxi_il.core.preprocessors import PassThrough, Preprocessor
from taxi_il.utils.errors import InputError, not_among, parse_toml, read_text, validating
from taxi_il.utils.invocation import command_line
from taxi_il.utils.lazy import resolved

SIMULATOR = "simulator"
TASK_FORMAT_VERSION = 1
ENV_TASK_NAME = "env"
"""Of a task that is read from an environment, and has no name of its own."""
SUCCESS = 1
"""The code of a `Scoring`'s first outcome."""
Deferred = Callable[..., Any] | str
"""A callable, or its address as "module:name". So our domains name what lives in `agents` and `experts`."""


@dataclass(frozen=True)
class Features:
    """One way to show a domain to a network."""

    preprocessor: Callable[[Any, torch.device], Preprocessor]
    """From the domain and a device."""
    network: Deferred | None = None
    """From the architecture, the domain and the preprocessor to an actor and a critic. None is the plain MLP."""
    note: str = ""
    """What these features work out for the network. It is printed beside every score."""
    shield: Deferred | None = None
    """From the domain, the preprocessor and a device to a `Shield`. The network then chooses for all agents jointly."""
    instead_for_own_network: str | None = None
    """Where these would be the default, the features for a user's own module, which takes one agent at a time."""


@dataclass(frozen=True)
class Scoring:
    """What an episode is judged by, besides its return."""

    outcomes: tuple[str, ...] = ()
    """How an episode can end, for the codes from 1 up. The first is success."""
    minimizes_steps: bool = False
    """Whether the aim is to succeed soon, so that policies are compared in steps and not in return."""

    @property
    def score(self) -> str:
        """The measure by which policies are ranked."""
        return "steps" if self.minimizes_steps else "return"

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and -1 if a lower one is."""
        return -1 if self.minimizes_steps else 1

    @property
    def failures(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.outcomes, start=SUCCESS) if code != SUCCESS}

    def name_of(self, code: int) -> str:
        return self.outcomes[code - 1].replace("_", " ") if 0 < code <= len(self.outcomes) else "ended"


def rule_text(key: str, value: Any) -> str:
    if value is None:
        return f"the default {key}"
    text = json.dumps(value)
    return key if value is True else f"{key} = {text}" if len(text) <= 160 else f"{key} = {text:.160}..."


class Workload(NamedTuple):
    """For the benchmark: a call that takes `steps` environment steps."""

    run: Callable[[], object]
    steps: int


class Peer(NamedTuple):
    """What the benchmark holds a simulator against."""

    name: str
    workload: Callable[[int], Workload]
    """For a number of worlds. It raises `InputError` where the peer is not installed."""
    is_batched: bool = False


class Recording(ABC):
    """One episode, frame by frame."""

    domain: "Domain"
    """What to play it on."""
    steps_per_second: float = 4

    @abstractmethod
    def keep(self, step: Step, batch: Any) -> None:
        """Note the one world of `batch`, at the start and after each step."""

    @abstractmethod
    def text(self, step: int, coloured: bool) -> str: ...

    @abstractmethod
    def picture(self, step: int) -> Image.Image: ...

    def overview(self) -> Image.Image:
        """The episode in one picture."""
        return self.picture(-1)


class Domain(ABC):
    """A class is a kind of problem, and an instance one task of it."""

    kind: ClassVar[str]
    tasks: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The named tasks, each with the keys that its task file would have."""
    file_suffixes: ClassVar[tuple[str, ...]] = ()
    """Of the files, besides TOML, that its `from_file` reads."""
    features: ClassVar[Mapping[str, Features]] = {
        "flat": Features(lambda domain, device: PassThrough(domain.codec.observation_size))
    }
    """The first is the default."""
    experts: ClassVar[Mapping[str, Deferred]] = {}
    """Each makes an expert from the domain and a device. Policies are measured against the first."""
    lower_bound: ClassVar[Deferred | None] = None
    """Makes, from the domain, an object whose `steps(obs)` no policy can beat. It stands in for a missing optimum."""
    tuned: ClassVar[Deferred | Mapping[str, Mapping[str, Any]]] = {}
    """The settings for `bc`, `ppo` and `ppo_finetune`; or a function of the domain and a config that gives them."""
    backends: ClassVar[tuple[str, ...]] = (SIMULATOR,)
    neutral_wrappers: ClassVar[frozenset[str]] = frozenset()
    """The class names of its environments' own wrappers that leave a task as it is."""
    not_rules: ClassVar[tuple[str, ...]] = ("step_limit", "action_noise")
    """The keys of a task file that a policy may meet with other values than it was trained on, without remark."""
    legend: ClassVar[str] = "Each picture is the episode's end."
    """Of a `Recording`'s overview."""

    name: str
    codec: Codec
    scoring = Scoring()
    step_limit: int | None = None
    shares_reward = False
    """Whether the agents are one team, with one reward and one episode."""
    takes_turns = False
    """Whether the team's agents act one at a time. The one who acts is the one with a legal action."""
    state_size = 0
    """Of an agent's row in `Step.state`."""
    shapes_rewards = False
    """Whether it has a `potential`, or fills `Step.shaped_reward`."""
    has_chance = False
    """Whether luck plays a part after the start."""
    action_noise = 0.0
    has_one_start = False
    is_simulated = False
    evaluation_batch_size = 16
    num_given_starts = 0
    """How many starts evaluation was given to play, instead of drawing them."""

    @abstractmethod
    def training_batch(self, num_envs: int, device: torch.device, seed: int, first_world: int = 0) -> BatchEnv: ...

    @abstractmethod
    def evaluation_batch(self, episodes: range, device: torch.device, seed: int) -> BatchEnv:
        """One world for each episode. An episode's start depends on `seed` and its own number alone."""

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """What a checkpoint keeps of the domain, as JSON."""

    @abstractmethod
    def layout(self, features: str) -> Mapping[str, Any]:
        """What must stay as it is for a network with these features to play another task, by what users call it."""

    @abstractmethod
    def recording(self, mode: str) -> Recording:
        """`mode` says how it will be shown: `ansi` or `rgb_array`."""

    @classmethod
    def from_definition(cls, name: str, definition: Mapping[str, Any]) -> Self:
        """A task from the keys of a task file."""
        raise InputError(f"{cls.kind} environments are not defined by task files")

    @classmethod
    def from_file(cls, path: Path) -> Self:
        text = read_text(path)
        with validating(path):
            return cls.from_definition(path.stem, parse_toml(text))

    @classmethod
    def of_env(cls, env: Any) -> Self | None:
        """The task that a bare environment plays, if it is one of this domain's."""
        return None

    def made_by(self, make_env: Callable[[], Any], name: str | None) -> Self:
        """This task, which was read from one of `make_env`'s environments. A simulator needs no more of them."""
        return self

    def limited_to(self, step_limit: int) -> Self:
        """The same task, with episodes of at most so many steps."""
        raise NotImplementedError

    def with_action_noise(self, chance: float) -> Self:
        """The same task, in which each agent's action is replaced by a random one with this chance."""
        if chance:
            raise InputError(f"{self.name} has no action_noise")
        return self

    def configured(self, backend: str = SIMULATOR, workers: int = 0, starts: Path | None = None) -> Self:
        """The same task, ready to be trained on or evaluated with these settings."""
        if starts:
            raise InputError(f"{self.name} takes no --starts")
        if backend not in self.backends:
            warnings.warn(f"{self.name} has no backend {backend!r}, so that setting does nothing", stacklevel=2)
        return self

    def observed_batch(self, num_envs: int, device: torch.device, seed: int) -> BatchEnv:
        """For users: a training batch that also works out what the learners leave to their features, such as images."""
        return self.training_batch(num_envs, device, seed)

    @property
    def default_backend(self) -> str:
        return SIMULATOR

    @property
    def baseline(self) -> str | None:
        """The expert that policies are measured against."""
        return next(iter(self.experts), None)

    @property
    def repeats_itself(self) -> bool:
        """Whether a greedy policy plays the same episode every time."""
        return self.has_one_start and not self.has_chance

    @property
    def test_episodes(self) -> int:
        """How many an evaluation plays unasked."""
        return 10_000 if self.is_simulated else 100

    def compared_experts(self) -> list[str]:
        """Those that an evaluation shows unasked."""
        return list(self.experts)

    def expert(self, name: str, device: torch.device) -> Any:
        if not self.experts:
            raise InputError(
                f"{self.name} has no built-in expert; use `{command_line('ppo')}`, which needs none, "
                "or from Python pass your own as train(..., expert=)"
            )
        if name not in self.experts:
            raise not_among("expert", name, self.experts)
        return resolved(self.experts[name])(self, device)

    @property
    def first_features(self) -> str:
        return next(iter(self.features))

    def features_named(self, name: str) -> Features:
        if name not in self.features:
            raise InputError(f"{not_among('features', name, self.features)}, for {self.name}")
        return self.features[name]

    def preprocessor(self, features: str, device: torch.device) -> Preprocessor:
        return self.features_named(features).preprocessor(self, device)

    def tuned_settings(self, config: Any) -> Mapping[str, Any]:
        """What suits this task, for the settings that a trainer's config leaves out."""
        tuned = resolved(type(self).tuned)
        return tuned(self, config) if callable(tuned) else tuned.get(config.trainer, {})

    def potential(self, obs: Tensor) -> Tensor | None:
        """[envs, 1]: a guess at the reward to come, for shaping that leaves the best policy as it is."""
        return None

    def deadlock_window(self) -> int | None:
        """An episode that runs out of time is deadlocked if its `work_left` has not fallen in so many steps."""
        return None

    def work_left(self, obs: Tensor) -> Tensor:
        raise NotImplementedError

    def setbacks(self, batch: BatchEnv) -> np.ndarray | None:
        """[envs]: the code of a failure that has struck an agent, though others may go on, or 0. None if all are 0."""
        return None

    def aligned(self, other: "Domain") -> "Domain":
        """`other`, as this task's stored policies and runs read it, where its settings leave room for that."""
        return other

    def first_difference(self, other: "Domain", features: str) -> str | None:
        """What in `other`, if anything, a network for this task with these features would misread."""
        found = other.layout(features)
        return next((aspect for aspect, needed in self.layout(features).items() if needed != found.get(aspect)), None)

    def transfer_advice(self, played_on: "Domain") -> str:
        """What to do about a policy for this task that does not fit `played_on`."""
        return ""

    def unfamiliar_rules(self, played_on: "Domain") -> list[str]:
        """What a policy for this task can read in `played_on`, but has never had to deal with."""
        return sorted(played_on.rules_in_force() - self.rules_in_force()) if played_on.kind == self.kind else []

    def rules_in_force(self) -> set[str]:
        """Each setting that bears on how to play, with its value, as a user would write it."""
        definition = self.description().get("definition", {})
        return {rule_text(key, value) for key, value in definition.items() if key not in self.not_rules}

    def row_space(self) -> gymnasium.spaces.Box | gymnasium.spaces.MultiDiscrete:
        """Of one world's observations, [agents, entries], in which demonstrations are stored."""
        raise InputError(f"episodes of {self.name} cannot be stored as demonstrations")

    def environment(self, render_mode: str | None = None) -> Any:
        """One world as a Gymnasium or PettingZoo environment."""
        raise NotImplementedError

    def peer(self) -> Peer | None:
        return None
