import threading
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward
from pettingzoo import ParallelEnv

from agents import BCAgent, BfsAgent, load_agent, train
from taxi_il import InputError, eval_agent, map_preprocess, multi_taxi_v0, save_model, single_taxi_v0
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.external.domain import ExternalDomain
from taxi_il.domains.registry import domain_of
from taxi_il.evaluation.episodes import evaluate
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.hardware import CPU
from tests.support.toy_envs import COUNTER_ID, RELAY_ID, Counter, Linear, Masked, Quiz, Relay, imitation, ppo

BOX, CHOICE = spaces.Box(-1, 1, (2,)), spaces.Discrete(3, start=-1)
SPACES = [
    CHOICE,
    spaces.Box(0, 255, (2, 2, 3), np.uint8),
    spaces.Box(-1, 1, ()),
    spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[1, 1], [0, -2]]),
    spaces.MultiBinary(3),
    spaces.Tuple([BOX, CHOICE]),
    spaces.Dict({"b": spaces.Dict({"y": CHOICE, "x": spaces.Tuple([BOX])}), "a": BOX}),
]


@pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)
def test_an_observation_space_trains_and_reaches_a_function_unchanged(tmp_path, space):
    env, seen = Quiz(space), []
    assert eval_agent(env, load_agent(train(ppo(tmp_path), make_env=partial(Quiz, space))), 1) == [0]
    env.shown.clear()
    eval_agent(env, lambda obs: seen.append(obs) or 0, 1)
    for got, shown in zip(seen, env.shown[:3], strict=True):
        assert data_equivalence(got, shown)


def test_the_order_of_a_dicts_keys_does_not_matter(tmp_path):
    forward, backward = (Quiz(spaces.Dict([(key, BOX) for key in keys])) for keys in ("ab", "ba"))
    assert list(backward.observation_space) == ["b", "a"]
    obs = {"b": np.array([3, 4]), "a": np.array([1, 2])}
    assert map_preprocess(forward, obs).tolist() == map_preprocess(backward, obs).tolist() == [1, 2, 3, 4]
    agent = BCAgent(forward)
    assert load_agent(save_model(agent.model, tmp_path, "forward"), env=backward)(obs) == agent(obs)


@pytest.mark.parametrize(
    ("make_env", "message"),
    [
        (partial(Quiz, spaces.Text(5)), "observation space Text"),
        (partial(Quiz, spaces.Dict({"a": spaces.Sequence(CHOICE)})), "observation space Sequence"),
        (partial(Quiz, actions=spaces.Tuple([CHOICE, spaces.Text(5)])), "action space Text"),
        (partial(Quiz, actions=spaces.MultiDiscrete([10**12, 2])), "the limit is 1 to 1,000,000"),
        (partial(lambda env: env, Quiz()), "the same environment twice"),
    ],
)
def test_what_cannot_be_trained_on_is_named_before_anything_is_written(tmp_path, make_env, message):
    with pytest.raises(InputError, match=message):
        train(ppo(tmp_path / "run"), make_env=make_env)
    assert not (tmp_path / "run").exists()


def test_agents_must_share_their_spaces_and_act_in_parallel():
    env = Relay()
    env.action_space = lambda agent: spaces.Discrete(len(agent))
    with pytest.raises(InputError, match="needs shared spaces"):
        domain_of(env)
    with pytest.raises(InputError, match="not a dict of actions"):
        eval_agent(multi_taxi_v0.env(num_taxis=2), lambda obs: 0)


@pytest.mark.parametrize("obs", [[1, 2, 3], {"a": 1}, "left"])
def test_an_observation_from_another_space_is_refused(obs):
    with pytest.raises(InputError, match="the observation"):
        BCAgent(Quiz())(obs)


@pytest.mark.filterwarnings("ignore:.*share an object")
def test_an_id_may_name_its_module(tmp_path):
    agent = load_agent(train(ppo(tmp_path, env_id=COUNTER_ID)))
    assert evaluate(agent, agent.domain, 2, seed=0).returns.tolist() == [3, 3]


@pytest.mark.parametrize("env_id", ["Nothing-v0", "no_such_module:Env-v0", "json:parallel_env"])
def test_an_unknown_id_is_named(env_id):
    with pytest.raises(InputError, match=f"cannot make the environment '{env_id}'"):
        ExternalDomain.from_id(env_id)


@pytest.mark.parametrize("channel", ["obs", "info", "method"])
def test_every_inference_path_applies_the_mask(tmp_path, channel):
    """The top logit is that of an illegal action, on which the environment would fail."""
    make_env, network = partial(Masked, channel), partial(Linear, 7 if channel == "obs" else 4, (20.0, 0.0, 0.0))
    agent = load_agent(train(ppo(tmp_path / "ppo"), make_env=make_env, network=network()), network=network())
    dagger = imitation(tmp_path / "dagger", dagger=True, beta_decay=0.0)
    train(dagger, make_env=make_env, network=network(), expert=agent)
    env = make_env()
    for policy in (agent, RandomPolicy(agent.codec), BCAgent(env, network=network())):
        assert eval_agent(env, policy, 3) == [3] * 3
        obs, info = env.reset()
        assert policy(obs, {"action_mask": env.action_masks()} if channel == "method" else info) == env.legal
    if channel != "obs":
        with pytest.raises(InputError, match="masks actions"):
            agent(obs)
        with pytest.raises(InputError, match="should hold 3 flags"):
            agent(obs, {"action_mask": [1, 1]})


def test_pettingzoo_masks_apply_to_each_agent(tmp_path):
    run = train(ppo(tmp_path), make_env=partial(Relay, masked=True))
    assert {row[name] for row in read_metrics(run)[1:] for name in ("train_return", "eval_return") if name in row} == {
        6
    }


def test_the_random_policy_keeps_to_each_taxis_own_actions():
    env = multi_taxi_v0.parallel_env(num_taxis=2, has_engine_control=[True, False])
    policy = RandomPolicy(domain_of(env).codec)
    actions = policy.act(torch.zeros(200, 2, policy.codec.observation_size))
    assert (actions.amax(0) + 1).tolist() == [env.action_space(agent).n for agent in env.agents]


def test_workers_give_the_same_steps_as_this_process():
    def steps(workers):
        with closing(
            ExternalDomain.from_id(RELAY_ID).configured(workers=workers).training_batch(3, CPU, seed=1)
        ) as batch:
            seen = [batch.reset().clone()]
            for time in range(9):
                if time == 6:
                    batch.load_state_dict(batch.state_dict())
                seen += [tensor.clone() for tensor in batch.step((torch.arange(6).view(3, 2) // 3 + time) % 2)]
            return seen

    torch.testing.assert_close(steps(workers=2), steps(workers=0), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("use", [BCAgent, lambda env: map_preprocess(env, np.zeros(4))])
def test_a_users_environment_keeps_its_episode_and_its_stream(use):
    def play(use):
        env = gymnasium.make("CartPole-v1")
        env.reset(seed=0)
        use(env)
        return env.step(0)[0].tolist(), env.reset()[0].tolist()

    assert play(use) == play(lambda env: None)


@pytest.mark.parametrize("make_env", [partial(gymnasium.make, "CartPole-v1"), partial(single_taxi_v0.gym_env)])
def test_eval_agent_plays_the_episodes_that_a_plain_loop_would(make_env):
    env, twin = make_env(), make_env()
    for each in (env, twin):
        each.reset(seed=3)
    seen = []
    returns = eval_agent(env, lambda obs: seen.append(obs.tolist()) or 1, num_episodes=2, step_limit=2)
    assert seen == [obs.tolist() for _ in range(2) for obs in (twin.reset()[0], twin.step(1)[0])]
    assert list(map(abs, returns)) == [2, 2]


def test_eval_agent_speaks_dicts_to_a_function_on_a_parallel_environment_with_one_taxi():
    env = multi_taxi_v0.parallel_env(num_passengers=2, pickup_only=True)
    expert = BfsAgent(env)
    env.seed(1)
    returns = eval_agent(env, expert, 3)
    env.seed(1)
    assert eval_agent(env, lambda obs: {"taxi_0": expert(obs["taxi_0"])}, 3) == returns
    assert min(returns) > 150


def test_an_environment_of_both_kinds_speaks_gymnasium():
    class Both(Counter, ParallelEnv):
        """As multi-taxi's `gym_env` is."""

    assert eval_agent(Both(), lambda obs: 0, 1) == [3]


def test_an_environment_that_cannot_be_copied_is_reset_with_a_warning():
    env = Masked("info")
    env.lock = threading.Lock()
    with pytest.warns(UserWarning, match="cannot be copied"):
        assert domain_of(env).codec.masked


def test_a_taxi_environments_wrappers_are_kept(tmp_path):
    def make_env():
        return TransformReward(single_taxi_v0.gym_env(step_limit=3), lambda reward: 7.0)

    last = read_metrics(train(ppo(tmp_path), make_env=make_env))[-1]
    assert last["train_return"] == last["eval_return"] == 21


def test_a_time_limit_becomes_the_tasks_own_and_other_wrappers_do_not_hide_it_from_a_taxi_policy(tmp_path):
    env = RecordEpisodeStatistics(TimeLimit(single_taxi_v0.gym_env(step_limit=9), 4))
    assert domain_of(env).task.options.step_limit == 4
    path = save_model(BCAgent(env, "flat").model, tmp_path, "taxi")
    rewarded = TransformReward(env, lambda reward: 7.0)
    assert eval_agent(rewarded, load_agent(path, env=rewarded), 1) == [28]
    with pytest.raises(InputError, match="differs in its kind of environment"):
        load_agent(path, env=Counter())
