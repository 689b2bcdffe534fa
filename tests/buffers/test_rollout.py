from functools import partial

from tests.support.toy_envs import Counter, learner_for, ppo


def test_an_episode_that_spans_rollouts_is_reported_whole_and_once(tmp_path):
    learner = learner_for(ppo(tmp_path, horizon=2), partial(Counter, (1, 2, 4, 8, 16)))
    returns = [learner.iterate(iteration, 5).get("train_return") for iteration in range(5)]
    assert returns == [None, None, 31, None, 31]
