"""How much of the work towards the next soups a state has behind it, in the errands of `guide`."""

from typing import NamedTuple

from experts.overcooked.guide import SERVING_ERRANDS, STEPS_PER_INGREDIENT, Guide
from taxi_il.domains.overcooked.items import DISH, IDLE, NOTHING, ONION, SOUP, TOMATO, recipe_of, tick_of
from taxi_il.domains.overcooked.rules import time_left
from taxi_il.sim.kernels import compiled
from taxi_il.sim.records import Array, Rules

_CLUTTER = 0.02
"""The cost of an item that no pot needs."""
_FOR_BEING_EARLY = 0.1
"""The share of an errand's credit that is for being near the pot, however long the pot makes it wait."""
_FOR_LYING_NEARER = 0.5
"""The share of the way saved by an item on a counter that counts before a cook goes for it."""


class Needs(NamedTuple):
    """What is left to do in the state that is being judged."""

    count: Array
    """[pots, kinds]: how many a pot needs for its next soup, besides those that are already on their way."""
    readiness: Array
    """[pots, kinds]: `discount ** steps` until the pot can take one."""
    collecting: Array
    """[2]: for each empty hand, the most credit that it could get by going for an item on a counter."""
    collected: Array
    """[2]: that counter."""


@compiled
def promise(rules: Rules, guide: Guide, poses: Array, items: Array, needs: Needs, steps_left: int) -> float:
    total = 0.0
    for pot in range(len(needs.count)):
        total += _judge_pot(rules, guide, items[rules.num_players + pot], pot, needs, steps_left)
    for cook in range(rules.num_players):
        held = items[cook]
        if held >= SOUP:
            total += guide.worth[recipe_of(held)] - 1 + guide.to_hatch[poses[cook]]
        elif held != NOTHING:
            pot, credit = _best_pot(guide, held, poses[cook], needs)
            total += credit if pot >= 0 else -_CLUTTER
    needs.collecting[:], needs.collected[:] = 0.0, -1
    for counter in range(rules.first_counter, len(items)):
        if items[counter] != NOTHING:
            soup_worth, stock = _judge_counter(rules, guide, poses, items, counter, needs)
            total = total + soup_worth + stock
    if needs.collected[0] == needs.collected[1]:  # one item is one errand, and the nearer cook's
        needs.collecting[int(needs.collecting[0] >= needs.collecting[1])] = 0.0
    for cook in range(rules.num_players):
        if items[cook] == NOTHING:
            total += _best_errand(rules, guide, poses[cook], needs, needs.collecting[cook])
    return total


@compiled
def _judge_counter(
    rules: Rules, guide: Guide, poses: Array, items: Array, counter: int, needs: Needs
) -> tuple[float, float]:
    """Returns the worth of any soup there, and the credit for where its item lies. Notes who could collect it."""
    item, lying = items[counter], 4 * rules.num_cells + rules.cell_of[counter]
    soup_worth, nearness, readiness, stock = 0.0, 0.0, 1.0, -_CLUTTER
    if item < SOUP:
        pot, credit = _best_pot(guide, item, lying, needs)
        if pot >= 0:
            nearness, readiness = guide.to_pot[pot, lying], needs.readiness[pot, item]
            stock += _FOR_LYING_NEARER * max(credit - _credit(guide.from_supply[pot, item], readiness), 0)
    elif guide.worth[recipe_of(item)] > 0:
        soup_worth, nearness = guide.worth[recipe_of(item)] - 1, guide.to_hatch[lying]
        stock += _FOR_LYING_NEARER * nearness
    nearness /= guide.waiting[1]  # `to_place` counts the step of picking it up again
    for cook in range(rules.num_players):
        if items[cook] == NOTHING and nearness:
            gain = _collecting(nearness * guide.to_place[counter, poses[cook]], readiness, stock)
            if gain > needs.collecting[cook]:
                needs.collecting[cook], needs.collected[cook] = gain, counter
    return soup_worth, stock


@compiled
def _credit(nearness: float, readiness: float) -> float:
    return (1 - _FOR_BEING_EARLY) * min(nearness, readiness) + _FOR_BEING_EARLY * nearness * readiness


@compiled
def _collecting(nearness: float, readiness: float, stock: float) -> float:
    """What a cook on its way adds to an item's own credit. It is never quite nothing, so that it always draws one."""
    credit = _credit(nearness, readiness)
    return max(credit - stock, (1 - _FOR_LYING_NEARER) * credit)


@compiled
def _judge_pot(rules: Rules, guide: Guide, soup: int, pot: int, needs: Needs, steps_left: int) -> float:
    """Returns its worth, and notes its needs."""
    recipe, is_idle = recipe_of(soup), tick_of(soup) == IDLE
    wait = 0 if is_idle else time_left(rules, soup)
    next_contents = recipe if is_idle else 0
    to_fill = guide.missing[next_contents, ONION] + guide.missing[next_contents, TOMATO]
    next_wait = wait + guide.cook_time[next_contents] + STEPS_PER_INGREDIENT * to_fill
    for kind in range(ONION, TOMATO + 1):
        needs.count[pot, kind] = guide.missing[next_contents, kind]
        needs.readiness[pot, kind] = 1.0 if is_idle else guide.foresight * guide.waiting[wait + 2]
    needs.count[pot, DISH], needs.readiness[pot, DISH] = 1, guide.waiting[(next_wait if is_idle else wait) + 1]
    # An empty hand is needed to start the pot.
    needs.count[pot, NOTHING] = is_idle and soup != NOTHING and to_fill == 0 and not rules.old_dynamics
    if wait + guide.cook_time[next_contents] + to_fill >= steps_left:
        needs.count[pot, : SOUP if is_idle or wait >= steps_left else DISH] = 0
        if is_idle or wait >= steps_left:
            return 0.0
    return guide.idle_worth[recipe] if is_idle else guide.worth[recipe] - SERVING_ERRANDS - guide.tick * wait


@compiled
def _best_pot(guide: Guide, kind: int, where: int, needs: Needs) -> tuple[int, float]:
    """Assigns an item to the pot that can use it soonest. Returns that pot, or -1, and the credit."""
    best_pot, best = -1, 0.0
    for pot in range(len(needs.count)):
        credit = _credit(guide.to_pot[pot, where], needs.readiness[pot, kind])
        if needs.count[pot, kind] > 0 and credit > best:
            best_pot, best = pot, credit
    if best_pot >= 0:
        needs.count[best_pot, kind] -= 1
    return best_pot, best


@compiled
def _best_errand(rules: Rules, guide: Guide, pose: int, needs: Needs, collecting: float) -> float:
    """Assigns an empty hand to starting a pot or to fetching from a supply, unless collecting is better."""
    best_pot, best_kind, best = -1, 0, collecting
    for pot in range(len(needs.count)):
        for kind in range(SOUP):
            if needs.count[pot, kind] > 0:
                if kind == NOTHING:
                    credit = guide.to_place[rules.num_players + pot, pose]
                else:
                    credit = _credit(guide.fetching[pot, kind, pose], needs.readiness[pot, kind])
                if credit > best:
                    best_pot, best_kind, best = pot, kind, credit
    if best_pot >= 0:
        needs.count[best_pot, best_kind] -= 1
    return best
