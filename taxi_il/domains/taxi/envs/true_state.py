"""Lets whatever was made from an environment with images read that environment's state."""

import weakref
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from taxi_il.domains.taxi.envs.lookahead import Lookahead
from taxi_il.domains.taxi.envs.real_multi_taxi import is_real_multi_taxi
from taxi_il.domains.taxi.world.options import Options
from taxi_il.errors import InputError


class TrueState:
    """For a bare environment, ours or multi-taxi's."""

    def __init__(self, env: Any, options: Options) -> None:
        # Weak, since features are cached for as long as their environment lives.
        self._env, self._options = weakref.ref(env), options
        self.is_real = is_real_multi_taxi(env)

    def __call__(self, taxi: int, image: np.ndarray) -> np.ndarray | None:
        """The taxi's symbolic observation, unless the environment has moved on since it gave `image`."""
        env: Any = self._env()
        agent = self._options.agents[taxi]
        try:
            state = env.state()
        except (AttributeError, InputError):  # it is gone, or was never reset
            return None
        if agent in env.agents:
            seen = env.observe_all()
            if not np.array_equal(image, seen[agent] if isinstance(seen, Mapping) else seen):
                return None
        return self._lookahead.at(state).symbolic(taxi)

    @cached_property
    def _lookahead(self) -> Lookahead:
        return Lookahead(self._options)
