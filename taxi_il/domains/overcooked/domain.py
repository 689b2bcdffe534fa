"""Overcooked as a domain."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from PIL import Image

from taxi_il.core.domain import Features, FeatureSet
from taxi_il.core.parts import Peer, Recording
from taxi_il.core.transfer import Transfer
from taxi_il.domains.compiled import CompiledDomain, CompiledTransfer
from taxi_il.domains.overcooked import layouts, observation, rules
from taxi_il.domains.overcooked.drawing import KitchenRecording, kitchen_picture, kitchen_text
from taxi_il.domains.overcooked.environment import KitchenEnv
from taxi_il.domains.overcooked.features import NOTE, kitchen_features
from taxi_il.domains.overcooked.grid import Grid
from taxi_il.domains.overcooked.peer import real_play
from taxi_il.domains.overcooked.reach import Reach, reach_of
from taxi_il.domains.overcooked.settings import KitchenSettings
from taxi_il.domains.overcooked.states import first_state, snapshot_of, state_of
from taxi_il.domains.overcooked.tables import tables, world_fields
from taxi_il.sim.records import Record
from taxi_il.utils.errors import InputError, parse_toml, read_text, validating


class Overcooked(CompiledDomain):
    class Settings(KitchenSettings):
        pass

    kind = "overcooked"
    tasks: ClassVar[Mapping[str, Mapping[str, Any]]] = layouts.NAMED
    file_suffixes, other_keys = (layouts.SUFFIX,), ("layout", "horizon")
    features = FeatureSet(kitchen=Features(kitchen_features, NOTE), **CompiledDomain.features)
    start, advance, observe = rules.start, rules.advance, observation.observe
    num_actions = rules.NUM_ACTIONS
    action_names = ("north", "south", "east", "west", "stay", "interact")
    shares_reward = shapes_rewards = True
    steps_per_second = 8
    test_episodes = 100
    """Episodes are long, and without chance they are all the same."""

    def setup(self) -> None:
        self.grid = Grid(self.settings.grid)
        self.num_players, self.world = len(self.grid.starts), world_fields(self.grid)
        self.observation_space = observation.observation_space(self.settings, self.grid)
        self.first_state = first_state(self.settings, self.grid)
        self.action_noise, self.has_chance = self.settings.action_noise, self.settings.action_noise > 0
        self.has_one_start = not (self.settings.random_start_positions or self.settings.random_start_items)

    @cached_property
    def reach(self) -> Reach:
        return reach_of(self.settings, self.grid, self.first_state)

    def why_unplayable(self) -> str | None:
        """A kitchen that starts with things lying about may serve what its supplies alone could not."""
        if not self.reach.why_no_soup or any(self.first_state.items) or self.settings.random_start_items:
            return None
        return f"no soup can be served in this kitchen: {self.reach.why_no_soup}"

    def tables(self) -> Mapping[str, Any]:
        return tables(self.settings, self.grid, self.first_state)

    def setting_fields(self) -> dict[str, Any]:
        """`tables` holds all that the kernels read, whichever keys a layout gives."""
        return {}

    def arrange(self, world: Record, options: Mapping[str, Any]) -> None:
        if "start_state" in options:
            raise InputError('start_state is a key of the layout; to reset to a state, give options={"start": ...}')
        if options.get("start") is not None:
            with validating("start"):
                poses, items = state_of(self.settings, self.grid, options["start"])
            world["poses"][: len(poses)], world["items"][: len(items)] = poses, items
        world.is_arranged = options.get("start") is not None

    def with_action_noise(self, chance: float) -> Self:
        return self.from_definition(self.name, self.definition() | {"action_noise": chance})

    @property
    def transfer(self) -> Transfer:
        return _KitchenTransfer(self)

    def environment(self, render_mode: str | None = None) -> KitchenEnv:
        return KitchenEnv(self, render_mode)

    def snapshot(self, world: Record) -> dict[str, list[Any]]:
        return snapshot_of(self.grid, world["poses"], world["items"])

    def draw_text(self, world: Record) -> str:
        return kitchen_text(self.settings, self.snapshot(world))

    def draw_picture(self, world: Record) -> Image.Image:
        return kitchen_picture(self.settings, self.snapshot(world))

    def recording(self, mode: str) -> Recording:
        return KitchenRecording(self)

    def peer(self) -> Peer:
        return Peer("Overcooked-AI", lambda num_envs: real_play(self.settings))

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """A layout file, or a task file that may name a `layout` and override its keys."""
        is_layout = path.suffix.lower() == layouts.SUFFIX
        keys, text = (layouts.layout_keys(path), "") if is_layout else ({}, read_text(path))
        with validating(path):
            keys = keys if is_layout else parse_toml(text)
            if "layout" in keys:
                layout = layouts.layout_keys(keys.pop("layout"), path.parent)
                keys = layouts.with_overrides(layouts.without_rivals_of(keys, layout), keys)
            kitchen = cls.from_definition(path.stem, keys)
            if problem := kitchen.why_unplayable():
                raise InputError(problem)
        return kitchen


class _KitchenTransfer(CompiledTransfer):
    not_rules = (*Transfer.not_rules, "grid", "old_dynamics", "rew_shaping_params")

    def layout(self, features: str) -> Mapping[str, Any]:
        kitchen = self.domain
        if features != "kitchen":
            return super().layout(features)
        return {
            "kind of environment": kitchen.kind,
            "grid": (kitchen.grid.width, kitchen.grid.terrain),
            "number of cooks": kitchen.num_players,
            "pot size": kitchen.settings.largest_soup,
        }

    def rules(self) -> set[str]:
        if self.domain.settings.old_dynamics:
            return super().rules() | {"pots that start themselves (old_dynamics)"}
        return super().rules() | {"starting pots (old_dynamics is false here)"}
