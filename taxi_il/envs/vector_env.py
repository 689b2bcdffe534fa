"""The batch simulator as a Gymnasium vector environment."""

import math
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import RenderCollection

from taxi_il.envs.one_world import check_seed
from taxi_il.sim.streams import seed_streams
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, check_memory

Info = dict[str, Any]
Seeds = int | Sequence[int | None] | None

_COPIES = 6
"""Of each number: a batched space's two bounds, each made twice over, and the last two observations."""
_SINGLE_ENV_BYTES = 50_000
"""Measured, of its Python objects."""


def _by_world(array: np.ndarray, num_envs: int) -> np.ndarray:
    """A view with each world's bytes as one item, which NumPy picks out several times faster than a row."""
    rows = array.reshape(num_envs, -1)
    return rows.view(f"V{rows[0].nbytes}")[:, 0]


def _bytes_in_use(space: spaces.Space) -> int:
    """For one world's observations or actions. A batched space also has two flags for each number."""
    if isinstance(space, spaces.Dict):
        return sum(map(_bytes_in_use, space.values()))
    return math.prod(space.shape or ()) * (_COPIES * np.dtype(space.dtype).itemsize + 2)


def _check_room(single: Env, num_envs: int, world_bytes: int) -> None:
    each = world_bytes + _bytes_in_use(single.observation_space) + _bytes_in_use(single.action_space)
    check_memory(num_envs * each, CPU, f"{num_envs:,} environments", "num_envs")


def _check_mask_name(options: dict[str, Any]) -> None:
    """Under another name a mask would be ignored, and every world reset."""
    if misnamed := [name for name in options if name != "reset_mask" and "mask" in str(name).lower()]:
        raise InputError(f'to reset only some worlds, name the option "reset_mask", not {misnamed[0]!r}')


class DrawnVectorEnv(SyncVectorEnv):
    """Single environments, for a `render_mode`."""

    def __init__(self, domain: Any, num_envs: int, autoreset_mode: AutoresetMode, render_mode: str) -> None:
        def single() -> Env:
            env = domain.environment(str(render_mode).removesuffix("_list"))
            return env if env.render_mode == render_mode else RenderCollection(env)

        _check_room(single(), num_envs, _SINGLE_ENV_BYTES + domain.simulator(1, CPU).bytes_of_rules)
        super().__init__([single] * num_envs, autoreset_mode=autoreset_mode)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        _check_mask_name(options or {})
        return super().reset(seed=seed, options=options)


class SimulatorVectorEnv(VectorEnv):
    """For a `SimulatedDomain` with one agent.

    The simulator starts a world's next episode in the step that ends its last. In the autoreset modes that start it
    later, such a world is *waiting*: it shows its final observation, and keeps its new start until that is due.
    """

    def __init__(self, domain: Any, num_envs: int, autoreset_mode: AutoresetMode) -> None:
        self.domain, self.num_envs, self.autoreset_mode = domain, num_envs, autoreset_mode
        self.metadata = {"autoreset_mode": autoreset_mode, "render_modes": []}
        single = domain.environment()
        # A quarter more, for the worlds that a step copies aside.
        _check_room(single, num_envs, domain.simulator(1, CPU).bytes_per_world * 5 // 4)
        self._batch = batch = domain.simulator(num_envs, CPU)
        self._observe = domain.codec.observed
        self.single_observation_space, self.single_action_space = single.observation_space, single.action_space
        self.observation_space = batch_space(single.observation_space, num_envs)
        self.action_space = batch_space(single.action_space, num_envs)
        # NumPy views of the simulator's own memory.
        latest = batch.latest
        self._rows, self._final_rows = latest.obs.numpy(), latest.final_obs.numpy()
        self._actions, self._rewards, self._terminated, self._truncated = (
            tensor.numpy()[:, 0] for tensor in (batch.actions, latest.reward, latest.terminated, latest.truncated)
        )
        self._state = [_by_world(tensor.numpy(), num_envs) for tensor in batch.state_dict().values()]
        self._shown, self._final = _by_world(self._rows, num_envs), _by_world(self._final_rows, num_envs)
        self._waiting = np.zeros(0, np.intp)
        self._has_begun = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must make its own views and kernel calls."""
        saved = self._batch.state_dict(), self._final_rows, self._waiting, self._has_begun
        return type(self), (self.domain, self.num_envs, self.autoreset_mode), saved

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        state, self._final_rows[:], self._waiting, self._has_begun = saved
        self._batch.load_state_dict(state)

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """One seed gives the episodes of `make_batch`, and a list gives each world those of a single environment.

        `options={"reset_mask": flags}` resets only the flagged worlds.
        """
        chosen = self._worlds_to_reset(options or {})
        kept = ~chosen
        if seed is None:
            kept[self._waiting] = True  # they have drawn their starts already
        restore = self._save(np.flatnonzero(kept))
        if not self._has_begun:  # only now, so that copies made earlier each draw their own
            self._batch.seed(secrets.randbits(64))
        self._seed(seed)
        self._batch.reset()
        restore()
        self._waiting, self._has_begun = self._waiting[~chosen[self._waiting]], True
        return self._observations(), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        self._set_actions(actions)
        # The kernel steps every world, so the waiting ones are put back afterwards.
        waiting, restore = self._waiting, self._save(self._waiting)
        self._batch.step(self._batch.actions)
        restore()
        rewards, terminated, truncated = self._rewards.astype(float), self._terminated.copy(), self._truncated.copy()
        rewards[waiting] = terminated[waiting] = truncated[waiting] = 0
        ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            return self._observations(), rewards, terminated, truncated, self._final_info(ended)
        self._waiting = ended.nonzero()[0]
        return self._observations(), rewards, terminated, truncated, {}

    def render(self) -> None:
        """Like any environment without a `render_mode`, it draws nothing."""

    def _save(self, worlds: np.ndarray) -> Callable[[], None]:
        """Returns a call that puts these worlds back as they are now."""
        saved = [array[worlds] for array in self._state]

        def restore() -> None:
            for array, values in zip(self._state, saved, strict=True):
                array[worlds] = values

        return restore

    def _observations(self) -> Any:
        waiting = self._waiting
        starts, self._shown[waiting] = self._shown[waiting], self._final[waiting]
        observations = self._observe(self._rows)
        self._shown[waiting] = starts
        return observations

    def _final_info(self, ended: np.ndarray) -> Info:
        """As in Gymnasium's own vector environments, `final_obs` is an array of objects, with None for the others."""
        worlds = ended.nonzero()[0]
        if not len(worlds):
            return {}
        last = self._observe(self._final_rows.take(worlds, axis=0))
        if isinstance(last, dict):
            last = [{key: part[nth] for key, part in last.items()} for nth in range(len(worlds))]
        final_obs = np.empty(self.num_envs, object)
        final_obs[worlds] = np.fromiter(last, object, len(worlds))
        return {"final_obs": final_obs, "_final_obs": ended, "final_info": {}, "_final_info": ended.copy()}

    def _set_actions(self, actions: Any) -> None:
        if not self._has_begun:
            raise InputError("call reset() before step()")
        actions, waiting = np.asarray(actions), self._waiting
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise InputError(f"actions must be integers shaped ({self.num_envs},), not {actions.dtype} {actions.shape}")
        if len(waiting) and self.autoreset_mode is AutoresetMode.DISABLED:
            raise InputError(f'world {waiting[0]} has ended; call reset(options={{"reset_mask": ended}}) first')
        self._actions[:] = actions
        if self.domain.codec.refuses_illegal_actions:
            # A waiting world's action is ignored, so the simulator must not refuse it.
            self._actions[waiting] = self._rows[waiting, 0, -self._batch.num_actions :].argmax(-1)

    def _worlds_to_reset(self, options: dict[str, Any]) -> np.ndarray:
        _check_mask_name(options)
        if others := options.keys() - {"reset_mask"}:
            raise InputError(
                f'the reset option {min(others)!r} needs vectorization_mode="sync"; here the only one is "reset_mask"'
            )
        chosen = np.asarray(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise InputError(f"reset_mask must be flags shaped ({self.num_envs},), not {chosen.dtype} {chosen.shape}")
        if not (self._has_begun or chosen.all()):
            raise InputError("the first reset() must reset every world")
        return chosen

    def _seed(self, seed: Any) -> None:
        if np.ndim(seed) == 0:
            check_seed(seed)
            if seed is not None:
                super().reset(seed=int(seed))
                self._batch.seed(seed)
            return
        if len(seed) != self.num_envs:
            raise InputError(f"expected one seed, or {self.num_envs} of them, not {len(seed)}")
        for own in seed:
            check_seed(own)
        worlds = self._batch.worlds.numpy()
        for world, own in enumerate(seed):
            if own is not None:
                seed_streams(worlds[world : world + 1], own, first_world=0)
