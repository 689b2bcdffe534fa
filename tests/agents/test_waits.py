"""What a GPU would be asked to do, counted on the CPU."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from agents import FinetuneConfig, load_agent
from agents.agent import Agent
from agents.evaluation.calls import count_calls
from agents.experiment.planning import plan_experiments
from agents.networks.actor_critic import Architecture
from taxi_il import make_batch
from taxi_il.domains.registry import load_domain
from taxi_il.evaluation.episodes import evaluate
from taxi_il.sim import kernels
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, as_on_a_gpu
from tests.support.learners import learner_for


def test_calls_and_waits_are_counted():
    numbers, flags = torch.arange(4.0), torch.ones(4, dtype=torch.bool)
    assert count_calls(lambda: (numbers + 1).exp()) == (2, 0)
    reads = numbers.tolist, numbers.cpu, numbers.nonzero, lambda: numbers[flags], lambda: float(numbers.sum())
    assert [count_calls(read).waits for read in reads] == [1] * 5


@pytest.mark.parametrize("task", ["pickup3", "deliver5", "fleet4", "rush6", "warehouse192", "cramped_room", "hanabi"])
def test_no_rollout_or_minibatch_waits(task, tmp_path):
    learner = learner_for(
        FinetuneConfig(init=task, num_envs=4, horizon=4, batch_size=8, device="cpu", out=tmp_path), CPU
    )
    learner.iterate(0, 1)
    assert count_calls(learner.collect).waits == 0
    assert count_calls(lambda: learner._update_both(torch.arange(8))).waits == 0


@pytest.mark.parametrize("task", ["pickup3", "fleet4", "fleet2", "warehouse192_once", "hanabi", "balance_beam"])
def test_an_evaluation_waits_now_and_then_and_scores_the_same(task):
    torch.manual_seed(0)
    agent, played = load_agent(task), []
    if task == "fleet2":  # so that taxis crash, and some episodes end long before others
        agent = Agent(agent.domain, Architecture(features="flat"), CPU).with_sampling(True)
    waits = count_calls(lambda: played.append(evaluate(agent, agent.domain, 8, seed=0))).waits
    np.testing.assert_equal(vars(played[0]), vars(evaluate(agent, agent.domain, 8, seed=0)))
    assert waits <= 20 + played[0].steps.max() / 4


@pytest.mark.parametrize(("task", "action"), [("pickup3", 5), ("pickup3", -1), ("hanabi", 0)])
@pytest.mark.parametrize("ends", [False, True])
def test_a_bad_action_is_refused_once_the_host_hears_of_it(task, action, ends):
    batch, agent = make_batch(task, num_envs=3), load_agent(task)
    actions = agent.act(batch.reset())
    actions[1] = action  # in Hanabi, a discard while the team has all its hints
    with as_on_a_gpu():
        batch.step(actions)
        with pytest.raises(InputError, match=r"in world 1, an earlier action of \w+ was out of range or illegal"):
            batch.close() if ends else batch.step(agent.act(batch.latest.obs))
        batch.step(agent.act(batch.latest.obs))
        batch.close()


@pytest.mark.parametrize("task", ["fleet4", "rush6"])
def test_a_shield_binds_once_and_its_copy_has_memory_of_its_own(task, monkeypatch):
    agent = load_agent(task)
    obs = make_batch(task, num_envs=9).reset()
    features = agent.preprocess(obs)
    inputs = obs, features, agent.model.distribution(features).mode()
    actions = agent.shield.actions(*inputs)
    assert copy.deepcopy(agent.shield).actions(*(own.flip(0) for own in inputs)).equal(actions.flip(0))
    monkeypatch.setattr(kernels.Kernel, "bind_any_count", None)
    assert agent.shield.actions(*(own[4:] for own in inputs)).equal(actions[4:])


def test_a_users_recurrent_layer_is_in_the_mode_that_cudnn_needs_and_drops_nothing():
    class Reader(nn.GRU):
        def forward(self, features):
            return super().forward(features[None])[0][0]

    network = nn.ModuleDict({"actor": Reader(4, 2, num_layers=2, dropout=0.5), "critic": nn.Linear(4, 1)})
    actor = Agent(load_domain("cartpole"), Architecture(features="flat"), CPU, network).model.actor
    assert actor.training
    assert actor(torch.ones(50, 4)).equal(actor(torch.ones(50, 4)))


@pytest.mark.parametrize("task", ["pickup3", "warehouse192"])
def test_a_gpu_gets_larger_batches(task, tmp_path, monkeypatch):
    def batch_size(**settings):
        return plan_experiments(FinetuneConfig(init=task, out=tmp_path, **settings))[0].config.batch_size

    on_cpu, asked = batch_size(device="cpu"), batch_size(device="cpu", preset_for="cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("agents.experiment.presets.has_cuda_kernels", lambda: True)
    assert batch_size() == asked >= 4 * on_cpu
    assert batch_size(device="cpu") == batch_size(preset_for="cpu") == on_cpu
