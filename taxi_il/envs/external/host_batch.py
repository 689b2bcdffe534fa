"""A `BatchEnv` of ordinary Gymnasium or PettingZoo environments, stepped one by one in this process."""

import math
import random
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv
from torch import Tensor

from taxi_il.core.batch import Step
from taxi_il.core.codec import Codec
from taxi_il.envs.external.finite import check_observations, check_rewards
from taxi_il.envs.external.global_generators import GlobalGenerators
from taxi_il.envs.external.spaces import MASK_KEY
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

OUTCOME_KEY = "taxi_il_outcome"
"""Under which an environment's last `info` may give the code of its domain's outcome."""
STEP_LIMIT = 100_000
"""Where evaluation cuts an episode, unless its environment declares a longer limit."""
_LIMIT_ATTRIBUTES = ("_max_episode_steps", "max_episode_steps", "max_steps", "max_cycles")


class HostBatch:
    """Resets in the step that ends an episode, so every transition that a learner sees is a real one.

    Without `restarts`, an ended environment waits for `reset`. A seed of None leaves an environment's stream alone.
    """

    def __init__(
        self, factories: Sequence[Callable[[], Any]], seeds: Sequence[int | None], codec: Codec, restarts: bool = True
    ) -> None:
        self._generators = GlobalGenerators(seeds)
        self.envs = []
        with self._generators.borrowed():
            for index, factory in enumerate(factories):
                self._generators.switch_to(index)
                self.envs.append(factory())
        self.num_envs = len(self.envs)
        check_kind(self.envs[0])
        if len({id(env.unwrapped) for env in self.envs}) < self.num_envs:
            raise InputError("make_env returned the same environment twice; it should make a new one at each call")
        self._seeds, self._codec, self._restarts = seeds, codec, restarts
        self._codecs = [codec.named_by(env) for env in self.envs]
        self._resets = 0
        self._restart_seeds: list[random.Random] = []
        self.step_limit = max(STEP_LIMIT, *map(_declared_limit, self.envs))
        self.latest = codec.empty_step(self.num_envs, CPU)
        self.arrays: Any = Step._make(tensor.numpy() for tensor in self.latest)
        self._is_parallel = is_parallel(self.envs[0])
        self._mask_methods = [mask_method(env) for env in self.envs]
        self._no_mask = {MASK_KEY: np.ones(codec.mask_size)}
        """For an agent's last step, where nobody acts and so many environments give no mask."""
        self._present: list[list[Any]] = [[] for _ in self.envs]
        """Who is still in each parallel environment's episode."""
        self._is_read = np.zeros_like(self.arrays.alive)
        """Whose observation a policy will act on. The others may hold anything."""

    def reset(self) -> Tensor:
        seeds = [None if seed is None else (seed + self._resets * 1_000_003) % 2**31 for seed in self._seeds]
        self._generators.seed(seeds)
        with self._generators.borrowed():
            for index, seed in enumerate(seeds):
                self._generators.switch_to(index)
                self._reset(index, seed)
        # A reset that calls `np.random.seed(seed)` would take None to mean a seed from the system.
        self._restart_seeds = [random.Random(seed) for seed in seeds] if self._generators.are_used else []
        self.arrays.ended[:] = False
        self._resets += 1
        self._check_observations(self.arrays.obs, self._is_read)
        return self.latest.obs

    def step(self, actions: Tensor) -> Step:
        out = self.arrays
        step_one = self._step_parallel if self._is_parallel else self._step_single
        with self._generators.borrowed():
            for index, own_actions in enumerate(actions.cpu().numpy()):
                if out.ended[index] and not self._restarts:
                    continue
                self._generators.switch_to(index)
                out.ended[index], info = step_one(index, own_actions)
                if out.ended[index]:
                    out.outcome[index] = info.get(OUTCOME_KEY, 0)
                    out.final_obs[index] = out.obs[index]
                    if self._restarts:
                        self._reset(index, self._restart_seeds[index].getrandbits(31) if self._restart_seeds else None)
        check_rewards(out.reward)
        self._check_observations(out.obs, self._is_read)
        return self.latest

    def state_dict(self) -> dict[str, Any]:
        """An external environment's state cannot be saved, so a resumed run starts new episodes on new seeds."""
        return {"resets": self._resets}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._resets = state["resets"]
        self.reset()

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _reset(self, index: int, seed: int | None) -> None:
        env = self.envs[index]
        obs, info = env.reset(seed=seed)
        if self._is_parallel:
            self._present[index] = list(env.agents)
            self._observe_parallel(index, obs, info)
        else:
            self._observe_single(index, obs, info)
            self.arrays.alive[index] = self._is_read[index] = True

    def _check_observations(self, obs: np.ndarray, is_read: np.ndarray) -> None:
        if obs.dtype.kind == "f" and not np.isfinite(obs).all():
            env = self.envs[0]
            space = env.observation_space(env.possible_agents[0]) if self._is_parallel else env.observation_space
            check_observations(obs[is_read], space)

    def _observe_single(self, index: int, obs: Any, info: dict[str, Any]) -> None:
        if masks := self._mask_methods[index]:
            info = info | {MASK_KEY: masks()}
        self.arrays.obs[index, 0] = self._codec.encode_one(0, obs, info)

    def _observe_parallel(self, index: int, obs: dict[Any, Any], info: dict[Any, Any]) -> None:
        codec, present = self._codecs[index], self._present[index]
        gone = {name: self._no_mask | info.get(name, {}) for name in obs if name not in present}
        self.arrays.obs[index] = codec.encode(obs, info | gone) if obs else codec.absent
        # Some environments keep a dead agent in the episode, though its actions do nothing.
        alive = [name in present and not info.get(name, {}).get("dead", False) for name in codec.agents]
        self.arrays.alive[index] = alive
        self._is_read[index] = [is_alive and name in obs for name, is_alive in zip(codec.agents, alive, strict=True)]

    def _step_single(self, index: int, actions: np.ndarray) -> tuple[bool, dict[str, Any]]:
        out = self.arrays
        obs, reward, terminated, truncated, info = self.envs[index].step(self._codec.to_env(actions[0]))
        out.reward[index], out.terminated[index], out.truncated[index] = (
            reward,
            terminated,
            truncated and not terminated,
        )
        ended = terminated or truncated
        self._observe_single(index, obs, self._no_mask | info if ended else info)
        if ended:
            # The value of the last observation stands in for the rest of a truncated episode.
            self._check_observations(out.obs[index], out.truncated[index])
            self._is_read[index] = False
        return ended, info

    def _step_parallel(self, index: int, actions: np.ndarray) -> tuple[bool, dict[str, Any]]:
        out, env, names = self.arrays, self.envs[index], self._codecs[index].agents
        chosen = {name: self._codec.to_env(actions[names.index(name)]) for name in self._present[index]}
        obs, reward, terminated, truncated, info = env.step(chosen)
        out.reward[index] = [reward.get(name, 0) for name in names]
        if not (alive := out.alive[index]).all():
            out.reward[index, ~(alive | np.isfinite(out.reward[index]))] = 0
        was_read = self._is_read[index].copy()
        out.terminated[index] = [terminated.get(name, False) for name in names]
        out.truncated[index] = [truncated.get(name, False) and not terminated.get(name, False) for name in names]
        self._present[index] = [name for name in env.agents if not (terminated.get(name) or truncated.get(name))]
        self._observe_parallel(index, obs, info)
        out.final_obs[index] = out.obs[index]
        if any(truncated.values()):
            self._check_observations(out.obs[index], out.truncated[index] & was_read & [name in obs for name in names])
        return not self._present[index], next(iter(info.values()), {})


def env_seeds(seed: int, worlds: range) -> list[int]:
    return [int(np.random.SeedSequence([seed, world]).generate_state(1)[0]) for world in worlds]


def _declared_limit(env: Any) -> int:
    """The longest episode that an environment or its wrappers speak of, or 0."""
    if is_parallel(env):
        limits = [getattr(layer, name, 0) for layer in (env, env.unwrapped) for name in _LIMIT_ATTRIBUTES]
    else:
        limits = [env.get_wrapper_attr(name) for name in _LIMIT_ATTRIBUTES if env.has_wrapper_attr(name)]
    return max((int(float(limit)) for limit in limits if isinstance(limit, Real) and math.isfinite(limit)), default=0)


def check_kind(env: Any) -> None:
    if not isinstance(env, gymnasium.Env | ParallelEnv):
        raise InputError(
            f"{type(env).__name__} is neither a Gymnasium environment nor a PettingZoo parallel environment"
        )


def is_parallel(env: Any) -> bool:
    """An environment that inherits from both kinds speaks Gymnasium."""
    return isinstance(env, ParallelEnv) and not isinstance(env, gymnasium.Env)


def mask_method(env: Any) -> Callable[[], Any] | None:
    """The `action_masks()` method by which some Gymnasium environments give their mask."""
    has_method = not is_parallel(env) and env.has_wrapper_attr("action_masks")
    return env.get_wrapper_attr("action_masks") if has_method else None
