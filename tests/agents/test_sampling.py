"""Policies that sample their actions, and clones of demonstrators who do."""

from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from scipy import stats

from agents import BCAgent, BfsAgent, ImitationConfig, compare, load_agent, train
from agents.algorithms.steadiness import is_unsteady
from scripts import evaluate as evaluate_command
from taxi_il import eval_agent, make_env, save_model
from taxi_il.core.sampling import EpisodeStreams
from taxi_il.demonstrations import Demonstrations
from taxi_il.domains.reference import DomainRef
from taxi_il.evaluation.comparison import NamedPolicy
from taxi_il.evaluation.episodes import evaluate
from taxi_il.reports.replay import Replay
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.locations import LAST, pretrained_runs
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import Interrupted
from taxi_il.utils.hardware import CPU
from tests.support.runs import TASK, after_iteration, assert_same_run, press_ctrl_c, tiny, write_task


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(comparison):
    return {row["name"]: row for row in comparison.as_json()["policies"]}


def test_streams_are_uniform_and_independent_between_worlds_and_steps():
    streams = EpisodeStreams(0).for_batch(4000)
    first, second = (streams.rand_like(torch.empty(4000, 2)).numpy() for _ in range(2))
    assert stats.kstest(first.ravel(), "uniform").pvalue > 0.01
    correlations = np.corrcoef([*first.T, *second.T, np.roll(first[:, 0], 1)])
    assert np.abs(correlations - np.eye(5)).max() < 0.06


def test_an_agent_draws_its_actions_with_the_networks_probabilities_from_its_seed():
    env = make_env("pickup3")
    agent, (obs, _) = BCAgent(env, features="flat", sample=True), env.reset(seed=0)
    chances = torch.tensor([0.4, 0.3, 0.2, 0.1, 1e-9])
    agent.model.actor[-1].weight.data.zero_()
    agent.model.actor[-1].bias.data.copy_(chances.log())
    path = save_model(agent.model, ".", "coin")

    def draws(count=50, **settings):
        loaded = load_agent(path, **settings)
        return [loaded(obs) for _ in range(count)]

    assert np.bincount(draws(2000), minlength=5) / 2000 == pytest.approx(chances, abs=0.04)
    assert draws() == draws() != draws(seed=1)
    assert set(draws(sample=False)) == {0}


def test_shipped_policies_are_greedy_except_the_teammates():
    assert all(load_agent(name).sample == name.endswith("_teammate") for name in pretrained_runs())


def test_the_table_says_how_each_policy_played_and_the_flags_override_it(capsys):
    save_model(load_agent("pickup3", sample=True).model, ".", "loose")
    for flag, played in {"--seed=0": (False, True), "--sample": (True, True), "--no-sample": (False, False)}.items():
        evaluate_command.main(["pickup3", "loose", "--episodes", "5", flag])
        lines = [line.split() for line in capsys.readouterr().out.splitlines()]
        assert [line[2] for line in lines if line[1:2] == ["symbolic"]] == [
            ["greedy", "sampled"][own] for own in played
        ]
    assert [row["sample"] for row in rows(compare(["pickup3", "loose"], episodes=5)).values()] == [None, False, True]


def test_a_sampled_episode_is_the_same_in_any_batch_and_in_a_replay():
    agent = load_agent("search3", sample=True)
    agent.model.temperature *= 5
    domain = agent.domain
    together = evaluate(agent, domain, 12, seed=5).steps.tolist()
    assert together != evaluate(agent.with_sampling(False), domain, 12, seed=5).steps.tolist()
    assert [Replay(NamedPolicy("", agent), domain, number, 5, CPU, "ansi").steps for number in range(12)] == together
    domain.traits = replace(domain.traits, evaluation_batch_size=5)
    assert evaluate(agent, domain, 12, seed=5).steps.tolist() == together


@pytest.mark.parametrize("sample", [False, True])
def test_an_agent_with_memory_scores_the_same_inside_a_function(sample):
    agent = load_agent("search3")
    found = rows(compare({"bare": agent, "wrapped": lambda obs: agent(obs)}, episodes=30, sample=sample))
    assert found["wrapped"]["mean_steps"] == found["bare"]["mean_steps"]
    assert found["wrapped"]["sample"] is sample

    def returns(wrap):
        env = make_env("search3")
        env.reset(seed=1)
        return eval_agent(env, wrap(load_agent("search3")), 8, sample=sample)

    assert returns(lambda own: lambda obs: own(obs)) == returns(lambda own: own)


def test_an_object_with_a_reset_method_plays_one_episode_at_a_time():
    class Counter:
        def reset(self):
            self.steps = 0

        def act(self, obs):
            self.steps += 1
            lengths.append(self.steps)
            return 0

    lengths = []
    compare(Counter().act, task=write_task(Path()), episodes=3)
    assert lengths == list(range(1, 13)) * 3


def test_a_trainers_flag_becomes_the_default_of_its_policy_and_of_what_is_fine_tuned_from_it():
    assert load_agent(train(tiny("dagger", task=write_task(Path()), out="clone", sample=True))).sample
    assert load_agent(train(tiny("ppo_finetune", init="clone", out="tuned"))).sample
    assert not load_agent(train(tiny("ppo_finetune", init="clone", out="greedy", sample=False))).sample


def test_real_valued_actions_are_sampled_within_their_bounds():
    env = gymnasium.make("Pendulum-v1")
    agent, (obs, _) = BCAgent(env, sample=True), env.reset(seed=0)
    actions = np.array([agent(obs) for _ in range(200)])
    assert actions.std() > 0.5
    assert all(action in env.action_space for action in actions)


def record(env, teacher, episodes, waits=0.0, wait=None):
    """Saves the episodes of a teacher that plays `wait` instead with the chance `waits`."""
    random, steps = np.random.default_rng(0), []
    for episode in range(episodes):
        (obs, _), done = env.reset(seed=episode), False
        while not done:
            action = wait if random.random() < waits else teacher(obs)
            steps.append([obs, action])
            obs, _, terminated, truncated, _ = env.step(action)
            steps[-1].append(done := terminated or truncated)
    np.savez(
        "games.npz", **dict(zip(("obs", "actions", "dones"), map(np.array, zip(*steps, strict=True)), strict=True))
    )
    return Path("games.npz")


def hesitant_taxi(waits, episodes=150):
    Path("wait.toml").write_text(TASK.replace("step_limit = 12", "step_limit = 60\nhas_standby_action = true"))
    env = make_env("wait.toml")
    return record(env, BfsAgent(env), episodes, waits, wait=env.action_space.n - 1)


def clone(data, **settings):
    small = {"num_envs": 4, "horizon": 8, "n_timesteps": 640, "eval_episodes": 4, "features": "flat", "width": 64}
    config = ImitationConfig(demonstrations=data, task="wait.toml", device="cpu", **small | settings)
    return train(config)


def test_a_clone_of_a_demonstrator_who_often_waits_samples_and_so_gets_there():
    run = clone(hesitant_taxi(waits=0.6), out="run")
    by_default, greedy = (rows(compare({"clone": run}, episodes=100, sample=own))["clone"] for own in (None, False))
    assert by_default["sample"] is True
    assert greedy["solved"]["value"] < 0.2 < 0.7 < by_default["solved"]["value"]
    assert not load_agent(clone(hesitant_taxi(waits=0), out="steady", n_timesteps=32)).sample
    assert not load_agent(clone(hesitant_taxi(waits=0.6), out="told", n_timesteps=32, sample=False)).sample


@pytest.mark.parametrize(("waits", "expected"), [(0, False), (0.4, True)])
def test_unsteadiness_shows_where_no_observation_comes_twice(waits, expected):
    def teacher(obs):
        return int(obs[2] + obs[3] > 0)

    data = record(gymnasium.make("CartPole-v1"), teacher, 40 if waits else 5, waits, wait=0)
    domain = DomainRef(env_id="CartPole-v1").resolve()
    assert is_unsteady(Demonstrations.open(data).steps_for(domain), domain.codec.action_space) is expected


def test_held_out_episodes_choose_the_checkpoint_and_a_resume_holds_out_the_same():
    data = hesitant_taxi(waits=0.5, episodes=40)
    run = clone(data, out="run")
    _, *logged = read_metrics(run)
    best = min(logged, key=lambda row: row["held_out_loss"])
    assert load_checkpoint(run / LAST)["progress"]["best_steps"] == best["steps"] < logged[-1]["steps"]
    assert logged[-1]["loss"] < best["loss"]
    with after_iteration(5, press_ctrl_c), pytest.raises(Interrupted):
        clone(data, out="broken")
    assert_same_run(clone(data, out="broken", resume=True), run)


@pytest.mark.parametrize("memory", [0, 4])
def test_episodes_are_held_out_whole(memory):
    """Each episode has a label of its own, which a clone can know only if it has learned from a step of it."""

    class Numbered(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Box(0, 1, (10,)), gymnasium.spaces.Discrete(10)

        def reset(self, *, seed=None, options=None):
            return np.zeros(10, np.float32), {}

        def step(self, action):
            return np.zeros(10, np.float32), 0.0, True, False, {}

    numbers = np.arange(10).repeat(7)
    np.savez("games.npz", obs=np.eye(10)[numbers], actions=numbers, episode_lengths=[7] * 10)
    small = {"num_envs": 4, "horizon": 8, "n_timesteps": 128, "eval_episodes": 1, "learning_rate": 0.01}
    config = ImitationConfig(demonstrations="games.npz", memory=memory, out="run", **small)
    last = read_metrics(train(config, make_env=Numbered))[-1]
    assert last["expert_labels"] == 63
    assert last["loss"] < 0.1 < np.log(10) < last["held_out_loss"]
    everything = read_metrics(train(config.changed(holdout=0, overwrite=True), make_env=Numbered))[-1]
    assert (everything["expert_labels"], "held_out_loss" in everything) == (70, False)
