"""Plays a kitchen from its observations: by a book of planned moves, and off the book by a short search."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from experts.expert import Expert
from experts.overcooked.searcher import Searcher
from taxi_il.domains.overcooked.domain import Overcooked
from taxi_il.domains.overcooked.observation import (
    OBSERVER_FACING,
    OTHERS_FACING,
    URGENCY,
    URGENT_STEPS,
    facing_at,
    item_at,
)
from taxi_il.domains.overcooked.rules import NUM_ACTIONS
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules
from taxi_il.utils.hardware import CPU

_LONG_WIDTH, _LONGEST_PLAN = 600, 400

Book = dict[tuple[bool, bytes], np.ndarray]
"""Each cook's flags, by whether the episode is about to end and by the state."""


class Player(Expert):
    def __init__(self, kitchen: Overcooked, short: Searcher) -> None:
        self.codec, self.short, self._kitchen = kitchen.codec, short, kitchen
        entries = kitchen.num_players + int(kitchen.rules(CPU).numpy()["places_within_reach"][0])
        self._read = kitchen.reader(_read_state, (entries,), torch.int32, CPU)
        self._book: Book = {}

    def best_actions(self, obs: Tensor) -> Tensor:
        states, urgent = self._read(obs[:, :1])[:, 0].numpy(), obs[:, 0, URGENCY].bool().tolist()
        booked = [self._book.get((is_urgent, state.tobytes())) for is_urgent, state in zip(urgent, states, strict=True)]
        searched = iter(self.short.best_actions(states[[flags is None for flags in booked]]))
        return torch.from_numpy(np.array([next(searched) if flags is None else flags for flags in booked]))

    def rehearse(self, long: Searcher | None = None) -> float:
        """The score of an episode. With `long`, it books a plan at the start, and another when the end comes in sight.

        An observation has no clock, so where a plan meets a state twice, the book repeats what it did the first time.
        """
        batch, score = self._kitchen.evaluation_batch(range(1), CPU, seed=0), 0.0
        batch.reset()
        start = self._kitchen.settings.start_state
        length = self._kitchen.settings.step_limit - (start.timestep if start else 0)
        for step in range(min(length, _LONGEST_PLAN)):
            if long and step in (0, length - URGENT_STEPS + 1):
                self._book_plan(long, batch.state_dict(), length - step)
            score += float(batch.step(self.act(batch.latest.obs)).reward[0, 0])
        return score

    def _book_plan(self, long: Searcher, world: dict[str, Tensor], steps_left: int) -> None:
        batch = self._kitchen.evaluation_batch(range(1), CPU, seed=0)
        batch.load_state_dict(world)
        obs, depth = batch.latest.obs, min(steps_left, _LONGEST_PLAN)
        plan = long.search(self._read(obs[:, :1])[:, 0], _LONG_WIDTH, depth, is_ending=depth == steps_left).plan
        book: Book = {}
        for actions in torch.stack([plan // NUM_ACTIONS, plan % NUM_ACTIONS], -1)[0, :, : self._kitchen.num_players]:
            key = bool(obs[0, 0, URGENCY]), self._read(obs[:, :1]).numpy().tobytes()
            book.setdefault(key, one_hot(actions, NUM_ACTIONS).bool().numpy())
            batch.step(actions[None])
        self._book |= book


@compiled
def _read_state(rules: Rules, row: Array, state: Array) -> None:
    """From the first cook's row."""
    cooks = rules.num_players
    for cook in range(cooks):
        state[cook] = rules.first_poses[cook]  # in a row that shows no cook, a pose that is safe to search from
        for cell in rules.floors[: rules.num_floors]:
            facing = facing_at(row, cell, OTHERS_FACING if cook else OBSERVER_FACING)
            if facing >= 0:
                state[cook], state[cooks + cook] = 4 * cell + facing, item_at(rules, row, cell)
    for place in range(cooks, rules.places_within_reach):
        state[cooks + place] = item_at(rules, row, rules.cell_of[place])
