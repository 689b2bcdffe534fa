"""What the check does. Each function's last argument writes a row of figures."""

import os
import platform
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch

from agents import FinetuneConfig, ImitationConfig, train
from agents.evaluation.lineup import line_up
from agents.evaluation.speed import Stopwatch, benchmark, planned, random_steps, training_rate, worlds_within
from benchmarks.gpu_check.schedule import Record
from taxi_il.domains.registry import load_domain
from taxi_il.evaluation.config import BenchmarkConfig, PlayConfig
from taxi_il.sim.cuda_check import check_against_cpu
from taxi_il.sim.kernels import kernel_device
from taxi_il.training.config import Device
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, resolve_device

_CHECKED_BYTES, _TIMED_BYTES = 2**26, 2**32
"""The most that a batch's observations may take. Those that are checked are copied to the CPU at every step."""


class CheckFailed(Exception):
    pass


class Goal(NamedTuple):
    """What a trained policy must reach."""

    solved: float
    steps_over_expert: float
    """Its mean steps as a multiple of the baseline expert's, at most."""


def describe_machine(device: Device, record: Record) -> None:
    packages = [name for name in ("torch", "numba", "numba_cuda", "numpy") if find_spec(name)]
    record({"python": platform.python_version(), "cores": os.cpu_count()} | {name: version(name) for name in packages})
    if (found := _simulating(device)).type == "cuda":
        gpu = torch.cuda.get_device_properties(found)
        record({"gpu": gpu.name, "gigabytes": round(gpu.total_memory / 1e9), "cuda": torch.version.cuda})


def run_tests(path: Path, device: Device, workers: int, record: Record) -> None:
    import pytest  # only this step needs it

    outcomes: Counter[str] = Counter()

    class Recorder:
        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            if report.when == "call" or not report.passed:
                outcomes[report.outcome] += 1
                record({"test": report.nodeid, "outcome": report.outcome, "seconds": round(report.duration, 1)})
            if report.failed:  # at once, since an overrun would cost pytest's closing summary
                print(f"\n{report.nodeid}\n{report.longreprtext}")

    words = [str(path), "-m", "gpu", "--quiet", "--tb=short", "-p", "no:cacheprovider"]
    if workers > 1 and find_spec("xdist"):
        os.environ["OMP_NUM_THREADS"] = "1"
        words += ["--numprocesses", str(workers)]
    if code := pytest.main(words, plugins=[Recorder()]):
        raise CheckFailed(f"pytest ended with status {int(code)}: {dict(outcomes)}")
    if device == "cuda" and not outcomes["passed"]:
        raise CheckFailed("every test was skipped")


def compare_with_cpu(task: str, device: Device, sizes: Sequence[int], steps: int, record: Record) -> None:
    domain, found = load_domain(task), _simulating(device)
    for num_envs in _capped(sizes, worlds_within(domain, _CHECKED_BYTES)):
        on_device, on_cpu = (domain.observed_batch(num_envs, where, seed=1) for where in (found, CPU))
        check_against_cpu(on_device, on_cpu, domain.codec, steps)
        record({"num_envs": num_envs, "matching_steps": steps})


def time_simulator(task: str, device: Device, sizes: Sequence[int], seconds: float, record: Record) -> None:
    domain, found = load_domain(task), _simulating(device)
    for num_envs in _capped(sizes, worlds_within(domain, _TIMED_BYTES)):
        workload = random_steps(domain.observed_batch(num_envs, found, seed=0), domain, seed=0)
        record({"num_envs": num_envs, "simulator": round(Stopwatch(seconds, found).rate(*workload))})


def time_trainers(config: BenchmarkConfig, record: Record) -> None:
    _simulating(config.device)
    for num_envs in config.num_envs:
        table = benchmark(config.model_copy(update={"num_envs": (num_envs,), "counts": False}))
        rates = {name: round(getattr(table.batches[0], name)) for name in ("expert", "dagger", "ppo")}
        record({"num_envs": num_envs, **rates, "setup_seconds": round(table.setup_seconds, 1)})


def time_beside_cpu(task: str, device: Device, settings: Mapping[str, Any], seconds: float, record: Record) -> None:
    """A few iterations of fine-tuning on each device, with its own preset, and from those the time of a whole run."""
    for name in dict.fromkeys((device, "cpu")):
        config, found = FinetuneConfig(init=Path(task), device=name, **settings), _simulating(name)
        rate, budget = training_rate(config, found, Stopwatch(seconds, found)), planned(config).config.n_timesteps
        record({"device": name, "finetuning": round(rate), "projected_seconds": round(budget / rate, 1)})


def train_and_score(
    task: str, device: Device, settings: Mapping[str, Any], episodes: int, goal: Goal | None, out: Path, record: Record
) -> None:
    """DAgger and then PPO, with `settings` over the task's tuned ones."""
    _simulating(device)

    def timed(config: ImitationConfig | FinetuneConfig) -> Path:
        began, run = time.perf_counter(), train(config)
        last = read_metrics(run)[-1]
        times = {"training_seconds": last["seconds"], "whole_seconds": round(time.perf_counter() - began, 1)}
        record({"trainer": run.name, "steps": last["steps"], **times})
        return run

    clone = timed(ImitationConfig(task=task, dagger=True, out=out / "dagger", device=device, **settings))
    tuned = timed(FinetuneConfig(init=clone, out=out / "ppo_finetune", device=device, **settings))
    # A lower bound is a long search on the CPU, and the goal does not need one.
    lineup = replace(line_up(PlayConfig(policies=(str(tuned),), device=device)), bound=None)
    expert, agent = lineup.compare(episodes).rows()
    assert agent.solved is not None
    reached = Goal(agent.solved.value, agent.mean_steps.value / expert.mean_steps.value)
    gap = agent.gap.value if agent.gap else None
    record({"episodes": episodes, "mean_steps": agent.mean_steps.value, "gap": gap, **reached._asdict()})
    if goal and (reached.solved < goal.solved or reached.steps_over_expert > goal.steps_over_expert):
        raise CheckFailed(f"the policy reached {reached}, short of {goal}")


def _simulating(device: Device) -> torch.device:
    """Without an extra the simulator would fall back to the CPU, and its figures would pass for the GPU's."""
    found = resolve_device(device)
    if kernel_device(found) != found:
        raise InputError("numba-cuda is not installed; install the cuda12 or the cuda13 extra")
    return found


def _capped(sizes: Sequence[int], most: int) -> list[int]:
    return sorted({min(size, most) for size in sizes})
