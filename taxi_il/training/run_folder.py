"""A run's folder: read by anyone, and written by one trainer at a time."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from taxi_il.training.checkpoints import load_checkpoint, load_plain_data, save_checkpoint
from taxi_il.training.config import TrainingConfig, read_params_file
from taxi_il.training.event_log import EventLog
from taxi_il.training.locations import BEST, LAST, METRICS, PARAMS, STARTING
from taxi_il.training.replacement import STAGING, call_off, discard_staged, lock_run, put_in_place, remove_leftovers
from taxi_il.utils.errors import InputError, read_text
from taxi_il.utils.files import write_atomically, writing

log = logging.getLogger("taxi_il")


def read_metrics(run: Path) -> list[dict[str, float]]:
    """One row for the start and one for each iteration. Blank lines, and one that a crash cut short, are left out."""
    path, rows = run / METRICS, []
    lines = read_text(path).split("\n") if path.exists() else []
    for number, line in enumerate(lines, start=1):
        row = None
        with suppress(json.JSONDecodeError):
            row = json.loads(line)
        if isinstance(row, dict) and isinstance(row.get("steps"), int | float):
            rows.append(row)
        elif line.strip() and number < len(lines):
            raise InputError(f'{path}: line {number} should be a JSON object with "steps", not {line!r:.40}')
    return rows


def read_params(run: Path) -> dict[str, Any]:
    """The settings of any trainer's run, as JSON. A key that `params.json` has lost comes from the last checkpoint."""
    recorded: dict[str, Any] = {}
    with suppress(InputError):  # a report needs no checkpoint
        recorded = load_plain_data(run / LAST).get("params", {}) if has_checkpoint(run) else {}
    return recorded | read_params_file(run / PARAMS)


def stored_params(folder: Path) -> Path | None:
    """The file with the settings of the run in `folder`, if there is a run."""
    return next((folder / name for name in (STARTING, PARAMS) if (folder / name).exists()), None)


def has_checkpoint(folder: Path) -> bool:
    return (folder / LAST).exists() and not (folder / STARTING).exists()


def check_is_free(folder: Path, config: TrainingConfig) -> None:
    if config.resume and config.overwrite:
        raise InputError("give --resume or --overwrite, not both")
    held = [name for name in (STARTING, PARAMS, LAST, BEST, METRICS) if (folder / name).exists()]
    if held not in ([], [STARTING]) and not (config.resume or config.overwrite):
        raise InputError(
            f"{folder} already holds a run; "
            "continue it with --resume, replace it with --overwrite, or choose another --out"
        )
    if config.resume and held == [METRICS]:  # a run of ours has its settings before it logs anything
        raise InputError(f"{folder} has a {METRICS} but no run to resume; choose another --out")
    if config.resume and STARTING not in held and (LAST in held or BEST in held):
        for name in (LAST, PARAMS):
            if name not in held:
                raise InputError(f"{folder} has a policy but no {name} to resume from; replace it with --overwrite")


class RunFolder:
    def __init__(self, path: Path, config: TrainingConfig) -> None:
        self.path, self._config = path, config
        self._lock = ExitStack()
        self._events: EventLog | None = None
        self._is_staging = False
        self._best_weights: Mapping[str, Any] | None = None
        """The last checkpoint keeps a copy, so that a resume can bring back a lost `best.safetensors`."""
        self._best_to_restore: Mapping[str, Any] | None = None

    def claim(self) -> None:
        """Take the folder, changing nothing in it."""
        self._events = EventLog(self.path) if self._config.tensorboard else None
        self._lock.enter_context(lock_run(self.path))
        check_is_free(self.path, self._config)

    def checkpoint(self) -> dict[str, Any] | None:
        """What to resume from, if that was asked for and there is something."""
        if not (self._config.resume and has_checkpoint(self.path)):
            return None
        saved = load_checkpoint(self.path / LAST)
        if progress := saved.get("progress"):
            self._check_iteration_size(progress["iterations"], progress["steps"])
            self._find_best(saved.pop("best_model"), saved["blueprint"])
        return saved

    def retire_old_run(self) -> None:
        """From here on `--resume` starts the new run. The old one's files stay until the first `save_last`."""
        self._is_staging = True
        with self._target():
            self._write_params(STARTING)

    def begin(self, kept_rows: int) -> None:
        """Get ready to log. A resume writes `params.json`, and drops the metrics that the checkpoint has not seen."""
        discard_staged(self.path)
        if self._is_staging:
            with self._target() as folder, writing(folder):
                folder.mkdir()
            return
        # By their steps and not their number, since a user may have deleted some.
        first_dropped = kept_rows * self._config.num_envs * self._config.horizon
        rows = [row for row in read_metrics(self.path) if row["steps"] < first_dropped]
        remove_leftovers(self.path)
        write_atomically(self.path / METRICS, "".join(json.dumps(row) + "\n" for row in rows).encode())
        self._write_params(PARAMS)
        if self._best_to_restore:
            save_checkpoint(self.path / BEST, self._best_to_restore)
            log.warning(f"{self.path / BEST} was missing or damaged, and has been restored from {LAST}.")
        if self._events:
            self._events.append(rows)

    def log(self, row: Mapping[str, float]) -> None:
        reassurance = "" if self._is_staging else "The last checkpoint is unchanged"
        with self._target() as folder, writing(folder / METRICS, reassurance), (folder / METRICS).open("a") as file:
            file.write(json.dumps(row, allow_nan=False) + "\n")
        if self._events and not self._is_staging:
            self._events.append([row])

    def save_best(self, state: Mapping[str, Any]) -> None:
        with self._target() as folder:
            save_checkpoint(folder / BEST, state)
        self._best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in state["model"].items()}

    def save_last(self, state: Mapping[str, Any]) -> None:
        with self._target() as folder:
            save_checkpoint(folder / LAST, {**state, "best_model": self._best_weights, "params": self._config.params()})
        if self._is_staging:
            with writing(self.path):
                put_in_place(self.path, self._config)
            self._is_staging = False
            if self._events:
                self._events.append(read_metrics(self.path))

    def close(self) -> None:
        self._lock.close()

    @contextmanager
    def _target(self) -> Iterator[Path]:
        """The folder to write in. If a new run's first files cannot be written, the old run stays."""
        try:
            yield self.path / STAGING if self._is_staging else self.path
        except InputError as error:
            if not self._is_staging:
                raise
            call_off(self.path, self._config)
            raise InputError(f"{error}. The run has not started, and has replaced nothing") from None

    def _write_params(self, name: str) -> None:
        text = json.dumps(self._config.params(), indent=2, allow_nan=False)
        write_atomically(self.path / name, f"{text}\n".encode())

    def _check_iteration_size(self, iterations: int, steps: int) -> None:
        num_envs, horizon = self._config.num_envs, self._config.horizon
        if steps != iterations * num_envs * horizon:
            raise InputError(
                f"{self.path / PARAMS} gives num_envs {num_envs} and horizon {horizon}, but {LAST} was trained with "
                f"{steps // iterations:,} steps an iteration; change them back, or start a new run"
            )

    def _find_best(self, copy: Mapping[str, Any] | None, blueprint: Any) -> None:
        """`copy` is the last checkpoint's copy of the best weights, if it has one."""
        try:
            stored = load_checkpoint(self.path / BEST)["model"]
        except (FileNotFoundError, InputError) as error:
            if copy is None:
                cause = error if isinstance(error, InputError) else f"{self.path / BEST} is missing"
                raise InputError(f"{cause}; put it back, or copy {LAST} over it to use the latest policy") from None
            stored, self._best_to_restore = copy, {"blueprint": blueprint, "model": copy}
        self._best_weights = copy or stored
