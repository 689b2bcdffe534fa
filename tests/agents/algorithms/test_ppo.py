import math
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from agents import load_agent, train
from agents.algorithms.ppo import PpoLearner
from taxi_il import InputError, eval_agent, multi_taxi_v0, single_taxi_v0
from taxi_il.training.cluster import Cluster
from taxi_il.training.run_folder import read_metrics
from tests.support.toy_envs import (
    RELAY_ID,
    Counter,
    Linear,
    Quiz,
    Relay,
    finetune,
    imitation,
    iterate,
    learner_for,
    ppo,
    weights,
)

ALL = torch.arange(12)
SIGNS = partial(Quiz, score=lambda obs, action: action == (obs[0] > 0))
STEERING = partial(Quiz, actions=spaces.Box(-1, 1, (1,)), score=lambda obs, action: -abs(action[0] - obs[0] / 2))


def test_only_real_transitions_are_stored_as_copies(tmp_path):
    learner = learner_for(ppo(tmp_path), partial(Counter, (1, 2, 3)))
    metrics = learner.iterate(0, 1)
    assert learner.rollout.obs[:, 0].flatten().tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert learner.rollout.rewards[:, 0].flatten().tolist() == [1, 2, 3, 1, 2, 3]
    assert metrics["train_return"] == 6


@pytest.mark.parametrize("make_env", [Counter, STEERING, Relay])
def test_the_first_ratio_of_every_iteration_is_one(tmp_path, make_env):
    learner = learner_for(ppo(tmp_path, normalize_observations=True, orthogonal_init=False), make_env)
    for iteration in range(3):
        metrics = learner.iterate(iteration, 3)
        assert metrics["clip_fraction"] == 0
        assert metrics["approx_kl"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("horizon", "run_length"), [(65, 1), (65, 8), (1, 1)])
def test_an_uneven_rollout_trains_on_each_sample_once_and_stays_finite(tmp_path, horizon, run_length):
    config = ppo(
        tmp_path, num_envs=1, horizon=horizon, batch_size=64, normalize_advantages=True, shuffle_run_length=run_length
    )
    learner = learner_for(config, SIGNS)
    assert all(map(math.isfinite, iterate(learner, 2).values()))
    assert weights(learner.model).isfinite().all()
    assert sorted(torch.cat(learner._shuffled_minibatches()).tolist()) == list(range(horizon))


def test_a_budget_below_one_rollout_makes_one_update_and_reports_the_true_count(tmp_path):
    network = Linear()
    run = train(ppo(tmp_path, n_timesteps=1, critic_warmup=5), make_env=Counter, network=network)
    assert [row["steps"] for row in read_metrics(run)] == [0, 12]
    assert network.actor.weight.any()


def test_the_normaliser_is_saved_and_frozen_in_play(tmp_path):
    make_env = partial(Counter, offset=1000)
    agent = load_agent(train(ppo(tmp_path, normalize_observations=True), make_env=make_env))
    assert agent.model.moments.mean.item() == pytest.approx(1001)
    assert agent.model.moments.variance.item() == pytest.approx(2 / 3)
    before = weights(agent.model)
    assert eval_agent(make_env(), agent, num_episodes=2) == [3, 3]
    assert torch.equal(weights(agent.model), before)


@pytest.mark.parametrize(("shape", "dtype"), [((2,), np.float32), ((2, 2), np.float64), ((), np.float32)])
def test_the_environment_gets_the_clipped_action_and_the_rollout_the_raw_one(tmp_path, shape, dtype):
    box = spaces.Box(0.08, 0.1, shape, dtype)
    learner = learner_for(ppo(tmp_path, horizon=60), partial(Quiz, actions=box))
    learner.iterate(0, 1)
    stored = learner.rollout.actions[:, 0, 0].numpy()
    assert np.abs(stored - 0.09).max() > 0.01
    np.testing.assert_allclose(np.reshape(learner.env.envs[0].received, (60, -1)), stored.clip(0.08, 0.1), rtol=1e-6)


@pytest.mark.parametrize("litter", [1e6, math.nan])
def test_a_dead_agent_touches_neither_loss_nor_statistics(tmp_path, litter):
    def trained(litter):
        config = ppo(tmp_path, normalize_observations=True, scale_rewards=True, normalize_advantages=True, horizon=4)
        learner = learner_for(config, partial(Relay, litter))
        iterate(learner, 2)
        assert learner.model.moments.count == learner.estimate.return_moments.count == 2 * 2 * (2 + 4)
        return torch.cat([weights(learner.model), weights(learner.estimate)])

    assert torch.equal(trained(litter), trained(None))


@pytest.mark.parametrize(("make_env", "least_return"), [(SIGNS, 2.6), (STEERING, -0.4)])
def test_ppo_learns_discrete_and_continuous_actions(tmp_path, make_env, least_return):
    config = ppo(tmp_path, n_timesteps=1200, horizon=60, batch_size=60, n_epochs=3, gamma=0.0, eval_episodes=20)
    env = make_env()
    env.reset(seed=0)
    assert np.mean(eval_agent(env, load_agent(train(config, make_env=make_env)), 30)) > least_return


def test_pettingzoo_agents_learn_one_shared_policy(tmp_path):
    config = ppo(tmp_path, env_id=RELAY_ID, n_timesteps=600, horizon=50, batch_size=50, n_epochs=3, gamma=0.0)
    agent = load_agent(train(config))
    assert eval_agent(Relay(), agent, 5) == [6] * 5
    assert agent({"late": (1, np.array([3.0]))}) == {"late": 1}


@pytest.mark.parametrize(("features", "num_taxis"), [("grid", 1), ("flat", 1), ("flat", 2), ("routes", 2)])
def test_each_kind_of_taxi_features_trains_and_plays(tmp_path, features, num_taxis):
    make_env = partial(multi_taxi_v0.parallel_env, num_taxis=num_taxis, num_passengers=2, step_limit=5)
    run = train(ppo(tmp_path, features=features, shape_rewards=True), make_env=make_env)
    assert read_metrics(run)[-1]["entropy"] != read_metrics(run)[1]["entropy"]
    env = make_env()
    actions = load_agent(run)(env.reset(seed=0)[0])
    assert list(actions) == env.agents
    assert all(env.action_space(agent).contains(action) for agent, action in actions.items())


def test_the_policy_loss_stops_rewarding_a_ratio_beyond_the_clip_range(tmp_path):
    learner = learner_for(ppo(tmp_path, clip_range=0.25), Counter)
    learner.collect()
    learner.rollout.log_probs -= math.log(2)
    for advantage, expected in [(1, -1.25), (-1, 2)]:
        learner.advantages.fill_(advantage)
        _, policy_loss, _, approx_kl, clip_fraction = learner.losses(ALL, trains_policy=True)[1].tolist()
        assert (policy_loss, approx_kl, clip_fraction) == pytest.approx((expected, 1 - math.log(2), 1), abs=1e-5)


@pytest.mark.parametrize(("clip_value", "target", "error"), [(0.0, 3, 1), (0.5, 3, 2.5), (0.5, 0, 2)])
def test_value_clipping_takes_the_worse_error(tmp_path, clip_value, target, error):
    """The value has moved from 0 to 2."""
    learner = learner_for(
        ppo(tmp_path, clip_value=clip_value, vf_coef=3.0), partial(Counter, offset=2, stride=0), Linear()
    )
    learner.collect()
    learner.returns.fill_(target)
    assert learner.losses(ALL, trains_policy=False)[0].item() == pytest.approx(3 * 0.5 * error**2)


def test_the_entropy_bonus_spreads_the_policy(tmp_path):
    def entropy(entropy_coef):
        config = ppo(tmp_path, entropy_coef=entropy_coef, learning_rate=0.3)
        return iterate(learner_for(config, partial(Counter, (0, 0), stride=0), Linear(logits=(3.0, 0.0))), 5)["entropy"]

    assert entropy(0.0) < 0.2
    assert entropy(0.1) > 0.6


def test_advantages_are_standardised_over_the_rollout(tmp_path):
    learner = learner_for(ppo(tmp_path, normalize_advantages=True), Relay)
    learner.iterate(0, 1)
    living = learner.advantages[learner.rollout.alive[:-1]]
    assert (living.mean().item(), living.std(correction=0).item()) == pytest.approx((0, 1), abs=1e-5)


@pytest.mark.parametrize(("target_kl", "epochs"), [(0.0, 6), (1e-6, 2), (100.0, 6)])
def test_target_kl_ends_the_epochs_early(tmp_path, target_kl, epochs):
    learner = learner_for(ppo(tmp_path, n_epochs=6, target_kl=target_kl), SIGNS)
    learner.iterate(0, 1)
    assert learner.optimizers[1].state_dict()["step"] == epochs


@pytest.mark.parametrize(("anneals", "step"), [(False, 0.01), (True, 0.0025)])
def test_annealing_lowers_the_learning_rate_linearly(tmp_path, anneals, step):
    """Adam's first step is as long as its learning rate."""
    network = Linear()
    learner_for(ppo(tmp_path, anneal_learning_rate=anneals), Counter, network).iterate(3, 4)
    assert abs(network.critic.bias.item()) == pytest.approx(step, rel=1e-3)


@pytest.mark.parametrize("limit", [0.0, 0.5])
def test_gradient_clipping_bounds_the_norm(tmp_path, limit):
    learner = learner_for(ppo(tmp_path, clip_grad_norm=limit), partial(Counter, (100,)), Linear())
    learner.iterate(0, 1)
    norm = learner.optimizers[0].state_dict()["exp_avg"].norm().item() / (1 - 0.9)
    assert norm == pytest.approx(limit or 50, rel=1e-4)


def test_temperature_divides_logits_and_widens_a_gaussian(tmp_path):
    config, features = ppo(tmp_path, logit_temperature=4.0), torch.zeros(1, 1, 2)
    softened = learner_for(config, SIGNS, Linear(2, (8.0, 0.0))).model.distribution(features)
    torch.testing.assert_close(softened.log_probs.flatten(), torch.tensor([2.0, 0]).log_softmax(0))
    widened = learner_for(config, STEERING).model.distribution(features)
    assert widened.unit.log_std.exp().item() == pytest.approx(4)


@pytest.fixture(scope="module")
def contrary_clone(tmp_path_factory):
    """Taught the opposite of what `SIGNS` pays for, so that PPO pulls away from it."""
    config = imitation(tmp_path_factory.mktemp("clone"), normalize_observations=True, updates_per_iteration=10)
    run = train(config, make_env=SIGNS, expert=lambda obs: int(obs[0] < 0))
    return run / "last.safetensors"


def test_fine_tuning_starts_level_with_the_clone_and_the_warm_up_leaves_it_alone(tmp_path, contrary_clone):
    obs = torch.randn(50, 1, 2, generator=torch.Generator().manual_seed(0))
    clone = load_agent(contrary_clone)
    learner = learner_for(finetune(tmp_path, contrary_clone, critic_warmup=2, logit_temperature=3.0), SIGNS)
    assert torch.equal(learner.agent.act(obs), clone.act(obs))

    policy, critic = learner.model.distribution(obs).log_probs, weights(learner.model.critic)
    learner.iterate(0, 10)
    learner.iterate(1, 10)
    assert torch.equal(learner.model.distribution(obs).log_probs, policy)
    assert not torch.equal(weights(learner.model.critic), critic)
    learner.iterate(2, 10)
    assert not torch.equal(weights(learner.model.actor), weights(clone.model.actor))


def test_a_taxi_clone_keeps_its_play_through_the_warm_up(tmp_path):
    make_env = partial(single_taxi_v0.gym_env, num_passengers=3, pickup_only=True, step_limit=5)
    clone = train(imitation(tmp_path / "clone", features="symbolic"), make_env=make_env)
    learner = learner_for(
        finetune(tmp_path / "tuned", clone, critic_warmup=1, logit_temperature=2.0, shape_rewards=True)
    )
    learner.iterate(0, 2)
    features = learner.rollout.features.flatten(0, 1)
    softened = (load_agent(clone).model.distribution(features).log_probs / 2).log_softmax(-1)
    torch.testing.assert_close(learner.model.distribution(features).log_probs, softened)


def test_the_warm_up_leaves_layers_that_the_critic_shares_with_the_actor_alone(tmp_path):
    trunk = nn.Linear(1, 4)
    network = nn.ModuleDict(
        {"actor": nn.Sequential(trunk, nn.Linear(4, 2)), "critic": nn.Sequential(trunk, nn.Linear(4, 1))}
    )
    actor, critic = weights(network.actor), weights(network.critic)
    learner_for(ppo(tmp_path, critic_warmup=1), Counter, network).iterate(0, 2)
    assert torch.equal(weights(network.actor), actor)
    assert not torch.equal(weights(network.critic), critic)


def test_the_kl_anchor_holds_the_policy_near_the_clone(tmp_path, contrary_clone):
    obs = torch.rand(50, 1, 2, generator=torch.Generator().manual_seed(0)) * 2 - 1
    cloned = load_agent(contrary_clone).model.distribution(obs)

    def drift(kl_anchor):
        config = finetune(tmp_path, contrary_clone, kl_anchor=kl_anchor, horizon=30, batch_size=30, n_epochs=3)
        learner = learner_for(config, SIGNS)
        iterate(learner, 6)
        return cloned.kl_to(learner.model.distribution(obs)).mean()

    assert drift(20.0) < drift(0.0) / 5


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Linear(1, 2), "needs the submodules"),
        (Linear(logits=(0.0,)), r"actor gives \[1\] outputs"),
        (Linear(inputs=5), r"shaped \[samples, 1\]"),
        (Linear().requires_grad_(False), "trainable parameters"),
    ],
)
def test_a_network_that_does_not_fit_is_refused(tmp_path, network, message):
    with pytest.raises(InputError, match=message):
        train(ppo(tmp_path), make_env=Counter, network=network)


@pytest.mark.parametrize("make_env", [STEERING, Relay, partial(single_taxi_v0.gym_env, step_limit=4)])
def test_tensors_follow_the_chosen_device_and_not_the_default_one(tmp_path, make_env):
    config = ppo(
        tmp_path, features="flat", normalize_observations=True, scale_rewards=True, clip_value=1.0, critic_warmup=1
    )
    built = learner_for(config, make_env)
    with torch.device("meta"):
        learner = PpoLearner(built.agent, built.env, config, Cluster())
        metrics = iterate(learner, 2)
    assert all(map(math.isfinite, metrics.values()))
    assert metrics["entropy"] > 0
