"""Demonstrations in a NumPy `.npz` file."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.lib import format as npy

from taxi_il.datasets.arrays import (
    ACTIONS,
    ALIVE,
    COPIES_WHILE_READING,
    MASKS,
    OBSERVATIONS,
    Arrays,
    checked,
    named_leaves,
    root_of,
)
from taxi_il.datasets.autoreset import AUTORESET_MODE, without_reset_steps
from taxi_il.datasets.encoding import Environment
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, check_memory

_SPELLINGS = {"obs": OBSERVATIONS, "acts": ACTIONS, "action_masks": MASKS}
_STARTS, _LENGTHS, _SPLITS = "episode_starts", "episode_lengths", "indices"
_ENDS = ("dones", "ended", "terminations", "terminated", "terminals", "truncations", "truncated", "timeouts")
_READ = {OBSERVATIONS, ACTIONS, ALIVE, MASKS, _STARTS, _LENGTHS, _SPLITS, AUTORESET_MODE, *_ENDS}


def read_npz(path: Path, environment: Environment) -> Arrays:
    """Arrays that are [steps, envs, ...], from `make_batch` or a vector environment, are read world after world."""
    arrays, mode = _load(path)
    shapes = {name: array.shape for name, array in arrays.items()}
    actions = next(name for name in arrays if root_of(name) == ACTIONS)
    is_vector = _is_of_vector_env(shapes, environment, mode)
    is_batch = environment.domain.traits.is_simulated and len(shapes.get(ACTIONS, ())) == 3 and shapes[ACTIONS][1]
    if not (is_vector or is_batch):
        return _of_one_world(arrays, shapes)
    for name, shape in shapes.items():
        if shape[1:2] != shapes[actions][1:2]:
            raise InputError(f"{name} is shaped {shape} and {actions} {shapes[actions]}, which are not of one batch")
    worlds = [
        _of_one_world({name: array[:, world] for name, array in arrays.items()}, shapes)
        for world in range(shapes[actions][1])
    ]
    if is_vector:
        worlds = without_reset_steps(worlds, mode)
    joined = {name: np.concatenate([world.by_name[name] for world in worlds]) for name in worlds[0].by_name}
    return Arrays(joined, [length for world in worlds for length in world.episode_lengths or ()] or None, shapes)


def _is_of_vector_env(shapes: dict[str, tuple[int, ...]], environment: Environment, mode: AutoresetMode | None) -> bool:
    """Whether one agent's observations have an axis too many. An axis of one is the agent's, unless a mode is named."""
    name, space = next(named_leaves(OBSERVATIONS, environment.observation_spaces[0]))
    shape = shapes.get(name, ())
    has_worlds = len(shape) > 1 and shape[1] >= (1 if mode else 2) and shape[2:] == space.shape
    return has_worlds and len(environment.observation_spaces) == 1


def _of_one_world(arrays: dict[str, np.ndarray], shapes: dict[str, tuple[int, ...]]) -> Arrays:
    actions = next(name for name in arrays if root_of(name) == ACTIONS)
    if not (steps := len(arrays[actions])):
        raise InputError(f"{actions} is shaped {shapes[actions]}, so there is no step to learn from")
    lengths = _episode_lengths(arrays, steps)
    by_step = {}
    for name, array in arrays.items():
        if root_of(name) not in (OBSERVATIONS, ACTIONS, ALIVE, MASKS):
            continue
        extra = len(array) - steps
        if extra == 0 or (extra == 1 and root_of(name) != ACTIONS):
            by_step[name] = array[:steps]
        elif lengths and extra == len(lengths) and root_of(name) != ACTIONS:
            by_step[name] = np.delete(array, np.cumsum(np.add(lengths, 1)) - 1, axis=0)
        else:
            raise InputError(
                f"{name} is shaped {shapes[name]} and {actions} {shapes[actions]}, but each action needs one entry; "
                "observations may also have one more at the end of each marked episode"
            )
    return Arrays(by_step, lengths, shapes)


def _load(path: Path) -> tuple[dict[str, np.ndarray], AutoresetMode | None]:
    """The arrays that we have a use for, and any mode. The others are never read, so they may hold anything."""
    with _reporting_damage(), zipfile.ZipFile(path) as archive:
        found = [member.removesuffix(".npy") for member in archive.namelist()]
        members: dict[str, str] = {}
        for stored, member in zip(found, archive.namelist(), strict=True):
            root, slash, rest = stored.partition("/")
            if (root := _SPELLINGS.get(root.lower(), root.lower())) not in _READ:
                continue
            if (name := root + slash + rest) in members:
                raise InputError(f"holds both {members[name].removesuffix('.npy')} and {stored}; keep one")
            members[name] = member
        for needed in (OBSERVATIONS, ACTIONS):
            if needed not in map(root_of, members):
                raise InputError(f"has no array named {needed}; it holds {', '.join(found) or 'nothing':.200}")
        mode = None
        if AUTORESET_MODE in members:
            with archive.open(members.pop(AUTORESET_MODE)) as file:
                mode = _mode_in(file)
        size = 0
        for name, member in members.items():
            with archive.open(member) as file:
                size += _bytes_in(file, name)
        check_memory(COPIES_WHILE_READING * size, CPU, "reading it", "its number of steps")
        arrays = {}
        for name, member in members.items():
            with archive.open(member) as file:
                arrays[name] = npy.read_array(file, allow_pickle=False)
    return arrays, mode


def _mode_in(file: IO[bytes]) -> AutoresetMode:
    try:
        return AutoresetMode(npy.read_array(file, allow_pickle=False).item())
    except ValueError:
        names = ", ".join(mode.value for mode in AutoresetMode)
        raise InputError(f"{AUTORESET_MODE} should be a mode's value, as text: one of {names}") from None


def _bytes_in(file: IO[bytes], name: str) -> int:
    """From the array's header alone."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{name} holds pickled Python objects, which are never loaded; save one array of numbers, "
            f"or one for each part of a dict, named as in {name}/KEY"
        )
    if dtype.kind not in "biuf":
        raise InputError(f"{name} holds {dtype} values, not numbers")
    if not shape:
        raise InputError(f"{name} is a single number, but should have an entry for each step")
    return dtype.itemsize * math.prod(max(size, 1) for size in shape)


def _episode_lengths(arrays: dict[str, np.ndarray], steps: int) -> list[int] | None:
    if _STARTS in arrays:
        starts = np.flatnonzero(_flags(arrays, _STARTS, steps).all(1))
    elif _LENGTHS in arrays or _SPLITS in arrays:
        name = _LENGTHS if _LENGTHS in arrays else _SPLITS
        numbers = checked(name, arrays[name].ravel(), spaces.Discrete(steps + 1))
        if name == _LENGTHS and numbers.sum() != steps:
            raise InputError(f"{name} adds up to {numbers.sum():,}, but there are {steps:,} actions")
        starts = numbers.cumsum() if name == _LENGTHS else numbers
    elif ends := [_flags(arrays, name, steps) for name in _ENDS if name in arrays]:
        if len(widths := {flags.shape[1] for flags in ends} - {1}) > 1:
            raise InputError(f"the flags that end episodes are for different numbers of agents, {sorted(widths)}")
        is_done = np.any(np.broadcast_arrays(*ends), axis=0)
        # An agent that left early need not be flagged again when the others finish.
        has_left = ~_flags(arrays, ALIVE, steps) if ALIVE in arrays else is_done
        starts = np.flatnonzero((is_done | has_left if has_left.shape == is_done.shape else is_done).all(1)) + 1
    else:
        return None
    return np.diff(np.union1d(starts, [0, steps])).tolist()


def _flags(arrays: dict[str, np.ndarray], name: str, steps: int) -> np.ndarray:
    """[steps, agents]"""
    array = arrays[name]
    if len(array) != steps or not array.size:
        raise InputError(f"{name} is shaped {array.shape}, but should be ({steps},), with a flag for each action")
    array = array.reshape(steps, -1)
    return checked(name, array, spaces.MultiBinary(array.shape[1])).astype(bool)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError, TokenError, ValueError) as error:
        raise InputError(f"is not an .npz file from numpy.savez, or is truncated or damaged ({error})") from None
