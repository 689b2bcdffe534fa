"""The CUDA path on real hardware. `make gpu-check` runs these, and itself holds full training runs to their results."""

import logging
from functools import partial
from itertools import product

import pytest
import torch

from agents import FinetuneConfig, ImitationConfig, PpoConfig, load_agent, train
from taxi_il import make_batch
from taxi_il.sim import kernels
from taxi_il.sim.simulator import SPECIALISE_FROM
from taxi_il.training.locations import seed_runs
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError
from tests.support.kernel_tour import TRACES, contract_domains, replay, rush_hour, tour, tour_of_a_view
from tests.support.learners import learner_for, weight_change

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not (torch.cuda.is_available() and kernels.has_cuda_kernels()), reason="needs a GPU and the cuda extra"
    ),
]
CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
SMALL = {"num_envs": 64, "horizon": 8, "batch_size": 128, "eval_episodes": 16}
TRAINERS = {"dagger": partial(ImitationConfig, dagger=True, **SMALL), "ppo": partial(PpoConfig, **SMALL)}


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.name)
def test_traces_replay(path):
    assert replay(path, GPU) > 100


@pytest.mark.parametrize("num_envs", [300, SPECIALISE_FROM])
@pytest.mark.parametrize("domain", [*contract_domains().values(), rush_hour()], ids=lambda domain: domain.name)
def test_every_kernel_matches_the_cpu(domain, num_envs):
    torch.testing.assert_close(tour(domain, GPU, num_envs), tour(domain, CPU, num_envs), rtol=0, atol=1e-4)


def test_a_view_is_drawn_as_on_the_cpu():
    torch.testing.assert_close(tour_of_a_view(GPU), tour_of_a_view(CPU))


def test_a_step_waits_for_torchs_current_stream():
    batch, reference = make_batch("pickup3", 512, "cuda"), make_batch("pickup3", 512, "cpu")
    batch.reset()
    reference.reset()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a kernel on another stream would run before the actions are written
        obs = batch.step(torch.full((512, 1), 2, device=GPU)).obs.cpu()
    assert torch.equal(obs, reference.step(torch.full((512, 1), 2)).obs)


def test_an_action_out_of_range_is_refused_by_a_later_step():
    batch = make_batch("pickup3", 64, "cuda")
    batch.reset()
    batch.step(torch.full((64, 1), 99, device=GPU))
    torch.cuda.synchronize()
    with pytest.raises(InputError, match="out of range or illegal"):
        batch.step(torch.full((64, 1), 2, device=GPU))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_batches_on_two_gpus_play_side_by_side():
    batches = [make_batch("pickup3", 64, device) for device in ("cpu", "cuda:0", "cuda:1")]
    for batch in batches:
        batch.reset()
    expected, *others = (batch.step(torch.full((64, 1), 2)).obs for batch in batches)
    assert [obs.device.index for obs in others] == [0, 1]
    assert all(torch.equal(obs.cpu(), expected) for obs in others)


@pytest.mark.parametrize("memory", [0, 16])
@pytest.mark.parametrize(
    ("trainer", "task"),
    # The other tasks' experts plan on the CPU.
    [
        *product(TRAINERS, ["pickup3", "fleet2", "pixels3", "search3", "hanabi"]),
        *product(["ppo"], ["cramped_room", "rush6", "warehouse192"]),
    ],
)
def test_a_rollout_never_waits_for_the_gpu(trainer, task, memory, tmp_path):
    # A fleet's usual expert does too.
    expert = {"expert": "bfs"} if (trainer, task) == ("dagger", "fleet2") else {}
    learner = learner_for(TRAINERS[trainer](task=task, out=tmp_path, cuda_graphs=False, memory=memory, **expert), GPU)
    learner.collect()
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.collect()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert learner.rollout.features.is_cuda
    assert learner.env.latest.obs.is_cuda


@pytest.mark.parametrize("memory", [0, 16])
@pytest.mark.parametrize(
    ("trainer", "task"), [("dagger", "deliver3"), ("ppo", "deliver3"), ("ppo", "pixels3"), ("ppo", "cramped_room")]
)
def test_graphs_learn_what_eager_code_learns(trainer, task, memory, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)  # or two eager runs of a CNN would differ too
    config = TRAINERS[trainer](task=task, out=tmp_path, memory=memory)
    graphed, eager = (weight_change(learner_for(config.changed(cuda_graphs=on), GPU)) for on in (True, False))
    assert (graphed - eager).norm() < 0.05 * eager.norm()


def test_one_seed_after_another_captures_its_graphs(tmp_path):
    train(TRAINERS["ppo"](out=tmp_path, device="cuda", cuda_graphs=True, seeds=(0, 1), n_timesteps=2048))
    assert [read_metrics(run)[-1]["steps"] for run in seed_runs(tmp_path)] == [2048, 2048]


@pytest.mark.parametrize(("task", "memory"), [("cramped_room", 0), ("pixels3", 0), ("search3", 16)])
def test_a_clone_from_the_gpu_is_fine_tuned_there_and_carries_on_on_the_cpu(task, memory, tmp_path):
    on_gpu = {"device": "cuda", "cuda_graphs": True, "n_timesteps": 2048}
    clone = train(TRAINERS["dagger"](task=task, memory=memory, out=tmp_path / "clone", **on_gpu))
    tuned = train(FinetuneConfig(init=clone, out=tmp_path / "tuned", **SMALL, **on_gpu))
    train(FinetuneConfig(out=tuned, device="cpu", n_timesteps=2560, resume=True))
    assert [row["steps"] for row in read_metrics(tuned)] == list(range(0, 2561, 512))
    assert load_agent(tuned).architecture.memory == memory


@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_resumes_on_the_other_device(devices, tmp_path):
    train(ImitationConfig(dagger=True, out=tmp_path, device=devices[0], n_timesteps=2048, **SMALL))
    train(ImitationConfig(dagger=True, out=tmp_path, device=devices[1], n_timesteps=4096, resume=True))
    assert [row["labels"] for row in read_metrics(tmp_path)[1:]] == list(range(512, 4097, 512))
    assert load_agent(tmp_path)([0, 0, 1, 1, 0, 2, 2, 0, 3, 3, 0]) in range(5)


def test_without_the_extra_the_gpu_learns_over_the_cpu_simulator(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(kernels, "has_cuda_kernels", lambda: False)
    with caplog.at_level(logging.WARNING):
        train(PpoConfig(out=tmp_path, device="cuda", n_timesteps=2048, **SMALL))
    assert caplog.text.count("CPU simulator") == 1
    assert read_metrics(tmp_path)[-1]["steps"] == 2048


def test_an_external_environment_trains_on_the_gpu(tmp_path):
    train(PpoConfig(env_id="CartPole-v1", out=tmp_path, device="cuda", n_timesteps=20_000))
    assert read_metrics(tmp_path)[-1]["eval_return"] > 100
