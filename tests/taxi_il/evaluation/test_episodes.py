from dataclasses import replace

import numpy as np
import pytest

from experts import BfsAgent
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.external.domain import ExternalDomain
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.world.tasks import load_task
from taxi_il.evaluation.episodes import batches, evaluate
from tests.support.watched import COUNTDOWN


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_a_fixed_set_of_episodes_runs_to_its_end_whatever_the_batch_size(batch_size):
    domain = ExternalDomain.from_id(COUNTDOWN)
    lengths = np.concatenate([batch.reset().flatten().numpy().copy() for batch in batches(domain, 20, seed=0)])
    assert set(lengths) == {1, 100}
    domain.traits = replace(domain.traits, evaluation_batch_size=batch_size)
    episodes = evaluate(RandomPolicy(domain.codec), domain, 20, seed=0)
    assert episodes.steps.tolist() == episodes.returns.tolist() == lengths.tolist()


def test_neither_starts_nor_wind_depend_on_the_batch_size():
    domain = TaxiDomain(load_task("windy3"))
    together = evaluate(BfsAgent(domain), domain, 20, seed=0)
    domain.traits = replace(domain.traits, evaluation_batch_size=3)
    apart = evaluate(BfsAgent(domain), domain, 20, seed=0)
    assert len(set(together.steps)) > 5
    assert together.steps.tolist() == apart.steps.tolist()
    assert together.returns.tolist() == (300 - apart.steps).tolist()
