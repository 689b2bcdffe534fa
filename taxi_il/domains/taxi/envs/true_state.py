"""Lets whatever was made from an environment with images or a view read that environment's state."""

import weakref
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from taxi_il.domains.taxi.envs.lookahead import Lookahead
from taxi_il.domains.taxi.envs.real_multi_taxi import is_real_multi_taxi, options_of_real


class TrueState:
    """For a bare environment, ours or multi-taxi's."""

    def __init__(self, env: Any) -> None:
        # Weak, since features are cached for as long as their environment lives.
        self._env = weakref.ref(env)
        self.is_real = is_real_multi_taxi(env)
        self.is_hidden = getattr(getattr(env, "world", None), "keeps_to_view", False)

    def __call__(self, taxi: int, seen: np.ndarray) -> np.ndarray | None:
        """The taxi's symbolic row, unless the environment has moved on since it gave `seen`, an image or a view."""
        env: Any = self._env()
        if self.is_real:
            return self._of_real(env, taxi, seen)
        if env is None or not env.world.has_begun:
            return None
        latest = env.world.observation(taxi)
        if isinstance(latest, Mapping):
            latest = latest["image" if np.ndim(seen) == 3 else "symbolic"]
        return env.world.rows[taxi].copy() if np.array_equal(seen, latest) else None

    def _of_real(self, env: Any, taxi: int, image: np.ndarray) -> np.ndarray | None:
        try:
            state = env.state()
        except AttributeError:  # it is gone, or was never reset
            return None
        if (agent := env.possible_agents[taxi]) in env.agents:
            seen = env.observe_all()
            if not np.array_equal(image, seen[agent] if isinstance(seen, Mapping) else seen):
                return None
        return self._lookahead.at(state).symbolic(taxi)

    @cached_property
    def _lookahead(self) -> Lookahead:
        return Lookahead(options_of_real(self._env()))
