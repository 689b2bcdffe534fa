import pytest
import torch

from taxi_il.errors import InputError
from taxi_il.hardware import check_memory, resolve_device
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
