"""The one training loop: progress, logging, evaluation, checkpoints, resume and Ctrl-C, for every learner."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numba.core.event import install_timer
from tqdm import tqdm

from taxi_il.training.checkpoints import policy_state
from taxi_il.training.clones import record_of_clone
from taxi_il.training.cluster import Cluster
from taxi_il.training.config import TrainingConfig
from taxi_il.training.locations import LAST
from taxi_il.training.run_folder import RunFolder, has_checkpoint
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.training.selection import Selection, Weights
from taxi_il.training.stopping import StopRequests
from taxi_il.utils.errors import InputError, Interrupted

log = logging.getLogger("taxi_il")

Callback = Callable[[dict[str, float]], object]
"""Gets each row of metrics, and stops the run by returning True."""


class Validation(NamedTuple):
    metrics: dict[str, float]
    scores: torch.Tensor
    """The task's score in each episode."""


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
    best_steps: int = 0
    """When the best checkpoint was taken."""


class TrainingLoop:
    def __init__(
        self,
        learner: Learner,
        validate: Callable[[], Validation],
        selection: Selection,
        config: TrainingConfig,
        out: Path,
        cluster: Cluster,
        callback: Callback | None = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> None:
        """`inputs` are copied into the last checkpoint, for a resume to find there."""
        self._inputs = inputs or {}
        self._learner, self._validate, self._config, self._cluster = learner, validate, config, cluster
        self._selection, self._folder = selection, RunFolder(out, config)
        self._steps_per_iteration = config.num_envs * config.horizon
        self._num_iterations = -(-config.n_timesteps // self._steps_per_iteration)
        self._total_steps = self._num_iterations * self._steps_per_iteration
        self._bar: tqdm | None = None
        self._callback, self._stop = callback, StopRequests()
        self._is_called_off = False
        """Whether the callback has returned True."""
        self._unevaluated: dict[str, float] | None = None
        """The metrics of an iteration whose evaluation was broken off. A resume evaluates it, and then logs it."""
        self._clone: dict[str, Any] = {}
        self._latest_results: dict[str, float] = {}
        self.progress = Progress()

    def run(self, queued: Sequence[RunFolder] = ()) -> Progress:
        """`queued` are the folders of the new runs that the same command makes next."""
        # With `disable=None` the bar is silent unless it has a terminal.
        quiet = None if self._cluster.leads else True
        with closing(self._folder), self._stop:
            self._cluster.on_leader(self._folder.claim)
            saved = self._cluster.on_leader(self._folder.checkpoint)
            if saved:
                self._resume(saved)
            else:
                self._start(queued)
            del saved
            name, done = self._folder.path.name, self.progress.steps
            self._bar = tqdm(
                desc=name, total=self._total_steps, initial=done, unit=" steps", unit_scale=True, disable=quiet
            )
            with self._bar as bar:
                while not any(self._cluster.gather(self._stop.is_made)):
                    if self._is_called_off or self.progress.iterations == self._num_iterations:
                        if self._conclude():
                            return self.progress
                        break
                    metrics = self._iterate()
                    shown = {name: metrics[name] for name in ("train_return", "held_out_loss") if name in metrics}
                    bar.set_postfix(shown | self._latest_results, refresh=False)
                    bar.update(self._steps_per_iteration)
            self._stop.acknowledge()
            self._save_last()
            raise Interrupted(f"stopped at step {self.progress.steps:,} and saved {self._folder.path / LAST}")

    def _start(self, queued: Sequence[RunFolder]) -> None:
        def take_folders() -> None:
            # The queued ones too, or a resume of this command would take their old runs for finished new ones.
            for folder in queued:
                folder.claim()
            for folder in (self._folder, *queued):
                folder.retire_old_run()
            self._folder.begin(0)

        # Before anything is replaced, so that a policy or an environment that cannot play costs no old run.
        validation = self._evaluate()
        if validation is None:
            stopped = f"stopped in the first evaluation, before anything in {self._folder.path} was changed"
            if not any(has_checkpoint(folder.path) for folder in (self._folder, *queued) if self._config.overwrite):
                raise Interrupted(stopped)
            # Without the advice to resume, which would continue the run that was to be replaced.
            log.warning(stopped)
            raise KeyboardInterrupt
        if init := self._config.params().get("init"):
            self._clone = self._cluster.on_leader(lambda: record_of_clone(init))
        try:
            self._cluster.on_leader(take_folders)
        finally:
            for folder in queued:
                folder.close()
        if self._config.resume and self._cluster.leads:
            log.info(f"{self._folder.path} had no checkpoint to resume from, so this is a new run.")
        self._record({}, validation)

    def _resume(self, saved: dict[str, Any]) -> None:
        path = self._folder.path
        if "learners" not in saved:
            raise InputError(f"{path / LAST} holds a policy alone, without the state that a resume needs")
        if len(saved["learners"]) != self._cluster.size:
            raise InputError(f"{path} was trained by {len(saved['learners'])} process(es); resume it with as many")
        try:
            self._learner.load_state_dict(saved["learners"][str(self._cluster.rank)])
        except (KeyError, RuntimeError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{path / LAST} does not fit this run's settings and network: {cause:.200}") from None
        self.progress = Progress(**saved["progress"])
        self._selection.load_state_dict(saved["selection"])
        if self.progress.iterations > self._num_iterations:
            raise InputError(f"n_timesteps is {self._config.n_timesteps:,}, but {path} has had {self.progress.steps:,}")
        self._unevaluated, self._clone = saved["unevaluated"], saved["clone"]
        logged_rows = self.progress.iterations + (self._unevaluated is None)
        self._cluster.on_leader(lambda: self._folder.begin(logged_rows))
        if self._cluster.leads:
            log.info(f"Resuming from step {self.progress.steps:,} of {self._total_steps:,}.")
        if self._unevaluated is not None:
            self._evaluate_and_record(self._unevaluated)

    def _iterate(self) -> dict[str, float]:
        progress, began = self.progress, time.perf_counter()
        # Seeding each iteration afresh leaves no generator state to save, on any device.
        torch.manual_seed(seed_for(Purpose.SAMPLING, self._config.seed, self._cluster.rank, progress.iterations))
        # Some kernels compile on their first use, which would make the seconds depend on what is cached.
        compiling: list[float] = []
        with install_timer("numba:compiler_lock", compiling.append):
            metrics = self._learner.iterate(progress.iterations, self._num_iterations)
        progress.iterations += 1
        progress.steps += self._steps_per_iteration
        progress.seconds += time.perf_counter() - began - sum(compiling)
        self._check_finite(metrics)
        is_due = progress.steps % self._config.eval_every < self._steps_per_iteration
        if is_due or progress.iterations == self._num_iterations:
            self._evaluate_and_record(metrics)
        else:
            self._record(metrics, None)
            if self._is_called_off and (validation := self._evaluate()):
                self._record({}, validation)
        return metrics

    def _evaluate_and_record(self, metrics: dict[str, float]) -> None:
        validation = self._evaluate()
        self._unevaluated = None if validation else metrics
        if validation:
            self._record(metrics, validation)

    def _evaluate(self) -> Validation | None:
        """None if a request to stop broke it off. It changes nothing in the learner, so it can end at any point."""
        validation = self._cluster.on_leader(lambda: self._stop.unless_made(self._validate))
        self._check_finite(validation.metrics if validation else {})
        return validation

    def _check_finite(self, metrics: dict[str, float]) -> None:
        broken = [f"{name} is {value}" for name, value in metrics.items() if not math.isfinite(value)]
        weights = torch.cat([tensor.flatten() for tensor in self._learner.model.state_dict().values()])
        if not broken and not weights.isfinite().all():
            broken = ["a weight is NaN or infinite"]
        if broken:
            kept = f". {self._folder.path} keeps the last good checkpoint" if self.progress.steps else ""
            raise InputError(
                f"{broken[0]} at step {self.progress.steps:,}; "
                f"look for NaN in the environment's observations and rewards, or lower the learning rate{kept}"
            )

    def _record(self, metrics: dict[str, float], validation: Validation | None) -> None:
        """A checkpoint follows each evaluation, and each new best."""
        progress, (results, scores) = self.progress, validation or ({}, None)
        row = {"steps": progress.steps, "seconds": round(progress.seconds, 3), **metrics, **results}
        self._cluster.on_leader(lambda: self._folder.log(row))
        if best := self._selection.offer(row, scores, self._learner.model):
            self._save_best(best)
        if validation or best:
            self._save_last()
        self._latest_results = results or self._latest_results
        if validation and self._cluster.leads and (self._bar is None or self._bar.disable):
            shown = ", ".join(f"{name} {value:.5g}" for name, value in results.items())
            log.info(f"Step {progress.steps:,} of {self._total_steps:,}, {progress.seconds:.0f} s: {shown}")
        if self._callback is not None:
            self._call_back(self._callback, row)

    def _conclude(self) -> bool:
        """False if a request to stop broke it off."""
        if self._selection.needs_verdict:
            verdict = self._cluster.on_leader(lambda: self._stop.unless_made(self._selection.judge))
            if verdict is None:
                return False
            self._save_best(self._selection.settle(verdict))
            self._save_last()
        return True

    def _save_best(self, weights: Weights) -> None:
        self.progress.best_steps = int(self._selection.kept["steps"])
        self._cluster.on_leader(lambda: self._folder.save_best(policy_state(self._learner.model) | {"model": weights}))

    def _call_back(self, callback: Callback, row: dict[str, float]) -> None:
        """On the leader alone, which tells the others what came of it."""
        answer, failure = None, None
        if self._cluster.leads:
            try:
                answer = callback(dict(row))
            except Exception as error:
                failure = error
        # Only a boolean, since a logger may return something else that is true, such as the bytes written.
        stops = (answer.tolist() if isinstance(answer, np.generic | np.ndarray | torch.Tensor) else answer) is True
        stops, raised = self._cluster.gather((stops, None if failure is None else repr(failure)))[0]
        self._is_called_off |= stops
        if raised:
            self._save_last()
            raise RuntimeError(f"the callback raised {raised} on rank 0") if failure is None else failure

    def _save_last(self) -> None:
        learners = {str(rank): state for rank, state in enumerate(self._cluster.gather(self._learner.state_dict()))}
        state = {**policy_state(self._learner.model), "progress": asdict(self.progress), "learners": learners}
        state |= {
            "selection": self._selection.state_dict(),
            "unevaluated": self._unevaluated,
            "clone": self._clone,
            **self._inputs,
        }
        self._cluster.on_leader(lambda: self._folder.save_last(state))
