"""Numbers, arrays and records on which plain Python computes as compiled code does, and checks what it does not.

Compiled code widens every integer to 64 bits and subtracts flags, where NumPy would wrap or raise.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


class TooLong(BaseException):
    """Plain Python would take too long over this call. It is no error, and so no `Exception`."""


class Allowance:
    """How many more times the call at hand may read or write a field or an entry."""

    left = 0

    @classmethod
    def spend(cls) -> None:
        cls.left -= 1
        if cls.left < 0:
            raise TooLong


class _Integer(int):
    pass


class _Flag(_Integer):
    def __repr__(self) -> str:
        return repr(bool(self))


class _Real(float):
    pass


class _Cast:
    """Stands for a type such as `np.int8`, whose call drops the high bits in compiled code, and raises in NumPy."""

    def __init__(self, kind: type[np.integer]) -> None:
        self.dtype = np.dtype(kind)

    def __call__(self, value: Any) -> Any:
        return _Integer(np.uint64(int(value) % 2**64).astype(self.dtype))


_CHECKED = {bool: _Flag, int: _Integer, float: _Real}
_BARE = {own: bare for bare, own in _CHECKED.items()}


def checked(value: Any) -> Any:
    """An array or a record shares its memory with the one given."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if kind := _CHECKED.get(type(value)):
        return kind(value)
    match value:
        case np.ndarray():
            return value.view(_Array)
        case np.void():
            return _Record(value)
        case type() if issubclass(value, np.integer):
            return _Cast(value)
    return value


def _bare(value: Any) -> Any:
    if kind := _BARE.get(type(value)):
        return kind(value)
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _method(operation: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        result = operation(*map(_bare, reversed(operands) if is_reflected else operands))
        return checked((result + 2**63) % 2**64 - 2**63 if type(result) is int and abs(result) >= 2**64 else result)

    return apply


for _kind in (_Integer, _Real):
    for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
        setattr(_kind, f"__{_name}__", _method(getattr(operator, f"__{_name}__")))
        setattr(_kind, f"__r{_name}__", _method(getattr(operator, f"__{_name}__"), is_reflected=True))
    for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "abs", "invert"):
        setattr(_kind, f"__{_name}__", _method(getattr(operator, f"__{_name}__")))
_Flag.__invert__ = _method(operator.not_)  # type: ignore[method-assign]


def _fitting(value: Any, dtype: np.dtype) -> Any:
    """`value`, to be stored as `dtype`, which compiled code would do by dropping its high bits."""
    if isinstance(value, _Record):
        return value._fields
    value = _bare(value)
    if dtype.kind not in "iu":
        return value
    if dtype.itemsize == 8:  # nothing is lost, and a hash may mean to wrap
        return np.array(value % 2**64, np.uint64).astype(dtype) if type(value) is int else value
    half = 1 << (8 * dtype.itemsize - 1)
    least, stop = (0, 2 * half) if dtype.kind == "u" else (-half, half)
    for number in (value,) if isinstance(value, int | float) else np.ravel(value).tolist():
        if not least - 1 < number < stop:
            raise OverflowError(f"{number} does not fit in {dtype}")
    return value


class _Array(np.ndarray):
    def __getitem__(self, index: Any) -> Any:
        Allowance.spend()
        return checked(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        Allowance.spend()
        super().__setitem__(index, _fitting(value, self.dtype))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))


class _Record:
    _fields: Any

    def __init__(self, fields: np.void) -> None:
        vars(self)["_fields"] = fields

    def __getitem__(self, name: str) -> Any:
        return checked(self._fields[self._known(name)])

    def __setitem__(self, name: str, value: Any) -> None:
        self._fields[name] = _fitting(value, self._fields.dtype[self._known(name)].base)

    __getattr__, __setattr__ = __getitem__, __setitem__

    def _known(self, name: str) -> str:
        Allowance.spend()
        if name not in self._fields.dtype.fields:
            raise AttributeError(f"the record has no field {name!r}")
        return name
