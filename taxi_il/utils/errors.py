"""The errors that reach users as one line, and helpers that word them."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

_IN_USERS_WORDS = {"tuple_type": "should be a list", "model_type": "should be a table of keys and values"}


class InputError(ValueError):
    """A bad option, file or request. The commands print its message without a traceback."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on Ctrl-C or SIGTERM, after saving a checkpoint."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    hint = (
        f"did you mean {by_lower_case[nearest[0]]!r}?" if nearest else f"use one of {', '.join(by_lower_case.values())}"
    )
    return InputError(f"unknown {kind} {name!r}; {hint}")


def not_among(setting: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a setting that takes one of a few names."""
    *others, last = map(repr, known)
    return InputError(f"{setting}: should be {', '.join(others)}{' or ' if others else ''}{last}, not {name!r}")


def explain(error: ValidationError) -> str:
    """One line on the first thing that pydantic found wrong."""
    problem = error.errors()[0]
    where = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "value_error":
        what = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        what = "is missing"
    else:
        expected = _IN_USERS_WORDS.get(problem["type"], problem["msg"].replace("Input should", "should"))
        what = f"{expected}, not {problem['input']!r:.60}"
    return f"{where}: {what}" if where else what


@contextmanager
def validating(source: object = None) -> Iterator[None]:
    """Turn validation errors into an `InputError` that names `source`, usually a file."""
    try:
        yield
    except ValueError as error:
        message = explain(error) if isinstance(error, ValidationError) else str(error)
        is_named = source is None or message.startswith(f"{source}: ")
        raise InputError(message if is_named else f"{source}: {message}") from None


def read_text(path: Path) -> str:
    """The text of a file that a user wrote."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}") from None


def check_format_version(source: object, content: Mapping[str, Any], newest: int) -> None:
    version = content.get("format_version", newest)
    if type(version) is not int or version < 1:
        raise InputError(f"{source} has format version {version!r}; it should be an integer from 1 to {newest}")
    if version > newest:
        raise InputError(
            f"{source} has format version {version!r}, but this release reads up to {newest}; upgrade taxi-il"
        )
