"""PPO with a `choice_threshold`, which skips the steps at which the policy is sure."""

import json
from functools import partial

import pytest
import torch
from torch import nn

from agents import FinetuneConfig
from taxi_il.training.locations import pretrained_runs
from tests.support.toy_envs import Counter, Linear, learner_for, ppo


class UnsureAt(nn.Module):
    """An actor for `Counter`, which observes the time."""

    def __init__(self, time, sure=(20.0, 0.0)):
        super().__init__()
        self.time, self.sure, self.unsure = time, torch.tensor(sure), nn.Parameter(torch.tensor([1.0, 0.0]))

    def forward(self, features):
        return torch.where(features == self.time, self.unsure, self.sure)


def learner_with(actor, out, **settings):
    network = Linear()
    network.actor = actor
    config = ppo(out, **{"choice_threshold": 0.01, "num_envs": 1, "batch_size": 2} | settings)
    return learner_for(config, partial(Counter, [1, 2, 3, 4, 5, 6, 7, 8]), network)


@pytest.mark.parametrize("sure", [(20.0, 0.0), (0.0, 0.0)], ids=["one best", "an exact tie"])
def test_only_choices_and_the_rollouts_first_step_are_learned_from(tmp_path, sure):
    learner = learner_with(UnsureAt(3, sure), tmp_path)
    assert learner.iterate(0, 1)["choice_fraction"] == pytest.approx(2 / 6)
    assert sorted(torch.cat(learner._shuffled_minibatches()).tolist()) == [0, 3]


def test_the_steps_between_two_choices_count_as_one(tmp_path):
    """A value is the time. With a lambda of 0, a target is the rewards until the next choice, and its value."""
    learner = learner_with(UnsureAt(3), tmp_path, gae_lambda=0.0, gamma=0.5)
    learner.iterate(0, 1)
    expected = [1 + 2 / 2 + 3 / 4 + 3 / 8, 4 + 5 / 2 + 6 / 4 + 6 / 8]
    assert learner.returns[[0, 3], 0, 0].tolist() == pytest.approx(expected)


def test_a_stored_run_without_the_setting_learns_from_every_step(tmp_path):
    params = json.loads((pretrained_runs()["search3"] / "params.json").read_text())
    for content, expected in [(params, 0), ({"gamma": 1}, None)]:
        content.pop("choice_threshold", None)
        (tmp_path / "params.json").write_text(json.dumps(content))
        assert FinetuneConfig.read_params(tmp_path / "params.json").get("choice_threshold") == expected
