"""Measures how long a user waits for --help, and for the end of the first training iteration."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from taxi_il.training.run_folder import read_metrics

SCRIPTS = Path(__file__).parents[1] / "scripts"
REPEATS = 3


def show_help() -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, SCRIPTS / "bc.py", "--help"], check=True, capture_output=True)
    return time.perf_counter() - began


def first_iteration(script: str, *flags: str) -> float:
    with TemporaryDirectory() as out:
        began = time.perf_counter()
        command = [sys.executable, str(SCRIPTS / script), "--out", out, *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as trainer:
            # The first row is the evaluation before training.
            while len(read_metrics(Path(out))) < 2:
                if trainer.poll() is not None:
                    raise subprocess.CalledProcessError(trainer.returncode, command)
                time.sleep(0.03)
            trainer.kill()
            return time.perf_counter() - began


def main() -> None:
    waits: dict[str, Callable[[], float]] = {
        "--help": show_help,
        "DAgger's first iteration": lambda: first_iteration("bc.py", "--dagger"),
        "fine-tuning's first iteration": lambda: first_iteration("ppo_finetune.py", "--init", "pickup3"),
    }
    for name, wait in waits.items():
        wait()  # fills the kernel cache
        print(f"{name}: {statistics.median(wait() for _ in range(REPEATS)):.1f} s", flush=True)


if __name__ == "__main__":
    main()
