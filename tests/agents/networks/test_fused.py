"""Each fused operation against its plain formula, in values and in gradients."""

import pytest
import torch
from torch import nn

from agents import load_agent
from agents.networks.distributions import Categorical
from agents.networks.fused.embedding import embedding_sum, plain_embedding_sum
from agents.networks.fused.messages import Graph, plain_pooled_messages, pooled_messages
from agents.networks.fused.sampling import draw, plain_straying
from agents.networks.fused.sparse_linear import SparseLinear
from agents.networks.fused.tanh import Tanh
from taxi_il.utils.hardware import CPU, as_on_a_gpu, cpu_threads


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_alike(fused, plain, *leaves, atol=1e-5):
    weights = torch.randn_like(plain)
    ours, theirs = ((own, *torch.autograd.grad(own, leaves, weights)) for own in (fused, plain))
    torch.testing.assert_close(ours, theirs, atol=atol, rtol=1e-4)


def test_tanh():
    inputs = torch.linspace(-20, 20, 20_000).view(100, 200).requires_grad_()
    fused = Tanh()(inputs.clone())
    assert "_Tanh" in fused.grad_fn.name()
    assert (fused - inputs.tanh()).abs().max() < 1e-6
    assert_alike(fused, inputs.tanh(), inputs)


def test_tanh_keeps_a_nan_for_the_checks_that_look_for_one():
    inputs = torch.tensor([torch.nan, torch.inf, -torch.inf, 0]).repeat(5001)
    torch.testing.assert_close(Tanh()(inputs.clone()), inputs.tanh(), equal_nan=True)


@pytest.mark.parametrize("width", [1, 13, 64])
def test_embedding_sum(width):
    table, words = torch.randn(9, width, requires_grad=True), torch.randint(9, (50, 6), dtype=torch.int32)[:, 2:]
    assert_alike(embedding_sum(table, words), plain_embedding_sum(table, words), table)


@pytest.mark.parametrize(("channels", "nodes", "samples"), [(1, 1, 1), (3, 4, 37), (16, 8, 1000)])
def test_pooled_messages(channels, nodes, samples):
    # In eighths, so that rounding cannot put a message on either side of the ReLU's kink.
    ends, weights, links = (
        (8 * torch.randn(shape)).round() / 8
        for shape in ((2, channels, nodes, samples), (channels, 4), (nodes, nodes, 4, samples))
    )
    arguments = (
        ends.requires_grad_(),
        weights.requires_grad_(),
        Graph(links, (torch.rand(nodes, samples) < 0.7).float()),
    )
    with cpu_threads(2):
        assert_alike(pooled_messages(*arguments), plain_pooled_messages(*arguments), ends, weights, atol=1e-3)


def test_sparse_linear():
    layer, inputs = SparseLinear(300, 8), torch.randn(256, 300) * (torch.rand(300) < 0.2)
    inputs[-1, inputs[0] == 0] = (torch.rand(300) < 0.1)[inputs[0] == 0] * -1.0
    assert "Index" in str(layer(inputs).grad_fn.next_functions[2][0].next_functions)
    assert_alike(layer(inputs), nn.Linear.forward(layer, inputs), *layer.parameters())


def test_log_probabilities_of_few_actions():
    logits = (5 * torch.randn(200, 2, 6)).requires_grad_()
    assert_alike(Categorical(logits).log_probs, logits.log_softmax(-1), logits)


@pytest.mark.parametrize("name", ["pickup3", "deliver5", "fuel3", "fleet4", "rush6", "cartpole"])
def test_a_network_gives_the_same_outputs_by_the_paths_of_a_gpu(name):
    agent = load_agent(name)
    batch = agent.domain.training_batch(200, CPU, seed=0)
    obs = batch.reset()
    for _ in range(10):
        obs = batch.step(agent.act(obs)).obs
    features = agent.preprocess(obs)

    def outputs():
        return agent.model.distribution(features).log_probs.exp(), agent.model.value(features)

    with as_on_a_gpu():
        plain = outputs()
    torch.testing.assert_close(outputs(), plain, atol=1e-3, rtol=1e-4)


def test_draw():
    logits = torch.tensor([[-1e9, 0.0, 1.0, 1.0, -2.0, -1e4], [0.0, -3.0, -1e4, 0.5, -1.0, 2.0]])
    plain = Categorical(logits.repeat(2000, 1, 1))
    actions, log_probs, straying = draw(plain.log_probs)
    torch.manual_seed(0)
    assert actions.equal(plain.sample())
    torch.testing.assert_close((log_probs, straying), (plain.log_prob(actions), plain_straying(plain.log_probs)))
