"""How a new experiment takes the place of an old one.

The new run's first files are written to a hidden folder. Only when they are whole does the old experiment go, and from
there on files are just deleted and renamed, which a full disk does not stop.
"""

import logging
import re
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from taxi_il.errors import InputError
from taxi_il.files import PARTIAL_SUFFIX
from taxi_il.training.config import TrainingConfig
from taxi_il.training.event_log import event_files
from taxi_il.training.locations import BEST, LAST, METRICS, PARAMS, STARTING, seed_run

log = logging.getLogger("taxi_il")

STAGING, _LOCK = ".new_run", ".lock"


def lock_run(run: Path) -> FileLock:
    """The system drops this lock when its process dies, so a killed run can be resumed at once."""
    lock = FileLock(run / _LOCK, timeout=0)
    try:
        run.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"another trainer is writing {run}; wait for it, or choose another --out") from None
    except OSError as error:
        raise InputError(f"cannot write in {run}: {error.strerror}") from None
    return lock


def own_runs(run: Path, config: TrainingConfig) -> list[Path]:
    """The folders of all the runs that are made by the command that makes `run`."""
    return [seed_run(run.parent, seed) for seed in config.seeds] or [run]


def other_runs(run: Path, config: TrainingConfig) -> list[Path]:
    """The runs in the experiment's folder that this command does not make: other seeds, or the folder's single run."""
    folder, own = run.parent if config.seeds else run, own_runs(run, config)
    seeds = sorted(path for path in folder.glob("seed*") if re.fullmatch(r"seed\d+", path.name))
    # A params.json or a metrics.jsonl alone may be another program's.
    return [
        path
        for path in (folder, *seeds)
        if path not in own and any((path / name).is_file() for name in (BEST, LAST, STARTING))
    ]


def put_in_place(run: Path, config: TrainingConfig) -> None:
    """Replace the old experiment by what is staged in `run`, whose lock the caller holds."""
    stale = other_runs(run, config) if config.overwrite else []
    queued = [path for path in own_runs(run, config) if path != run and (path / STARTING).exists()]
    with ExitStack() as locks:
        for path in (*stale, *queued):
            locks.callback(lock_run(path).release)
        for path in stale:
            _remove_run(path, is_seed=path != run.parent)
        for path in (*queued, run):
            _remove_files(path)
    for name in (METRICS, BEST, LAST):
        (run / STAGING / name).replace(run / name)
    (run / STARTING).replace(run / PARAMS)
    discard_staged(run)
    if stale:
        log.info(f"Removed the rest of the old experiment: the runs in {', '.join(map(str, stale))}.")


def call_off(run: Path, config: TrainingConfig) -> None:
    """After a new run's first files could not be written: each old run that is still there counts again."""
    discard_staged(run)
    for path in own_runs(run, config):
        if (path / PARAMS).exists():
            (path / STARTING).unlink(missing_ok=True)


def discard_staged(run: Path) -> None:
    shutil.rmtree(run / STAGING, ignore_errors=True)


def remove_leftovers(run: Path) -> None:
    """What a killed trainer had half written, and the events, which are written again from the metrics."""
    partials = (run.glob(f".{name}*{PARTIAL_SUFFIX}") for name in (STARTING, PARAMS, METRICS, BEST, LAST))
    for file in (*(file for some in partials for file in some), *event_files(run)):
        file.unlink()


def _remove_files(run: Path) -> None:
    event_folders = {file.parent for file in event_files(run)}
    for name in (PARAMS, LAST, BEST, METRICS):  # the settings first, since `call_off` takes them for a whole run
        (run / name).unlink(missing_ok=True)
    remove_leftovers(run)
    for folder in event_folders:
        _remove_if_empty(folder)


def _remove_run(run: Path, is_seed: bool) -> None:
    if is_seed and run.is_symlink():  # the run itself belongs to another experiment
        run.unlink()
        return
    _remove_files(run)
    discard_staged(run)
    for name in (STARTING, _LOCK):
        (run / name).unlink(missing_ok=True)
    _remove_if_empty(run)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
