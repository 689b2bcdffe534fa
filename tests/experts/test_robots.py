"""`pibt` and `planner` for path finding."""

import pytest
import torch

from experts import PlannerAgent
from experts.registry import compared_experts, make_expert
from taxi_il.core.scoring import SUCCESS
from taxi_il.domains.mapf.rules import COL, ROW, WAIT
from taxi_il.evaluation.episodes import evaluate
from taxi_il.utils.hardware import CPU
from tests.support.robots import arranged, crowd


def metrics(name, domain):
    own = evaluate(make_expert(domain, name, CPU), domain, 8, seed=0).own_metrics
    return {name: values.mean() for name, values in own.items()}


@pytest.mark.parametrize("name", ["pibt", "planner"])
@pytest.mark.parametrize("on_target", ["restart", "nothing"])
@pytest.mark.parametrize("generator", ["random", "mazes"])
def test_the_rules_refuse_no_move_of_an_expert(name, on_target, generator):
    domain = crowd(generator, on_target=on_target, num_agents=40)
    expert, batch = make_expert(domain, name, CPU), domain.evaluation_batch(range(8), CPU, seed=0)
    obs = batch.reset()
    for _ in range(30):
        actions, before = expert.act(obs), obs[..., [ROW, COL]]
        step = batch.step(actions)
        obs = step.obs
        assert torch.equal((obs[..., [ROW, COL]] != before).any(-1)[~step.ended], (actions != WAIT)[~step.ended])
        if step.ended.any():
            break


def test_looking_ahead_and_guidance_each_raise_the_throughput():
    plain, guided = (metrics("pibt", crowd("warehouse", size=25, num_agents=80, guidance=own)) for own in (False, True))
    assert guided["throughput"] > 1.1 * plain["throughput"]
    assert metrics("planner", crowd())["throughput"] > 1.05 * metrics("pibt", crowd())["throughput"]


def test_a_planner_without_effort_is_pibt():
    assert metrics("planner", crowd(planner_effort=0, step_limit=40)) == metrics("pibt", crowd(step_limit=40))


@pytest.mark.parametrize("name", ["pibt", "planner"])
def test_two_robots_change_places_in_a_dead_end(name):
    domain, _ = arranged(["..####", "......"], [[1, 4], [1, 5]], [[1, 5], [1, 4]], on_target="nothing", step_limit=99)
    assert evaluate(make_expert(domain, name, CPU), domain, 1, seed=0).outcomes.tolist() == [SUCCESS]


def test_the_planner_is_public_and_is_not_compared_on_a_huge_fleet():
    domain = crowd()
    obs = domain.evaluation_batch(range(2), CPU, seed=0).reset()
    assert torch.equal(PlannerAgent(domain).act(obs), make_expert(domain, "planner", CPU).act(obs))
    assert "planner" in compared_experts(domain)
    assert list(compared_experts(crowd(size=64, num_maps=2, num_agents=1001))) == ["pibt"]
