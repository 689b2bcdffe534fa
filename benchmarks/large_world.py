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


def _microseconds(step: Callable[[], object], steps: int) -> tuple[float, float]:
    """Of wall time and of CPU time, for one step."""
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(steps):
        step()
    return (time.perf_counter() - wall) * 1e6 / steps, (time.process_time() - cpu) * 1e6 / steps


def main(config: Config) -> None:
    batch = load_domain(config.task).simulator(1, CPU)
    batch.reset()
    batch.actions.copy_(torch.randint(batch.num_actions, batch.actions.shape))
    times: dict[int, list[tuple[float, float]]] = {threads: [] for threads in config.threads}
    for _ in range(_REPEATS):
        for threads, own in times.items():
            with cpu_threads(threads):
                own.append(_microseconds(batch.play_actions, config.steps))
    print(f"One step of one world of {batch.num_agents:,} agents, in microseconds:")
    for threads, own in times.items():
        walls, cpus = zip(*own, strict=True)
        wall, cpu = statistics.median(walls), statistics.median(cpus)
        spread = f"{min(walls):.0f} to {max(walls):.0f}"
        print(f"threads {threads}: wall {wall:.0f} ({spread}), CPU {cpu:.0f}, CPU over wall {cpu / wall:.2f}")


if __name__ == "__main__":
    main(parse(Config, sys.argv[1:]))
