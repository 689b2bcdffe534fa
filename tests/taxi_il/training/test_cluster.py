import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from agents import FinetuneConfig, train
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.cluster import Cluster
from taxi_il.training.locations import LAST
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError
from tests.support.runs import assert_same_run, same_tensors, write_task

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Where one launch of two gloo processes on loopback left its runs, and its log."""
    home = tmp_path_factory.mktemp("ranks")
    write_task(home)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    result = subprocess.run(
        [sys.executable, *launch, ROOT / "tests/support/two_ranks.py", home],
        env=os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    (home / "log").write_text(result.stderr)
    return home


@pytest.mark.parametrize("run", ["dagger", "0/cartpole", "unbroken"])
def test_the_ranks_weights_and_statistics_stay_equal(home, run):
    first, second = load_checkpoint(home / run / LAST)["learners"].values()
    assert same_tensors(first["model"], second["model"])
    assert first["model"]["moments.count"] >= read_metrics(home / run)[-1]["steps"]


def test_the_ranks_share_out_the_worlds_and_play_different_episodes(home):
    first, second = (state["env"]["obs"] for state in load_checkpoint(home / "dagger" / LAST)["learners"].values())
    assert len(first) == len(second) == 32
    assert not torch.equal(first, second)


def test_the_leader_alone_writes_and_speaks(home):
    log = (home / "log").read_text()
    assert list((home / "1").iterdir()) == []
    assert [row["steps"] for row in read_metrics(home / "unbroken")] == list(range(0, 193, 32))
    assert log.count("Training cartpole") == log.count("To continue:\n  torchrun --nproc-per-node 2 ") == 1


def test_a_stopped_run_resumes_exactly_and_only_with_as_many_processes(home):
    assert_same_run(home / "resumed", home / "unbroken")
    with pytest.raises(InputError, match="trained by 2 process"):
        train(FinetuneConfig(out=home / "resumed", resume=True, device="cpu"))


def test_two_ranks_learn_the_task(home):
    assert read_metrics(home / "dagger")[0]["eval_solved"] < 0.1
    assert read_metrics(home / "dagger")[-1]["eval_solved"] > 0.9
    assert read_metrics(home / "unbroken")[-1]["eval_solved"] > 0.9


def test_an_uneven_share_names_the_setting():
    with pytest.raises(InputError, match="num_envs is 5, which 2 processes"):
        Cluster(0, 2).share(5, "num_envs")


class Elsewhere(torch.Tensor):
    """Stands in for a tensor on a GPU, which must be moved before it is sent."""

    def to(self, device, **options):
        return self.as_subclass(torch.Tensor).to(device, **options)

    def __reduce_ex__(self, protocol):
        raise AssertionError("this would open the sender's GPU in every process")


def test_tensors_are_gathered_from_the_cpu_and_without_the_rest_of_their_storage(monkeypatch):
    sizes = []

    def all_gather_object(values, value):
        sizes.append(len(pickle.dumps(value)))
        values[:] = [pickle.loads(pickle.dumps(value)) for _ in values]

    monkeypatch.setattr(torch.distributed, "all_gather_object", all_gather_object)
    view, far = torch.arange(100_000)[5:8], torch.ones(2).as_subclass(Elsewhere)
    state = {"buffer": {"view": view, "far": far, "size": 3}}
    received = Cluster(0, 2).gather(state)[1]["buffer"]
    assert (received["view"].tolist(), received["far"].tolist(), received["size"]) == ([5, 6, 7], [1, 1], 3)
    assert sizes[0] < 2000
    assert state["buffer"]["view"] is view
