"""Numba's disk cache, which outlives a process and so is tested across processes."""

import os
import subprocess
import sys
from enum import IntEnum
from threading import get_ident
from types import ModuleType

import numba
import numpy as np
import pytest
import torch

from taxi_il.sim import kernels
from taxi_il.sim.threads import run_in_threads

PROGRAM = """
import torch
from helper import amount
from taxi_il.sim.kernels import Kernel, compiled

@compiled
def fill(index, out):
    out[index] = amount()

out = torch.zeros(2, dtype=torch.int64)
Kernel(fill)(torch.device("cpu"), 2, out)
print(out.tolist())
"""
DAMAGE = """
import os, pathlib, resource, shutil, signal

def run():
    Kernel(fill)(torch.device("cpu"), 2, out.zero_())
    return out.tolist()

cache = pathlib.Path(os.environ["NUMBA_CACHE_DIR"])
for pattern in ("*.nbc", "*.nbi"):
    for share in (0, 0.5):
        (file,) = cache.rglob(pattern)
        size = file.stat().st_size
        os.truncate(file, int(share * size))
        print(run(), "whole" if file.stat().st_size > 0.9 * size else "damaged")
shutil.rmtree(cache)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
print(run())
"""
HELPER = """
from taxi_il.sim.kernels import compiled
AMOUNT = {constant}

@compiled
def amount():
    return AMOUNT * {factor}
"""


@kernels.compiled
def count_up(index, out):
    out[index] = index + 1


def test_a_cached_kernel_follows_an_edit_to_a_helper_in_another_file(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def run(constant, factor):
        (tmp_path / "helper.py").write_text(HELPER.format(constant=constant, factor=factor))
        return subprocess.check_output([sys.executable, tmp_path / "program.py"], env=environment, text=True).strip()

    assert run(constant=2, factor=1) == "[2, 2]"
    assert list((tmp_path / "cache").rglob("fill_*.nbc")) + list((tmp_path / "cache").rglob("*.fill_*.nbc"))
    assert run(constant=2, factor=3) == "[6, 6]"


def test_a_damaged_cache_is_compiled_again_and_a_full_disk_only_goes_uncached(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER.format(constant=2, factor=1))
    (tmp_path / "program.py").write_text(PROGRAM + DAMAGE)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    printed = subprocess.check_output([sys.executable, tmp_path / "program.py"], env=environment, text=True)
    assert printed.splitlines() == ["[2, 2]"] + ["[2, 2] whole"] * 4 + ["[2, 2]"]


def test_the_cache_key_covers_constants(monkeypatch):
    from taxi_il.domains.taxi.sim import rules, simulator

    before = kernels.fingerprint(simulator.DYNAMICS.advance)
    monkeypatch.setattr(rules, "UNLIMITED", 7)
    assert kernels.fingerprint(simulator.DYNAMICS.advance) != before


def _reading(source, **names):
    """The fingerprint of `kernel`, as `source` defines it among `names`."""
    names |= {"compiled": kernels.compiled, "__name__": "edited"}
    exec(source, names)
    return kernels.fingerprint(names["kernel"])


def _module(**attributes):
    module = ModuleType("settings")
    vars(module).update(attributes)
    return module


@pytest.mark.parametrize(
    ("expression", "make"),
    [
        ("thing[0]", lambda value: np.array([0] * 5000 + [value] + [0] * 5000)),
        ("thing[0][0]", lambda value: (np.array([value]),)),
        ("thing", lambda value: np.float32(value)),
        ("thing.PRICE", lambda value: _module(PRICE=value)),
        ("thing.inner.PRICES[0]", lambda value: _module(inner=_module(PRICES=np.array([value])))),
        ("thing.helper()", lambda value: _module(helper=kernels.compiled(lambda: value))),
        ("thing()", lambda value: kernels.compiled(lambda amount=value: amount)),
        ("thing.A", lambda value: IntEnum("Kind", {"A": value})),
        ("(lambda: thing)()", lambda value: value),
    ],
)
def test_the_cache_key_covers_whatever_a_kernel_reads(expression, make):
    as_global = f"@compiled\ndef kernel(index): return {expression}"
    in_closure = f"def make(thing):\n    return compiled(lambda index: {expression})\nkernel = make(given)"
    for source, name in ((as_global, "thing"), (in_closure, "given")):
        first, again, edited = (_reading(source, **{name: make(value)}) for value in (1, 1, 2))
        assert first == again != edited


def test_a_kernel_compiles_when_the_cache_has_nowhere_to_write(monkeypatch):
    def read_only(locator):
        raise PermissionError("read-only file system")

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", read_only)
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(count_up.py_func)
    out = torch.zeros(3, dtype=torch.int64)
    kernels.Kernel(count_up)(torch.device("cpu"), 3, out)
    assert out.tolist() == [1, 2, 3]


def test_threads_cover_every_world_once(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    out = torch.zeros(20_001, dtype=torch.int64)
    kernels.Kernel(count_up)(torch.device("cpu"), len(out), out)
    assert torch.equal(out, torch.arange(1, len(out) + 1))


@kernels.compiled
def add_seat(index, agent, out):
    out[index, agent] += 100_000 * index + agent + 1


@pytest.mark.parametrize("grid", [(1, 10_000), (2, 7_001), (5_000, 3), (13_000, 1), (3, 2), (0, 5), (5, 0)])
def test_threads_cover_every_agent_of_every_world_once(grid, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    out = torch.zeros(grid, dtype=torch.int64)
    kernels.Kernel(add_seat)(torch.device("cpu"), grid, out)
    assert torch.equal(out, 100_000 * torch.arange(grid[0])[:, None] + torch.arange(grid[1]) + 1)


def test_the_agents_of_one_world_are_shared_among_threads(monkeypatch):
    shares = {}
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(
        kernels.Kernel, "_compile", lambda *_: lambda first, stop, arrays: shares.update({get_ident(): (first, stop)})
    )
    kernels.Kernel(add_seat)(torch.device("cpu"), (1, 10_000), torch.zeros(1, 10_000))
    assert sorted(shares.values()) == [(0, 5_000), (5_000, 10_000)]


def test_an_error_in_another_thread_reaches_the_caller(monkeypatch):
    def fail_past_the_first_share(first, stop, arrays):
        if first:
            raise IndexError(first)

    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    with pytest.raises(IndexError, match="5000"):
        run_in_threads(fail_past_the_first_share, 10_000, ())


CALLED_FROM_PYTHON = """
import pickle, numpy as np, torch
from taxi_il.sim.kernels import Kernel, compiled, compiled_for_cpu

@compiled
def double(value):
    return 2 * value

@compiled_for_cpu
def fill(index, out, extra=1):
    out[index] = double(index) + np.ones(extra).sum()

out = torch.zeros(3, dtype=torch.int64)
print(double(4), pickle.loads(pickle.dumps(double))(5))
Kernel(fill)(torch.device("cpu"), 2, out)
fill(2, out.numpy(), extra=3)
print(out.tolist())
"""


def test_a_compiled_function_can_be_called_from_python_before_and_after_a_kernel_uses_it():
    """In a process of its own, since the fault is a crash."""
    printed = subprocess.check_output([sys.executable, "-c", CALLED_FROM_PYTHON], text=True)
    assert printed.splitlines() == ["8 10", "[1, 3, 7]"]
