"""The path-finding network behind its shield."""

import pytest
import torch

from agents import FinetuneConfig, ImitationConfig, load_agent, train
from agents.agent import Agent
from agents.mapf.shield import Shield
from agents.networks.actor_critic import Architecture
from experts.registry import make_expert
from taxi_il.domains.mapf.features import LocalFeatures
from taxi_il.domains.mapf.rules import AGE, COL, DOWN, LEFT, RIGHT, ROW, UP, WAIT
from taxi_il.domains.mapf.traffic import CLAIMS, FAVOURITES, NO_FAVOURITE
from taxi_il.evaluation.episodes import evaluate
from taxi_il.utils.hardware import CPU
from tests.support.robots import arranged, crowd

AHEAD, BACK, TO_THE_LEFT, TO_THE_RIGHT = range(4)
RING = [".....", ".###.", "....."]


def actions_for(domain, obs, claims, favourites=NO_FAVOURITE):
    preprocess = LocalFeatures(domain, CPU)
    choices = FAVOURITES * torch.as_tensor(claims) + torch.as_tensor(favourites)
    return Shield(Architecture(features="local"), domain, preprocess, CPU).actions(
        obs, preprocess(obs), choices.view(obs.shape[:2])
    )


def head_on():
    return arranged(RING, [[0, 1], [0, 2]], [[0, 4], [0, 0]], guidance=False)


def test_the_higher_claim_has_the_right_of_way():
    domain, obs = head_on()
    assert actions_for(domain, obs, [4, 3]).tolist() == [[RIGHT, RIGHT]]
    assert actions_for(domain, obs, [3, 4]).tolist() == [[LEFT, LEFT]]


def test_no_claim_holds_up_a_robot_that_is_overdue():
    domain, obs = head_on()
    obs[0, 0, AGE] = 48
    assert actions_for(domain, obs, [0, CLAIMS - 1]).tolist() == [[RIGHT, RIGHT]]


@pytest.mark.parametrize(("favourite", "action"), [(TO_THE_LEFT, DOWN), (TO_THE_RIGHT, UP)])
def test_a_pushed_robot_steps_to_its_favourite_side(favourite, action):
    domain, obs = arranged(["....."] * 3, [[1, 1], [1, 2]], [[1, 4], [1, 0]], guidance=False)
    assert actions_for(domain, obs, [6, 0], [NO_FAVOURITE, favourite]).tolist() == [[RIGHT, action]]


def test_a_favourite_cannot_send_a_free_robot_the_wrong_way():
    domain, obs = arranged(RING, [[0, 1]], [[0, 4]], guidance=False)
    assert actions_for(domain, obs, [3], [BACK]).tolist() == [[RIGHT]]


@pytest.mark.parametrize("on_target", ["restart", "nothing"])
def test_whatever_the_choices_no_move_is_refused(on_target):
    domain, chance = crowd(num_agents=50, on_target=on_target), torch.Generator().manual_seed(0)
    batch = domain.evaluation_batch(range(8), CPU, seed=0)
    obs = batch.reset()
    for _ in range(15):
        claims, favourites = (torch.randint(count, (8, 50), generator=chance) for count in (CLAIMS, FAVOURITES))
        actions, before = actions_for(domain, obs, claims, favourites), obs[..., [ROW, COL]]
        obs = batch.step(actions).obs
        assert torch.equal((obs[..., [ROW, COL]] != before).any(-1), actions != WAIT)


def test_the_untrained_network_plays_as_pibt():
    domain = crowd(step_limit=120)
    policies = Agent(domain, Architecture(features="local"), CPU), make_expert(domain, "pibt", CPU)
    untrained, pibt = (evaluate(policy, domain, 4, seed=0).returns.tolist() for policy in policies)
    assert untrained == pibt


@pytest.mark.parametrize("expert", ["planner", "pibt"])
def test_a_network_is_cloned_and_fine_tuned_and_plays_another_map_and_fleet(expert, tmp_path):
    (task := tmp_path / "few.toml").write_text('domain = "mapf"\ngenerator = "mazes"\nsize = 9\nnum_agents = 12\n')
    budget = {"n_timesteps": 256, "num_envs": 4, "horizon": 16, "batch_size": 256, "eval_episodes": 2}
    clone = train(ImitationConfig(task=str(task), dagger=True, expert=expert, out=tmp_path / "clone", **budget))
    run = train(FinetuneConfig(init=clone, out=tmp_path / "tuned", **budget))
    other = crowd("warehouse", size=20, num_agents=30, step_limit=60)
    agent = load_agent(run / "last.safetensors", env=other)
    assert agent.model.actor.head.weight.any()
    assert evaluate(agent, other, 2, seed=0).own_metrics["throughput"].min() > 0.5


@pytest.mark.parametrize(("age", "action"), [(90, LEFT), (100, LEFT), (170, RIGHT)])
def test_a_robot_that_leaves_a_dead_end_goes_first_until_another_starves(age, action):
    domain, obs = arranged(["..####", "......"], [[1, 1], [1, 2]], [[1, 5], [0, 0]], guidance=False)
    obs[0, 0, AGE] = age
    assert actions_for(domain, obs, [6, 0])[0, 1] == action
