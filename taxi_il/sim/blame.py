"""Finds the line of a user's compiled function that is at fault."""

import dis
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from taxi_il.utils.errors import InputError

_PACKAGE = Path(__file__).parents[1]


def is_ours(filename: str) -> bool:
    return Path(filename).is_relative_to(_PACKAGE)


def values_used(function: FunctionType) -> Iterator[tuple[int | None, Any]]:
    """Each value from outside that a function names, such as `np` and then `np.random`, with its line."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    scope, codes = function.__globals__ | {name: cell.cell_contents for name, cell in cells}, [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        value = None
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                value = scope.get(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
                value = getattr(value, step.argval, None)
            elif step.opname != "EXTENDED_ARG":
                value = None
            if value is not None:
                yield step.positions and step.positions.lineno, value


def functions_reached(function: Callable[..., Any]) -> list[FunctionType]:
    """A compiled function and its compiled helpers, as they were written."""
    found: list[Any] = [getattr(function, "py_func", function)]
    for own in found:
        for _, value in values_used(own):
            if hasattr(value, "py_func") and value.py_func not in found:
                found.append(value.py_func)
    return found


def compile_error(function: Callable[..., Any], error: Exception) -> InputError | None:
    """Numba's report as one line, if it names a user's file. The report begins with the innermost call."""
    report, files = str(error), {own.__code__.co_filename for own in functions_reached(function)}
    places = [
        (found.start(), file, found[1])
        for file in files
        if not is_ours(file) and (found := re.search(re.escape(Path(file).name) + r'(?:", line | \()(\d+)', report))
    ]
    if not places:
        return None
    _, file, line = min(places)
    reasons = [text.strip(" >") for text in report.splitlines() if text.strip() and not text.startswith("Failed in")]
    reason = " ".join(reasons[: 2 if reasons[0].endswith(":") else 1])
    if "NRT" in report or "function empty" in report:  # Numba's allocator, which `compiled` turns off
        reason = "compiled functions may not create lists, arrays or strings"
    return InputError(f"{file}, line {line}: Numba cannot compile this: {reason}")
