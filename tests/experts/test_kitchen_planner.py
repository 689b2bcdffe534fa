"""The planner for kitchens."""

import pytest
import torch

from experts import PlannerAgent
from taxi_il import InputError, eval_agent, overcooked_v0
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.registry import load_domain
from taxi_il.evaluation.episodes import evaluate
from taxi_il.utils.hardware import CPU, cpu_threads

LEAST = {
    "cramped_room": 260,
    "asymmetric_advantages": 520,
    "coordination_ring": 360,
    "forced_coordination": 340,
    "counter_circuit_o_1order": 320,
}


def earned(env, planner, start=None):
    obs, total = env.reset(options={"start": start})[0], 0
    while env.agents:
        obs, reward, *_ = env.step(planner(obs))
        total += reward["player_0"]
    return total


@pytest.mark.parametrize("name", LEAST)
def test_its_score_in_the_papers_kitchens_and_with_slips(name):
    env = overcooked_v0.parallel_env(name)
    planner = PlannerAgent(env)
    assert earned(env, planner) >= LEAST[name]
    assert evaluate(planner, env.domain.with_action_noise(0.05), 2, seed=0).returns.min() >= 0.7 * LEAST[name]


def test_it_passes_dishes_and_soups_over_a_counter_in_a_kitchen_that_it_has_never_seen():
    layout = {"grid": ["XPXXXDX", "T1 X 2S", "XXXXXXX"], "start_all_orders": [{"ingredients": ["tomato"] * 2}]}
    env = overcooked_v0.parallel_env(layout, horizon=100, cook_time=5)
    assert earned(env, PlannerAgent(env)) >= 4 * 20


def test_one_cook_picks_the_order_that_pays_and_clears_a_spoilt_pot():
    orders = [{"ingredients": ["onion"]}, {"ingredients": ["onion"] * 2}]
    layout = {"grid": ["XPXX", "O1 T", "XDSX"], "start_all_orders": orders, "recipe_values": [1, 50]}
    env = overcooked_v0.parallel_env(layout, horizon=90, cook_time=3)
    start = {"players": [[2, 1, 0, "tomato"]], "objects": [[1, 0, [0, 1, -1]]]}
    assert earned(env, PlannerAgent(env), start) >= 3 * 50
    assert eval_agent(env, PlannerAgent(env), num_episodes=1)[0] >= 4 * 50


def test_it_digs_itself_out_when_the_shared_counters_are_full_of_the_wrong_thing():
    env = overcooked_v0.parallel_env("forced_coordination")
    objects = [[2, y, "onion"] for y in (1, 2, 3)] + [[3, 0, [3, 0, 20]], [4, 1, [3, 0, 20]]]
    start = {"players": [[3, 1, 0, "onion"], [1, 2, 0, "onion"]], "objects": objects}
    assert earned(env, PlannerAgent(env), start) >= 300


def test_its_answer_depends_on_the_observation_alone():
    domain = load_domain("coordination_ring")
    batch, planner = domain.training_batch(24, CPU, seed=0), PlannerAgent("coordination_ring")
    batch.reset()
    wanderer = RandomPolicy(domain.codec)
    for _ in range(30):
        obs = batch.step(wanderer.act(batch.latest.obs)).obs
    with cpu_threads(2):
        together = planner.best_actions(obs)
    other = PlannerAgent(overcooked_v0.parallel_env("coordination_ring", horizon=5))
    assert torch.equal(torch.cat([other.best_actions(own[None]) for own in obs]), together)
    named = domain.codec.decode(obs[0].numpy())
    assert planner({"player_1": named["player_1"]}) == {"player_1": planner(named)["player_1"]}


def test_three_cooks_are_refused_with_advice():
    with pytest.raises(InputError, match=r"one or two cooks.*train with PPO"):
        PlannerAgent(overcooked_v0.parallel_env({"grid": ["XXPXX", "O123D", "XXSXX"]}))


@pytest.mark.parametrize("soup", [[1, 1, -1], [0, 1, -1]])
def test_it_tops_up_a_pot_that_holds_what_the_kitchen_does_not_supply(soup):
    env = overcooked_v0.parallel_env("cramped_room")
    start = {"players": [[1, 2, 0, None], [3, 1, 0, None]], "objects": [[2, 0, soup]]}
    assert earned(env, PlannerAgent(env), start) >= 220
