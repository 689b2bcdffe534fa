"""Every task here is within 4 taxis and 8 passengers, so that the kernels compile once."""

import numpy as np
import pytest
import torch

from experts import BfsAgent, LowerBound, OptimalAgent, PlannerAgent
from taxi_il import multi_taxi_v0
from taxi_il.domains.taxi.sim.records import NOBODY
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS
from taxi_il.evaluation.episodes import batches, evaluate
from taxi_il.utils.hardware import CPU
from tests.support.labels import legal_labels_along_random_play
from tests.support.reference import domain_with, random_options, reference_domain

FLEET4 = NAMED_TASKS["fleet4"]


def solved_steps(expert, domain, episodes=200):
    played = evaluate(expert(domain), domain, episodes, seed=0)
    assert (played.outcomes == Outcome.SOLVED).all()
    return played.steps


def first_obs(domain, episodes=200):
    return next(batches(domain, episodes, 0)).reset()


def stacked(obs):
    return torch.from_numpy(np.stack(list(obs.values())))[None]


def test_on_fleet4_it_is_close_to_the_bound():
    domain = domain_with(**FLEET4)
    steps, bound = solved_steps(PlannerAgent, domain), LowerBound(domain).steps(first_obs(domain)).numpy()
    assert (steps >= bound).all() and steps.mean() < 1.02 * bound.mean()


@pytest.mark.parametrize(("name", "gap"), [("fleet2", 0.005), ("fuel3", 0), ("deliver5", 0)])
def test_it_is_close_to_the_reference_optimum(name, gap):
    domain = reference_domain(name)
    optimum = sum(start.optimal_steps for start in domain.starts[:200])
    assert solved_steps(PlannerAgent, domain).sum() <= (1 + gap) * optimum


def test_without_traffic_it_is_optimal():
    domain = domain_with(**FLEET4 | {"can_collide": False, "max_capacity": [1, 2, 3, None]})
    optimum = OptimalAgent(domain).optimal_steps(first_obs(domain))
    np.testing.assert_array_equal(solved_steps(PlannerAgent, domain), optimum)


@pytest.mark.parametrize(
    "options",
    [
        NAMED_TASKS["mixed3"],
        {"domain_map": "SMALL_MAP"},
        {"domain_map": "SMALL_FUEL_MAP", "has_standby_action": False},
        {"domain_map": "HOURGLASS", "pickup_only": True},
        {"random_maps": {"count": 16, "heights": [5, 6], "widths": [5, 7]}},
        {"no_intermediate_dropoff": False, "has_standby_action": False},
        {"max_fuel": 40, "fuel_type": ["F", "G", "F", "G"], "has_engine_control": True},
        {"can_collide": [True, False, True, True], "specify_passenger_pickup": [True, False, False, True]},
        {"distinct_passenger_initial_pickups": False, "distinct_passenger_dropoffs": False},
        {"pickup_order": [5, 4, 3, 2, 1, 0]},
        {"pickup_order": [2, 1, 0, 4], "dropoff_order": [0, 1, 2, 3], "has_standby_action": False},
    ],
)
def test_it_solves_every_start_well_ahead_of_bfs(options):
    domain = domain_with(**FLEET4 | options)
    nearest_first = evaluate(BfsAgent(domain), domain, 100, seed=0)
    bfs_steps = nearest_first.steps[nearest_first.outcomes == Outcome.SOLVED]
    assert solved_steps(PlannerAgent, domain, 100).mean() < 0.88 * bfs_steps.mean()


def test_it_does_not_run_dry_on_the_last_pickup_if_the_riders_would_get_out():
    domain = domain_with(num_passengers=3, pickup_only=True, max_fuel=24, passenger_fumble=True)
    assert (evaluate(PlannerAgent(domain), domain, 200, seed=0).outcomes == Outcome.SOLVED).all()


def test_local_search_does_not_drive_a_lone_taxi_in_circles():
    # With a tank, routes of more than four passengers are left to local search.
    domain = domain_with(num_passengers=8, max_capacity=2, max_fuel=1000, domain_map="BIG_MAP")
    assert solved_steps(PlannerAgent, domain).mean() < solved_steps(BfsAgent, domain).mean()


def test_taxis_that_trade_routes_do_not_push_each_other_back_for_ever():
    options = FLEET4 | {"domain_map": "HOURGLASS", "num_taxis": 2, "num_passengers": 2}
    env = multi_taxi_v0.parallel_env(**options)
    start = {"taxis": [[1, 4], [2, 4]], "passengers": [[1, 2], [0, 1]], "destinations": [[1, 8], [2, 4]]}
    obs, expert = env.reset(options={"start": start})[0], PlannerAgent(env)
    while env.agents:
        obs, _, terminated, _, _ = env.step(expert(obs))
    assert all(terminated.values())


def test_it_drives_around_a_dead_taxi():
    ring = ["+---------+", "| : : : : |", "| :X:X:X: |", "| : : : : |", "+---------+"]
    env = multi_taxi_v0.parallel_env(
        num_taxis=2, can_collide=True, max_steps=[None, 1], pickup_only=True, domain_map=ring, step_limit=20
    )
    env.reset(options={"start": {"taxis": [[0, 1], [0, 2]], "passengers": [[0, 3]]}})
    obs, expert = env.step(dict.fromkeys(env.agents, env.get_action_map("taxi_0")["pickup"]))[0], PlannerAgent(env)
    for _ in range(11):  # ten moves the long way round, and the pickup
        obs, _, terminated, _, _ = env.step(expert(obs))
    assert all(terminated.values())


def test_the_assignment_leaves_the_nearest_passenger_to_a_taxi_that_has_no_other():
    env = multi_taxi_v0.parallel_env(num_taxis=3, num_passengers=2, pickup_only=True, domain_map="BIG_MAP_NO_OBS")
    start = {"taxis": [[0, 4], [0, 0], [9, 17]], "passengers": [[0, 3], [0, 9]]}
    assignment = PlannerAgent(env).assignment(stacked(env.reset(options={"start": start})[0]))
    assert assignment.planned.all() and assignment.passenger.tolist() == [[1, 0, NOBODY]]


@pytest.mark.parametrize("seed", range(20))
def test_any_state_gets_legal_actions_that_depend_on_nothing_else(seed):
    rng = np.random.default_rng(seed)
    unordered = {"pickup_order": None, "dropoff_order": None} if seed % 2 else {}
    domain = domain_with(**random_options(rng) | unordered)
    expert = PlannerAgent(domain)
    for obs, best in legal_labels_along_random_play(expert, domain, rng, seed, num_envs=32, steps=15):
        assert torch.equal(expert.best_actions(obs.flip(0)[:8]), best.flip(0)[:8])


def test_any_mix_of_best_actions_is_free_of_collisions():
    domain = domain_with(**FLEET4 | {"domain_map": "SMALL_MAP"})
    batch, expert, generator = (
        domain.training_batch(128, CPU, 0),
        PlannerAgent(domain),
        torch.Generator().manual_seed(0),
    )
    obs = batch.reset()
    for _ in range(40):
        best = expert.best_actions(obs)
        step = batch.step((best * (1 + torch.rand(best.shape, generator=generator))).argmax(-1))
        assert step.alive.all() and (step.outcome[step.ended] == Outcome.SOLVED).all()
        obs = step.obs
