import math
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from agents import BCAgent, BfsAgent, ImitationConfig, load_agent, train
from agents.algorithms.dagger import ImitationLearner
from agents.experiment.planning import plan_experiments
from taxi_il import InputError, eval_agent, map_preprocess, multi_taxi_v0, save_model, single_taxi_v0
from taxi_il.training.cluster import Cluster
from taxi_il.training.run_folder import read_metrics
from tests.support.toy_envs import Counter, Linear, Quiz, Relay, imitation, iterate, learner_for

PICKUP = partial(single_taxi_v0.gym_env, num_passengers=3, pickup_only=True, step_limit=20)
LEARNS = {"n_timesteps": 120, "horizon": 30, "batch_size": 32, "updates_per_iteration": 40, "learning_rate": 0.03}


def stored(learner):
    return learner.buffer.state_dict()["columns"].values()


def repeat_cues(obs):
    return {agent: cue for agent, (cue, _) in obs.items()}


@pytest.mark.parametrize("dagger", [False, True])
def test_the_buffer_grows_by_what_was_collected_and_labels_match_their_states(tmp_path, dagger):
    learner = learner_for(imitation(tmp_path, dagger=dagger), Counter, expert=lambda obs: obs[0] == 1)
    assert [learner.iterate(iteration, 3)["labels"] for iteration in range(3)] == [12, 24, 36]
    features, labels = stored(learner)
    assert features.flatten().tolist() == [0, 0, 1, 1, 2, 2] * 6
    assert labels.tolist() == [0, 0, 1, 1, 0, 0] * 6


@pytest.mark.parametrize(("dagger", "betas"), [(False, [1, 1, 1, 1]), (True, [1, 0.5, 0, 0])])
def test_under_dagger_the_learner_takes_the_wheel_while_the_expert_labels(tmp_path, dagger, betas):
    stubborn = Linear(logits=(50.0, 0.0))
    learner = learner_for(imitation(tmp_path, dagger=dagger, horizon=100), Counter, stubborn, lambda obs: 1)
    for iteration, beta in enumerate(betas):
        assert learner.iterate(iteration, 4)["beta"] == beta
        assert learner.rollout.actions.float().mean().item() == pytest.approx(beta, abs=0.12 if beta == 0.5 else 0)
    assert list(stored(learner))[1].all()


def test_dead_agents_are_not_labelled(tmp_path):
    config = imitation(tmp_path, horizon=4, dagger=True, normalize_observations=True)
    learner = learner_for(config, partial(Relay, math.nan), expert=repeat_cues)
    assert math.isfinite(iterate(learner, 2)["loss"])
    assert len(learner.buffer) == learner.model.moments.count == 2 * 2 * (2 + 4)


@pytest.mark.parametrize("dagger", [False, True])
@pytest.mark.parametrize(
    ("make_env", "expert"),
    [
        (partial(Quiz, spaces.Discrete(3, start=5), spaces.Discrete(3, start=-1)), lambda obs: obs - 6),
        (partial(Quiz, spaces.Discrete(2), spaces.Box(-1, 1, (2,))), lambda obs: [obs - 0.5, 0.25]),
    ],
)
def test_a_function_is_cloned(tmp_path, make_env, expert, dagger):
    agent = load_agent(
        train(imitation(tmp_path, dagger=dagger, anneal_learning_rate=True, **LEARNS), make_env=make_env, expert=expert)
    )
    space = make_env().observation_space
    for obs in range(space.start, space.start + space.n):
        assert agent(obs) == pytest.approx(expert(obs), abs=0.1)


def test_a_function_of_observation_dicts_is_cloned(tmp_path):
    run = train(imitation(tmp_path, dagger=True, **LEARNS), make_env=Relay, expert=repeat_cues)
    assert eval_agent(Relay(), load_agent(run), 5) == [6] * 5


@pytest.mark.parametrize("num_taxis", [1, 2])
def test_a_function_teaches_a_taxi_task(tmp_path, num_taxis):
    env = multi_taxi_v0.parallel_env(num_taxis=num_taxis, num_passengers=2, step_limit=20)
    bfs = BfsAgent(env)
    config = imitation(tmp_path, features="flat", dagger=True)
    learner = learner_for(config, lambda: env, expert=lambda obs: bfs(obs))
    learner.iterate(0, 1)
    assert torch.equal(list(stored(learner))[1], bfs.act(learner.rollout.obs[:-1].flatten(0, 1)).flatten())


def test_the_bfs_expert_teaches_a_wrapped_taxi_environment(tmp_path):
    def make_env():
        return gymnasium.wrappers.TransformReward(PICKUP(), lambda reward: reward / 100)

    run = train(imitation(tmp_path, horizon=20, n_timesteps=40), make_env=make_env, expert=BfsAgent(make_env()))
    assert 1 < read_metrics(run)[-1]["train_return"] < 3
    assert max(eval_agent(make_env(), load_agent(run, env=make_env()), 2)) < 3


@pytest.mark.parametrize("features", ["grid", "flat"])
def test_the_loss_falls_on_plain_taxi_features(tmp_path, features):
    learner = learner_for(imitation(tmp_path, features=features, updates_per_iteration=40), PICKUP)
    first = learner.iterate(0, 1)["loss"]
    assert learner.cloning.train_on(learner.buffer, 40) < 0.75 * first


@pytest.mark.parametrize(
    ("make_env", "answer", "message"),
    [
        (Quiz, 2, "returned 2, not one of the environment's 2 actions"),
        (Quiz, 0.7, "returned 0.7"),
        (Quiz, None, "returned None"),
        (partial(Quiz, actions=spaces.Box(-1, 1, (2,))), 0.5, "an action of 2 numbers"),
        (Relay, 1, "a dict of actions keyed by early, late"),
    ],
)
def test_an_expert_that_returns_no_action_is_refused(tmp_path, make_env, answer, message):
    with pytest.raises(InputError, match=message):
        train(imitation(tmp_path), make_env=make_env, expert=lambda obs: answer)


def test_tensors_follow_the_chosen_device_and_not_the_default_one(tmp_path):
    config = imitation(tmp_path, features="flat", dagger=True)
    built, expert = learner_for(config, PICKUP), BfsAgent(PICKUP())
    with torch.device("meta"):
        metrics = iterate(ImitationLearner(built.agent, built.env, expert, config, Cluster()), 2)
    assert metrics["labels"] == 24
    assert math.isfinite(metrics["loss"])


@pytest.mark.parametrize("features", [None, "grid", "routes", "flat"])
def test_a_bc_agent_learns_a_trip_and_load_agent_opens_its_model(tmp_path, features):
    torch.manual_seed(0)
    env = PICKUP()
    agent, expert, trip = BCAgent(env, features), BfsAgent(env), [env.reset(seed=0)[0]]
    for _ in range(5):
        trip.append(env.step(expert(trip[-1]))[0])
    batch, labels = [map_preprocess(env, obs, features) for obs in trip], [expert(obs) for obs in trip]
    losses = [agent.learner_step(batch, labels) for _ in range(10)]
    assert losses[-1] < losses[0]
    loaded = load_agent(save_model(agent.model, tmp_path, "mine"))
    assert [loaded(obs) for obs in trip] == [agent(obs) for obs in trip]


@pytest.mark.parametrize(
    ("actions", "labels"),
    [
        (spaces.Discrete(2), [True, False]),
        (spaces.Discrete(2, start=3), [4, 3]),
        (spaces.Box(-1, 1, (1,)), [0.5, -0.5]),
    ],
)
def test_a_bc_agent_learns_outside_the_taxi_world(tmp_path, actions, labels):
    torch.manual_seed(0)
    env = Quiz(spaces.Discrete(2), actions)
    agent = BCAgent(env)
    for _ in range(80):
        agent.learner_step([map_preprocess(env, obs) for obs in (0, 1)], labels)
    loaded = load_agent(save_model(agent.model, tmp_path, "mine"))
    np.testing.assert_allclose(np.ravel([loaded(0), loaded(1)]), labels, atol=0.1)


@pytest.mark.parametrize(
    ("batch", "labels", "message"),
    [
        (np.zeros((2, 3)), [0, 1], "map_preprocess"),
        (np.zeros((0, 2)), [], "batch_obs should be shaped"),
        (np.zeros((2, 2)), [0], "has 2 observations"),
        (np.zeros((2, 2)), [0, 2], "outside the environment's 2"),
        (np.zeros((2, 2)), [0, 0.5], "outside the environment's 2"),
        (np.zeros((2, 2)), np.zeros((2, 2), bool), "flags no action"),
    ],
)
def test_learner_step_refuses_a_bad_batch(batch, labels, message):
    with pytest.raises(InputError, match=message):
        BCAgent(Quiz()).learner_step(batch, labels)


def test_cloning_leaves_the_frozen_parts_as_they_are(tmp_path):
    sizes = {"num_envs": 8, "horizon": 4, "batch_size": 8, "updates_per_iteration": 4, "out": tmp_path}
    learner = learner_for(ImitationConfig(dagger=True, device="cpu", **sizes))
    before = {name: weights.clone() for name, weights in learner.model.actor.state_dict().items()}
    learner.iterate(0, 1)
    moved = {
        name.split(".")[1] for name, now in learner.model.actor.state_dict().items() if not now.equal(before[name])
    }
    assert moved == {"way", "way_words"}
    with pytest.raises(InputError, match=r"did you mean 'rater\.order'"):
        learner_for(ImitationConfig(frozen=["rater.ordre"], device="cpu", **sizes))


@pytest.mark.parametrize("teacher", [{"expert": "optimal"}, {"own_parts": ("expert",)}])
def test_a_teacher_with_an_order_to_teach_gets_the_whole_network(teacher, tmp_path):
    config = ImitationConfig(dagger=True, out=tmp_path, expert=teacher.get("expert", "bfs"))
    assert plan_experiments(config, own_parts=teacher.get("own_parts", ()))[0].config.frozen == ()


def test_a_repeat_with_another_teacher_does_not_keep_the_frozen_parts(tmp_path):
    (tmp_path / "params.json").write_text('{"dagger": true, "frozen": ["rater.order"]}')
    repeat = ImitationConfig(config=tmp_path / "params.json", out=tmp_path / "run")
    same, other = (plan_experiments(own)[0].config.frozen for own in (repeat, repeat.changed(expert="optimal")))
    assert (same, other) == (("rater.order",), ())
