"""The expert for kitchens. It is a search, with no script for any kitchen, and it is not optimal."""

import json
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from experts.expert import Expert
from experts.overcooked.guide import Strategy, steps_in
from experts.overcooked.searcher import Efforts, Searcher
from taxi_il.domains.overcooked.domain import MAX_PLANNED_COOKS, Overcooked
from taxi_il.domains.overcooked.items import ingredients_in
from taxi_il.domains.overcooked.observation import (
    OBSERVER_FACING,
    OTHERS_FACING,
    URGENCY,
    URGENT_STEPS,
    as_the_other_sees,
    facing_at,
    item_at,
)
from taxi_il.domains.overcooked.rules import NUM_ACTIONS
from taxi_il.errors import InputError
from taxi_il.hardware import CPU
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules

_QUICK = {"discount": 0.88, "tick": 0.05, "foresight": 0.2, "haste": 0.05}, ((12, 14), (64, 32), (384, 96))
_THOROUGH = {"discount": 0.8, "tick": 0.05, "foresight": 0.5, "haste": 0.05}, ((32, 32), (384, 96))
"""Weights and efforts for the short search. The thorough one costs four times as much."""
_NOTABLY_MORE = 1.15
_LONG = [{"discount": discount, "tick": 0.03, "foresight": 1.0, "haste": 0.0} for discount in (0.7, 0.8, 0.85)]
_LONG_WIDTH, _LONGEST_PLAN = 600, 400
_ORDERS_TRIED = 4

Book = dict[tuple[bool, bytes], np.ndarray]
"""Each cook's flags, by whether the episode is about to end and by the state."""


class KitchenPlanner(Expert):
    """Follows one long plan from the layout's start. From any state off that plan, it searches a little way ahead.

    Its answer depends on the observation alone. It searches on the CPU, whatever `device` is.
    """

    def __init__(self, kitchen: Overcooked, device: torch.device = CPU) -> None:
        if kitchen.num_players > MAX_PLANNED_COOKS:
            raise InputError(
                f"the planner is for one or two cooks, and {kitchen.name} has {kitchen.num_players}; train with ppo.py"
            )
        if problem := kitchen.why_unplayable():
            raise InputError(problem)
        self.codec = kitchen.codec
        with CPU:
            self._policy = _prepared(json.dumps(kitchen.definition() | {"action_noise": 0}))

    def best_actions(self, obs: Tensor) -> Tensor:
        rows = obs.cpu()
        # The search reads the first cook's observation, and a caller may give only the second's.
        if rows.shape[1] > 1 and not (is_given := rows[:, 0].any(-1)).all():
            rows = torch.where(is_given[:, None, None], rows, as_the_other_sees(rows[:, 1:]))
        return self._policy.best_actions(rows).to(obs.device)


class _Policy(Expert):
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


@lru_cache(maxsize=8)
def _prepared(definition: str) -> _Policy:
    """Rehearses some ways to play the kitchen, and keeps the one that scores most."""
    kitchen = Overcooked.from_definition("kitchen", json.loads(definition))
    steps, scores = steps_in(kitchen), {}

    def try_short(recipe: int, weights: dict[str, float], efforts: Efforts) -> _Policy:
        policy = _Policy(kitchen, Searcher(kitchen, steps, Strategy(recipe, **weights), efforts))
        scores[policy] = policy.rehearse()
        return policy

    quick = max((try_short(recipe, *_QUICK) for recipe in _likely_orders(kitchen)), key=scores.__getitem__)
    recipe = quick.short.strategy.recipe
    for weights in _LONG if kitchen.has_one_start else []:
        policy = _Policy(kitchen, quick.short)
        scores[policy] = policy.rehearse(Searcher(kitchen, steps, Strategy(recipe, **weights)))
    best = max(scores, key=scores.__getitem__)
    # A long plan that does far better shows that the quick search misses something in this kitchen.
    if scores[best] > _NOTABLY_MORE * scores[quick]:
        thorough = try_short(recipe, *_THOROUGH)
        if scores[thorough] > scores[best]:
            return thorough
        if scores[thorough] > _NOTABLY_MORE * scores[quick]:
            best.short = thorough.short
    return best


def _likely_orders(kitchen: Overcooked) -> list[int]:
    settings = kitchen.settings
    payments, cookable = settings.payments(), set().union(*kitchen.reach.recipes.values())

    def rough_rate(recipe: int) -> float:
        return payments[recipe] / (settings.time_of(recipe) + 4 * sum(ingredients_in(recipe)) + 4)

    paying = [recipe for recipe, payment in payments.items() if payment > 0]
    if not paying:
        raise InputError("the planner has nothing to aim for, since no order pays")
    return sorted([own for own in paying if own in cookable] or paying, key=rough_rate, reverse=True)[:_ORDERS_TRIED]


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
