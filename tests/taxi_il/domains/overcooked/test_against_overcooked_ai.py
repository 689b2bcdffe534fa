"""The shipped policies on the real rules, which the PyPI package `overcooked` has."""

import pytest

from agents import load_agent
from taxi_il.domains.overcooked.layouts import NAMED
from taxi_il.domains.overcooked.peer import real_kitchen, real_play
from taxi_il.evaluation.episodes import evaluate

overcooked = pytest.importorskip("overcooked", reason="the package overcooked is not installed")


@pytest.mark.parametrize("name", NAMED)
def test_a_shipped_policy_earns_the_same_there(name):
    agent = load_agent(name)
    kitchen, score = real_kitchen(agent.domain.settings), 0
    state = kitchen.get_standard_start_state()
    for _ in range(400):
        actions = [overcooked.Action.INDEX_TO_ACTION[agent(obs)] for obs in kitchen.lossless_state_encoding(state, 400)]
        state, infos = kitchen.get_state_transition(state, actions)
        score += sum(infos["sparse_reward_by_agent"])
    assert score == evaluate(agent, agent.domain, 1, seed=0).returns[0] > 0


def test_the_benchmark_plays_whole_episodes_there():
    workload = real_play(load_agent("cramped_room").domain.limited_to(20).settings)
    workload.run()
    assert workload.steps == 20
