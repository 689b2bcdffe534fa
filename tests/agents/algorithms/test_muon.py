import pytest
import torch
from torch import nn

from agents.algorithms.muon import weight_matrices
from agents.algorithms.optimizer import Optimizer
from taxi_il.training.cluster import Cluster


def changes(uses_muon):
    """Of each parameter, in three steps on gradients whose singular values differ thirtyfold."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 8), nn.Linear(8, 2), nn.Embedding(16, 16))
    before = [parameter.detach().clone() for parameter in network.parameters()]
    optimizer = Optimizer(network.parameters(), 0.01, 0, Cluster(), weight_matrices(network) if uses_muon else None)
    gradients = [torch.randn_like(parameter) for parameter in before]
    for index in (0, 2):
        left, _, right = torch.linalg.svd(gradients[index], full_matrices=False)
        gradients[index] = left * torch.linspace(1, 30, 8) @ right
    for _ in range(3):
        optimizer.step(gradients)
    return gradients, [parameter.detach() - old for parameter, old in zip(network.parameters(), before, strict=True)]


@pytest.mark.parametrize("index", [0, 2], ids=["tall", "wide"])
def test_a_matrix_moves_about_equally_far_along_each_of_its_gradients_directions(index):
    gradients, moved = changes(uses_muon=True)
    left, _, right = torch.linalg.svd(gradients[index], full_matrices=False)
    along = -left.T @ moved[index] @ right.T / (3 * 0.01 * 0.3 * 16**0.5)
    torch.testing.assert_close(along, along.diag().diag(), atol=1e-3, rtol=0)
    assert along.diag().tolist() == pytest.approx([0.95] * 8, abs=0.3)


def test_biases_thin_layers_and_embeddings_take_adams_steps():
    with_muon, with_adam = changes(uses_muon=True)[1], changes(uses_muon=False)[1]
    is_alike = [torch.allclose(ours, adams, atol=1e-6) for ours, adams in zip(with_muon, with_adam, strict=True)]
    assert is_alike == [False, True, False, True, True, True, True]
