"""How a new run takes the place of an old one.

The new run's first files are written to a hidden folder. Only when they are whole does the old run go, and from
there on files are just deleted and renamed, which a full disk does not stop.
"""

import errno
import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from taxi_il.training.config import TrainingConfig
from taxi_il.training.event_log import event_files
from taxi_il.training.locations import BEST, LAST, METRICS, PARAMS, STARTING, seed_run
from taxi_il.utils.errors import InputError
from taxi_il.utils.files import PARTIAL_SUFFIX

log = logging.getLogger("taxi_il")

STAGING, _LOCK = ".new_run", ".lock"
_NO_LOCKS = {errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS}
"""What `flock` answers on a mount without locks, such as some of Lustre and NFS."""


@contextmanager
def lock_run(run: Path) -> Iterator[None]:
    """The system drops this lock when its process dies, so a killed run can be resumed at once."""
    with ExitStack() as held:
        try:
            run.mkdir(parents=True, exist_ok=True)
            # A soft lock is a file, which would outlive a killed trainer and keep its resume out.
            held.enter_context(FileLock(run / _LOCK, timeout=0, fallback_to_soft=False))
        except Timeout:
            raise InputError(f"another trainer is writing {run}; wait for it, or choose another --out") from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise InputError(f"cannot write in {run}: {error.strerror}") from None
            log.info(f"{run} is on a file system without locks, so start no second trainer in it.")
        yield


def own_runs(run: Path, config: TrainingConfig) -> list[Path]:
    """The folders of all the runs that are made by the command that makes `run`."""
    return [seed_run(run.parent, seed) for seed in config.seeds] or [run]


def put_in_place(run: Path, config: TrainingConfig) -> None:
    """Replace the old run by what is staged in `run`, whose lock the caller holds.

    The old runs of the command's later seeds go too, or they would pass for new ones until their turn came.
    """
    queued = [path for path in own_runs(run, config) if path != run and (path / STARTING).exists()]
    with ExitStack() as locks:
        for path in queued:
            locks.enter_context(lock_run(path))
        for path in (*queued, run):
            _remove_files(path)
    for name in (METRICS, BEST, LAST):
        (run / STAGING / name).replace(run / name)
    (run / STARTING).replace(run / PARAMS)
    discard_staged(run)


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
        with suppress(OSError):  # it may hold a user's own events
            folder.rmdir()
