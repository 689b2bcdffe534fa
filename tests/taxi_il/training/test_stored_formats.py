"""Files in each version of each format still open. If one stops doing so, the format needs a new version.

For a format that is not yet released, write its run again and update the expected outputs:
`python -m tests.taxi_il.training.test_stored_formats`.
"""

import json
import shutil
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from agents import FinetuneConfig, ImitationConfig, PpoConfig, load_agent, train
from taxi_il.demonstrations import Demonstrations
from taxi_il.training.checkpoints import load_as_stored
from taxi_il.training.locations import LAST, PARAMS
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import Interrupted
from tests.support.runs import after_iteration, press_ctrl_c, tiny, weights, write_task
from tests.support.toy_envs import Masked

FORMATS = Path(__file__).parents[2] / "data/formats"
OBSERVATIONS = [[0, 0, 2, 2, 0], [2, 1, 0, 0, 0], [1, 2, 1, 2, 0], [2, 2, 0, 1, 0]]


@pytest.mark.parametrize(("name", "actions"), [("dagger_v1", [0, 1, 4, 1]), ("ppo_v1", [0, 0, 3, 0])])
def test_a_stored_policy_plays_as_it_did(name, actions):
    agent = load_agent(FORMATS / name)
    assert [agent(obs) for obs in OBSERVATIONS] == actions


@pytest.mark.parametrize(("name", "kind"), [("dagger_v1", ImitationConfig), ("ppo_v1", PpoConfig)])
def test_a_stored_run_resumes(tmp_path, name, kind):
    run = shutil.copytree(FORMATS / name, tmp_path / name)
    train(kind(out=run, resume=True, device="cpu"))
    assert read_metrics(run)[:4] == read_metrics(FORMATS / name)
    assert [row["steps"] for row in read_metrics(run)[4:]] == [128, 160, 192]
    assert (weights(FORMATS / name)["moments.count"], weights(run)["moments.count"]) == (96, 192)
    assert kind.read_params(run / PARAMS)["learning_rate"] == 0.01


@pytest.mark.parametrize(
    ("name", "kind", "metric", "value"),
    [
        ("ppo_finetune_v1b", FinetuneConfig, "value_loss", 0.96053),
        ("ppo_finetune_v2", FinetuneConfig, "value_loss", 0.96053),
        ("offline_bc_v1b", ImitationConfig, "loss", 1.00047),
    ],
)
def test_a_stored_run_ends_as_it_would_have_in_its_own_release(tmp_path, name, kind, metric, value):
    run, data = shutil.copytree(FORMATS / name, tmp_path / name), {}
    if kind is ImitationConfig:
        pytest.importorskip("minari", reason="needs the minari extra")
        data = {"demonstrations": FORMATS / "demonstrations_v1"}
    train(kind(out=run, resume=True, device="cpu", **data))
    assert read_metrics(run)[-1][metric] == pytest.approx(value, abs=1e-3)
    assert not load_agent(run).sample


def test_a_resumed_run_is_written_in_the_newest_version_and_keeps_what_it_did_without(tmp_path):
    run = shutil.copytree(FORMATS / "dagger_v1", tmp_path / "run")
    train(ImitationConfig(out=run, resume=True, device="cpu"))
    params = json.loads((run / PARAMS).read_text())
    assert (params["format_version"], load_as_stored(run / LAST)["format_version"]) == (2, 2)
    assert (params["optimizer"], params["regret_coef"], params["holdout"], params["sample"]) == ("adam", 0, 0, False)


def test_a_stored_run_with_action_masks_resumes(tmp_path):
    run = shutil.copytree(FORMATS / "masked_dagger_v1", tmp_path / "run")
    config = ImitationConfig(out=run, resume=True, device="cpu")
    train(config, make_env=lambda: Masked("obs"), expert=lambda obs: obs["action_mask"].argmax())
    assert [(row["steps"], row["labels"]) for row in read_metrics(run)[4:]] == [(128, 80), (160, 80), (192, 80)]
    assert read_metrics(run)[-1]["loss"] == 0  # only the label is ever legal


@pytest.mark.parametrize("name", ["hanabi_small_dagger_v1", "fleet2_dagger_v1"])
def test_a_stored_run_of_a_game_or_a_shielded_fleet_resumes(tmp_path, name):
    run = shutil.copytree(FORMATS / name, tmp_path / name)
    train(ImitationConfig(out=run, resume=True, device="cpu"))
    assert [row["steps"] for row in read_metrics(run)] == list(range(0, 193, 32))
    assert read_metrics(run)[4]["labels"] >= read_metrics(FORMATS / name)[3]["labels"] > 0
    assert load_agent(run).architecture.shield_horizon == 0


def test_stored_demonstrations_are_read_and_cloned(tmp_path):
    pytest.importorskip("minari", reason="needs the minari extra")
    dataset = Demonstrations.open(FORMATS / "demonstrations_v1")
    steps = dataset.steps_for(dataset.own_domain())
    obs, labels = steps.obs, steps.labels
    assert (dataset.domain.name, dataset.expert) == ("small", "bfs")
    assert obs[0, 0].tolist() == [4, 3, 1, 2, 0]
    assert labels[0, 0].tolist() == [False, True, False, True, False]
    assert read_metrics(train(tiny("bc", demonstrations=dataset.folder, out=tmp_path)))[-1]["labels"] == 5


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        train(tiny("dagger", task=write_task(Path()), out="clone"))
        with after_iteration(3, press_ctrl_c), suppress(Interrupted):
            train(tiny("ppo_finetune", init="clone", out=FORMATS / "ppo_finetune_v2", overwrite=True))
        (FORMATS / "ppo_finetune_v2/.lock").unlink(missing_ok=True)
