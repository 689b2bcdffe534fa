"""multi-taxi's observations as rows of a batch."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch

from taxi_il.core.batch import ActionSpace
from taxi_il.core.codec import Codec
from taxi_il.domains.taxi.sim.observe import ABSENT
from taxi_il.domains.taxi.world.observations import observation_fields
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU


def _sizes_on_whole_map(options: Options, taxi: int) -> list[int]:
    return list(observation_fields(options, taxi).values())


class TaxiCodec(Codec):
    """`sizes_of` gives how many values each entry of a taxi's observation can take."""

    dtype = torch.int32
    absent = ABSENT

    def __init__(self, task: Task, sizes_of: Callable[[Options, int], list[int]] = _sizes_on_whole_map) -> None:
        options, self._sizes_of = task.variants[0], sizes_of
        self.agents, self.speaks_dicts = options.agents, options.num_taxis > 1
        self._variants, self._has_variants = task.variants, len(task.variants) > 1
        taxis = range(options.num_taxis)
        self._sizes = [np.array(self._sizes_of(options, taxi)) for taxi in taxis]
        longest = max(len(observation_fields(variant, taxi)) for variant in task.variants for taxi in taxis)
        # With several variants, one more entry at the end says which is in play.
        self.observation_size, self._variant_at = longest + self._has_variants, longest
        self.lengths = [self.observation_size if self._has_variants else len(sizes) for sizes in self._sizes]
        """Of each taxi's symbolic observation, as an environment gives it."""
        counts = np.array([[len(variant.action_names(taxi)) for taxi in taxis] for variant in task.variants])
        self.action_space = ActionSpace(int(counts.max()))
        masks = np.arange(self.action_space.size) < counts[..., None]
        self._masks = {} if masks.all() else {CPU: torch.from_numpy(masks)}

    def uses_dicts(self, obs: Any) -> bool:
        return self.speaks_dicts or (isinstance(obs, Mapping) and "image" not in obs)

    def encode_one(self, agent: int, obs: Any, info: Mapping[str, Any]) -> np.ndarray:
        if self._has_variants:
            return self._row_with_variant(agent, np.asarray(obs))
        row, sizes = np.asarray(obs), self._sizes[agent]
        if isinstance(obs, Mapping) or row.ndim == 3:
            raise InputError(
                "this task's observations are symbolic, without an image; "
                "to play an environment that gives images, use load_agent(run, env=env)"
            )
        if row.shape != sizes.shape or not ((row >= 0) & (row < sizes)).all():
            raise InputError(
                f"the observation {row.tolist()} does not fit this task, "
                f"whose {len(sizes)} entries are below {sizes.tolist()}"
            )
        return row

    def decode_one(self, agent: int, row: np.ndarray) -> Any:
        return row[..., : self.lengths[agent]].astype(np.int64)

    def observed(self, rows: np.ndarray) -> Any:
        """From the simulator's rows, [envs, taxis, entries], to new arrays of what the first taxi observes."""
        return self.decode_one(0, rows[:, 0])

    def is_absent(self, row: np.ndarray) -> bool:
        return bool(row[0] == ABSENT)

    def action_masks(self, obs: torch.Tensor) -> torch.Tensor | None:
        if not self._masks:
            return None
        # Each device keeps its copy, since a CUDA graph cannot copy from the host, and goes on reading the same memory.
        if obs.device not in self._masks:
            self._masks[obs.device] = self._masks[CPU].to(obs.device)
        masks = self._masks[obs.device]
        return masks[obs[:, 0, self._variant_at]] if self._has_variants else masks.expand(len(obs), -1, -1)

    def entry_sizes(self) -> np.ndarray:
        """[taxis, entries]: how many values each entry of a row can take. Padding takes one."""
        return self._sizes_by_variant.max(0)

    def hides_something(self, rows: torch.Tensor) -> bool:
        """Whether a place in these rows, [envs, taxis, entries], lies beyond the map, as one outside a view does."""
        own = rows.cpu().numpy()
        return bool((own >= self._sizes_by_variant[own[:, :, -1].max(1) if self._has_variants else 0]).any())

    @cached_property
    def _sizes_by_variant(self) -> np.ndarray:
        sizes = np.ones((len(self._variants), len(self.agents), self.observation_size), np.int64)
        for options, rows in zip(self._variants, sizes, strict=True):
            for taxi, row in enumerate(rows):
                own = self._sizes_of(options, taxi)
                row[: len(own)] = own
        if self._has_variants:
            sizes[..., -1] = len(self._variants)
        return sizes

    def _row_with_variant(self, agent: int, row: np.ndarray) -> np.ndarray:
        """Only the task's own environment says which variant it is playing."""
        if row.shape == (self._variant_at + 1,) and row[-1] in range(len(self._variants)):
            sizes = self._sizes_of(self._variants[int(row[-1])], agent)
            padding = [1] * (self._variant_at - len(sizes))
            if ((row[:-1] >= 0) & (row[:-1] < sizes + padding)).all():
                return row
        raise InputError("this policy was trained on many maps; say which to play with load_agent(run, env=env)")
