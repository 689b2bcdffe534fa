import numpy as np
import pytest
import torch

from buffers import ReplayBuffer
from taxi_il import InputError


def filled(numbers):
    buffer = ReplayBuffer(capacity=4, batch_size=3)
    for number in numbers:
        buffer.push((np.array([number, -number]), number))
    return buffer


def held(buffer):
    torch.manual_seed(0)
    features, labels = (torch.cat(column) for column in zip(*(buffer.sample() for _ in range(30)), strict=True))
    assert torch.equal(features, torch.stack([labels, -labels], 1))
    return set(labels.tolist())


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 11])
def test_it_keeps_the_latest_pairs(count):
    buffer = filled(range(count))
    assert (len(buffer), buffer.is_ready()) == (min(count, 4), count >= 3)
    assert held(buffer) == set(range(count)[-4:])


def test_a_batch_larger_than_the_buffer_leaves_its_last_pairs():
    buffer, numbers = filled([0]), torch.arange(1, 11)
    buffer.extend(torch.stack([numbers, -numbers], 1), numbers)
    buffer.push(([11, -11], 11))
    assert held(buffer) == {8, 9, 10, 11}


def test_it_holds_copies_without_gradients():
    buffer, obs = ReplayBuffer(capacity=2, batch_size=1), torch.ones(2, requires_grad=True)
    buffer.push((obs, 0))
    obs.data.zero_()
    buffer.sample()[0].zero_()
    assert buffer.sample()[0].tolist() == [[1, 1]]
    assert not buffer.sample()[0].requires_grad


@pytest.mark.parametrize("count", [0, 2, 6])
def test_a_restored_buffer_goes_on_overwriting_the_oldest(count):
    restored = filled([99])
    restored.load_state_dict(filled(range(count)).state_dict())
    restored.push(([count, -count], count))
    assert held(restored) == set(range(count + 1)[-4:])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: ReplayBuffer(capacity=2, batch_size=3), "batch_size must be"),
        (lambda: filled([]).sample(), "empty"),
        (lambda: filled([1]).push(([1, 2, 3], 0)), "shaped"),
        (lambda: filled([1]).push(([1, 2], 0.5)), "cannot take torch.float64"),
        (lambda: filled([]).push(({"taxi_0": [1, 2]}, {"taxi_0": 0})), "several agents"),
    ],
)
def test_misuse_is_named(use, message):
    with pytest.raises(InputError, match=message):
        use()
