"""The codec of a task whose taxis may have a `field_of_view`."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from taxi_il.domains.taxi.codec import TaxiCodec
from taxi_il.domains.taxi.envs.true_state import TrueState
from taxi_il.domains.taxi.features.view import sizes_in_view, views_of
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.utils.hardware import CPU


class ViewCodec(TaxiCodec):
    """Rows hold the whole map where it is known, for teachers. `decode` gives the view alone."""

    def __init__(self, task: Task, true_state: TrueState | None = None) -> None:
        super().__init__(task, sizes_in_view)
        self._task, self._true_state, self._keeps_to_view = task, true_state, task.has_view

    def for_environment(self, env: Any) -> "ViewCodec":
        """multi-taxi's interface shows the whole map in a symbolic observation. `make_env`'s environments do not."""
        codec, true_state = copy(self), TrueState(env.unwrapped)
        codec._keeps_to_view = true_state.is_hidden
        if true_state.is_hidden:
            codec._true_state = true_state
        return codec

    def for_teacher(self) -> Self:
        codec = copy(self)
        codec._keeps_to_view = False
        return codec

    def visible(self, obs: Tensor) -> Tensor:
        return views_of(self._tables, obs) if self._keeps_to_view else obs

    def encode_one(self, agent: int, obs: Any, info: Mapping[str, Any]) -> np.ndarray:
        row = super().encode_one(agent, obs, info)
        whole = self._true_state(agent, row) if self._true_state and self._true_state.is_hidden else None
        return row if whole is None else whole

    def decode(self, rows: np.ndarray) -> Any:
        return super().decode(self._shown(rows))

    def _shown(self, rows: np.ndarray) -> np.ndarray:
        return self.visible(torch.from_numpy(rows)[None])[0].numpy()

    @cached_property
    def _tables(self) -> TaskTables:
        return TaskTables(self._task, CPU)
