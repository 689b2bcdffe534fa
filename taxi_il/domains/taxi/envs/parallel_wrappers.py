"""multi-taxi's wrappers of a PettingZoo parallel environment. Ours need none of them, but programs name them."""

import math
from typing import Any

import gymnasium
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from taxi_il.domains.taxi.envs.lookahead import Transition
from taxi_il.domains.taxi.envs.state import State
from taxi_il.envs.external.host_batch import is_parallel
from taxi_il.utils.errors import InputError


class AssertOutOfBoundsParallelWrapper(BaseParallelWrapper):
    """Refuses an action outside its agent's space."""

    def step(self, actions: dict[str, Any]) -> Any:
        for agent, action in actions.items():
            if action not in self.action_space(agent):
                raise InputError(f"{agent}'s action {action!r} is not in {self.action_space(agent)}")
        return super().step(actions)


class OrderEnforcingParallelWrapper(BaseParallelWrapper):
    """Refuses to step, render or give a state before the first reset."""

    _has_reset = False

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._has_reset = True
        return super().reset(seed, options)

    def step(self, actions: dict[str, Any]) -> Any:
        self._check_reset("step")
        return super().step(actions)

    def render(self) -> Any:
        self._check_reset("render")
        return super().render()

    def state(self) -> Any:
        self._check_reset("state")
        return super().state()

    def _check_reset(self, method: str) -> None:
        if not self._has_reset:
            raise InputError(f"call reset() before {method}()")


class SingleAgentParallelEnvToGymWrapper(gymnasium.Env):
    """A parallel environment of one agent as a Gymnasium environment. Other attributes are passed on."""

    reward_range = (-math.inf, math.inf)

    def __init__(self, env: ParallelEnv) -> None:
        if not is_parallel(env) or len(env.possible_agents) != 1:
            raise InputError(f"{type(self).__name__} needs a PettingZoo parallel environment with one agent")
        self.env, self._agent = env, env.possible_agents[0]
        self.observation_space, self.action_space = env.observation_space(self._agent), env.action_space(self._agent)
        self.metadata, self.render_mode = env.metadata, getattr(env, "render_mode", None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        obs, info = self.env.reset(seed=seed, options=options)
        return obs[self._agent], info[self._agent]

    def step(self, action: Any) -> Any:
        return tuple(column[self._agent] for column in self.env.step({self._agent: action}))

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class SingleTaxiWrapper(SingleAgentParallelEnvToGymWrapper):
    """Also gives the planning interface without dicts."""

    def observe_all(self) -> Any:
        return self.unwrapped.observe(self._agent)

    def state_action_transitions(self, state: State, action: Any) -> list[Transition]:
        return [own.of(self._agent) for own in self.unwrapped.state_action_transitions(state, {self._agent: action})]
