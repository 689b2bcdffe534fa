"""The expert for kitchens. It is a search, with no script for any kitchen, and it is not optimal."""

import json
from functools import lru_cache

import torch
from torch import Tensor

from experts.expert import Expert
from experts.overcooked.guide import Strategy, steps_in
from experts.overcooked.player import Player
from experts.overcooked.searcher import Efforts, Searcher
from taxi_il.domains.overcooked.domain import Overcooked
from taxi_il.domains.overcooked.items import ingredients_in
from taxi_il.domains.overcooked.observation import as_the_other_sees
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

MAX_PLANNED_COOKS = 2
_QUICK = {"discount": 0.88, "tick": 0.05, "foresight": 0.2, "haste": 0.05}, ((12, 14), (64, 32), (384, 96))
_THOROUGH = {"discount": 0.8, "tick": 0.05, "foresight": 0.5, "haste": 0.05}, ((32, 32), (384, 96))
"""Weights and efforts for the short search. The thorough one costs four times as much."""
_NOTABLY_MORE = 1.15
_LONG = [{"discount": discount, "tick": 0.03, "foresight": 1.0, "haste": 0.0} for discount in (0.7, 0.8, 0.85)]
_ORDERS_TRIED = 4


class KitchenPlanner(Expert):
    """Follows one long plan from the layout's start. From any state off that plan, it searches a little way ahead.

    Its answer depends on the observation alone. It searches on the CPU, whatever `device` is.
    """

    remembers_answers = True

    def __init__(self, kitchen: Overcooked, device: torch.device = CPU) -> None:
        if kitchen.num_players > MAX_PLANNED_COOKS:
            raise InputError(
                f"the planner is for one or two cooks, and {kitchen.name} has {kitchen.num_players}; train with PPO"
            )
        if problem := kitchen.why_unplayable():
            raise InputError(problem)
        self.codec = kitchen.codec
        with CPU:
            self._player = _prepared(json.dumps(kitchen.definition() | {"action_noise": 0}))

    def best_actions(self, obs: Tensor) -> Tensor:
        rows = obs.cpu()
        # The search reads the first cook's observation, and a caller may give only the second's.
        if rows.shape[1] > 1 and not (is_given := rows[:, 0].any(-1)).all():
            rows = torch.where(is_given[:, None, None], rows, as_the_other_sees(rows[:, 1:]))
        return self._player.best_actions(rows).to(obs.device)


@lru_cache(maxsize=8)
def _prepared(definition: str) -> Player:
    """Rehearses some ways to play the kitchen, and keeps the one that scores most."""
    kitchen = Overcooked.from_definition("kitchen", json.loads(definition))
    steps, scores = steps_in(kitchen), {}

    def try_short(recipe: int, weights: dict[str, float], efforts: Efforts) -> Player:
        player = Player(kitchen, Searcher(kitchen, steps, Strategy(recipe, **weights), efforts))
        scores[player] = player.rehearse()
        return player

    quick = max((try_short(recipe, *_QUICK) for recipe in _likely_orders(kitchen)), key=scores.__getitem__)
    recipe = quick.short.strategy.recipe
    for weights in _LONG if kitchen.has_one_start else []:
        player = Player(kitchen, quick.short)
        scores[player] = player.rehearse(Searcher(kitchen, steps, Strategy(recipe, **weights)))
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
    payments, cookable = settings.payments(), kitchen.reach.cookable

    def rough_rate(recipe: int) -> float:
        return payments[recipe] / (settings.time_of(recipe) + 4 * sum(ingredients_in(recipe)) + 4)

    paying = [recipe for recipe, payment in payments.items() if payment > 0]
    if not paying:
        raise InputError("the planner has nothing to aim for, since no order pays")
    return sorted([own for own in paying if own in cookable] or paying, key=rough_rate, reverse=True)[:_ORDERS_TRIED]
