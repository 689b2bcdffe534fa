"""Runs the search from batches of states."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from experts.overcooked.guide import Steps, Strategy, guide_for
from experts.overcooked.search import Found, search
from taxi_il.domains.overcooked.domain import Overcooked
from taxi_il.domains.overcooked.rules import NUM_ACTIONS
from taxi_il.utils.hardware import CPU

Efforts = Sequence[tuple[int, int]]
"""The widths and depths of short searches. Each is tried if the plan from the one before gets nowhere."""
_MOST_REMEMBERED = 500_000


class Searcher:
    """A state is a row of int32: the cooks' poses, and then the items in the places within reach."""

    def __init__(self, kitchen: Overcooked, steps: Steps, strategy: Strategy, efforts: Efforts = ()) -> None:
        self.strategy, self._efforts, self._cooks = strategy, efforts, kitchen.num_players
        self._rules, self._guide = kitchen.rules(CPU), guide_for(kitchen, steps, strategy)
        self._remembered: dict[bytes, np.ndarray] = {}

    def best_actions(self, states: np.ndarray) -> np.ndarray:
        """[states, cooks, actions], by short searches. The answer depends on the state alone, so it is remembered."""
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.clear()
        keys = [state.tobytes() for state in states]
        new = np.array(list({key: row for row, key in enumerate(keys) if key not in self._remembered}.values()), int)
        for width, depth in self._efforts:
            if len(new):
                found = self.search(torch.from_numpy(states[new]), width, depth)
                self._remembered.update(zip((keys[row] for row in new), found.best.numpy(), strict=True))
                new = new[~found.makes_progress.numpy()]
        return np.array([self._remembered[key] for key in keys])

    def search(self, states: Tensor, width: int, depth: int, is_ending: bool = False) -> Found:
        count = len(states)
        flags = partial(torch.zeros, dtype=torch.bool, device=CPU)
        plans = torch.zeros(count, depth, dtype=torch.int64, device=CPU)
        found = Found(plans, flags(count, self._cooks, NUM_ACTIONS), flags(count))
        arguments = self._rules, self._guide, width, is_ending, states, found
        search.bind(CPU, count, *arguments, worlds_per_thread=1)()
        return found
