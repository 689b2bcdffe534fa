"""What the stop networks promise by their shape, whatever their weights."""

import pytest
import torch

from agents import FinetuneConfig
from agents.agent import Agent
from agents.algorithms.optimizer import Optimizer, descend
from agents.experiment.presets import tuned_settings
from agents.networks.actor_critic import Architecture
from agents.networks.reuse import in_rollout
from experts import BfsAgent, OptimalAgent
from taxi_il.domains.registry import domain_of
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.features.routes import PRESENT
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.evaluation.episodes import evaluate
from taxi_il.training.cluster import Cluster
from taxi_il.utils.hardware import CPU


def scrambled_agent(task, features):
    torch.manual_seed(0)
    agent = Agent(domain_of(task), Architecture(features=features, width=16), CPU)
    with torch.no_grad():
        for parameter in agent.model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return agent


@pytest.mark.parametrize("features", ["symbolic", "routes"])
def test_the_numbering_of_passengers_does_not_matter(features):
    agent = scrambled_agent("pickup3", features)
    obs = agent.domain.training_batch(64, CPU, seed=0).reset()
    renumbered = torch.cat([obs[..., :2], obs[..., 5:], obs[..., 2:5]], -1)
    first, second = (agent.preprocess(rows) for rows in (obs, renumbered))
    assert not torch.equal(first, second)
    torch.testing.assert_close(
        agent.model.distribution(first).log_probs, agent.model.distribution(second).log_probs, atol=1e-3, rtol=1e-4
    )
    torch.testing.assert_close(agent.model.value(first), agent.model.value(second), atol=1e-3, rtol=1e-4)


def test_sharing_work_between_steps_changes_no_output():
    agent = scrambled_agent("deliver5", "routes")
    batch = agent.domain.training_batch(1, CPU, seed=0)
    obs = batch.reset()
    trajectory = torch.cat([agent.preprocess(batch.step(agent.act(obs)).obs) for _ in range(40)])
    one_by_one = torch.cat([agent.model.value(step[None]) for step in trajectory])
    torch.testing.assert_close(agent.model.value(trajectory), one_by_one, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("task", ["pickup3", "deliver3"])
def test_a_greedy_routes_policy_never_dithers(task):
    agent = scrambled_agent(task, "routes")
    assert (evaluate(agent, agent.domain, 200, seed=0).outcomes == Outcome.SOLVED).all()


def test_a_fleets_critic_sees_every_taxi():
    agent = scrambled_agent("fleet2", "routes")
    features = agent.preprocess(agent.domain.training_batch(2, CPU, seed=0).reset())
    values = agent.model.value(features)
    assert torch.equal(values[:, 0], values[:, 1])
    features[0, 1] = features[1, 1]
    assert agent.model.value(features)[0, 0] != values[0, 0]


def test_a_large_task_gets_smaller_batches():
    small, large = (
        tuned_settings(
            TaxiDomain(Task.from_definition("mine", {"num_taxis": taxis, "num_passengers": passengers})),
            FinetuneConfig(memory=4),  # so that both learn from every step
        )
        for taxis, passengers in ((1, 5), (8, 20))
    )
    assert large["num_envs"] * 16 <= small["num_envs"]
    assert large["batch_size"] * 16 <= small["batch_size"]


@pytest.mark.parametrize("task", ["pickup3", "deliver3"])
def test_one_observation_gets_the_logits_that_it_has_in_a_batch(task):
    agent = scrambled_agent(task, "symbolic")
    batch, expert = agent.domain.training_batch(4, CPU, seed=0), BfsAgent(agent.domain)
    obs = batch.reset()
    features = torch.cat([agent.preprocess(batch.step(expert.act(obs)).obs) for _ in range(40)])[:, 0]
    for _ in range(2):
        with torch.no_grad():
            alone = torch.cat([agent.model.actor(one[None]) for one in features])
            torch.testing.assert_close(alone, agent.model.actor(features), atol=2e-3, rtol=1e-4)
        # An optimiser moves the weights to other memory, and then changes them there.
        optimizer = Optimizer(agent.model.policy_parameters(), 0.1, 0, Cluster())
        descend(agent.model.actor(features).sum(), [optimizer])


def test_sharing_work_within_a_rollout_changes_no_output():
    agent = scrambled_agent("deliver5", "routes")
    batch = agent.domain.training_batch(8, CPU, seed=0)
    obs = batch.reset()
    steps = [agent.preprocess(batch.step(agent.act(obs)).obs)[:, 0] for _ in range(40)]
    with torch.no_grad():
        plain = [agent.model.actor(features) for features in steps]
        with in_rollout(agent.model):
            shared = [agent.model.actor(features) for features in steps]
    torch.testing.assert_close(shared, plain, atol=1e-3, rtol=1e-4)


def test_a_station_is_worth_the_best_stop_after_refuelling():
    agent = scrambled_agent("fuel3", "fuel")
    batch, expert = agent.domain.training_batch(64, CPU, seed=0), OptimalAgent(agent.domain)
    refuel, obs, checked = agent.domain.task.options.action_names(0).index("refuel"), batch.reset(), 0
    for _ in range(30):
        actions, before = expert.act(obs), agent.preprocess(obs)[:, 0]
        obs = batch.step(actions).obs
        after = agent.preprocess(obs)[:, 0]
        # With one stop left, a taxi needs no fuel to spare, which the view from a station does not count on.
        refuelled = (actions[:, 0] == refuel) & (after[:, :3, PRESENT].sum(1) == 3)
        if refuelled.any():
            station = agent.model.actor.rater(before[refuelled])[0][3]
            torch.testing.assert_close(station + 1, agent.model.actor.rater(after[refuelled])[0].amax(0))
            checked += int(refuelled.sum())
    assert checked > 10


@pytest.mark.parametrize(
    ("changes", "features"),
    [
        ({}, "fuel"),
        ({"max_fuel": 12}, "routes"),
        ({"max_fuel": None}, "routes"),
        ({"domain_map": ["+-------+", "|F:F:F:F|", "| : : : |", "+-------+"]}, "routes"),
    ],
)
def test_the_fuel_network_is_the_default_where_it_can_plan_its_refuelling(changes, features):
    definition = {key: value for key, value in ({"num_passengers": 2, "max_fuel": 30} | changes).items() if value}
    assert (
        tuned_settings(TaxiDomain(Task.from_definition("mine", definition)), FinetuneConfig())["features"] == features
    )


def test_the_fuel_network_also_plays_without_a_tank():
    agent = scrambled_agent("deliver3", "fuel")
    assert evaluate(agent, agent.domain, 20, seed=0).returns.min() > 100
