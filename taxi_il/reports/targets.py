"""The files that a command was asked to write."""

from pathlib import Path

from taxi_il.utils.errors import InputError

REPORT_PAGE = "report.html"


def prepare_target(path: Path) -> None:
    """Make the file's folder, and refuse a file that cannot be written before time is spent on its content."""
    try:
        is_new = not path.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
        if is_new:
            path.resolve().unlink()
    except FileExistsError as error:
        raise InputError(f"cannot write {path}: {error.filename} is a file, not a folder") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
