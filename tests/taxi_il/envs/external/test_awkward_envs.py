"""Environments with unusual names, sources of chance, lengths and numbers."""

import enum
import random
from contextlib import closing
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from pettingzoo import ParallelEnv

from agents import load_agent, train
from scripts import evaluate as evaluate_command
from scripts import watch
from taxi_il import InputError, eval_agent
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.external.domain import ExternalDomain
from taxi_il.envs.external import host_batch
from taxi_il.evaluation.episodes import evaluate
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.hardware import CPU
from tests.support.toy_envs import Counter, Relay, imitation, ppo

Colour = enum.Enum("Colour", "RED BLUE")
DRAWS = {"numpy": np.random.randn, "random": random.random, "torch": lambda: torch.rand(()).item()}


class Pair(ParallelEnv):
    """One step, which pays each agent 1 for repeating its place among `possible_agents`."""

    def __init__(self, make_names):
        self.possible_agents = make_names()

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.seats = {name: seat for seat, name in enumerate(self.agents)}
        return self.seats, {}

    def step(self, actions):
        self.agents, rewards = [], {name: float(actions[name] == seat) for name, seat in self.seats.items()}
        return self.seats, rewards, dict.fromkeys(actions, True), dict.fromkeys(actions, False), {}


class Noisy(gymnasium.Env):
    """Draws its start, and the reward of its last step."""

    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Discrete(2)

    def __init__(self, draw, on_reset=lambda seed: None, length=3, draws_start=True):
        self.draw, self.on_reset, self.length, self.draws_start = draw, on_reset, length, draws_start

    def reset(self, *, seed=None, options=None):
        self.on_reset(seed)
        self.time, self.obs = 0, np.float32([self.draw() if self.draws_start else 0])
        return self.obs, {}

    def step(self, action):
        self.time += 1
        return self.obs, self.draw() if self.time == self.length else 0, self.time == self.length, False, {}


def random_returns(make_env, episodes=1, batch_size=16):
    domain = ExternalDomain("toy", make_env)
    domain.traits = replace(domain.traits, evaluation_batch_size=batch_size)
    return evaluate(RandomPolicy(domain.codec), domain, episodes, seed=0).returns.tolist()


@pytest.mark.parametrize(
    "make_names",
    [
        lambda: [("team", 0), ("team", (1, 2))],
        lambda: list(np.arange(2)),
        lambda: list(Colour),
        lambda: [frozenset("ab"), (b"c", None)],
        lambda: [object(), object()],
    ],
)
def test_agents_may_have_any_hashable_names(tmp_path, make_names):
    make_env = partial(Pair, make_names)
    run = train(imitation(tmp_path, updates_per_iteration=10), make_env=make_env, expert=lambda seats: seats)
    assert read_metrics(run)[-1]["eval_return"] == 2
    train(imitation(tmp_path, updates_per_iteration=10, n_timesteps=36, resume=True), make_env=make_env, expert=dict)
    env = make_env()
    assert load_agent(run)(env.reset()[0]) == env.seats
    assert eval_agent(env, load_agent(run), 1) == eval_agent(env, load_agent(run, env), 1) == [2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make_env",
    [
        *(partial(Noisy, draw) for draw in DRAWS.values()),
        partial(Noisy, np.random.rand, np.random.seed),
        partial(Noisy, random.random, draws_start=False),
        partial(Noisy, np.random.rand, length=70, draws_start=False),
    ],
)
def test_one_seed_gives_one_run_whatever_the_global_generators_hold(make_env):
    def steps():
        with closing(ExternalDomain("toy", make_env).training_batch(2, CPU, seed=0)) as batch:
            batch.reset()
            return [batch.step(torch.zeros(2, 1, dtype=int)).reward.flatten().tolist() for _ in range(140)]

    first = steps()
    for draw in DRAWS.values():
        draw()
    assert steps() == first
    paid = [reward for rewards in first for reward in rewards if reward]
    assert len(set(paid)) == len(paid) >= 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_evaluation_plays_the_same_episodes_and_leaves_the_callers_generators_alone(draw):
    domain = ExternalDomain("toy", partial(Noisy, draw))

    def next_draws_after(action):
        for seed in (np.random.seed, random.seed, torch.manual_seed):
            seed(1)
        draw()
        action()
        return draw(), draw()

    play = partial(evaluate, RandomPolicy(domain.codec), domain, 3, 0)
    assert next_draws_after(play) == next_draws_after(lambda: None)
    returns = random_returns(domain.factory, 5)
    assert returns == random_returns(domain.factory, 5, batch_size=2)
    assert len(set(returns)) == 5


def test_an_environment_that_ignores_its_seed_is_named():
    with pytest.warns(UserWarning, match="toy starts differently from the same seed"):
        random_returns(partial(Noisy, np.random.default_rng().random))


@pytest.mark.filterwarnings("error")
def test_an_episode_runs_to_the_environments_own_limit():
    assert random_returns(partial(Counter, [1] * 15_000, truncates=True)) == [15_000]


def test_a_cut_is_reported_and_a_declared_limit_avoids_it(tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr(host_batch, "STEP_LIMIT", 20)
    assert random_returns(lambda: TimeLimit(Counter([1] * 99), 30)) == [30]
    assert random_returns(partial(Counter, [1] * 20)) == [20]
    assert not recwarn
    with pytest.warns(UserWarning, match="validation cuts episodes of .* after 20 steps"):
        run = train(ppo(tmp_path), make_env=partial(Counter, [1] * 99))
    assert read_metrics(run)[0]["eval_return"] == 20


def bounded(**keywords):
    env = Counter(**keywords)
    env.observation_space = spaces.Box(0, 9, (1,))
    return env


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make_env", "cause"),
    [
        (partial(Counter, (1, np.nan, 1)), "a reward is nan"),
        (partial(Counter, (1, 1, -np.inf)), "a reward is -inf"),
        (partial(Counter, offset=np.nan), "entry 0 of an observation is nan"),
        (partial(Counter, [1], truncates=True, stride=np.nan), "entry 0 of an observation is nan"),
        (partial(bounded, stride=np.inf), "entry 0 of an observation is inf"),
    ],
)
def test_a_number_that_is_not_finite_is_refused_wherever_it_is_played(tmp_path, monkeypatch, make_env, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(gymnasium.registry, "Bad-v0", gymnasium.envs.registration.EnvSpec("Bad-v0", make_env))
    message = f"{cause}; look for NaN in the environment's observations and rewards$"
    for play in (partial(train, ppo(tmp_path, env_id="Bad-v0")), partial(eval_agent, make_env(), lambda obs: 0)):
        with pytest.raises(InputError, match=message):
            play()
    for command in (evaluate_command, watch):
        with pytest.raises(SystemExit, match=message):
            command.main(["random", "--env-id", "Bad-v0"])


def test_what_no_policy_reads_may_be_nan():
    assert random_returns(partial(Counter, [1], stride=np.nan)) == [1]
    assert random_returns(partial(Relay, np.nan), 3) == random_returns(Relay, 3)


def test_an_infinity_that_the_space_allows_is_played_with_a_warning():
    with pytest.warns(UserWarning, match="an observation is infinite"):
        assert random_returns(partial(Counter, stride=np.inf)) == [3]
