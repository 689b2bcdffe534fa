"""A run's folder, held by one trainer at a time."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from taxi_il.errors import InputError, validating
from taxi_il.files import write_atomically
from taxi_il.training.checkpoints import load_checkpoint, save_checkpoint
from taxi_il.training.config import TrainingConfig
from taxi_il.training.locations import BEST, LAST, METRICS, PARAMS

_TENSORBOARD, _EVENTS_SUFFIX = "tensorboard", ".taxi_il"
_STARTING = ".starting.json"
"""A new run's settings, from before an old run's files go until its own first checkpoint is whole.

While it is there the other files count for nothing, so a kill between any two writes leaves a run that starts afresh.
"""


def stored_params(folder: Path) -> Path | None:
    """The file with the settings of the run in `folder`, if there is a run."""
    return next((folder / name for name in (_STARTING, PARAMS) if (folder / name).exists()), None)


def has_checkpoint(folder: Path) -> bool:
    return (folder / LAST).exists() and not (folder / _STARTING).exists()


def check_is_free(folder: Path, config: TrainingConfig) -> None:
    if config.resume and config.overwrite:
        raise InputError("give --resume or --overwrite, not both")
    held = [name for name in (_STARTING, PARAMS, LAST, BEST, METRICS) if (folder / name).exists()]
    if held not in ([], [_STARTING]) and not (config.resume or config.overwrite):
        raise InputError(
            f"{folder} already holds a run; "
            "continue it with --resume, replace it with --overwrite, or choose another --out"
        )
    if config.resume and _STARTING not in held and (LAST in held or BEST in held):
        for name in (LAST, PARAMS):
            if name not in held:
                raise InputError(f"{folder} has a policy but no {name} to resume from; replace it with --overwrite")


class RunFolder:
    def __init__(self, path: Path, config: TrainingConfig) -> None:
        self.path, self._config = path, config
        # The system drops this lock when its process dies, so a killed run can be resumed at once.
        self._lock = FileLock(path / ".lock", timeout=0)
        self._board: Any = None

    def claim(self) -> None:
        """Take the folder, changing nothing in it."""
        if self._config.tensorboard:
            _summary_writer()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another trainer is writing {self.path}; wait for it, or choose another --out") from None
        except OSError as error:
            raise InputError(f"cannot write in {self.path}: {error.strerror}") from None
        check_is_free(self.path, self._config)

    def checkpoint(self) -> dict[str, Any] | None:
        """What to resume from, if that was asked for and there is something."""
        return load_checkpoint(self.path / LAST) if self._config.resume and has_checkpoint(self.path) else None

    def retire_old_run(self) -> None:
        """From here on the folder is the new run's, and `--resume` starts that."""
        self._write_params(_STARTING)
        for name in (LAST, BEST, METRICS):
            (self.path / name).unlink(missing_ok=True)

    def begin(self, kept_rows: int) -> None:
        """Write `params.json`, and drop the metrics that the checkpoint has not seen."""
        with validating(self.path / METRICS):
            rows = read_metrics(self.path)[:kept_rows]
        write_atomically(self.path / METRICS, "".join(json.dumps(row) + "\n" for row in rows).encode())
        self._write_params(PARAMS)
        for events in self.path.glob(f"{_TENSORBOARD}/*{_EVENTS_SUFFIX}"):
            events.unlink()
        if self._config.tensorboard:
            self._board = _summary_writer()(self.path / _TENSORBOARD, filename_suffix=_EVENTS_SUFFIX)
            for row in rows:
                self._chart(row)

    def log(self, row: Mapping[str, float]) -> None:
        try:
            with (self.path / METRICS).open("a") as file:
                file.write(json.dumps(row, allow_nan=False) + "\n")
        except OSError as error:
            raise InputError(
                f"cannot write {self.path / METRICS}: {error.strerror}. The last checkpoint is unchanged"
            ) from None
        if self._board:
            self._chart(row)

    def save_best(self, state: Mapping[str, Any]) -> None:
        save_checkpoint(self.path / BEST, state)

    def save_last(self, state: Mapping[str, Any]) -> None:
        save_checkpoint(self.path / LAST, state)
        (self.path / _STARTING).unlink(missing_ok=True)

    def close(self) -> None:
        try:
            if self._board:
                self._board.close()
        finally:
            self._lock.release()

    def _write_params(self, name: str) -> None:
        text = json.dumps(self._config.params(), indent=2, allow_nan=False)
        write_atomically(self.path / name, f"{text}\n".encode())

    def _chart(self, row: Mapping[str, float]) -> None:
        for name, value in row.items():
            if name != "steps":
                self._board.add_scalar(name, value, row["steps"])


def read_metrics(run: Path) -> list[dict[str, float]]:
    """One row for the start and one for each iteration. A line that a crash cut short is left out."""
    text = (run / METRICS).read_text() if (run / METRICS).exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def _summary_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise InputError('--tensorboard needs its extra: pip install "taxi-il[tensorboard]"') from None
    return SummaryWriter
