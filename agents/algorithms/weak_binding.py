"""Methods that their own object can keep, wrapped for compiling or capture, without a reference cycle.

In a cycle, a finished learner would keep its buffers until the garbage collector came by. If that happened during a
later capture, freeing the old learner's CUDA graphs would break the capture.
"""

import weakref
from collections.abc import Callable
from typing import Any


class WeaklyBound:
    """Calls `function` with `owner` first, for as long as something else keeps `owner` alive."""

    def __init__(self, function: Callable[..., Any], owner: object) -> None:
        self._function, self._owner = function, weakref.ref(owner)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(self._owner(), *arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        """As with a plain method, a deep copy of the owner calls on itself and not on the original."""
        return WeaklyBound, (self._function, self._owner())


def weakly(method: Any) -> WeaklyBound:
    return WeaklyBound(method.__func__, method.__self__)
