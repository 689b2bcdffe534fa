"""Writing files so that a failure leaves the old ones whole, and names the file."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from taxi_il.utils.errors import InputError

PARTIAL_SUFFIX = ".partial"
"""Of a hidden file that is still being written, or whose writer was killed."""
_FOLDERS_OF_STREAMS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


@contextmanager
def writing(path: Path, reassurance: str = "") -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into one line that names `path`."""
    try:
        yield
    except BrokenPipeError:  # no fault of the file: its reader has had enough
        raise
    except OSError as error:
        message = f"cannot write {path}: {error.strerror or error}"
        raise InputError(f"{message}. {reassurance}" if reassurance else message) from None


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash, a full disk or a race between writers, `path` holds its old content or all of one writer's.

    A symbolic link is written through, and a file keeps its permissions. A pipe or a device is simply written to.
    """
    with writing(path):
        exists = path.exists()
        if exists and (not path.is_file() or path.absolute().parent in _FOLDERS_OF_STREAMS):
            sys.stdout.flush()  # it may be this very stream
            with path.open("ab") as stream:
                stream.write(content)
            return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name:.40}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    with writing(path, "What was saved there before is unchanged" if exists else ""):
        try:
            with partial.open("xb") as file:
                if exists:
                    with suppress(OSError):  # some file systems have no permissions
                        shutil.copymode(target, partial)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        except BaseException:
            with suppress(OSError):
                partial.unlink()
            raise
