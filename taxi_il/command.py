"""Runs a function as a command: flags from its config class, and errors as one line on stderr."""

import logging
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import tyro
from pydantic import ValidationError

from taxi_il.errors import InputError, Interrupted, explain, unknown
from taxi_il.world.validation import Checked

Config = TypeVar("Config", bound=Checked)

_ALIASES = {"n_envs": "num_envs", "json": "json_file"}


def run_command(
    kind: type[Config], action: Callable[[Config], object], words: list[str] | None = None, prog: str | None = None
) -> None:
    """`words` are the command's arguments, by default this process's."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("taxi_il").setLevel(logging.INFO)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    with _errors_as_messages():
        action(parse(kind, sys.argv[1:] if words is None else words, prog))


def parse(kind: type[Config], words: list[str], prog: str | None = None) -> Config:
    """The config knows which settings were named, so that the rest can take tuned defaults."""
    flags = [word.partition("=")[0] for word in words if word.startswith("--") and word not in ("--", "--help")]
    named = {_setting(kind, flag) for flag in flags}
    # tyro reads the flags and their help from the class, but would report its checks in a box of its own.
    relaxed = type(
        kind.__name__,
        (kind,),
        {
            "__init__": lambda self, **settings: vars(self).update(settings),
            "__doc__": kind.__doc__,
            "__module__": kind.__module__,
        },
    )
    values = vars(tyro.cli(relaxed, args=words, prog=prog))
    return kind(
        **{name: value for name, value in values.items() if name in named or value != kind.model_fields[name].default}
    )


def _setting(kind: type[Checked], flag: str) -> str:
    name = flag.removeprefix("--").replace("-", "_")
    for candidate in (name, _ALIASES.get(name), name.removeprefix("no_")):
        if candidate in kind.model_fields:
            return candidate
    raise unknown("flag", flag, (f"--{setting.replace('_', '-')}" for setting in kind.model_fields))


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        sys.exit(f"error: {explain(error)}")
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except KeyboardInterrupt as interruption:
        if isinstance(interruption, Interrupted) and os.environ.get("RANK", "0") == "0":
            print(f"{interruption}. To continue:\n  {_resume_command()}", file=sys.stderr)
        sys.exit(130)


def _resume_command() -> str:
    words = [word for word in sys.argv if word not in ("--overwrite", "--resume")]
    if "WORLD_SIZE" in os.environ:
        words = ["torchrun", "--nproc-per-node", os.environ.get("LOCAL_WORLD_SIZE", "1"), *words]
    elif words[0].endswith(".py"):
        words = [sys.orig_argv[0], *words]
    return shlex.join([*words, "--resume"])
