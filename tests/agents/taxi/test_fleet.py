"""The fleet network and its shield."""

import pytest
import torch
from torch import nn

from agents import BCAgent, BfsAgent, ImitationConfig, PpoConfig, load_agent, train
from agents.agent import Agent
from agents.experiment.planning import plan_experiments
from agents.networks.actor_critic import Architecture
from agents.taxi import fleet
from agents.training import build_learner
from scripts import record
from taxi_il import InputError, eval_agent, multi_taxi_v0
from taxi_il.domains.registry import load_domain
from taxi_il.domains.taxi.features.fleet import MAX_CANDIDATES, PASSENGER
from taxi_il.domains.taxi.features.routes import DISTANCE, FIRST_ACTION, IS_OPEN
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS
from taxi_il.evaluation.episodes import evaluate
from taxi_il.training.cluster import Cluster
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.hardware import CPU
from tests.support.reference import domain_with
from tests.support.watched import write_task

FLEET = {"num_taxis": 2, "can_collide": True, "can_see_other_taxi_info": True, "has_standby_action": True}
SMALL = {"num_envs": 16, "horizon": 8, "n_timesteps": 256, "batch_size": 32, "eval_episodes": 4, "device": "cpu"}


def scrambled_agent(domain, shield_horizon=0):
    torch.manual_seed(0)
    agent = Agent(domain, Architecture(features="fleet", width=12, shield_horizon=shield_horizon), CPU)
    nn.init.normal_(agent.model.actor.score.weight)
    return agent


@pytest.mark.parametrize("changes", [{}, {"has_standby_action": False}, {"has_engine_control": True}])
@pytest.mark.parametrize("shield_horizon", [0, 40])
def test_no_choices_can_make_shielded_taxis_crash(changes, shield_horizon):
    domain = domain_with(**NAMED_TASKS["fleet4"] | {"domain_map": "SMALL_MAP", "step_limit": 30} | changes)
    agent, batch, overruled = scrambled_agent(domain, shield_horizon), domain.training_batch(100, CPU, seed=0), 0
    obs = batch.reset()
    for _ in range(60):
        features = agent.preprocess(obs)
        choices = (torch.rand(features.shape[:3]) + features[..., IS_OPEN]).argmax(-1)
        actions = agent.shield.actions(obs, features, choices)
        rows = features.take_along_dim(choices[..., None, None], 2)[:, :, 0]
        overruled += (rows[..., IS_OPEN] > rows.gather(-1, FIRST_ACTION + actions[..., None])[..., 0]).sum()
        assert batch.step(actions).alive.all()
    assert overruled > 100


def test_a_shield_that_plays_ahead_loses_fewer_steps_to_traffic():
    agent = load_agent("fleet4")
    plain = Agent(agent.domain, agent.architecture.model_copy(update={"shield_horizon": 0}), CPU)
    plain.model.load_state_dict(agent.model.state_dict())
    ahead, by_number = (evaluate(own, agent.domain, 300, seed=0).steps.mean() for own in (agent, plain))
    assert ahead < by_number - 0.3


def test_ppo_learns_from_the_choices_that_led_to_what_was_played(tmp_path):
    (experiment,) = plan_experiments(PpoConfig(task="fleet4", out=tmp_path, **SMALL))
    learner = build_learner(experiment, CPU, Cluster())
    rollout, agent, twin = learner.rollout, learner.agent, experiment.domain.training_batch(16, CPU, seed=9)
    twin.load_state_dict(learner.env.state_dict())
    learner.collect()
    with torch.no_grad():
        log_probs = agent.model.distribution(rollout.features[:-1]).log_prob(rollout.actions)
    torch.testing.assert_close(log_probs, rollout.log_probs, atol=1e-4, rtol=0)
    for time, choices in enumerate(rollout.actions):
        step = twin.step(agent.shield.actions(rollout.obs[time], rollout.features[time], choices))
        assert torch.equal(step.obs, rollout.obs[time + 1])


@torch.no_grad()
def test_worlds_are_read_alike_in_groups_and_alone_and_taxis_in_any_order(monkeypatch):
    domain = load_domain("mixed3")
    agent, batch = scrambled_agent(domain), domain.training_batch(40, CPU, seed=0)
    obs = batch.reset()
    for _ in range(25):
        obs = batch.step(agent.act(obs)).obs
    features, model, order = agent.preprocess(obs), agent.model, [2, 0, 1]
    monkeypatch.setattr(fleet, "_GROUP_TOKENS", 50)
    for read in (model.actor, model.value):
        together = read(features)
        torch.testing.assert_close(torch.cat([read(world[None]) for world in features]), together, atol=1e-3, rtol=1e-4)
        torch.testing.assert_close(read(features[:, order]), together[:, order], atol=1e-3, rtol=1e-4)


@torch.no_grad()
def test_a_taxis_choice_depends_on_what_the_others_can_do():
    domain = load_domain("fleet4")
    agent = scrambled_agent(domain)
    features = agent.preprocess(domain.training_batch(1, CPU, seed=0).reset())
    before = agent.model.actor(features)[0, 0]
    features[0, 1:, :, DISTANCE] += 5
    assert (agent.model.actor(features)[0, 0] - before).abs().max() > 1e-3


def test_a_taxi_weighs_its_nearest_passengers_however_many_there_are():
    domain = domain_with(**FLEET, num_passengers=16, pickup_only=True)
    obs = domain.training_batch(5, CPU, seed=0).reset()
    nearest, everyone = (domain.features[features].preprocessor(domain, CPU)(obs) for features in ("fleet", "routes"))
    distances = everyone[:, :, :16, DISTANCE]
    assert torch.equal(nearest[..., DISTANCE], distances.sort().values[..., :MAX_CANDIDATES])
    assert torch.equal(nearest[..., DISTANCE], distances.gather(-1, nearest[..., PASSENGER].long() - 1))


def test_dagger_takes_a_new_fleet_past_bfs(tmp_path):
    task = write_task(tmp_path / "mine.toml", **FLEET, domain_map="DEFAULT_MAP", num_passengers=4, step_limit=60)
    run = train(ImitationConfig(task=task, dagger=True, n_timesteps=20_000, eval_episodes=200, out=tmp_path / "run"))
    assert {"features": "fleet", "expert": "planner"}.items() <= ImitationConfig.read_params(
        run / "params.json"
    ).items()
    domain = load_domain(task)
    clone, bfs = (evaluate(policy, domain, 500, seed=0) for policy in (load_agent(run), BfsAgent(domain)))
    assert (clone.outcomes != Outcome.COLLISION).all()
    assert clone.charged_steps(domain).mean() < 0.97 * bfs.steps.mean() < read_metrics(run)[0]["eval_steps"]


@pytest.mark.parametrize("teacher", ["bfs", "a callable", "demonstrations"])
def test_teachers_that_give_only_actions_teach_it_too(teacher, tmp_path):
    settings, expert = {"task": "fleet2", "expert": "bfs", "out": tmp_path / "run"}, None
    if teacher == "a callable":
        bfs = BfsAgent("fleet2")
        expert = lambda obs: bfs(obs)  # noqa: E731
    elif teacher == "demonstrations":
        pytest.importorskip("minari", reason="needs the minari extra")
        record.main(["--task", "fleet2", "--episodes", "20", "--out", str(tmp_path / "demos"), "--device", "cpu"])
        settings["demonstrations"] = tmp_path / "demos"
    rows = read_metrics(train(ImitationConfig(**settings | SMALL), expert=expert))
    assert 0 < rows[2]["loss"] < rows[1]["loss"]


def test_other_features_are_the_default_where_the_fleet_network_cannot_serve(tmp_path):
    with pytest.warns(UserWarning, match="cannot see whom to avoid"):
        blind = write_task(tmp_path / "blind.toml", **FLEET | {"can_see_other_taxi_info": False})
        (experiment,) = plan_experiments(ImitationConfig(task=blind, out=tmp_path))
        assert (experiment.config.features, experiment.config.expert) == ("routes", "bfs")
    with pytest.warns(UserWarning, match="lacks can_see_other_taxi_info"):
        (domain := domain_with(num_taxis=2)).features["fleet"].preprocessor(domain, CPU)
    (experiment,) = plan_experiments(ImitationConfig(task="fleet2", out=tmp_path), own_parts=("network",))
    assert experiment.config.features == "routes"
    with pytest.raises(InputError, match=r"train them with train\(\)"):
        BCAgent("fleet2", features="fleet")


def test_a_shipped_fleet_plays_another_fleet_in_an_environment():
    env = multi_taxi_v0.parallel_env(
        **FLEET | {"num_taxis": 3, "num_passengers": 5, "step_limit": 60, "initial_seed": 0}
    )
    assert min(eval_agent(env, load_agent("fleet4", env=env), num_episodes=5)) > 350


def test_playing_another_map_without_saying_so_is_refused():
    env = multi_taxi_v0.parallel_env(**NAMED_TASKS["fleet4"] | {"domain_map": "SMALL_MAP", "step_limit": 2})
    with pytest.raises(InputError, match=r"differs in its map; load it with load_agent\(run, env=env\)"):
        eval_agent(env, load_agent("fleet4"), num_episodes=1)
