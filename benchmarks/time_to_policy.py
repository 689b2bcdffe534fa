"""Times the training commands as a user types them, with start-up and evaluation, and scores what they make."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Literal

from agents import compare
from taxi_il.training.config import Count, Natural
from taxi_il.training.locations import seed_run
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import InputError
from taxi_il.utils.validation import Checked

CHECKOUT = Path(__file__).parents[1]
PLAYS = {"general": ("pickup8", "deliver5")}
Teacher = Literal["bfs", "optimal"]

_TIME_ONE_CALL = """
import timeit
from agents import load_agent
from taxi_il import single_taxi_v0

obs, _ = single_taxi_v0.gym_env(num_passengers=3, pickup_only=True, step_limit=50).reset(seed=0)
agent = load_agent("checkpoints/pretrained/pickup3")  # the bare name would find the installed copy
print(min(timeit.repeat(lambda: agent(obs), number=1000, repeat=7)))
"""


class TimeConfig(Checked):
    """Time DAgger and PPO from bfs, and DAgger alone from the optimum. Run it on a quiet machine."""

    tasks: tuple[str, ...] = ("pickup3", "deliver5")
    """Named tasks with one taxi."""
    teachers: tuple[Teacher, ...] = ("bfs", "optimal")
    """Whom DAgger learns from. PPO follows only after bfs."""
    seeds: tuple[Natural, ...] = (0,)
    """One run for each."""
    baseline: Path | None = None
    """Another checkout, such as an earlier release, to time beside this one. One call of a policy is then timed too."""
    threads: Count = 2
    """For every command."""
    out: Path = Path("checkpoints/timed")
    """The folder for the runs, which replace any that are there."""


def python_in(checkout: Path, threads: int, *words: object) -> str:
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "OMP_NUM_THREADS": str(threads)}
    command = [sys.executable, *map(str, words)]
    finished = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise InputError(f"a command failed in {checkout}: {finished.stderr[-500:]}")
    return finished.stdout


def timed_run(checkout: Path, task: str, teacher: Teacher, seed: int, threads: int, out: Path) -> tuple[float, Path]:
    """Returns the seconds, and the last command's run."""
    clone = seed_run(out.resolve() / task / ("dagger" if teacher == "bfs" else teacher), seed)
    commands: dict[Path, list[object]] = {clone: ["scripts/bc.py", "--dagger", "--expert", teacher, "--task", task]}
    if teacher == "bfs":
        commands[seed_run(out.resolve() / task / "ppo_finetune", seed)] = ["scripts/ppo_finetune.py", "--init", clone]
    seconds = 0.0
    for run, words in commands.items():
        words += ["--seed", seed, "--device", "cpu", "--out", run, "--overwrite"]
        python_in(checkout, threads, *words, "--n-timesteps", 1, "--eval-episodes", 1)  # fills the kernel cache
        began = time.perf_counter()
        python_in(checkout, threads, *words)
        seconds += time.perf_counter() - began
    return seconds, run


def scores(run: Path, task: str) -> str:
    parts = []
    for played in PLAYS.get(task, [task]):
        score = compare([str(run)], task=played, episodes=10_000).as_json()["policies"][-1]
        parts.append(f"{played}: gap {score['gap']['value']:.2%}, {score['solved']['value']:.2%} solved")
    return "; ".join(parts)


def main(config: TimeConfig) -> None:
    checkouts = {"this": CHECKOUT} | ({"baseline": config.baseline} if config.baseline else {})
    for task in config.tasks:
        for teacher in config.teachers:
            for seed in config.seeds:
                for name, checkout in checkouts.items():
                    out = config.out if name == "this" else config.out / name
                    seconds, run = timed_run(checkout, task, teacher, seed, config.threads, out)
                    print(
                        f"{task} from {teacher}, seed {seed}, {name}: {seconds:.0f} s; {scores(run, task)}", flush=True
                    )
    for name, checkout in checkouts.items() if config.baseline else ():
        milliseconds = float(python_in(checkout, config.threads, "-c", _TIME_ONE_CALL))
        print(f"agent(obs) on pickup3, {name}: {milliseconds:.3f} ms")


if __name__ == "__main__":
    run_command(TimeConfig, main)
