"""The dispatch network, its shield and its teacher."""

import numpy as np
import pytest
import torch
from torch import nn

from agents import BfsAgent, PpoConfig, load_agent
from agents.agent import Agent
from agents.experiment.planning import plan_experiments
from agents.networks.actor_critic import Architecture
from agents.taxi.posts import posts_of
from agents.training import build_learner
from experts import PlannerAgent
from scripts import evaluate as evaluate_command
from taxi_il import InputError
from taxi_il.domains.registry import load_domain
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.features.dispatch import HELD_POST, IS_EMPTY, NUM_STOPS
from taxi_il.domains.taxi.world.starts import Start
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS
from taxi_il.evaluation.episodes import evaluate
from taxi_il.training.cluster import Cluster
from taxi_il.utils.hardware import CPU


def rush6(**changes):
    """With its slots, since another size of world would compile every kernel anew."""
    return TaxiDomain.from_definition("rush", NAMED_TASKS["rush6"] | {"num_passengers": 16} | changes)


def test_the_shipped_policy_anticipates_where_its_teacher_can_only_react():
    domain = load_domain("rush6")
    agent, planner = (
        evaluate(own, domain, 100, 0).means(domain) for own in (load_agent("rush6"), PlannerAgent(domain))
    )
    assert agent["mean_wait"] <= 4.4 < 7 < planner["mean_wait"] < 8.5
    assert agent["wait_p95"] < planner["wait_p95"]


def test_the_planner_leaves_a_caller_to_a_taxi_that_is_about_to_be_free():
    taxis = [[4, 0], *([9, col] for col in range(12, 17))]
    start = Start(taxis=taxis, requests=[[0, 4, 0, 4, 2], [1, 4, 3, 4, 9]])
    domain = TaxiDomain(rush6().task, starts=[start])
    batch, planner = domain.evaluation_batch(range(1), CPU, 0), PlannerAgent(domain)
    obs = batch.step(planner.act(batch.reset())).obs
    assert planner.assignment(obs).passenger.tolist() == [[0, -1, -1, -1, -1, -1]]


@pytest.mark.parametrize(("seats", "next_passenger"), [(1, 0), (2, 1)])
def test_the_planner_fills_a_spare_seat_on_the_way(seats, next_passenger):
    taxis = [[4, 0], *([9, col] for col in range(12, 17))]
    start = Start(taxis=taxis, requests=[[0, 4, 0, 4, 9], [1, 4, 2, 4, 8]])
    domain = TaxiDomain(rush6(max_capacity=seats).task, starts=[start])
    batch, planner = domain.evaluation_batch(range(1), CPU, 0), PlannerAgent(domain)
    assert planner.assignment(batch.step(planner.act(batch.reset())).obs).passenger[0, 0] == next_passenger


def test_no_choices_can_make_dispatched_taxis_crash():
    domain = rush6(domain_map="SMALL_MAP", can_collide=True, demand={"rate": 0.4}, step_limit=30)
    agent, batch = Agent(domain, Architecture(features="dispatch"), CPU), domain.training_batch(50, CPU, seed=0)
    obs, generator = batch.reset(), torch.Generator().manual_seed(0)
    for _ in range(59):
        choices = torch.randint(agent.shield.num_choices, obs.shape[:2], generator=generator)
        assert batch.step(agent.shield.actions(obs, agent.preprocess(obs), choices)).alive.all()
    assert batch.worlds.numpy()["num_picked_up"].any()


def test_in_training_a_post_is_kept_to_and_ppo_knows_the_chance_of_each_choice(tmp_path):
    (plan,) = plan_experiments(PpoConfig(task="rush6", out=tmp_path, num_envs=8, horizon=40, device="cpu"))
    learner = build_learner(plan, CPU, Cluster())
    rollout, actor = learner.rollout, learner.model.actor
    learner.collect()
    with torch.no_grad():
        log_probs = learner.model.distribution(rollout.features[:-1]).log_prob(rollout.actions)
    torch.testing.assert_close(log_probs, rollout.log_probs, atol=1e-4, rtol=0)
    waits = rollout.actions >= NUM_STOPS
    changes = (waits[1:] & waits[:-1] & (rollout.actions[1:] != rollout.actions[:-1])).any((1, 2))
    assert (changes.nonzero()[:, 0] + 1).tolist() == list(range(actor.hold_steps, 40, actor.hold_steps))
    assert rollout.features[:-1, :, :, 0, IS_EMPTY][waits].all()


@torch.no_grad()
def test_holding_a_post_does_not_change_the_chance_of_taking_a_stop():
    domain = rush6(demand={"rate": 1.0})
    agent = Agent(domain, Architecture(features="dispatch"), CPU)
    nn.init.normal_(agent.model.actor.timetable.weights)
    features = agent.preprocess(domain.training_batch(4, CPU, seed=0).reset())
    free = agent.model.distribution(features).log_probs.exp()
    features[:, :, 0, HELD_POST] = 5
    held = agent.model.distribution(features).log_probs.exp()
    torch.testing.assert_close(held[..., :NUM_STOPS], free[..., :NUM_STOPS])
    torch.testing.assert_close(held[..., NUM_STOPS + 4], free[..., NUM_STOPS:].sum(-1))


def test_a_teacher_of_moves_alone_is_followed_by_any_choice_that_its_labels_allow():
    domain = load_domain("rush6")
    agent, bfs = Agent(domain, Architecture(features="dispatch"), CPU), BfsAgent(domain)
    batch = domain.evaluation_batch(range(20), CPU, 0)
    obs = batch.reset()
    for _ in range(240):
        features = agent.preprocess(obs)
        labels = agent.shield.choices_towards(features, bfs.best_actions(obs))
        obs = batch.step(agent.shield.actions(obs, features, labels.byte().argmax(-1))).obs
    assert domain.scoring.measure(batch.worlds.numpy())["missed"].mean() < 1


def test_posts_are_distinct_and_leave_no_cell_far_from_one():
    grid = load_domain("rush6").task.options.domain_map
    posts = posts_of(grid)
    assert len(np.unique(posts)) == 64 and grid.distances(posts)[:, grid.free_cells].min(0).max() <= 2


def test_a_policy_keeps_to_its_map_and_day_but_takes_any_fleet():
    assert evaluate(load_agent("rush6", rush6(num_taxis=8)), rush6(num_taxis=8), 8, 0).returns.mean() > -200
    with pytest.warns(UserWarning, match="trained without this demand"):
        load_agent("rush6", rush6(demand={"rate": 0.1}))
    for other, aspect in ((rush6(domain_map="BIG_MAP_NO_OBS"), "map"), (rush6(step_limit=100), "step_limit")):
        with pytest.raises(InputError, match=aspect):
            load_agent("rush6", other)


def test_the_report_charts_the_day_and_says_how_far_the_teacher_is_left_behind(tmp_path, capsys):
    evaluate_command.main(["rush6", "planner", "--episodes", "4", "--report", str(tmp_path)])
    page = (tmp_path / "report.html").read_text()
    assert "Waiting through the day" in page and "Where taxis idle" in page
    assert "From its teacher planner to rush6" in capsys.readouterr().out
