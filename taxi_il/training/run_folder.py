"""A run's folder, held by one trainer at a time."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from taxi_il.errors import InputError
from taxi_il.training.checkpoints import load_checkpoint, save_checkpoint, write_atomically
from taxi_il.training.config import TrainingConfig
from taxi_il.training.locations import BEST, LAST, METRICS, PARAMS

_TENSORBOARD = "tensorboard"


def check_is_free(folder: Path, config: TrainingConfig) -> None:
    if config.resume and config.overwrite:
        raise InputError("give --resume or --overwrite, not both")
    if not (config.resume or config.overwrite) and any(
        (folder / name).exists() for name in (PARAMS, BEST, LAST, METRICS)
    ):
        raise InputError(
            f"{folder} already holds a run; continue it with --resume, replace it with --overwrite, or choose another --out"
        )


class RunFolder:
    def __init__(self, path: Path, config: TrainingConfig) -> None:
        self.path, self._config = path, config
        # The system drops this lock when its process dies, so a killed run can be resumed at once.
        self._lock = FileLock(path / ".lock", blocking=False)
        self._board: Any = None

    def claim(self) -> dict[str, Any] | None:
        """Take the folder, changing nothing in it. Returns the checkpoint to resume from, if there is one."""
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
        return load_checkpoint(self.path / LAST) if self._config.resume and (self.path / LAST).exists() else None

    def begin(self, kept_rows: int) -> None:
        """Write `params.json`, and drop the metrics that the checkpoint has not seen. With no rows, start afresh."""
        if not kept_rows:
            if self._config.resume and (self.path / BEST).exists() and len(read_metrics(self.path)) != 1:
                raise InputError(f"{self.path} has a policy but no {LAST} to resume from; replace it with --overwrite")
            for name in (LAST, BEST):
                (self.path / name).unlink(missing_ok=True)
            shutil.rmtree(self.path / _TENSORBOARD, ignore_errors=True)
        rows = read_metrics(self.path)[:kept_rows]
        write_atomically(self.path / METRICS, "".join(json.dumps(row) + "\n" for row in rows).encode())
        write_atomically(
            self.path / PARAMS, (json.dumps(self._config.params(), indent=2, allow_nan=False) + "\n").encode()
        )
        if self._config.tensorboard:
            self._board = _summary_writer()(
                self.path / _TENSORBOARD, purge_step=rows[-1]["steps"] + 1 if rows else None
            )

    def log(self, row: Mapping[str, float]) -> None:
        try:
            with (self.path / METRICS).open("a") as file:
                file.write(json.dumps(row, allow_nan=False) + "\n")
        except OSError as error:
            raise InputError(
                f"cannot write {self.path / METRICS}: {error.strerror}. The last checkpoint is unchanged"
            ) from None
        if self._board:
            for name, value in row.items():
                self._board.add_scalar(name, value, row["steps"])

    def save(self, name: str, state: Mapping[str, Any]) -> None:
        save_checkpoint(self.path / name, state)

    def close(self) -> None:
        if self._board:
            self._board.close()
        self._lock.release()


def read_metrics(run: Path) -> list[dict[str, float]]:
    """One row for the start and one for each iteration. A line that a crash cut short is left out."""
    text = (run / METRICS).read_text() if (run / METRICS).exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def _summary_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise InputError('--tensorboard needs its extra: pip install ".[tensorboard]"') from None
    return SummaryWriter
