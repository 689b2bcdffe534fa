"""The shipped policies, on the reference starts."""

import json
from pathlib import Path

import pytest

from agents import BfsAgent, FinetuneConfig, ImitationConfig, PpoConfig, load_agent
from experts import OptimalAgent
from experts.registry import experts_of
from taxi_il import eval_agent, random_map, single_taxi_v0
from taxi_il.domains.registry import load_domain, named_tasks
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.starts import load_starts
from taxi_il.domains.taxi.world.tasks import load_task
from taxi_il.evaluation.episodes import evaluate
from taxi_il.evaluation.partners import Partner, Pool, seated
from taxi_il.training.locations import pretrained_runs
from tests.support.reference import reference_domain

STARTS = Path(__file__).parents[1] / "data" / "starts"
WITHOUT_MEMORY = STARTS.parent / "search3_without_memory.safetensors"
LARGEST_GAPS = [
    ("pickup3", "pickup3", 0.001),
    ("pickup8", "pickup8", 0.005),
    ("deliver3", "deliver3", 0.003),
    ("deliver5", "deliver5", 0.01),
    ("fuel3", "fuel3", 0.015),
    ("windy3", "windy3", 0.02),
    ("fleet2", "fleet2", 0.025),
    ("general", "pickup8", 0.005),
    ("general", "deliver5", 0.013),
]


@pytest.mark.parametrize(("policy", "task_name", "largest_gap"), LARGEST_GAPS)
def test_a_shipped_policy_is_near_optimal(policy, task_name, largest_gap):
    task = load_task(task_name)
    starts = load_starts(STARTS / f"{task_name}.json", task.options)
    domain = TaxiDomain(task, starts=starts)
    episodes = evaluate(load_agent(policy, env=domain), domain, len(starts), seed=0)
    solved = episodes.outcomes == Outcome.SOLVED
    charged = episodes.steps[solved].sum() + (~solved).sum() * task.options.step_limit
    assert solved.mean() >= 0.995
    assert charged / sum(start.optimal_steps for start in starts) - 1 <= largest_gap


@pytest.mark.parametrize(("name", "largest_gap"), [("fleet4", 0.075), ("fleet8", 0.105)])
def test_a_shipped_fleet_is_near_the_bound_and_never_collides(name, largest_gap):
    domain = reference_domain(name)
    episodes = evaluate(load_agent(name), domain, len(domain.starts), seed=0)
    assert (episodes.outcomes == Outcome.SOLVED).all()
    assert episodes.steps.sum() / sum(start.bound_steps for start in domain.starts) - 1 <= largest_gap


def test_the_shipped_pixels_policy_is_near_optimal():
    domain = load_domain("pixels3")
    agent, optimal = (
        evaluate(policy, domain, 2000, seed=0) for policy in (load_agent("pixels3"), OptimalAgent(domain))
    )
    assert (agent.outcomes == Outcome.SOLVED).mean() >= 0.99
    assert agent.charged_steps(domain).mean() <= 1.05 * optimal.steps.mean()


def test_the_shipped_searcher_is_quicker_than_the_same_network_without_memory():
    domain, agents = load_domain("search3"), [load_agent("search3"), load_agent(WITHOUT_MEMORY)]
    assert agents[0].architecture.model_copy(update={"memory": 0}) == agents[1].architecture
    remembering, forgetful = (evaluate(agent, domain, 2000, seed=0) for agent in agents)
    assert (remembering.outcomes == Outcome.SOLVED).mean() >= 0.95
    assert remembering.charged_steps(domain).mean() < forgetful.charged_steps(domain).mean()


def test_the_shipped_unlike_fleet_beats_bfs():
    domain = load_domain("mixed3")
    agent, bfs = (evaluate(policy, domain, 300, seed=0) for policy in (load_agent("mixed3"), BfsAgent(domain)))
    assert agent.charged_steps(domain).mean() <= 0.93 * bfs.steps.mean()


@pytest.mark.parametrize(
    "name", [name for name, domain in named_tasks().items() if domain.__module__.startswith("taxi_il.")]
)
def test_a_shipped_policy_is_small_and_says_how_it_was_made(name):
    run, experts = pretrained_runs()[name], experts_of(load_domain(name))
    assert sum(file.stat().st_size for file in run.iterdir()) < 1_000_000
    trainer = json.loads((run / "params.json").read_text())["trainer"]
    kind = next(kind for kind in (ImitationConfig, FinetuneConfig, PpoConfig) if kind.trainer == trainer)
    assert kind.read_params(run / "params.json")["task"] == name
    assert (kind is PpoConfig) == (not experts)
    teacher = ImitationConfig.read_params(run / "dagger-params.json")["expert"] if experts else None
    assert teacher in (experts or [None])
    if teacher == "optimal" or name in ("fleet4", "fleet8", "mixed3", "pixels3"):  # PPO gains nothing on these
        assert kind is ImitationConfig


@pytest.mark.parametrize("name", [name for name in pretrained_runs() if name.endswith("_teammate")])
def test_a_teammate_does_better_with_a_slow_partner_and_still_cooks_with_itself(name):
    kitchen, run = name.removesuffix("_teammate"), pretrained_runs()[name]
    assert sum(file.stat().st_size for file in run.iterdir()) < 1_000_000
    params = FinetuneConfig.read_params(run / "params.json")
    assert (params["partners"], str(params["init"])) == (("varied",), kitchen)
    domain, teammate, usual = load_domain(kitchen), load_agent(name), load_agent(kitchen)
    assert evaluate(teammate, domain, 32, 0).returns.mean() >= 0.8 * evaluate(usual, domain, 1, 0).returns.mean()
    if kitchen != "forced_coordination":  # where every soup needs both cooks, so nobody can make up for a slow one
        pool = Pool([Partner("slow", usual, hesitation=1.0, slip=0.5)], domain)
        after, before = (evaluate(seated(own, pool), domain, 64, 0).returns.mean() for own in (teammate, usual))
        assert after > before


def test_general_plays_a_new_map_with_another_number_of_passengers():
    env = single_taxi_v0.gym_env(domain_map=random_map(9, 9, seed=2026), num_passengers=4, initial_seed=0)
    assert min(eval_agent(env, load_agent("general", env=env), num_episodes=10)) > 300


def test_a_policy_that_never_had_a_tank_comes_with_a_warning():
    with pytest.warns(UserWarning, match="trained without max_fuel"):
        load_agent("general", env="fuel3")
