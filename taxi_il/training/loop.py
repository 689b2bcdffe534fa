"""The one training loop: progress, logging, evaluation, checkpoints, resume and Ctrl-C, for every learner."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from tqdm import tqdm

from taxi_il.errors import InputError, Interrupted
from taxi_il.evaluation.episodes import Episodes
from taxi_il.training.checkpoints import policy_state
from taxi_il.training.cluster import Cluster
from taxi_il.training.config import TrainingConfig
from taxi_il.training.locations import BEST, LAST
from taxi_il.training.run_folder import RunFolder
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.world.events import Outcome


class Learner(Protocol):
    @property
    def model(self) -> torch.nn.Module: ...

    def iterate(self, iteration: int, num_iterations: int) -> dict[str, float]:
        """Take `num_envs * horizon` environment steps, learn from them, and return metrics."""

    def state_dict(self) -> dict[str, Any]:
        """All that this process needs to carry on, as tensors and plain data."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass
class Progress:
    iterations: int = 0
    steps: int = 0
    seconds: float = 0.0
    best_return: float | None = None
    best_steps: int = 0
    """When the best checkpoint was taken."""


class TrainingLoop:
    def __init__(
        self, learner: Learner, validate: Callable[[], Episodes], config: TrainingConfig, out: Path, cluster: Cluster
    ) -> None:
        self._learner, self._validate, self._config, self._cluster = learner, validate, config, cluster
        self._folder = RunFolder(out, config)
        self._steps_per_iteration = config.num_envs * config.horizon
        self._num_iterations = math.ceil(config.n_timesteps / self._steps_per_iteration)
        self.progress = Progress()

    def run(self) -> Progress:
        with closing(self._folder), _stop_requests() as stop:
            self._start()
            total = self._num_iterations * self._steps_per_iteration
            # With `disable=None` the bar is silent unless it has a terminal.
            quiet = None if self._cluster.leads else True
            with tqdm(
                desc=self._folder.path.name,
                total=total,
                initial=self.progress.steps,
                unit=" steps",
                unit_scale=True,
                disable=quiet,
            ) as bar:
                while self.progress.iterations < self._num_iterations:
                    if any(self._cluster.gather(stop.is_set())):
                        self._save_last()
                        raise Interrupted(
                            f"stopped at step {self.progress.steps:,} and saved {self._folder.path / LAST}"
                        )
                    row = self._iterate()
                    if "train_return" in row:
                        bar.set_postfix_str(
                            f"return {row['train_return']:.2f}, best greedy {self.progress.best_return:.2f}",
                            refresh=False,
                        )
                    bar.update(self._steps_per_iteration)
        return self.progress

    def _start(self) -> None:
        saved = self._cluster.on_leader(self._folder.claim)
        if saved:
            if len(saved["learners"]) != self._cluster.size:
                raise InputError(
                    f"{self._folder.path} was trained by {len(saved['learners'])} processes; resume it with as many"
                )
            self._learner.load_state_dict(saved["learners"][str(self._cluster.rank)])
            self.progress = Progress(**saved["progress"])
        self._cluster.on_leader(lambda: self._folder.begin(self.progress.iterations + 1 if saved else 0))
        if not saved:
            self._record({}, evaluates=True)

    def _iterate(self) -> dict[str, float]:
        progress, began = self.progress, time.perf_counter()
        # Seeding each iteration afresh leaves no generator state to save, on any device.
        torch.manual_seed(seed_for(Purpose.SAMPLING, self._config.seed, self._cluster.rank, progress.iterations))
        metrics = self._learner.iterate(progress.iterations, self._num_iterations)
        progress.iterations += 1
        progress.steps += self._steps_per_iteration
        progress.seconds += time.perf_counter() - began
        self._check_finite(metrics)
        is_due = progress.steps % self._config.eval_every < self._steps_per_iteration
        self._record(metrics, evaluates=is_due or progress.iterations == self._num_iterations)
        return metrics

    def _check_finite(self, metrics: dict[str, float]) -> None:
        broken = [f"{name} is {value}" for name, value in metrics.items() if not math.isfinite(value)]
        weights = torch.cat([tensor.flatten() for tensor in self._learner.model.state_dict().values()])
        if not broken and not weights.isfinite().all():
            broken = ["a weight is NaN or infinite"]
        if broken:
            raise InputError(
                f"{broken[0]} at step {self.progress.steps:,}; look for NaN in the environment's observations and rewards, "
                f"or lower the learning rate. {self._folder.path} keeps the last good checkpoint"
            )

    def _record(self, metrics: dict[str, float], evaluates: bool) -> None:
        row = {"steps": self.progress.steps, "seconds": round(self.progress.seconds, 3), **metrics}
        self._cluster.on_leader(lambda: self._log(row, evaluates))
        if evaluates:
            self._save_last()

    def _log(self, row: dict[str, float], evaluates: bool) -> None:
        if evaluates:
            episodes = self._validate()
            row |= {"eval_return": float(episodes.returns.mean()), "eval_steps": float(episodes.steps.mean())}
            if (episodes.outcomes != Outcome.UNKNOWN).any():
                row["eval_solved"] = float((episodes.outcomes == Outcome.SOLVED).mean())
            self._check_finite(row)
        self._folder.log(row)
        if evaluates and (self.progress.best_return is None or row["eval_return"] >= self.progress.best_return):
            self.progress.best_return, self.progress.best_steps = row["eval_return"], self.progress.steps
            self._folder.save(BEST, policy_state(self._learner.model))

    def _save_last(self) -> None:
        learners = {str(rank): state for rank, state in enumerate(self._cluster.gather(self._learner.state_dict()))}
        state = {**policy_state(self._learner.model), "progress": asdict(self.progress), "learners": learners}
        self._cluster.on_leader(lambda: self._folder.save(LAST, state))


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a request to stop between iterations. A second Ctrl-C stops at once."""
    stop = threading.Event()

    def request(number: int, frame: object) -> None:
        if (
            stop.is_set() and number == signal.SIGINT and "WORLD_SIZE" not in os.environ
        ):  # torchrun passes each on twice
            raise KeyboardInterrupt
        stop.set()

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, request) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
