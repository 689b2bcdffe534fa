"""What a network is shown, and what it is paid."""

import pytest
import torch

from taxi_il.domains.mapf.features import HEADING, NO_WAY, REGRETS, LocalFeatures
from taxi_il.domains.mapf.guidance import UNIT
from taxi_il.domains.mapf.rules import DOWN, LEFT, RIGHT, WAIT
from taxi_il.utils.hardware import CPU
from tests.support.robots import arranged


def features_of(rows, agents, goals):
    domain, obs = arranged(rows, agents, goals, guidance=False)
    return LocalFeatures(domain, CPU)(obs)[0]


def test_features_are_turned_so_that_the_best_move_is_ahead():
    east = features_of(["......"], [[0, 1], [0, 3]], [[0, 5], [0, 2]])
    south = features_of(["."] * 6, [[1, 0], [3, 0]], [[5, 0], [2, 0]])
    assert east[:, HEADING].tolist() == [3, 2] and south[:, HEADING].tolist() == [1, 0]
    assert east[0, REGRETS : REGRETS + 5].tolist() == [0, 2 * UNIT, NO_WAY, NO_WAY, UNIT]
    assert torch.equal(east[:, :HEADING], south[:, :HEADING])


def test_a_robot_sees_another_only_nearby_or_on_its_way():
    def seen_with(other):
        return features_of(["." * 20] * 20, [[10, 2], other], [[10, 19], [0, 0]])[0]

    assert torch.equal(seen_with([19, 19]), seen_with([10, 15]))
    assert not torch.equal(seen_with([19, 19]), seen_with([10, 9]))
    assert not torch.equal(seen_with([19, 19]), seen_with([11, 3]))


@pytest.mark.parametrize(("action", "paid"), [(RIGHT, 0.5), (WAIT, -0.5), (DOWN, -0.5), (LEFT, -1.5)])
@pytest.mark.parametrize("step_limit", [1, 9])
def test_a_robot_is_paid_for_its_progress_even_at_the_last_step(action, paid, step_limit):
    domain, _ = arranged(["....."], [[0, 1]], [[0, 4]], guidance=False, step_limit=step_limit)
    batch = domain.training_batch(1, CPU, seed=0)
    batch.reset()
    assert batch.step(torch.tensor([[action]])).shaped_reward.item() == paid


def test_a_robot_answers_for_the_advantages_of_those_near_it():
    domain, obs = arranged(["." * 12], [[0, 0], [0, 1], [0, 5], [0, 11]], [[0, 2], [0, 3], [0, 4], [0, 6]])
    pooled = domain.pooled_advantages(obs[None], torch.tensor([[[1.0, 10.0, 100.0, 1000.0]]]))
    assert pooled.flatten().tolist() == pytest.approx([11 + 40, 11 + 70, 100 + 7 + 0.4, 1000])
