"""The base of a domain that is a few compiled functions. docs/domains.md is its recipe."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from PIL import Image
from pydantic import Field

from taxi_il.core.batch import Step
from taxi_il.core.domain import ENV_TASK_NAME, TASK_FORMAT_VERSION, Features, FeatureSet, Traits
from taxi_il.core.parts import Recording
from taxi_il.core.preprocessors import OneHot, PassThrough, Preprocessor
from taxi_il.core.scoring import Scoring
from taxi_il.core.transfer import Transfer
from taxi_il.domains.compiled_steps import Reader, whole_team_dynamics
from taxi_il.domains.simulated import SimulatedDomain
from taxi_il.envs.compiled_envs import GymEnv, SimultaneousEnv, TurnTakingEnv
from taxi_il.envs.external.spaces import SpaceCodec
from taxi_il.envs.row_codec import RowCodec
from taxi_il.sim.fingerprint import mentions
from taxi_il.sim.kernels import kernel_device
from taxi_il.sim.records import Record, Records, record_of, world_record
from taxi_il.sim.simulator import BatchSimulator, Simulated
from taxi_il.utils.drawing import picture_of_text
from taxi_il.utils.errors import InputError, check_format_version, validating
from taxi_il.utils.validation import Checked

MAX_STEP_LIMIT = 1_000_000


def _flat(domain: "CompiledDomain", device: torch.device) -> Preprocessor:
    space = domain.observation_space
    if isinstance(space, spaces.MultiDiscrete):
        return OneHot(space.nvec.ravel().tolist(), device)
    return PassThrough(domain.codec.observation_size)


class CompiledDomain(SimulatedDomain):
    """Subclass it, and pass the class to `register_domain`. `Subclass(**settings)` is one task.

    Sizes that depend on the settings are set in `setup`.
    """

    class Settings(Checked):
        """A task's keys. Kernels find its numbers and flags in `rules`, under the same names."""

        step_limit: int = Field(1000, ge=1, le=MAX_STEP_LIMIT)

    other_keys: ClassVar[tuple[str, ...]] = ()
    """Those that a task file may have besides the settings."""
    start: ClassVar[Any]
    """`start(rules, world)` begins an episode."""
    advance: ClassVar[Any]
    """`advance(rules, world, actions, out)` plays a step, and pays in `out.reward` and `out.shaped_reward`.

    It returns 0 or False if the episode goes on, and else the code of its outcome, from 1 up.
    """
    observe: ClassVar[Any]
    """`observe(rules, world, rows)` writes every entry of each player's row: the observation, then any mask."""
    reveal: ClassVar[Any] = None
    """`reveal(rules, world, rows)` writes `state_size` numbers for each player, which only critics and teachers see."""
    observes_per_player = False
    """If so, both take `(rules, world, player, row)` instead, and all of a world's players are written in parallel."""

    world: np.dtype
    """From `record`."""
    observation_space: spaces.Box | spaces.MultiDiscrete
    num_actions: int
    action_names: tuple[str, ...] = ()
    """By default, their numbers."""
    num_players, player_name = 1, "player"
    masks_actions = False
    shares_reward = takes_turns = shapes_rewards = has_chance = False
    state_size = 0
    """With the four above, as in `Traits`."""
    experts: ClassVar[Mapping[str, Callable[..., Any]]] = {}
    """Each makes an expert from the domain and a device. Policies are measured against the first."""
    tuned: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Default settings for `bc`, `ppo` and `ppo_finetune`, over those of `agents/presets/compiled.toml`."""
    steps_per_second: float = 4
    legend = Recording.legend
    """Of a replay, like the one above."""
    features = FeatureSet(flat=Features(_flat))
    codec: RowCodec

    def __init__(self, name: str | None = None, /, **settings: Any) -> None:
        with validating():
            self.settings: Any = self.Settings(**settings)
        self.name, self.step_limit = name or self._name_for_settings(), self.settings.step_limit
        self.setup()
        self._check_declarations()
        players = [f"{self.player_name}_{player}" for player in range(self.num_players)]
        self.codec = RowCodec(self.observation_space, self.num_actions, players, self.masks_actions, self.shares_reward)
        if not self.action_names:
            self.action_names = super().action_names
        self._rules: dict[torch.device, Records] = {}
        declared = {own.name: getattr(self, own.name) for own in fields(Traits) if hasattr(self, own.name)}
        super().__init__(**{"prefers_agent_samples": self.observes_per_player} | declared)

    def setup(self) -> None:
        """Set the attributes that depend on `self.settings`."""

    def setting_fields(self) -> dict[str, Any]:
        """The settings that are fields of `rules`."""
        return {name: value for name, value in self.settings if isinstance(value, int | float)}

    def tables(self) -> Mapping[str, Any]:
        """More fields for `rules`: numbers and arrays that follow from the settings."""
        return {}

    def arrange(self, world: Record, options: Mapping[str, Any]) -> None:
        """Before an environment's `start`, write into `world` whatever the options of its reset ask for."""

    def draw_text(self, world: Record) -> str:
        return "\n".join(f"{name}: {world[name]}" for name in self.world.names or ())

    def draw_picture(self, world: Record) -> Image.Image:
        return picture_of_text(self.draw_text(world))

    def draw_for_player(self, world: Record, player: int) -> Image.Image:
        """For a person in that seat, who should not see what is hidden from the player."""
        return self.draw_picture(world)

    def picture_for(self, player: int, batch: BatchSimulator) -> Image.Image:
        return self.draw_for_player(_only_world(batch), player)

    def environment(self, render_mode: str | None = None) -> Any:
        """A Gymnasium environment for one player. For several it is PettingZoo's, in turns or in parallel."""
        face = TurnTakingEnv if self.takes_turns else SimultaneousEnv if self.num_players > 1 else GymEnv
        return face(self, render_mode)

    def reader(
        self,
        function: Callable[..., None],
        shape: tuple[int, ...],
        dtype: torch.dtype,
        device: torch.device,
        **how: Any,
    ) -> Preprocessor:
        """Runs the compiled `function(rules, row, out)` on every player's row. `Reader` has the options."""
        return Reader(self.rules(kernel_device(device)), function, shape, dtype, **how)

    def rules(self, device: torch.device) -> Records:
        if device not in self._rules:
            outcomes, sizes = self.scoring.outcomes, {"num_players": self.num_players, "num_actions": self.num_actions}
            values = self.setting_fields() | dict(self.tables()) | sizes
            values["outcome_at_limit"] = outcomes.index("out_of_time") + 1 if "out_of_time" in outcomes else 0
            arrays = {name: np.asarray(value) for name, value in values.items()}
            dtype = record_of((name, (array.dtype, array.shape)) for name, array in arrays.items())
            self._rules[device] = Records((1,), dtype, device)
            self._rules[device].store(np.array([tuple(arrays.values())], dtype))
        return self._rules[device]

    def simulator(
        self, num_envs: int, device: torch.device, seed: int = 0, first_world: int = 0, restarts: bool = True
    ) -> BatchSimulator:
        return BatchSimulator(self.simulated(device), num_envs, seed, first_world, restarts)

    def simulated(self, device: torch.device) -> Simulated:
        own = type(self)  # through an instance, they would come bound as methods
        functions = own.start, own.advance, own.observe, own.reveal
        dynamics = whole_team_dynamics(*functions, self.masks_actions, self.observes_per_player)
        sizes = self.step_limit, self.state_size, self.shapes_rewards
        return Simulated(dynamics, self.rules(device), world_record(self.world), self.codec, *sizes)

    @classmethod
    def from_definition(cls, name: str, definition: Mapping[str, Any]) -> Self:
        check_format_version("the task", definition, TASK_FORMAT_VERSION)
        return cls(name, **{key: value for key, value in definition.items() if key not in ("domain", "format_version")})

    def definition(self) -> dict[str, Any]:
        return {"domain": self.kind, **self.settings.model_dump(mode="json")}

    def limited_to(self, step_limit: int) -> Self:
        if step_limit == self.step_limit:
            return self
        return self.from_definition(ENV_TASK_NAME, self.definition() | {"step_limit": step_limit})

    @cached_property
    def reads_step_limit(self) -> bool:
        """If so, the limit does more than cut an episode: a clock may count down to it, or a table end there."""
        own = type(self)
        functions = own.start, own.advance, own.observe, own.reveal, own.setup, own.tables
        return any(mentions(function, "step_limit") for function in functions)

    @property
    def transfer(self) -> Transfer:
        return CompiledTransfer(self)

    def row_space(self) -> spaces.Box:
        codec, masks = self.codec, self.masks_actions * self.num_actions
        low, high = np.pad(codec.low, (0, masks)), np.pad(codec.high, (0, masks), constant_values=1)
        dtype: Any = self.observation_space.dtype
        low, high = (np.tile(bound, (self.num_players, 1)).astype(dtype) for bound in (low, high))
        return spaces.Box(low, high, dtype=dtype)

    def recording(self, mode: str) -> Recording:
        return _Worlds(self)

    def _name_for_settings(self) -> str:
        return next(
            (name for name, keys in self.tasks.items() if self.Settings(**keys) == self.settings), ENV_TASK_NAME
        )

    def _check_declarations(self) -> None:
        own = type(self)
        for name in ("kind", "world", "observation_space", "num_actions", "start", "advance", "observe"):
            if not hasattr(self, name):
                raise InputError(f"{own.__name__} does not set `{name}`")
        if not isinstance(self.scoring, Scoring) or not isinstance(self.world, np.dtype):
            raise InputError(f"{own.__name__}'s `scoring` should be a Scoring, and its `world` come from record()")
        if self.takes_turns and not (self.masks_actions and self.shares_reward):
            raise InputError(f"{own.__name__} takes turns, so it needs masks_actions and shares_reward")
        names = self.action_names
        if names and not (isinstance(names, tuple | list) and [*map(type, names)] == [str] * self.num_actions):
            raise InputError(f"{own.__name__}'s `action_names` should be {self.num_actions} strings, not {names!r:.80}")
        if bool(self.state_size) != (own.reveal is not None):
            raise InputError(f"{own.__name__} should set both `reveal` and `state_size`, or neither")


class CompiledTransfer(Transfer):
    def layout(self, features: str) -> Mapping[str, Any]:
        task = self.domain
        spaces_alone = SpaceCodec.of(task.observation_space, spaces.Discrete(task.num_actions), None, masked=False)
        # An external environment with these spaces is then read alike, so a policy can play that too.
        is_plain = task.features.get(features) == Features(_flat) and not (task.masks_actions or task.state_size)
        return spaces_alone.layout() | ({} if is_plain else {"kind of environment": task.kind})


def _only_world(batch: BatchSimulator) -> Record:
    return batch.worlds.numpy().copy().view(np.recarray)[0]


class _Worlds(Recording):
    domain: CompiledDomain

    def __init__(self, domain: CompiledDomain) -> None:
        self.domain, self.steps_per_second, self.legend = domain, domain.steps_per_second, domain.legend
        self._worlds: list[Record] = []

    def keep(self, step: Step, batch: BatchSimulator) -> None:
        self._worlds.append(_only_world(batch))

    def text(self, step: int, coloured: bool) -> str:
        return self.domain.draw_text(self._worlds[step])

    def picture(self, step: int) -> Image.Image:
        return self.domain.draw_picture(self._worlds[step])
