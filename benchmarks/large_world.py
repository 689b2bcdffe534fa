"""How many threads one world of 10,000 agents keeps busy. Run it on a quiet machine."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from taxi_il.domains.registry import load_domain
from taxi_il.utils.command import parse
from taxi_il.utils.hardware import CPU, cpu_threads
from taxi_il.utils.validation import Checked

_REPEATS = 9


class Config(Checked):
    """Each figure is a median of repeats, in which the thread counts take turns."""

    task: str = str(Path(__file__).parents[1] / "examples" / "crowd.py")
    threads: tuple[int, ...] = (1, 2)
    steps: int = 200
    """In each repeat."""


def _microseconds(step: Callable[[], object], steps: int) -> list[float]:
    """For one step: wall time, CPU time, and the CPU time of this thread alone."""
    clocks = time.perf_counter, time.process_time, time.thread_time
    before = [clock() for clock in clocks]
    for _ in range(steps):
        step()
    return [(clock() - began) * 1e6 / steps for clock, began in zip(clocks, before, strict=True)]


def main(config: Config) -> None:
    batch = load_domain(config.task).simulator(1, CPU)
    batch.reset()
    batch.actions.copy_(torch.randint(batch.num_actions, batch.actions.shape))
    times: dict[int, list[list[float]]] = {threads: [] for threads in config.threads}
    for _ in range(_REPEATS):
        for threads, own in times.items():
            with cpu_threads(threads):
                own.append(_microseconds(batch.play_actions, config.steps))
    print(f"One step of one world of {batch.num_agents:,} agents, in microseconds:")
    for threads, own in times.items():
        wall, cpu, first_thread = map(statistics.median, zip(*own, strict=True))
        spread = f"{min(own)[0]:.0f} to {max(own)[0]:.0f}"
        print(f"threads {threads}: wall {wall:.0f} ({spread}), CPU {cpu:.0f}, the first thread's {first_thread:.0f}")


if __name__ == "__main__":
    main(parse(Config, sys.argv[1:]))
