"""Tells when a cached kernel is out of date. Numba freezes whatever a function reads, but watches only its file."""

import hashlib
from collections.abc import Callable, Iterator
from enum import EnumType
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = ("numpy", "numba", "math")


def fingerprint(function: Callable[..., Any]) -> str:
    """A compiled function's code, with every helper, constant and array that it reaches, by whatever path."""
    seen: dict[Any, int] = {}

    def describe(value: Any, names: tuple[str, ...]) -> Any:
        """`names` are those that the function at hand uses, and so may look up in a module."""
        options, value = getattr(value, "targetoptions", None), getattr(value, "py_func", value)
        options = options and {name: sorted(own) if isinstance(own, set) else own for name, own in options.items()}
        match value:
            case FunctionType() if str(value.__module__).partition(".")[0] not in _LIBRARIES:
                if value in seen:
                    return seen[value]
                seen[value] = len(seen)
                own = tuple(names_in(value.__code__))
                closure = tuple(cell.cell_contents for cell in value.__closure__ or ())
                reached = tuple(value.__globals__.get(name) for name in own)
                # Loading a cached kernel imports its functions' modules, so a copy in another file needs its own.
                return value.__module__, options, describe((value.__code__, value.__defaults__, closure, reached), own)
            case ModuleType():
                # Each name is used up on the way, since modules may import one another.
                found = [(name, vars(value)[name]) for name in names if name in vars(value)]
                return [describe(item, tuple(other for other in names if other != name)) for name, item in found]
            case CodeType():
                return value.co_code, value.co_names, value.co_argcount, describe(value.co_consts, names)
            case np.ndarray() | np.generic():
                return repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case tuple():
                return getattr(value, "_fields", None), [describe(item, names) for item in value]
            case EnumType():
                return repr(value.__members__)
            case type() if hasattr(value, "_fields"):
                return value._fields, repr(vars(value).get("_field_defaults"))
        # Any other callable's repr would hold its address, which differs in each process.
        return getattr(value, "__name__", None) or repr(value)

    return repr(describe(function, ()))


def mentions(function: Callable[..., Any], name: str) -> bool:
    """Whether a function, or a helper that it reaches, has this name as an attribute or a string."""
    return repr(name) in fingerprint(function)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names_in(inner)
