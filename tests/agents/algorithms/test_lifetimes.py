"""A finished run lets go of its learner at once, with no help from the garbage collector."""

import copy
import gc
import weakref
from contextlib import nullcontext
from functools import partial
from unittest.mock import MagicMock

import pytest
import torch

from agents import BCAgent, train, training
from taxi_il import single_taxi_v0
from taxi_il.training.cuda_graphs import Graphed
from tests.support.runs import same_tensors, tiny


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("settings", [{}, {"memory": 4}, {"compile": True}], ids=str)
@pytest.mark.parametrize("trainer", ["dagger", "ppo"])
def test_a_seeds_learner_is_gone_before_the_next_is_built(trainer, settings, tmp_path, monkeypatch):
    build, parts, survivors = training.build_learner, [], []

    def watched(*arguments):
        survivors.extend(type(part()).__name__ for part in parts if part() is not None)
        learner = build(*arguments)
        parts.extend(map(weakref.ref, (learner, *learner.parts().values())))
        return learner

    monkeypatch.setattr(training, "build_learner", watched)
    # Tracing takes seconds. What matters here is that the result holds on to what it was given.
    monkeypatch.setattr(torch, "compile", lambda function, **_: partial(function))
    train(tiny(trainer, out=tmp_path, seeds=(0, 1), **settings))
    assert parts
    assert survivors == []


def test_a_deep_copy_of_an_agent_leaves_the_original_alone():
    agent = BCAgent(single_taxi_v0.gym_env(num_passengers=3, pickup_only=True))
    before, twin = copy.deepcopy(agent.model.state_dict()), copy.deepcopy(agent)
    features = agent.preprocess(agent.domain.training_batch(8, agent.device, seed=0).reset())[:, 0]
    assert twin.learner_step(features, torch.zeros(8)) > 0
    assert same_tensors(agent.model.state_dict(), before)


@pytest.mark.usefixtures("no_collector")
def test_garbage_is_collected_before_a_capture(monkeypatch):
    class Cycle:
        def __init__(self):
            self.itself = self

    def capture(*_, **__):
        alive_at_capture.append(garbage() is not None)
        return nullcontext()

    garbage, alive_at_capture = weakref.ref(Cycle()), []
    monkeypatch.setattr(torch, "cuda", MagicMock(graph=capture))
    graphed = Graphed(lambda: None)
    for _ in range(4):
        graphed()
    assert alive_at_capture == [False]
