"""Wrappers that put taxis, passengers or destinations in the same places at every reset."""

from functools import cache
from operator import index as as_index
from typing import Any, ClassVar

import gymnasium
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from taxi_il.utils.errors import InputError


class _GymWrapper(gymnasium.Wrapper):
    def __getattr__(self, name: str) -> Any:
        """Passed on, as PettingZoo's wrappers do, so that `state()` and the like stay within reach."""
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)


_WRAPPER_OF_KIND = {gymnasium.Env: _GymWrapper, ParallelEnv: BaseParallelWrapper, AECEnv: BaseWrapper}


class _FixedLocations:
    """Takes an environment, then a row and a column for each id from 0 up. Those left out start where they are drawn.

    The result is the same kind of environment as the one given: Gymnasium, parallel or turn-taking.
    """

    _group: ClassVar[str]
    _attribute: ClassVar[str]
    env: Any

    def __new__(cls, env: Any, *coordinates: int) -> Any:
        fixed: type = cls
        for kind, wrapper in _WRAPPER_OF_KIND.items():
            if isinstance(env, kind) and hasattr(env.unwrapped, "set_state"):
                return object.__new__(_combined(fixed, wrapper))
        raise InputError(f"{cls.__name__} wraps a taxi environment, not {env!r:.60}")

    def __init__(self, env: Any, *coordinates: int) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        try:
            self._places = list(zip(map(as_index, coordinates[::2]), map(as_index, coordinates[1::2]), strict=True))
        except (TypeError, ValueError):
            raise InputError(f"expected integers, as row, col, row, col, ..., not {coordinates}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        """The combined class has no name that pickle could find it by."""
        return type(self).__bases__[0], (self.env, *(number for place in self._places for number in place))

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        begun, bare = self.env.reset(seed=seed, options=options), self.env.unwrapped
        state = getattr(bare, "snapshot", bare.state)()  # multi-taxi's own environments have only `state`
        for member, place in zip(getattr(state, self._group), self._places, strict=False):
            setattr(member, self._attribute, place)
        bare.set_state(state)
        if isinstance(self.env, AECEnv):
            return None
        return (self.env if hasattr(self.env, "observe_all") else bare).observe_all(), begun[1]


@cache
def _combined(fixed: type, wrapper: type) -> type:
    return type(fixed.__name__, (fixed, wrapper), {})


class FixedTaxiStartLocationsWrapper(_FixedLocations):
    _group, _attribute = "taxis", "location"


class FixedPassengerStartLocationsWrapper(_FixedLocations):
    _group, _attribute = "passengers", "location"


class FixedPassengerDestinationsWrapper(_FixedLocations):
    _group, _attribute = "passengers", "destination"
