"""Which steps the check takes, how large they are, and how they share its time."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.gpu_check import steps
from benchmarks.gpu_check.schedule import Record, Stage, Step
from taxi_il.evaluation.config import BenchmarkConfig
from taxi_il.sim.simulator import SPECIALISE_FROM
from taxi_il.training.config import Device

TESTS = Path(__file__).parents[2] / "tests" / "test_gpu.py"
SIMULATED = ("pickup3", "pixels3", "rush6", "cramped_room", "hanabi", "cartpole", "balance_beam", "random64")
MAIN_TASKS = ("pickup3", "fleet4", "rush6", "warehouse192", "cramped_room")
MODES = {
    "eager": {},
    "graphs": {"cuda_graphs": True},
    "compile": {"compile": True},
    "graphs and compile": {"cuda_graphs": True, "compile": True},
}
_MOST_TEST_WORKERS = 8


class Effort(NamedTuple):
    device: Device
    checked_worlds: tuple[int, ...]
    checked_steps: int
    simulated_worlds: tuple[int, ...]
    training_worlds: tuple[int, ...]
    seconds_for_a_rate: float
    training: Mapping[str, Any]
    """Settings in place of the tuned ones."""
    test_episodes: int
    goals: Mapping[str, steps.Goal | None]
    """By the task to train."""


FULL = Effort(
    device="cuda",
    checked_worlds=(300, SPECIALISE_FROM),  # one for each of a domain's two step kernels
    checked_steps=128,
    simulated_worlds=(SPECIALISE_FROM, 2**16, 2**20),
    training_worlds=(512, 2**16),
    seconds_for_a_rate=0.5,
    training={},
    test_episodes=10_000,
    # On a CPU, pickup3's policy takes 0.987 of the steps of bfs, and fleet4's 0.79.
    goals={"pickup3": steps.Goal(0.999, 0.993), "fleet4": steps.Goal(0.999, 0.9)},
)
REHEARSAL = Effort(
    device="cpu",
    checked_worlds=(4,),
    checked_steps=4,
    simulated_worlds=(4,),
    training_worlds=(1,),
    seconds_for_a_rate=0.001,
    training={"n_timesteps": 16, "num_envs": 4, "horizon": 4, "batch_size": 8, "eval_episodes": 2},
    test_episodes=2,
    goals=dict.fromkeys(FULL.goals),
)


def stages(effort: Effort, runs: Path, processes: int | None) -> list[Stage]:
    """The first stage times nothing, so its steps run side by side. They also compile what the later ones time."""
    device, processes = effort.device, processes or os.cpu_count() or 1

    def training(task: str, size: Effort, folder: str) -> Step:
        arguments = size.training, size.test_episodes, size.goals[task], runs / folder / task
        return partial(steps.train_and_score, task, device, *arguments)

    def trainers(**mode: Any) -> Step:
        worlds, seconds = effort.training_worlds, effort.seconds_for_a_rate
        return partial(steps.time_trainers, BenchmarkConfig(device=device, num_envs=worlds, seconds=seconds, **mode))

    def beside_cpu(task: str, size: Effort) -> Step:
        return partial(steps.time_beside_cpu, task, device, size.training, size.seconds_for_a_rate)

    checks: dict[str, Step] = {"machine": partial(steps.describe_machine, device)}
    for task in SIMULATED:
        sizes = effort.checked_worlds, effort.checked_steps
        checks[f"compare {task}"] = partial(steps.compare_with_cpu, task, device, *sizes)
    for task in effort.goals:
        checks[f"warm up {task}"] = partial(_without_figures, training(task, REHEARSAL, "warm-up"))
    for task in MAIN_TASKS:
        checks[f"warm up {task} beside the CPU"] = partial(_without_figures, beside_cpu(task, REHEARSAL))
    checks["warm up compile"] = partial(_without_figures, trainers(compile=True))
    checks["gpu tests"] = partial(steps.run_tests, TESTS, device, min(processes // 2, _MOST_TEST_WORKERS))
    rates = effort.simulated_worlds, effort.seconds_for_a_rate
    return [
        Stage(checks, 175, at_once=processes),
        Stage({f"simulate {task}": partial(steps.time_simulator, task, device, *rates) for task in SIMULATED}, 45),
        Stage({f"trainers, {name}": trainers(**mode) for name, mode in MODES.items()}, 65),
        Stage({f"{task} beside the CPU": beside_cpu(task, effort) for task in MAIN_TASKS}, 65),
        Stage({f"train {task}": training(task, effort, "timed") for task in effort.goals}, 100),
    ]


def _without_figures(step: Step, record: Record) -> None:
    step(lambda figures: None)
