"""Actions that are rows of numbers: those of every supported space but a plain `Discrete`."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from taxi_il.core.batch import ActionSpace
from taxi_il.utils.errors import InputError

MAX_ACTION_SIZE = 1_000_000
_LARGEST_BOUND = 1e36
"""A bound beyond this stands for none, and a sample that far out could overflow a float32."""


@dataclass(frozen=True)
class VectorActionSpace(ActionSpace):
    """A row holds each discrete choice one-hot, and each entry of a `Box` in the environment's own units."""

    choices: tuple[range, ...] = ()
    """The columns of each discrete choice."""
    box_columns: tuple[int, ...] = ()
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    """A policy's -1 and 1 lie this far from the centre: at the bounds, where an entry has both."""


class VectorActions:
    """Converts between the members of an action space and rows."""

    def __init__(self, space: spaces.Space) -> None:
        self._space = space
        self._parts = [_BoxPart(leaf) if isinstance(leaf, spaces.Box) else _ChoicePart(leaf) for leaf in leaves(space)]
        size = sum(part.size for part in self._parts)
        if not 0 < size <= MAX_ACTION_SIZE:
            raise InputError(f"the actions need {size:,} outputs of a network; the limit is 1 to {MAX_ACTION_SIZE:,}")
        self._columns: list[slice] = []
        choices, first = [], 0
        self._is_box, self._is_bounded = np.zeros((2, size), bool)
        self._centres, self._scales = np.zeros(size), np.ones(size)
        for part in self._parts:
            own = slice(first, first + part.size)
            if isinstance(part, _BoxPart):
                self._is_box[own] = True
                self._centres[own], self._scales[own], self._is_bounded[own] = part.spread()
            else:
                choices += [range(first + start, first + stop) for start, stop in part.spans]
            self._columns.append(own)
            first = own.stop
        boxes = np.flatnonzero(self._is_box)
        of_boxes = (tuple(values.tolist()) for values in (boxes, self._centres[boxes], self._scales[boxes]))
        self.action_space = VectorActionSpace(size, True, tuple(choices), *of_boxes)
        self.num_options = size - len(boxes)
        """Of all the discrete choices together. An action mask has a flag for each."""

    def to_env(self, row: np.ndarray) -> Any:
        members = (part.to_env(row[columns]) for part, columns in zip(self._parts, self._columns, strict=True))
        return _nested(self._space, members)

    def from_env(self, action: Any) -> np.ndarray:
        """The row of one action. Given several along the leading axes of its arrays, a row for each."""
        try:
            values = leaf_values(self._space, action)
            rows = [part.from_env(value) for part, value in zip(self._parts, values, strict=True)]
            return np.concatenate(rows, -1, dtype=np.float32)
        except (LookupError, TypeError, ValueError):
            shown = " ".join(repr(action).split())
            raise InputError(f"{shown:.80} is not an action of {' '.join(str(self._space).split()):.200}") from None

    def column_mask(self, mask: Any) -> np.ndarray:
        """A flag for each column, from one for each option: in one array, or nested as `space.sample` takes them."""
        flags = _flattened(mask)
        if len(flags) != self.num_options:
            raise InputError(f"an action mask should hold {self.num_options} flags, not {mask!r:.80}")
        columns = self._is_box.copy()
        columns[~self._is_box] = flags
        return columns

    def random(self, noise: Tensor, masks: Tensor | None) -> Tensor:
        """From standard normal noise: uniform over legal options and between bounds, and otherwise normal."""
        bounded, centres, scales = (
            torch.from_numpy(values).to(noise.device) for values in (self._is_bounded, self._centres, self._scales)
        )
        rows = (centres + scales * torch.where(bounded, torch.erf(noise / math.sqrt(2)), noise)).float()
        scores = noise if masks is None else noise.masked_fill(~masks, -torch.inf)
        for choice in self.action_space.choices:
            own = slice(choice.start, choice.stop)
            rows[..., own] = torch.nn.functional.one_hot(scores[..., own].argmax(-1), len(choice))
        return rows


class _BoxPart:
    """A box of integers is played as one of real numbers, which are then rounded."""

    def __init__(self, space: spaces.Box) -> None:
        self._space, self.size = space, math.prod(space.shape)
        self._is_integer = not np.issubdtype(space.dtype, np.floating)

    def to_env(self, row: np.ndarray) -> np.ndarray:
        space, values = self._space, row.reshape(self._space.shape)
        if self._is_integer:
            values = np.rint(values).clip(-(2.0**62), 2.0**62).astype(np.int64)
        return np.asarray(np.minimum(np.maximum(values, space.low), space.high), space.dtype)

    def from_env(self, value: Any) -> np.ndarray:
        numbers = _as_rows(value, self._space.shape)
        if np.isnan(numbers).any():
            raise ValueError
        return np.where(np.isinf(numbers), numbers.clip(self._space.low.ravel(), self._space.high.ravel()), numbers)

    def spread(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's centre and scale, and whether it has both bounds."""
        low, high = (bound.ravel().astype(np.float64) for bound in (self._space.low, self._space.high))
        has_low, has_high = (abs(bound) < self._no_bound() for bound in (low, high))
        low, high, is_bounded = np.where(has_low, low, 0), np.where(has_high, high, 0), has_low & has_high
        # With one bound, the centre is as near to zero as it can be while a whole scale inside that bound.
        open_scales = np.maximum(np.maximum(low, -high), 1)
        open_centres = has_low * np.maximum(low + open_scales, 0) + has_high * np.minimum(high - open_scales, 0)
        # Half a unit more on each side gives the outermost integers their full share.
        half_widths = (high - low + self._is_integer) / 2
        centres = np.where(is_bounded, (low + high) / 2, open_centres)
        scales = np.where(is_bounded & (half_widths > 0), half_widths, open_scales)
        if (is_bounded & (high > low) & (scales < 8 * np.spacing(abs(centres).astype(np.float32)))).any():
            warnings.warn(
                f"actions are float32, which has few values inside {self._space}; move its bounds nearer to zero, "
                "as gymnasium.wrappers.RescaleAction does",
                stacklevel=2,
            )
        return centres, scales, is_bounded

    def _no_bound(self) -> float:
        """An infinite bound is stored as the largest number of the box's type."""
        dtype: Any = self._space.dtype
        if not self._is_integer:
            return min(float(np.finfo(dtype).max), _LARGEST_BOUND)
        return float(np.iinfo(dtype).max) if dtype.itemsize >= 4 else math.inf


class _ChoicePart:
    """A `Discrete`, or each entry of a `MultiDiscrete` or a `MultiBinary`, as a choice of its own."""

    def __init__(self, space: Any) -> None:
        self._space = space
        if isinstance(space, spaces.MultiBinary):
            counts, starts = np.full(space.shape, 2), np.zeros(space.shape)
        else:
            counts, starts = space.n if isinstance(space, spaces.Discrete) else space.nvec, space.start
        self._counts, self._starts = (np.ravel(values).astype(np.int64) for values in (counts, starts))
        self._firsts = self._counts.cumsum() - self._counts
        self.spans = list(zip(self._firsts.tolist(), self._counts.cumsum().tolist(), strict=True))
        self.size = int(self._counts.sum())

    def to_env(self, row: np.ndarray) -> Any:
        chosen = self._starts + [row[start:stop].argmax() for start, stop in self.spans]
        if isinstance(self._space, spaces.Discrete):
            return int(chosen[0])
        return chosen.astype(self._space.dtype).reshape(self._space.shape)

    def from_env(self, value: Any) -> np.ndarray:
        chosen = _as_rows(value, self._space.shape) - self._starts
        if not ((chosen >= 0) & (chosen < self._counts) & (chosen == np.rint(chosen))).all():
            raise ValueError
        rows = np.zeros((*chosen.shape[:-1], self.size), np.float32)
        np.put_along_axis(rows, self._firsts + chosen.astype(np.int64), 1, -1)
        return rows


def leaves(space: spaces.Space) -> list[Any]:
    """The spaces inside any Tuples and Dicts, in the order of a row."""
    return leaf_values(space, space)


def leaf_values(space: spaces.Space, value: Any) -> list[Any]:
    """The parts of `value` that belong to the `leaves` of `space`."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return [value]
    if len(value) != len(space):
        raise ValueError
    keys: Any = range(len(space)) if isinstance(space, spaces.Tuple) else sorted(space, key=str)
    return [leaf for key in keys for leaf in leaf_values(space[key], value[key])]


def _nested(space: spaces.Space, values: Iterator[Any]) -> Any:
    """The reverse of `leaf_values`."""
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(part, values) for part in space)
    if isinstance(space, spaces.Dict):
        return {key: _nested(space[key], values) for key in sorted(space, key=str)}
    return next(values)


def _as_rows(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """[..., *shape] as [..., entries]. A single value may have any shape of the right size."""
    numbers, size = np.asarray(value.cpu() if isinstance(value, Tensor) else value), math.prod(shape)
    if numbers.dtype.kind not in "biuf":
        raise TypeError
    leading = numbers.shape[: max(numbers.ndim - len(shape), 0)]
    return numbers.reshape(*leading, size) if numbers.shape == leading + shape else numbers.reshape(size)


def _flattened(mask: Any) -> list[Any]:
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask, key=str)]
    if isinstance(mask, tuple | list):
        return [flag for part in mask for flag in _flattened(part)]
    return [] if mask is None else np.ravel(mask).tolist()
