"""A run that was stored while `field_of_view` did nothing goes on seeing the whole map. A new one does not."""

import shutil
from pathlib import Path

import pytest
import torch

from agents import ImitationConfig, load_agent, train
from taxi_il import InputError, single_taxi_v0
from taxi_il.domains.taxi.features.grid import TO_PICK_UP
from taxi_il.training.run_folder import read_metrics
from tests.support.runs import TASK, tiny, write_task

STORED = Path(__file__).parents[3] / "data/formats/idle_view_dagger_v1"
WITH_VIEW = TASK + "field_of_view = 1\n"
FAR_PASSENGER = torch.tensor([[[0, 0, 4, 4, 0]]])

pytestmark = pytest.mark.filterwarnings("ignore:.*the whole map")


def test_its_policy_sees_what_it_did_wherever_it_is_loaded(tmp_path):
    env = single_taxi_v0.gym_env(domain_map="SMALL_NO_OBS_MAP", pickup_only=True, field_of_view=1)
    for played in (None, write_task(tmp_path, WITH_VIEW), env):
        with pytest.warns(UserWarning, match="still sees the whole map"):
            agent = load_agent(STORED, env=played)
        assert agent.preprocess(FAR_PASSENGER)[0, 0, TO_PICK_UP].nonzero().tolist() == [[8, 8]]


@pytest.mark.parametrize("names_its_task", [False, True])
def test_it_resumes(tmp_path, names_its_task):
    run = shutil.copytree(STORED, tmp_path / "run")
    task = {"task": write_task(tmp_path, WITH_VIEW)} if names_its_task else {}
    train(ImitationConfig(out=run, resume=True, device="cpu", **task))
    assert read_metrics(run)[-1]["steps"] == 192
    assert load_agent(run).preprocess.shape[1:] == (9, 9)


def test_a_new_run_keeps_its_view(tmp_path):
    task = write_task(tmp_path, WITH_VIEW)
    run = train(tiny("dagger", task=task, out=tmp_path / "run", features="grid", normalize_observations=False))
    assert load_agent(run).preprocess.shape[1:] == (3, 3)
    with pytest.raises(InputError, match="differs in its field_of_view"):
        load_agent(run, env=write_task(tmp_path))
