"""The replay buffer of imitation learning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import check_memory


def to_tensor(numbers: Any) -> Tensor:
    """A number, an array, a tensor or a list of these, from a user's own loop."""
    if isinstance(numbers, Tensor):
        return numbers.detach()
    try:
        return torch.from_numpy(np.array(numbers))
    except (TypeError, ValueError):
        raise InputError(
            f"expected numbers of one shape, not {numbers!r:.60}; with several agents, give each one's separately"
        ) from None


class ReplayBuffer:
    """Keeps the latest `capacity` pairs of features and expert's label. It allocates at the first push."""

    def __init__(self, capacity: int = 100_000, batch_size: int = 256, device: str | torch.device = "cpu") -> None:
        if not 1 <= batch_size <= capacity:
            raise InputError(f"batch_size must be from 1 to the buffer's capacity ({capacity}), not {batch_size}")
        self.capacity, self.batch_size, self.device = capacity, batch_size, torch.device(device)
        self._columns: list[Tensor] = []
        self._pushed = 0

    def __len__(self) -> int:
        return min(self._pushed, self.capacity)

    def push(self, pair: Sequence[Any]) -> None:
        """Copy in one `(learning_obs, expert_action)`."""
        self.extend(*(to_tensor(item)[None] for item in pair))

    def extend(self, *columns: Tensor) -> None:
        """Copy in many pairs: a batch of features and a batch of labels."""
        if not self._columns:
            self._allocate(columns)
        shapes, expected = ([list(column.shape[1:]) for column in group] for group in (columns, self._columns))
        if shapes != expected:
            raise InputError(f"the buffer holds pairs shaped {expected}, not {shapes}")
        for store, column in zip(self._columns, columns, strict=True):
            if not torch.can_cast(column.dtype, store.dtype):
                raise InputError(f"the buffer holds {store.dtype}, like its first pair, so cannot take {column.dtype}")
        count = len(columns[0])
        kept = min(count, self.capacity)
        # Two slices, up to the end and on from the start, copy images ten times as fast as a list of places.
        start = (self._pushed + count - kept) % self.capacity
        to_end = min(kept, self.capacity - start)
        for store, column in zip(self._columns, columns, strict=True):
            store[start : start + to_end], store[: kept - to_end] = column[count - kept :].split(
                [to_end, kept - to_end]
            )
        self._pushed += count

    def is_ready(self) -> bool:
        return len(self) >= self.batch_size

    def sample(self) -> tuple[Tensor, ...]:
        """`(batch_obs, expert_actions)`, drawn uniformly with replacement."""
        if not len(self):
            raise InputError("the buffer is empty; push before you sample")
        picks = torch.randint(len(self), (self.batch_size,), device=self.device)
        return tuple(store.index_select(0, picks) for store in self._columns)

    def state_dict(self) -> dict[str, Any]:
        return {
            "pushed": self._pushed,
            "columns": {str(index): store[: len(self)] for index, store in enumerate(self._columns)},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._columns, self._pushed = [], 0
        if state["columns"]:
            self.extend(*(column for _, column in sorted(state["columns"].items())))
        self._pushed = state["pushed"]

    def _allocate(self, columns: Sequence[Tensor]) -> None:
        pair_bytes = sum(column.shape[1:].numel() * column.element_size() for column in columns)
        check_memory(
            self.capacity * pair_bytes, self.device, f"a replay buffer of {self.capacity:,} pairs", "its capacity"
        )
        self._columns = [
            torch.empty(self.capacity, *column.shape[1:], dtype=column.dtype, device=self.device) for column in columns
        ]
