"""Runs a function as a command: flags from its config class, and errors as one line on stderr."""

import argparse
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from taxi_il.utils.errors import InputError, Interrupted, explain
from taxi_il.utils.invocation import program_of, resume_command
from taxi_il.utils.validation import NO_FLAG, POSITIONAL, Checked, Flag

Config = TypeVar("Config", bound=Checked)


def run_command(
    kind: type[Config], action: Callable[[Config], object], words: list[str] | None = None, prog: str | None = None
) -> None:
    """`words` are the command's arguments, by default this process's. `prog` is how messages spell the command."""
    words = sys.argv[1:] if words is None else words
    prog = prog or program_of(action.__module__)
    if "OMP_WAIT_POLICY" not in os.environ:
        # Read when torch loads. By default its idle threads spin for so long that one other busy process on two cores
        # slows training fortyfold.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("taxi_il").setLevel(logging.INFO)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        action(parse(kind, words, prog))
    except ValidationError as error:
        sys.exit(f"error: {explain(error)}")
    except (InputError, argparse.ArgumentError) as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except KeyboardInterrupt as interruption:
        if isinstance(interruption, Interrupted) and os.environ.get("RANK", "0") == "0":
            print(f"{interruption}. To continue:\n  {resume_command(prog, words)}", file=sys.stderr)
        sys.exit(130)


def parse(kind: type[Config], words: list[str], prog: str | None = None) -> Config:
    """The config gets only the named values, as text, and so knows which were left out."""
    parser = argparse.ArgumentParser(
        prog,
        "%(prog)s [options]",
        kind.__doc__,
        allow_abbrev=False,
        exit_on_error=False,
        argument_default=argparse.SUPPRESS,
    )
    flags: list[str] = []
    positional = None
    for name, field in kind.model_fields.items():
        flag = next((mark for mark in field.metadata if isinstance(mark, Flag)), Flag())
        if flag is POSITIONAL:
            # Not an argument of the parser, which takes such words only in one unbroken row.
            positional, parser.usage = name, f"%(prog)s [{name.upper()} ...] [options]"
            parser.add_argument_group(name.upper(), field.description)
        elif flag is not NO_FLAG:
            names, options = (_hyphenated(f"--{flag.name or name}"), *flag.aliases), _argument_options(field, flag)
            flags += parser.add_argument(*names, dest=name, help=_help(kind, field), **options).option_strings
    named, rest = parser.parse_known_args([_hyphenated(word) for word in words])
    for word in rest:
        if word.startswith("-"):
            typed = word.partition("=")[0]
            nearest = get_close_matches(typed, flags, n=1)
            raise InputError(
                f"unknown flag {typed!r}; " + (f"did you mean {nearest[0]!r}?" if nearest else "see --help")
            )
        if not positional:
            raise InputError(f"{word!r} follows no flag that takes it; see --help")
    return kind(**vars(named), **({positional: rest} if positional and rest else {}))


def _help(kind: type[Config], field: FieldInfo) -> str:
    text, default = field.description or "", field.default
    if kind.shows_defaults and not (field.is_required() or default in (None, ()) or "efault" in text):
        text += f" Default: {' '.join(map(str, default)) if isinstance(default, tuple) else default}."
    return text.replace("%", "%%")


def _argument_options(field: FieldInfo, flag: Flag) -> dict[str, Any]:
    if field.annotation in (bool, bool | None):
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(field.annotation) is tuple:
        return {"nargs": "+", "metavar": "VALUE"}

    def read(text: str) -> str | float | None:
        if int in (field.annotation, *get_args(field.annotation)) and re.fullmatch(r"\d+(\.\d+)?e\+?\d+", text.lower()):
            return float(text)  # pydantic takes 1e6 for a count, but not "1e6"
        return None if text == "None" and field.default is None else text

    shown = f"{{{','.join(get_args(field.annotation))}}}" if get_origin(field.annotation) is Literal else "VALUE"
    return {"type": read, "metavar": shown} | ({"nargs": "?", "const": flag.bare} if flag.bare else {})


def _hyphenated(word: str) -> str:
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if flag.startswith("--") else word
