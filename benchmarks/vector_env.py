"""The speed of the Gymnasium vector environment, as a share of `make_batch`'s, with random actions."""

import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
import torch

from taxi_il import make_batch
from taxi_il.utils.command import parse
from taxi_il.utils.validation import Checked

_REPEATS = 9
_ACTION_BANK = 64


class Config(Checked):
    """Each figure is a median of repeats, in which the two take turns."""

    tasks: tuple[str, ...] = ("pickup3",)
    num_envs: int = 4096
    seconds: float = 2.0
    """Of CPU time, for each row."""


def _rate(step: Callable[[Any], object], actions: Iterable[Any], seconds: float) -> float:
    """Calls in a second of CPU time."""
    began, calls = time.process_time(), 0
    for own in itertools.cycle(actions):
        step(own)
        calls += 1
        if time.process_time() - began >= seconds:
            break
    return calls / (time.process_time() - began)


def main(config: Config) -> None:
    num_envs, share = config.num_envs, config.seconds / (2 * _REPEATS)
    print("| Task | Autoreset | `make_batch` steps a second | Vector environment | Share |\n|---|---|---|---|---|")
    for task, mode in itertools.product(config.tasks, ("NextStep", "SameStep")):
        batch = make_batch(task, num_envs)
        envs = gymnasium.make_vec(f"taxi_il/{task}-v0", num_envs, autoreset_mode=mode)
        batch.reset()
        envs.reset(seed=0)
        envs.action_space.seed(0)
        actions = [envs.action_space.sample() for _ in range(_ACTION_BANK)]
        tensors = [torch.from_numpy(own)[:, None] for own in actions]
        batch.step(tensors[0])  # compiles
        repeats = [(_rate(batch.step, tensors, share), _rate(envs.step, actions, share)) for _ in range(_REPEATS)]
        direct, vector = (num_envs * statistics.median(rates) for rates in zip(*repeats, strict=True))
        print(f"| `{task}` | {mode} | {direct:,.0f} | {vector:,.0f} | {vector / direct:.0%} |")


if __name__ == "__main__":
    main(parse(Config, sys.argv[1:]))
