"""Tasks: the named ones, and users' own TOML files."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from taxi_il.core.domain import TASK_FORMAT_VERSION
from taxi_il.domains.taxi.world.map_sources import is_moving_ai, read_map
from taxi_il.domains.taxi.world.options import MAX_AMOUNT, Options
from taxi_il.domains.taxi.world.random_maps import RandomMaps
from taxi_il.training.migrations import without_negative_views, without_view
from taxi_il.utils.errors import InputError, check_format_version, parse_toml, read_text, unknown, validating

_PICKUP3 = {"num_passengers": 3, "pickup_only": True}
_SIDEWAYS = {
    "south": ("east", "west"),
    "north": ("east", "west"),
    "east": ("north", "south"),
    "west": ("north", "south"),
}
_WIND = {move: {move: 0.8, **dict.fromkeys(sides, 0.1)} for move, sides in _SIDEWAYS.items()}
_TRAFFIC = {"can_collide": True, "can_see_other_taxi_info": True, "has_standby_action": True}
_FLEET = _TRAFFIC | {"max_capacity": 2, "no_intermediate_dropoff": True}
_RUSH_HUBS = {0: [1, 4], 60: [8, 16], 120: [8, 1], 180: [1, 16]}
_RUSH = {
    "rate": 0.15,
    "periods": [*({"start": start, "hubs": [hub]} for start, hub in _RUSH_HUBS.items()), {"start": 220, "rate": 0.0}],
}

NAMED_TASKS: dict[str, dict[str, Any]] = {
    "pickup3": _PICKUP3 | {"step_limit": 50},
    "pickup8": {"num_passengers": 8, "pickup_only": True, "domain_map": "BIG_MAP", "step_limit": 150},
    "deliver3": {"num_passengers": 3, "step_limit": 150},
    "deliver5": {"num_passengers": 5, "max_capacity": 2, "no_intermediate_dropoff": True, "step_limit": 200},
    "fuel3": {"num_passengers": 3, "max_fuel": 30, "no_intermediate_dropoff": True, "step_limit": 200},
    "windy3": _PICKUP3 | {"stochastic_actions": _WIND, "step_limit": 100},
    "fleet2": _TRAFFIC | {"num_taxis": 2, "num_passengers": 4, "pickup_only": True, "step_limit": 50},
    "fleet4": _FLEET | {"num_taxis": 4, "num_passengers": 8, "step_limit": 150},
    "fleet8": _FLEET | {"num_taxis": 8, "num_passengers": 12, "domain_map": "BIG_MAP", "step_limit": 200},
    "mixed3": _FLEET
    | {"num_taxis": 3, "num_passengers": 6, "max_capacity": [1, 2, 3], "max_fuel": [30, 50, None], "step_limit": 200},
    "rush6": {"num_taxis": 6, "domain_map": "BIG_MAP", "max_capacity": 1, "step_limit": 240, "demand": _RUSH},
    "pixels3": _PICKUP3 | {"observation_type": "image", "step_limit": 50},
    "search3": _PICKUP3 | {"observation_type": "symbolic", "field_of_view": 2, "step_limit": 100},
    "general": {
        "no_intermediate_dropoff": True,
        "step_limit": 250,
        "random_maps": {"count": 256},
        "mix": [
            {"num_passengers": 8, "pickup_only": True},
            {"num_passengers": 5, "max_capacity": 2},
            {"num_passengers": 6, "max_capacity": 2},
            {"num_passengers": 5, "max_capacity": 3},
        ],
    },
}


@dataclass(frozen=True)
class Task:
    """One world's options, or a family of variants of them from which each episode draws one."""

    name: str = field(compare=False)
    options: Options
    random_maps: RandomMaps | None = None
    mix: tuple[dict[str, Any], ...] = ()
    """Options laid over `options`; the generated maps take these in turn."""
    stored_with_idle_view: Mapping[str, Any] | None = field(default=None, compare=False)
    """The stored definition, if it dates from when `field_of_view` did nothing. Such a task has no view."""

    @classmethod
    def from_definition(cls, name: str, definition: Mapping[str, Any], folder: Path = Path()) -> "Task":
        """Build a task from the keys of a task file. A view counts only if `observation_type` is written out.

        Definitions that were stored while `field_of_view` did nothing never have that key, and their networks saw
        everything. `definition` and `load_task` add it.
        """
        if "observation_type" not in definition and (viewless := without_view(definition)) != definition:
            return replace(cls.from_definition(name, viewless), stored_with_idle_view=definition)
        keywords = without_negative_views(definition)
        check_format_version("the task", keywords, TASK_FORMAT_VERSION)
        keywords.pop("format_version", None)
        keywords.pop("domain", None)
        random_maps, mix = keywords.pop("random_maps", None), keywords.pop("mix", [])
        with validating("random_maps"):
            family = None if random_maps is None else RandomMaps.model_validate(random_maps)
        if not isinstance(mix, list) or not all(isinstance(entry, dict) for entry in mix):
            raise InputError("mix: should be a list of tables of options, each under [[mix]]")
        for key in ("num_taxis", "step_limit"):
            if any(key in entry for entry in mix):
                raise InputError(f"mix: {key} must be the same throughout, so set it at the top")
        if (family or mix) and any("demand" in table for table in (keywords, *mix)):
            raise InputError("demand belongs to one map and one set of options, so it takes no random_maps or mix")
        if family and family.count < len(mix):
            raise InputError(f"random_maps: count is {family.count}, too few to give each of the mix's entries a map")
        options = Options.from_keywords(keywords, checks_room=not (family or mix), folder=folder)
        with validating("mix"):
            checked = [
                Options.from_keywords(options.keywords() | entry, checks_room=not family).keywords() for entry in mix
            ]
        changes = tuple({key: full.get(key) for key in entry} for entry, full in zip(mix, checked, strict=True))
        return cls(name, options, family, changes)

    def definition(self) -> dict[str, Any]:
        """What `from_definition` needs to rebuild this task, with the map written out."""
        if self.stored_with_idle_view:
            return dict(self.stored_with_idle_view)
        definition = self.options.keywords()
        if self.has_view:
            definition.setdefault("observation_type", "symbolic")
        if self.random_maps:
            definition["random_maps"] = self.random_maps.model_dump(mode="json")
        if self.mix:
            definition["mix"] = list(self.mix)
        return definition

    @property
    def has_images(self) -> bool:
        return any(taxi.has_image for options in self.variants for taxi in options.taxis)

    @property
    def has_view(self) -> bool:
        return any(taxi.field_of_view is not None for options in self.variants for taxi in options.taxis)

    @cached_property
    def variants(self) -> tuple[Options, ...]:
        changes = self.mix or ({},)
        if self.random_maps:
            grids = self.random_maps.generate()
            changes = tuple(changes[index % len(changes)] | {"domain_map": grid} for index, grid in enumerate(grids))
        with validating("random_maps" if self.random_maps else None):
            return tuple(Options.from_keywords(self.options.keywords() | change) for change in changes)


def load_task(name_or_file: str | Path) -> Task:
    """A named task, or the task in a TOML file. It has a step limit and a connected map."""
    path = Path(name_or_file)
    name = str(name_or_file).strip().lower()
    if name in NAMED_TASKS:
        return Task.from_definition(name, NAMED_TASKS[name])
    if not path.suffix and not path.is_file():
        raise InputError(f"{unknown('task', str(name_or_file), NAMED_TASKS)} (or give the path of a TOML file)")
    text = read_text(path)
    with validating(path):
        definition = _parse_toml(text)
        if not definition:
            raise InputError("it is empty; a task file sets at least one key, such as num_passengers")
        mix = definition.get("mix")
        for table in (definition, *(mix if isinstance(mix, list) else ())):
            if isinstance(table, dict) and isinstance(table.get("domain_map"), str):
                with validating("domain_map"):
                    table["domain_map"] = read_map(table["domain_map"], path.parent)
                if "random_maps" in definition:
                    warnings.warn("domain_map does nothing beside random_maps, which replace it", stacklevel=2)
        task = Task.from_definition(path.stem, {"observation_type": "symbolic"} | definition, path.parent)
        for options in task.variants:
            options.domain_map.check_connected()
    _warn_of_missing_stations(task)
    _warn_of_blind_taxis(task)
    return with_step_limit(task)


def with_step_limit(task: Task) -> Task:
    """Training and evaluation need every episode to end."""
    if task.options.step_limit is not None:
        return task
    step_limit = max(_ample_step_limit(options) for options in task.variants)
    return Task.from_definition(task.name, task.definition() | {"step_limit": step_limit})


def _parse_toml(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("+-") or is_moving_ai(text):
        raise InputError('this is a map; name it in a TOML task file, as domain_map = "FILE"')
    return parse_toml(text)


def _ample_step_limit(options: Options) -> int:
    """Enough steps to cross the map twice for every stop of a taxi's even share."""
    across = options.domain_map.steps_across()
    share = -(-options.num_passengers // options.num_taxis)
    return min(2 * across * share * (1 if options.pickup_only else 2), MAX_AMOUNT)


def _warn_of_missing_stations(task: Task) -> None:
    for options in task.variants:
        for taxi in options.taxis:
            if taxi.max_fuel and taxi.fuel_type not in options.domain_map.symbols:
                warnings.warn(
                    f"max_fuel is set, but the map has no {taxi.fuel_type} station to refuel at", stacklevel=3
                )
                return


def _warn_of_blind_taxis(task: Task) -> None:
    taxis = (taxi for options in task.variants for taxi in options.taxis)
    if any(taxi.can_collide and not taxi.can_see_other_taxi_info for taxi in taxis):
        warnings.warn(
            "can_collide is set without can_see_other_taxi_info, so a network cannot see whom to avoid", stacklevel=3
        )
