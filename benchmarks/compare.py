"""Compares training speed with Stable-Baselines3 and `imitation`, in one run and on the same number of threads.

Neither side's start-up, compiling or evaluation is counted. docs/performance.md says how to install the peers.
"""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from agents import ImitationConfig, PpoConfig, train
from agents.evaluation.speed import Stopwatch, training_rate
from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.training.config import Count
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU
from taxi_il.utils.validation import Checked

SAME_UPDATE = {"batch_size": 512, "n_epochs": 4}
SAME_NETWORK = {"features": "flat", "width": 64, "depth": 2}
GOAL = 0.9


class CompareConfig(Checked):
    """Compare with the peers that you name a Python for. Each needs multi-taxi importable."""

    sb3_python: Path | None = None
    """A Python that has Stable-Baselines3 and Box2D."""
    imitation_python: Path | None = None
    """A Python that has imitation."""
    threads: Count = 2
    """For every library."""
    compile: bool = False
    """Also time our PPO with torch.compile, which needs a C++ compiler."""


def ask_peer(python: Path, script: str, threads: int, **settings: Any) -> Any:
    command = [str(python), str(Path(__file__).parent / "peers" / script), json.dumps(settings)]
    output = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": str(threads)}, text=True)
    return json.loads(output.splitlines()[-1])


def compare_ppo(python: Path, threads: int, compiles: bool) -> None:
    rollout = {"num_envs": 16, "horizon": 256}
    # On pickup3 each library gets the rollout that suits it, since multi-taxi gains nothing from more worlds.
    ours = {
        "pickup3": {"task": "pickup3", "num_envs": 1024, "horizon": 32},
        "LunarLander-v3": {
            "env_id": "LunarLander-v3",
            "normalize_observations": False,
            "scale_rewards": False,
            **rollout,
        },
    }
    for name, settings in ours.items():
        theirs = ask_peer(python, "sb3_ppo.py", threads, env_id=name, iterations=5, **rollout, **SAME_UPDATE)
        print(f"PPO on {name}, Stable-Baselines3: {theirs:,.0f} steps/s", flush=True)
        for is_compiled in (False, True) if compiles else (False,):
            same = SAME_UPDATE | SAME_NETWORK | {"compile": is_compiled}
            rate = training_rate(PpoConfig.model_validate(settings | same), CPU, Stopwatch(5, CPU))
            label = "taxi-il with --compile" if is_compiled else "taxi-il"
            print(f"  {label}: {rate:,.0f} steps/s, {rate / theirs:.1f} times as many", flush=True)


def compare_dagger(python: Path, threads: int) -> None:
    with TemporaryDirectory() as scratch:
        # The first run only warms the kernels up.
        train(ImitationConfig(dagger=True, device="cpu", out=Path(scratch, "warm"), n_timesteps=1))
        run = train(
            ImitationConfig(dagger=True, device="cpu", out=Path(scratch, "timed"), eval_every=1, eval_episodes=1000)
        )
        ours = next(row["seconds"] for row in read_metrics(run) if row["eval_solved"] >= GOAL)
    grid = Grid.named("DEFAULT_MAP")
    geometry = {"neighbours": grid.neighbours.tolist(), "distances": grid.distances().tolist(), "width": grid.width}
    theirs = ask_peer(python, "imitation_dagger.py", threads, goal=GOAL, most_seconds=300, **geometry)
    print(
        f"DAgger to {GOAL:.0%} solved: {ours:.2f} s. imitation: {theirs['solved']:.1%} "
        f"after {theirs['seconds']:.0f} s, {theirs['seconds'] / ours:.0f} times as long"
    )


def main(config: CompareConfig) -> None:
    if not (config.sb3_python or config.imitation_python):
        raise InputError("name a peer's Python with --sb3-python or --imitation-python")
    torch.set_num_threads(config.threads)
    if config.sb3_python:
        compare_ppo(config.sb3_python, config.threads, config.compile)
    if config.imitation_python:
        compare_dagger(config.imitation_python, config.threads)


if __name__ == "__main__":
    run_command(CompareConfig, main)
