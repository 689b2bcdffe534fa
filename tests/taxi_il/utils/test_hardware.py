import pytest
import torch

from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import check_memory, free_ram, resolve_device
from tests.support.fake_gpus import two_gpus

FIRST, SECOND = torch.device("cuda", 0), torch.device("cuda", 1)


def test_naming_a_gpu_leaves_the_current_one_alone(monkeypatch):
    two_gpus(monkeypatch)
    assert resolve_device("cuda:1") == SECOND
    assert resolve_device("cuda") == FIRST


def test_under_torchrun_a_process_makes_its_own_gpu_current(monkeypatch):
    gpus = two_gpus(monkeypatch)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert resolve_device("auto") == SECOND
    assert gpus.current == 1


def test_what_torch_keeps_for_reuse_counts_as_free(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1e9, 80e9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 70e9)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 10e9)
    check_memory(60 * 10**9, FIRST, "a rollout", "num_envs")
    with pytest.raises(InputError, match=r"62\.0 GB, but 61\.0 GB are free"):
        check_memory(62 * 10**9, FIRST, "a rollout", "num_envs")


@pytest.mark.parametrize(
    ("membership", "files", "free"),
    [
        ("0::/", {}, 1000),
        ("0::/", {"memory.max": "max", "memory.current": 100}, 1000),
        ("0::/", {"memory.max": 500, "memory.current": 400, "memory.stat": "anon 370\ninactive_file 30"}, 130),
        ("0::/job/step", {"job/memory.max": 300, "job/memory.current": 100, "job/step/memory.max": "max"}, 200),
        ("4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": 600, "memory/memory.usage_in_bytes": 100}, 500),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/memory.usage_in_bytes": 100}, 1000),
    ],
)
def test_free_memory_keeps_to_the_limit_of_a_container_or_a_job(tmp_path, monkeypatch, membership, files, free):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 1000}))
    groups = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (groups | {"proc/self/cgroup": f"1:cpu:/other\n{membership}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert free_ram(tmp_path) == free
