"""A dataset's arrays, whatever file they came from, and the check of one against a Gymnasium space."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from taxi_il.envs.external.spaces import bounds_of
from taxi_il.utils.errors import InputError

OBSERVATIONS, ACTIONS, ALIVE, MASKS, BEST_ACTIONS = "observations", "actions", "alive", "action_mask", "best_actions"
COPIES_WHILE_READING = 3
"""Of the data: as stored, as checked and as encoded."""


@dataclass(frozen=True)
class Arrays:
    """Each has one entry for each step. The parts of a Dict or a Tuple have names such as `observations/goal`."""

    by_name: Mapping[str, np.ndarray]
    episode_lengths: list[int] | None
    shapes_in_file: Mapping[str, tuple[int, ...]]
    """For messages, since the file may hold more entries, such as each episode's last observation."""
    has_loose_bounds: bool = False
    """If so, a float outside its space gets only a warning."""

    @property
    def steps(self) -> int:
        return len(next(iter(self.by_name.values())))

    def shape_of(self, name: str) -> tuple[int, ...]:
        return self.shapes_in_file.get(name, self.by_name[name].shape)

    def part(self, name: str, space: spaces.Space, counts: np.ndarray, agent: int = 0, agents: int = 1) -> Any:
        """One agent's values in the steps that `counts` flags, as arrays in the structure of `space`."""
        if isinstance(space, spaces.Dict):
            return {key: self.part(f"{name}/{key}", part, counts, agent, agents) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            if name in self.by_name and all(isinstance(part, spaces.Discrete) for part in space):
                # NumPy turns a list of such tuples into one array.
                joined = spaces.MultiDiscrete([part.n for part in space], start=[part.start for part in space])
                return tuple(self.part(name, joined, counts, agent, agents).T)
            return tuple(self.part(f"{name}/{index}", part, counts, agent, agents) for index, part in enumerate(space))
        values = self.shaped(name, space.shape or (), agents)[:, agent]
        return checked(name, values[counts], space, np.flatnonzero(counts), self.has_loose_bounds)

    def shaped(self, name: str, shape: tuple[int, ...], agents: int) -> np.ndarray:
        """[steps, agents, *shape]. One agent needs no axis of its own, and nor does one number."""
        if name not in self.by_name:
            kin = [f"{other} {self.shape_of(other)}" for other in self.by_name if root_of(other) == root_of(name)]
            raise InputError(f"expected an array {name}, shaped {_steps_of(shape, agents)}, but found {', '.join(kin)}")
        if not self.holds(name, shape, agents):
            raise InputError(f"{name} is shaped {self.shape_of(name)}, but should be {_steps_of(shape, agents)}")
        return self.by_name[name].reshape(self.steps, agents, *shape)

    def holds(self, name: str, shape: tuple[int, ...], agents: int) -> bool:
        accepted = [(agents, *own) for own in [shape, *([()] if shape == (1,) else [])]]
        accepted += [own[1:] for own in accepted if agents == 1]
        return name in self.by_name and self.by_name[name].shape[1:] in accepted


def root_of(name: str) -> str:
    return name.partition("/")[0]


def named_leaves(name: str, whole: Any) -> Iterator[tuple[str, Any]]:
    """The named parts of a nested space, or of values from one."""
    if isinstance(whole, Mapping | tuple | spaces.Tuple):
        for key, part in whole.items() if isinstance(whole, Mapping) else enumerate(whole):
            yield from named_leaves(f"{name}/{key}", part)
    else:
        yield name, whole


def entry_at(part: Any, step: int) -> Any:
    """One step of what `Arrays.part` returns, as an environment would give it."""
    if isinstance(part, dict):
        return {key: entry_at(item, step) for key, item in part.items()}
    return tuple(entry_at(item, step) for item in part) if isinstance(part, tuple) else part[step]


def checked(
    name: str, values: np.ndarray, space: spaces.Space, steps: np.ndarray | None = None, has_loose_bounds: bool = False
) -> np.ndarray:
    """`values` in the space's own type. `steps` are their places in the dataset, if they are not all of it."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {values.dtype} values, not numbers")
    dtype, (low, high) = np.dtype(space.dtype), bounds_of(space)

    def first(is_wrong: np.ndarray) -> tuple[str, tuple[Any, ...]]:
        step, *place = (int(index) for index in np.unravel_index(is_wrong.argmax(), is_wrong.shape))
        entry = f", entry {place}" if place else ""
        where = f"{name} holds {values[step, *place]} at step {step if steps is None else steps[step]:,}{entry}"
        return where, tuple(place)

    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            values = values.astype(dtype, copy=False)  # so that a bound is not passed by rounding alone
    if values.dtype.kind == "f" and (is_wrong := ~np.isfinite(values)).any():
        raise InputError(f"{first(is_wrong)[0]}, which is not a finite number")
    if values.dtype.kind == "f" and dtype.kind != "f" and (is_wrong := values != values.round()).any():
        raise InputError(f"{first(is_wrong)[0]}, which is not a whole number")
    if (is_wrong := (values < low) | (values > high)).any():
        where, place = first(is_wrong)
        problem = f"{where}, outside the range {low[place]} to {high[place]}"
        if not (has_loose_bounds and dtype.kind == "f"):
            raise InputError(problem)
        warnings.warn(f"the demonstrations may be of another environment: {problem}", stacklevel=2)
    return values.astype(dtype, copy=False)


def _steps_of(shape: tuple[int, ...], agents: int) -> str:
    axes = ["steps", *([agents] if agents > 1 else []), *shape]
    return f"({', '.join(map(str, axes))}{',' if len(axes) == 1 else ''})"
