from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import shortest_path

from experts import BfsAgent, OptimalAgent
from experts.expert import NoOptimum
from taxi_il import single_taxi_v0
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS, load_task
from taxi_il.evaluation.episodes import batches, evaluate
from tests.support.brute_force import explore, steps_by_action
from tests.support.reference import BOUNDED_TASKS, REFERENCE_TASKS, TINY_MAP, domain_with, reference_domain

WIND = NAMED_TASKS["windy3"]["stochastic_actions"]
STRICT = {"no_intermediate_dropoff": True}
SHARED_CELLS = {"distinct_passenger_initial_pickups": False, "distinct_passenger_dropoffs": False}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"has_engine_control": True, "has_standby_action": True},
        {"num_passengers": 3, "pickup_only": True, "pickup_order": [2, 0], **SHARED_CELLS},
        {"num_passengers": 3, "pickup_order": [2, 0], "dropoff_order": [0, 1], "max_capacity": 2, **STRICT},
        {"num_passengers": 3, "max_capacity": 1, **SHARED_CELLS, **STRICT},
        {"dropoff_order": [1, 0], "pickup_order": [0, 1], **SHARED_CELLS},
        {"specify_passenger_pickup": True, "specify_passenger_dropoff": True, "dropoff_order": [1, 0], **SHARED_CELLS},
        {"max_fuel": 7, **STRICT},
        {"max_fuel": 8},
        {"max_fuel": 6, "can_refuel_on_empty": True, "fuel_type": "G", "max_capacity": 1, **STRICT},
        {"max_fuel": 4, "can_refuel_on_empty": True, "pickup_only": True},
        {"max_fuel": 5, "passenger_fumble": True, "pickup_only": True},
        {"stochastic_actions": WIND, "dropoff_order": [1, 0]},
        {"stochastic_actions": {"pickup": {"pickup": 0.5, "east": 0.5}, "north": {"north": 0.9, "pickup": 0.1}}},
    ],
)
def test_one_taxi_agrees_with_brute_force_in_every_reachable_state(options):
    world = {"num_passengers": 2, "domain_map": TINY_MAP, "step_limit": None} | options
    domain, calm = domain_with(**world), domain_with(**world | {"stochastic_actions": None})
    obs, successors = explore(calm)
    names, redraws = calm.task.options.action_names(0), options.get("stochastic_actions", {})
    chances = np.array([[redraws.get(chosen, {chosen: 1}).get(name, 0) for name in names] for chosen in names])
    totals, expert = steps_by_action(successors, chances), OptimalAgent(domain)
    least = totals.min(1)
    np.testing.assert_allclose(expert.optimal_steps(obs), least, atol=1e-5)
    solvable = np.isfinite(least)
    assert solvable.any()
    np.testing.assert_array_equal(expert.best_actions(obs)[solvable, 0], (totals <= least[:, None] + 1e-6)[solvable])

    regrets = expert.regrets(obs)
    assert torch.equal(regrets == 0, expert.best_actions(obs))
    regrets, of_one_step = regrets[solvable, 0].numpy(), totals[solvable] - least[solvable, None]
    if redraws:
        exact = [name != "dropoff" for name in names]
        np.testing.assert_allclose(regrets[:, exact], of_one_step[:, exact], atol=1e-4)
    else:
        assert (regrets >= of_one_step).all()


def test_a_regret_is_that_of_keeping_on_to_a_stop():
    domain = domain_with(num_passengers=3, pickup_only=True, domain_map=TINY_MAP, step_limit=None)
    obs, successors = explore(domain)
    totals, states = steps_by_action(successors, np.eye(5)), np.arange(len(obs))
    pickup = domain.task.options.action_names(0).index("pickup")
    roads = np.zeros((len(obs), len(obs)))
    roads[states[:, None], successors[:, :pickup]] = 1
    moves = shortest_path(roads)
    on_serving = np.where(successors[:, pickup] != states, totals[:, pickup], np.inf)
    comes_nearer = moves[successors[:, :pickup]] < moves[:, None]
    by_move = np.where(comes_nearer, (moves + on_serving)[:, None], np.inf).min(-1)
    expected = np.column_stack([by_move, on_serving]) - totals.min(1, keepdims=True)
    np.testing.assert_array_equal(OptimalAgent(domain).regrets(obs)[:, 0], expected)
    assert expected[np.isfinite(expected)].max() > 2  # more than a move and the move back


@pytest.mark.parametrize("can_collide", [False, True])
def test_two_taxis_agree_with_brute_force_in_every_reachable_state(can_collide):
    world = {"num_passengers": 3, "pickup_only": True, "domain_map": TINY_MAP, "step_limit": None}
    domain = domain_with(num_taxis=2, can_collide=can_collide, **world, **SHARED_CELLS)
    obs, successors = explore(domain)
    totals, expert = steps_by_action(successors, np.eye(25)), OptimalAgent(domain)
    np.testing.assert_array_equal(expert.optimal_steps(obs), totals.min(1))
    np.testing.assert_array_equal(totals[np.arange(len(obs)), expert.act(obs).numpy() @ (5, 1)], totals.min(1))


@pytest.mark.parametrize("name", [name for name in REFERENCE_TASKS if name not in BOUNDED_TASKS])
def test_it_equals_every_reference_optimum(name):
    domain = reference_domain(name)
    steps = OptimalAgent(domain).optimal_steps(next(batches(domain, 1000, 0)).reset())
    np.testing.assert_allclose(steps, [start.optimal_steps for start in domain.starts], atol=1e-3)


def test_on_the_shipped_example_it_takes_the_steps_it_promises_and_beats_bfs():
    domain = TaxiDomain(load_task(Path(__file__).parents[3] / "examples" / "depot.toml"))
    optimal, bfs = (evaluate(expert(domain), domain, 100, 0) for expert in (OptimalAgent, BfsAgent))
    assert (optimal.outcomes == Outcome.SOLVED).all() and (bfs.outcomes == Outcome.SOLVED).all()
    np.testing.assert_array_equal(
        optimal.steps, OptimalAgent(domain).optimal_steps(next(batches(domain, 100, 0)).reset())
    )
    assert (optimal.steps <= bfs.steps).all() and optimal.steps.sum() < bfs.steps.sum()


def test_a_taxi_that_fumbles_keeps_fuel_for_its_last_pickup():
    domain = domain_with(num_passengers=3, pickup_only=True, max_fuel=20, passenger_fumble=True, step_limit=100)
    expert = OptimalAgent(domain)
    optimal, bfs = evaluate(expert, domain, 1000, 0), evaluate(BfsAgent(domain), domain, 1000, 0)
    promised = expert.optimal_steps(next(batches(domain, 1000, 0)).reset())
    np.testing.assert_array_equal(np.where(optimal.outcomes == Outcome.SOLVED, optimal.steps, np.inf), promised)
    assert (promised.numpy() <= bfs.steps)[bfs.outcomes == Outcome.SOLVED].all()


@pytest.mark.parametrize(
    "options",
    [
        {"max_fuel": 2},
        {"max_steps": 2},
        {"step_limit": 2},
        {"max_steps": 3, "passenger_fumble": True},
        {"domain_map": ["+-----+", "| : | |", "+-----+"]},
    ],
)
def test_an_unsolvable_start_needs_infinitely_many_steps(options):
    env = single_taxi_v0.gym_env(pickup_only=True, **{"domain_map": "SMALL_NO_OBS_MAP"} | options)
    obs, _ = env.reset(options={"start": {"taxis": [[0, 0]], "passengers": [[0, 2]]}})
    assert OptimalAgent(env).optimal_steps(torch.from_numpy(obs)[None, None]).isinf().all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"reward_table": {"MOVE": -1}}, "custom reward_table"),
        ({"num_taxis": 3, "can_collide": True}, "plans for two, not 3"),
        ({"num_taxis": 2, "can_collide": True}, "needs pickup_only"),
        ({"num_taxis": 3}, "hand-over"),
        ({"num_taxis": 3, "max_fuel": 30, **STRICT}, "without orders, fuel"),
        ({"num_taxis": 3, "pickup_order": [0], **STRICT}, "without orders, fuel"),
        ({"num_taxis": 3, **SHARED_CELLS, **STRICT}, "cannot choose who boards"),
        ({"num_taxis": 3, "num_passengers": 13, **STRICT}, "limit is 12 passengers"),
        ({"num_taxis": 2, "can_collide": True, "pickup_only": True, "num_passengers": 9}, "limit is 8 passengers"),
        ({"num_passengers": 2, "max_capacity": 1}, "set no_intermediate_dropoff"),
        ({"max_fuel": 9, "has_engine_control": True}, "idling can save fuel"),
        ({"max_fuel": 9, "stochastic_actions": WIND}, "cannot be combined"),
        ({"stochastic_actions": {"north": {"dropoff": 1}}}, "drop a rider"),
        ({"num_passengers": 60}, "too large"),
        ({"max_fuel": 30, "passenger_fumble": True}, "by dying"),
        ({"stochastic_actions": WIND, "max_steps": 20}, "bad luck"),
        ({"stochastic_actions": WIND, "step_limit": 20}, "bad luck"),
        (
            {
                "stochastic_actions": {"pickup": {"pickup": 1e-5, "north": 1 - 1e-5}},
                "domain_map": ["+---+", "| : |", "+---+"],
            },
            "too unlikely",
        ),
    ],
)
def test_it_refuses_what_it_cannot_promise(options, reason):
    with pytest.raises(NoOptimum, match=reason):
        OptimalAgent(domain_with(**options))
