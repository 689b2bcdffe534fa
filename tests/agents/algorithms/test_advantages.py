from functools import partial

import pytest
import torch

from agents.algorithms.advantages import generalized_advantages
from experts import BfsAgent
from taxi_il import multi_taxi_v0, single_taxi_v0
from tests.support.toy_envs import Counter, Linear, Relay, iterate, learner_for, ppo


def estimated(learner):
    learner.collect()
    return learner.estimate()


def test_gae_is_the_weighted_sum_of_td_errors_up_to_the_episodes_end():
    generator = torch.Generator().manual_seed(0)
    rewards, values, next_values = torch.randn(3, 12, 1, generator=generator)
    continues = (torch.arange(12) % 5 != 4)[:, None]
    errors = (rewards + 0.9 * next_values - values)[:, 0]
    expected = [sum(0.45**k * error for k, error in enumerate(errors[t : t // 5 * 5 + 5])) for t in range(12)]
    advantages = generalized_advantages(rewards, values, next_values, continues, 0.9, 0.5)
    torch.testing.assert_close(advantages[:, 0], torch.stack(expected))


@pytest.mark.parametrize(("truncates", "value"), [(True, 10.0), (False, 3.592)])
def test_a_time_limit_is_not_the_end_of_the_world(tmp_path, truncates, value):
    """All states look alike, so under termination the value is the mean over the 8 steps of what is left."""
    config = ppo(tmp_path, num_envs=1, horizon=8, n_epochs=3, learning_rate=0.2, anneal_learning_rate=True)
    learner = learner_for(config, partial(Counter, [1] * 8, truncates, stride=0), Linear())
    iterate(learner, 60)
    assert learner.model.value(torch.zeros(1, 1, 1)).item() == pytest.approx(value, abs=0.1)


@pytest.mark.parametrize(("truncates", "last_target"), [(True, 1 + 0.9 * 13), (False, 1)])
def test_only_a_truncation_bootstraps_and_from_the_final_observation(tmp_path, truncates, last_target):
    """The critic says 12 before the last step, 13 for the final observation and 10 after the reset."""
    config = ppo(tmp_path, gae_lambda=0.0, horizon=4)
    advantages, values = estimated(learner_for(config, partial(Counter, truncates=truncates, offset=10), Linear()))
    assert values[:, 0, 0].tolist() == [10, 11, 12, 10]
    assert (advantages + values)[:, 0, 0].tolist() == pytest.approx([10.9, 11.8, last_target, 10.9])


@pytest.mark.parametrize("truncates", [True, False])
def test_advantages_do_not_leak_across_episodes(tmp_path, truncates):
    calm, wild = (
        estimated(learner_for(ppo(tmp_path), partial(Counter, (first, 1, 1), truncates), Linear()))[0]
        for first in (1, 1e6)
    )
    assert torch.equal(calm[1:3], wild[1:3])
    assert (wild[3] > 9e5).all()


def test_each_agent_ends_its_own_episode(tmp_path):
    learner = learner_for(ppo(tmp_path, horizon=4, gae_lambda=0.0), Relay, Linear(3))
    advantages, values = estimated(learner)
    bootstrapped = (advantages + values - learner.rollout.rewards)[:, 0] / 0.9
    assert bootstrapped[:2, 0].tolist() == pytest.approx([2, 0], abs=1e-5)
    assert bootstrapped[:, 1].tolist() == pytest.approx([2, 3, 4, 5])


def learned_rewards(learner):
    """With a gamma of zero, a step's value target is the reward as the learner sees it."""
    advantages, values = estimated(learner)
    return advantages + values


def test_rewards_are_clipped_and_then_scaled_by_the_deviation_of_the_return(tmp_path):
    def rewards(**settings):
        learner = learner_for(ppo(tmp_path, gamma=0.0, **settings), partial(Counter, (-50, 1, 4)))
        return learned_rewards(learner)[:3, 0, 0]

    clipped = torch.tensor([-2.0, 1, 2])
    torch.testing.assert_close(rewards(), torch.tensor([-50.0, 1, 4]))
    torch.testing.assert_close(rewards(clip_reward=2.0), clipped)
    torch.testing.assert_close(rewards(clip_reward=2.0, scale_rewards=True), clipped / clipped.std(correction=0))


def test_the_return_that_scales_rewards_runs_across_rollouts_but_not_episodes(tmp_path):
    learner = learner_for(ppo(tmp_path, horizon=2, gamma=0.5, scale_rewards=True), Counter)
    iterate(learner, 3)
    expected = torch.tensor([1, 1.5, 1.75]).std(correction=0)
    torch.testing.assert_close(learner.estimate.return_moments.std(), expected)


def shaping_learner(out, make_env, horizon):
    return learner_for(ppo(out, features="flat", gamma=0.0, shape_rewards=True, horizon=horizon), make_env)


@pytest.mark.parametrize("step_limit", [7, 50])
def test_shaping_leaves_only_the_cost_of_steps(tmp_path, step_limit):
    make_env = partial(single_taxi_v0.gym_env, num_passengers=3, pickup_only=True, step_limit=step_limit)
    learner, expert = shaping_learner(tmp_path, make_env, 50), BfsAgent(make_env())
    learner.choose_actions = lambda time, features, masks: expert.act(learner.rollout.obs[time])
    shaped = learned_rewards(learner)
    assert learner.rollout.rewards.max() == 99
    assert learner.rollout.ended.any()
    torch.testing.assert_close(shaped, torch.full_like(shaped, -1))


def test_dying_forfeits_the_bonus_still_to_be_collected(tmp_path):
    make_env = partial(single_taxi_v0.gym_env, num_passengers=3, pickup_only=True, max_fuel=2, step_limit=50)
    learner = shaping_learner(tmp_path, make_env, 12)
    learner.choose_actions = lambda time, features, masks: torch.full((2, 1), time % 2)
    shaped, died = learned_rewards(learner), learner.rollout.terminated
    assert died.any()
    torch.testing.assert_close(shaped, learner.rollout.rewards - 300 * died)


def test_a_team_shares_its_reward_and_a_dead_taxi_weighs_nothing(tmp_path):
    make_env = partial(multi_taxi_v0.parallel_env, num_taxis=2, max_steps=[2, 6], step_limit=50)
    learner = learner_for(ppo(tmp_path, features="flat", gamma=0.0, scale_rewards=True), make_env)
    learner.iterate(0, 1)
    rollout, alive = learner.rollout, learner.rollout.alive[:-1]
    assert alive[:, 0].sum(0).tolist() == [2, 6]
    assert learner.estimate.return_moments.count == alive.sum()
    torch.testing.assert_close(learner.returns[..., 0], learner.returns[..., 1])

    before = learner.losses(torch.arange(12), trains_policy=True)
    for rows in (learner.advantages, learner.returns, rollout.log_probs):
        rows[~alive] += 5
    torch.testing.assert_close(learner.losses(torch.arange(12), trains_policy=True), before)
