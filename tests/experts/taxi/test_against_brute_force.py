"""Small tasks drawn over all the taxi's options. What the optimum and the bound accept, they must get right.

Set TAXI_IL_DRAWS to try more tasks.
"""

import os
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from experts import LowerBound, OptimalAgent
from experts.expert import NoOptimum
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.domains.taxi.world.options import KEYWORDS, MAX_AMOUNT, Options, TaxiOptions
from taxi_il.utils.hardware import CPU
from tests.support.brute_force import explore, steps_by_action, steps_within
from tests.support.reference import domain_with

DRAWS = int(os.environ.get("TAXI_IL_DRAWS", 200))
STARTS = 12
MOST_MOVES_FOR_A_BOUND = 30_000

CHOICES = {
    "pickup_only": [False, True],
    "no_intermediate_dropoff": [False, True, True],
    "intermediate_dropoff_reward_by_distance": [False, True],
    "distinct_taxi_initial_locations": [True, False],
    "distinct_passenger_initial_pickups": [True, False],
    "distinct_passenger_dropoffs": [True, False],
    "allow_collided_taxis_on_reset": [False, True],
    "allow_arrived_passengers_on_reset": [False, True],
    "clear_dead_taxis": [False, True],
    "max_capacity": [None, 1, 2],
    "fuel_type": ["F", "F", "G"],
    "has_standby_action": [False, True],
    "engine_off_on_empty_tank": [False, True],
    "can_refuel_on_empty": [False, True],
    "can_collide": [False, True],
    "passenger_fumble": [False, True],
    "specify_passenger_pickup": [False, True],
    "specify_passenger_dropoff": [False, True],
    "can_see_other_taxi_info": [False, True],
    "observation_type": ["symbolic", "symbolic", "image", "mixed"],
    "field_of_view": [None, 1],
}
RARE_CHOICES = {
    "max_fuel": range(1, 9),
    "max_steps": [*range(1, 10), 30],
    "has_engine_control": [True],
    "reward_table": [{"STEP": -1}, {"STEP": -1}, {"MOVE": -1}],
}
"""Most mixes with these are refused, so they are left out more often than not."""


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_map(rng, taxis):
    """Walls and blocked cells may cut it in two."""
    shape = pick(rng, {1: [(2, 3), (1, 5), (2, 4)], 2: [(2, 3), (1, 4), (2, 2)], 3: [(1, 4), (2, 2)]}[taxis])
    symbols = rng.choice(list("   FFG"), shape)
    if symbols.size > 4 and rng.random() < 0.3:
        symbols.flat[rng.integers(symbols.size)] = "X"
    return list(Grid.of_cells(symbols, rng.random(shape) < 0.15).rows)


def draw_chances(rng, names):
    """Any action may turn into any other, and some always do."""
    table = {}
    for chosen in rng.choice(names, rng.integers(1, 4), replace=False).tolist():
        other, chance = pick(rng, [name for name in names if name != chosen]), pick(rng, [0.2, 0.5, 1.0])
        table[chosen] = {chosen: 1 - chance, other: chance}
    return table


def draw_variant(rng, taxis):
    passengers, rarely = int(rng.integers(1, 4 if taxis < 3 else 3)), 0.35 if taxis == 1 else 0.1
    keywords = {"num_passengers": passengers, "domain_map": draw_map(rng, taxis)}
    for name in ("pickup_order", "dropoff_order"):
        keywords[name] = rng.permutation(passengers)[: rng.integers(1, 4) * (rng.random() < rarely)].tolist()
    for name, choices in (CHOICES | RARE_CHOICES).items():
        if name in RARE_CHOICES:
            choices = [*choices, None] if rng.random() < rarely else [None]
        differs = name in TaxiOptions.model_fields and rng.random() < 0.4
        keywords[name] = [pick(rng, choices) for _ in range(taxis)] if differs else pick(rng, choices)
    options, is_windy = Options.from_keywords(keywords | {"num_taxis": taxis}), rng.random() < rarely
    chances = [draw_chances(rng, options.action_names(taxi)) if is_windy else None for taxi in range(taxis)]
    return keywords | {"stochastic_actions": chances}


def draw_task(seed):
    rng = np.random.default_rng(seed)
    taxis = pick(rng, [1, 1, 1, 1, 2, 2, 3])
    return {
        "num_taxis": taxis,
        "step_limit": pick(rng, [None, None, 60, int(rng.integers(1, 14))]),
        "observation_type": "symbolic",
        "mix": [draw_variant(rng, taxis) for _ in range(pick(rng, [1, 1, 1, 1, 2]))],
    }


def unlimited(task):
    """For the search, which leaves it to `chances` to redraw actions."""
    mix = [variant | {"stochastic_actions": None} for variant in task["mix"]]
    return domain_with(**task | {"step_limit": None, "mix": mix})


def variants_of(domain, obs):
    return obs[:, 0, -1].numpy() if len(domain.task.variants) > 1 else np.zeros(len(obs), int)


def chances_of(options, size):
    names, table = options.action_names(0), np.eye(size)
    for chosen, chances in options.taxis[0].stochastic_actions.items():
        table[names.index(chosen), : len(names)] = [chances.get(name, 0) for name in names]
    table[len(names) :] = table[0]  # only another variant has these actions
    return table


def play(expert, domain):
    """The steps that it takes from the search's starts, or infinity where it fails."""
    batch, steps = Simulator(domain.tables(CPU), STARTS, restarts=False), np.full(STARTS, np.inf)
    batch.reset()
    promised = expert.optimal_steps(batch.latest.obs).numpy()
    for step in range(1, int(promised[np.isfinite(promised)].max(initial=0)) + 1):
        solved = (batch.step(expert.act(batch.latest.obs)).outcome == Outcome.SOLVED).numpy()
        steps[solved] = np.minimum(steps[solved], step)
    return steps


def check_optimum_under_chance(expert, domain, task):
    variants = domain.task.variants
    ample = [{"max_steps": options.taxis[0].max_steps and MAX_AMOUNT} for options in variants]
    ageless = task | {"mix": [variant | change for variant, change in zip(task["mix"], ample, strict=True)]}
    obs, successors = explore(unlimited(ageless), STARTS, counts_steps=False)
    which = variants_of(domain, obs)
    chances = np.array([chances_of(options, successors.shape[1]) for options in variants])[which]
    totals, promised = steps_by_action(successors, chances), expert.optimal_steps(obs).numpy()
    for number, options in enumerate(variants):
        if options.is_stochastic:
            own = which == number
            np.testing.assert_allclose(promised[own], totals.min(1)[own], atol=1e-4)
            np.testing.assert_allclose(
                totals[np.arange(len(obs)), expert.act(obs)[:, 0]][own], promised[own], atol=1e-4
            )
            if limits := [limit for limit in (options.step_limit, options.taxis[0].max_steps) if limit]:
                starts = np.flatnonzero((own & np.isfinite(promised))[:STARTS])
                within = steps_within(min(limits), successors, chances)
                np.testing.assert_allclose(promised[starts].sum(), within[starts].sum(), rtol=1e-3)


def check(task):
    """Returns what accepted the task."""
    domain, expert, bound = domain_with(**task), None, None
    with suppress(NoOptimum):
        expert = OptimalAgent(domain)
    with suppress(NoOptimum):
        bound = LowerBound(domain)
    obs, successors = explore(unlimited(task), STARTS, np.inf if expert else MOST_MOVES_FOR_A_BOUND * bool(bound) + 1)
    totals = steps_by_action(successors)
    fewest = np.where(totals.min(1) > (task["step_limit"] or np.inf), np.inf, totals.min(1))
    if bound:
        assert (bound.steps(obs).numpy() <= fewest).all()
    if expert:
        variants, which = domain.task.variants, variants_of(domain, obs)
        is_calm = np.array([not options.is_stochastic for options in variants])[which]
        # An observation does not tell how many steps a taxi has left, so with `max_steps` only starts are judged.
        is_timed = np.array([bool(options.taxis[0].max_steps) for options in variants])[which]
        judged = is_calm & (~is_timed | (np.arange(len(obs)) < STARTS))
        np.testing.assert_array_equal(expert.optimal_steps(obs)[judged], fewest[judged])
        chosen = np.ravel_multi_index(expert.act(obs).numpy().T, [domain.codec.action_space.size] * task["num_taxis"])
        judged &= np.isfinite(fewest)
        np.testing.assert_array_equal(totals[np.arange(len(obs)), chosen][judged], fewest[judged])
        np.testing.assert_array_equal(play(expert, domain)[is_calm[:STARTS]], fewest[:STARTS][is_calm[:STARTS]])
        if domain.traits.has_chance:
            check_optimum_under_chance(expert, domain, task)
    return [name for name, planner in (("optimum", expert), ("bound", bound)) if planner]


def test_the_draws_vary_every_option_that_can_have_an_optimum():
    tasks = [draw_task(seed) for seed in range(40)]
    variants = [task | variant for task in tasks for variant in task["mix"]]
    assert [name for name in KEYWORDS if len({str(variant.get(name)) for variant in variants}) < 2] == ["demand"]


@pytest.mark.parametrize("first", range(0, DRAWS, 100))
def test_the_optimum_and_the_bound_agree_with_brute_force(first):
    accepted = Counter()
    for seed in range(first, first + 100):
        task = draw_task(seed)
        try:
            accepted.update(check(task))
        except AssertionError as error:
            raise AssertionError(f"draw {seed}: {task}") from error
    assert accepted["optimum"] >= 20 and accepted["bound"] >= 50
