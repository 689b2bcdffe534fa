"""The CUDA path on real hardware."""

import logging
from pathlib import Path

import pytest
import torch

from agents import FinetuneConfig, ImitationConfig, PpoConfig, load_agent, train
from agents.experiment import plan_experiments
from agents.lineup import line_up
from agents.training import build_learner
from taxi_il import make_batch
from taxi_il.evaluation.config import PlayConfig
from taxi_il.sim import kernels
from taxi_il.sim.simulator import SPECIALISE_FROM
from taxi_il.training.cluster import Cluster
from taxi_il.training.run_folder import read_metrics
from tests.support.kernel_tour import TRACES, contract_domains, replay, tour, tour_of_a_view

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not (torch.cuda.is_available() and kernels.has_cuda_kernels()), reason="needs a GPU and the cuda extra"
    ),
]
CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
SMALL = {"num_envs": 64, "horizon": 8, "batch_size": 128, "eval_episodes": 16}


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.name)
def test_traces_replay(path):
    assert replay(path, GPU) > 100


@pytest.mark.parametrize("num_envs", [300, SPECIALISE_FROM])
@pytest.mark.parametrize("domain", contract_domains().values(), ids=lambda domain: domain.kind)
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


def learner_for(config):
    return build_learner(plan_experiments(config)[0], GPU, Cluster())


@pytest.mark.parametrize("memory", [0, 16])
@pytest.mark.parametrize("task", ["pickup3", "fleet2", "hanabi"])
@pytest.mark.parametrize(("kind", "settings"), [(ImitationConfig, {"dagger": True}), (PpoConfig, {})])
def test_a_rollout_never_waits_for_the_gpu(kind, settings, task, memory, tmp_path):
    if (kind, task) == (ImitationConfig, "fleet2"):
        settings = settings | {"expert": "bfs"}  # the planner searches on the CPU
    learner = learner_for(kind(task=task, out=tmp_path, cuda_graphs=False, memory=memory, **SMALL, **settings))
    learner.collect()
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.collect()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert learner.rollout.features.is_cuda
    assert learner.env.latest.obs.is_cuda


@pytest.mark.parametrize("memory", [0, 16])
def test_graphs_learn_what_eager_code_learns(memory, tmp_path):
    def weights(cuda_graphs):
        learner = learner_for(PpoConfig(task="deliver3", out=tmp_path, cuda_graphs=cuda_graphs, memory=memory, **SMALL))
        before = torch.nn.utils.parameters_to_vector(learner.model.parameters()).clone()
        for iteration in range(5):
            torch.manual_seed(iteration)
            learner.iterate(iteration, 5)
        return torch.nn.utils.parameters_to_vector(learner.model.parameters()) - before

    graphed, eager = weights(True), weights(False)
    assert (graphed - eager).norm() < 0.05 * eager.norm()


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


def test_an_outside_environment_trains_on_the_gpu(tmp_path):
    train(PpoConfig(env_id="CartPole-v1", out=tmp_path, device="cuda", n_timesteps=20_000))
    assert read_metrics(tmp_path)[-1]["eval_return"] > 100


def test_the_pickup3_result(tmp_path):
    clone = train(ImitationConfig(dagger=True, out=tmp_path / "dagger", device="cuda"))
    tuned = train(FinetuneConfig(init=clone, out=tmp_path / "tuned", device="cuda"))
    scores = line_up(PlayConfig(policies=(str(tuned),), device="cuda")).compare(10_000).scores()
    teacher, agent = scores
    assert Path(agent.name) == tuned
    assert agent.solved.value >= 0.999
    assert agent.gap.value <= teacher.gap.value / 2
