"""Estimates of a trainer's memory, and defaults that keep within them."""

import pytest
import torch

from agents import ImitationConfig, PpoConfig, train
from agents.experiment.footprint import feature_size, rollout_bytes
from agents.experiment.planning import plan_experiments
from agents.training import build_learner
from taxi_il.training.cluster import Cluster
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU


def largest_kitchen(folder, cooks):
    floor = ["123456789"[:cooks], *[""] * 29]
    rows = ["XPODS".ljust(32, "X"), *(f"X{row:30}X" for row in floor), "X" * 32]
    (folder / "large.layout").write_text(repr({"grid": "\n".join(rows)}))
    return str(folder / "large.layout")


@pytest.mark.parametrize("task", ["cramped_room", "pixels3"])
def test_the_estimate_is_that_of_the_rollout_and_the_worlds_observations(task, tmp_path):
    (plan,) = plan_experiments(PpoConfig(task=task, num_envs=2, horizon=32, batch_size=8, out=tmp_path))
    learner = build_learner(plan, CPU, Cluster())
    tensors = (*vars(learner.rollout).values(), learner.env.latest.obs, learner.env.latest.final_obs)
    held = sum(tensor.nbytes for tensor in tensors if isinstance(tensor, torch.Tensor))
    assert held <= 2 * rollout_bytes(plan.domain, plan.config.features, 32, 0) <= 1.1 * held


@pytest.mark.parametrize("features", ["kitchen", "flat"])
@pytest.mark.parametrize(("kind", "cooks"), [(PpoConfig, 9), (ImitationConfig, 2)])
def test_the_defaults_of_the_largest_kitchen_fit_a_small_machine(tmp_path, kind, cooks, features):
    (plan,) = plan_experiments(kind(task=largest_kitchen(tmp_path, cooks), features=features, out=tmp_path))
    config = plan.config
    assert config.num_envs * rollout_bytes(plan.domain, features, config.horizon, 0) < 1.1e9
    assert getattr(config, "buffer_capacity", 0) * feature_size(plan.domain, features) < 0.6e9


def test_a_small_kitchen_keeps_its_tuned_sizes(tmp_path):
    config = plan_experiments(PpoConfig(task="asymmetric_advantages", out=tmp_path))[0].config
    assert (config.num_envs, config.batch_size) == (512, 1024)


def test_too_many_large_kitchens_are_refused_before_one_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr("taxi_il.utils.hardware.free_ram", lambda: 4 * 10**9)
    with pytest.raises(InputError, match=r"512 worlds would take 9\.\d GB, but 4\.0 GB are free; lower num_envs"):
        train(PpoConfig(task=largest_kitchen(tmp_path, 9), num_envs=512, out=tmp_path / "run", device="cpu"))
