"""Compiled functions as plain Python, where a wrong index or field name raises at its own line."""

from collections.abc import Callable
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from taxi_il.sim.fingerprint import names_in


def interpreted(
    function: Callable[..., Any], convert: Callable[[Any], Any] = lambda value: value
) -> Callable[..., Any]:
    """A copy in which every compiled helper that it reaches is plain Python too.

    `convert` is applied to the constants that they read, and to what they return.
    """
    copies: dict[Any, Callable[..., Any]] = {}

    def plain(value: Any, names: frozenset[str]) -> Any:
        if isinstance(value, ModuleType):
            inner = {name: plain(vars(value)[name], names - {name}) for name in names & vars(value).keys()}
            return (
                SimpleNamespace(**inner)
                if any(item is not vars(value)[name] for name, item in inner.items())
                else value
            )
        source = getattr(value, "py_func", None)
        if source is not None and source not in copies:
            own, scope = frozenset(names_in(source.__code__)), dict(source.__globals__)
            cells = tuple(CellType(plain(cell.cell_contents, own)) for cell in source.__closure__ or ())
            copy = FunctionType(source.__code__, scope, None, source.__defaults__, cells)
            copies[source] = lambda *arguments, **keywords: convert(copy(*arguments, **keywords))
            scope.update({name: plain(scope[name], own) for name in own & scope.keys()})
        return convert(value) if source is None else copies[source]

    return plain(function, frozenset())
