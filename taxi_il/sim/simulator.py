"""The batch simulator: the buffers of many worlds, and the kernels that work on them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from taxi_il.core.batch import Step
from taxi_il.core.codec import Codec
from taxi_il.sim.kernels import Constant
from taxi_il.sim.records import Records
from taxi_il.sim.stepping import FIND_ILLEGAL, Dynamics, Outputs, kernels_of
from taxi_il.sim.streams import seed_streams
from taxi_il.sim.threads import WORLDS_PER_THREAD
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import check_memory, is_on_host

SPECIALISE_FROM = 4096
"""A batch this large gets a kernel with its task's rules compiled in: faster, after a compile for each new task."""
_LARGE_WORLD_BYTES = 2048
"""Such a world takes so long to step that a second thread pays for itself in a smaller batch."""
_AGENTS_PER_THREAD = 16_384
"""So does a batch with twice this many agents, however few its worlds."""
_SEEDING_BYTES = 24
"""Of the three arrays of keys that `seed_streams` makes."""


class Simulated(NamedTuple):
    """A task as the simulator takes it."""

    dynamics: Dynamics
    rules: Records
    """One record for each variant of the task, on the device to simulate on."""
    world_dtype: np.dtype
    codec: Codec
    step_limit: int | None
    state_size: int = 0
    has_shaped_reward: bool = False

    def bytes_per_world(self) -> int:
        agent_bytes = 2 * (self.codec.observation_size * self.codec.dtype.itemsize + 4 * self.state_size) + 20
        return self.world_dtype.itemsize + _SEEDING_BYTES + len(self.codec.agents) * agent_bytes


class BatchSimulator:
    """A `BatchEnv`. World `i` draws from stream `first_world + i` of `seed`.

    Without `restarts`, an ended world waits for `reset`.
    """

    def __init__(
        self, task: Simulated, num_envs: int, seed: int = 0, first_world: int = 0, restarts: bool = True
    ) -> None:
        self.device = device = task.rules.bytes.device
        self.bytes_per_world, self.bytes_of_rules = task.bytes_per_world(), task.rules.bytes.numel()
        check_memory(int(num_envs) * self.bytes_per_world, device, f"{num_envs:,} worlds", "num_envs")
        self.codec, self.step_limit, self._task, self._restarts = task.codec, task.step_limit, task, restarts
        self.num_envs, self.num_agents = num_envs, len(task.codec.agents)
        self.num_actions = task.codec.action_space.size
        self.worlds = Records((num_envs,), task.world_dtype, device)
        self.actions = torch.zeros(num_envs, self.num_agents, dtype=torch.int64, device=device)
        self.latest = latest = task.codec.empty_step(num_envs, device)
        # A kernel takes every tensor, so one that a task lacks still has an entry.
        state_shape = (num_envs, self.num_agents, task.state_size) if task.state_size else (1, 1, 1)
        state, final_state = (torch.zeros(state_shape, device=device) for _ in range(2))
        self._outputs = Outputs._make([*latest, torch.zeros_like(latest.reward), state, final_state])
        if task.state_size:
            latest.state, latest.final_state = state, final_state
        if task.has_shaped_reward:
            latest.shaped_reward = self._outputs.shaped_reward
        rules = Constant(task.rules) if num_envs >= SPECIALISE_FROM else task.rules
        kernels, batch = kernels_of(task.dynamics), (rules, self.worlds, self._outputs)
        share = WORLDS_PER_THREAD // 2 if self.bytes_per_world >= _LARGE_WORLD_BYTES else WORLDS_PER_THREAD
        share = max(1, min(share, _AGENTS_PER_THREAD // self.num_agents))
        step = kernels.step.bind(device, num_envs, *batch, self.actions, restarts, worlds_per_thread=share)
        if task.dynamics.per_agent:
            self.show_agents = kernels.show_agent.bind(device, (num_envs, self.num_agents), *batch, False)
            """Write `latest`'s rows from the worlds as they are."""
            step = self._with_agent_passes(step, batch)
        self.play_actions = step
        """Step with whatever `actions` holds, unchecked."""
        self._culprit = torch.tensor([-1], device=device)
        # Pinned, so that a GPU can copy into it while the host runs on.
        self._known_culprit = self._culprit.cpu().pin_memory() if device.type == "cuda" else self._culprit
        self._resets: dict[Dynamics, Any] = {}
        self._is_reset = False
        self.seed(seed, first_world)

    def seed(self, seed: int, first_world: int = 0) -> None:
        worlds = self.worlds.numpy()
        seed_streams(worlds, seed, first_world)
        self.worlds.store(worlds)

    def reset(self) -> Tensor:
        return self._reset_by(self._task.dynamics)

    def step(self, actions: Tensor) -> Step:
        """The host does not wait for a GPU, so there a bad action is refused by a later step, or by `close`."""
        if not self._is_reset:
            raise InputError("call reset() before step()")
        if not isinstance(actions, Tensor):
            raise InputError(f"actions must be a torch tensor, not {type(actions).__name__}")
        if actions.shape != self.actions.shape or actions.is_floating_point():
            raise InputError(
                f"actions must be integers shaped {list(self.actions.shape)}, not {actions.dtype} {list(actions.shape)}"
            )
        if is_on_host(self.actions):
            # NumPy, because torch would wake its threads, which then spin on the cores that the kernel needs.
            own = self.actions.numpy()
            np.copyto(own, actions.cpu().numpy())
            if own.view(np.uint64).max() >= self.num_actions:
                wrong = own[own.view(np.uint64) >= self.num_actions][0]
                raise InputError(f"actions must be from 0 to {self.num_actions - 1}, not {wrong}")
            if self.codec.refuses_illegal_actions:
                self._check_legal(actions)
        else:
            self._refuse_earlier_actions()
            self.actions.copy_(actions)
            self._find_illegal()
            self._known_culprit.copy_(self._culprit, non_blocking=True)
        self.play_actions()
        return self.latest

    def state_dict(self) -> dict[str, Any]:
        hidden = {} if self.latest.state is None else {"state": self.latest.state}
        return {"worlds": self.worlds.bytes, "obs": self.latest.obs, "alive": self.latest.alive, **hidden}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])
        self.latest.ended.zero_()
        self._is_reset = True

    def close(self) -> None:
        self._known_culprit.copy_(self._culprit)
        self._refuse_earlier_actions()

    def _with_agent_passes(self, step: Callable[[], None], batch: tuple[Any, ...]) -> Callable[[], None]:
        """A world restarts only once all its agents have their final observations."""
        kernels, show, ended = kernels_of(self._task.dynamics), self.show_agents, self.latest.ended
        restart = kernels.restart_ended.bind(self.device, self.num_envs, *batch) if self._restarts else None
        show_restarted = kernels.show_agent.bind(self.device, (self.num_envs, self.num_agents), *batch, True)

        def play() -> None:
            step()
            show()
            if restart and (not is_on_host(ended) or ended.numpy().any()):  # asking a GPU would wait for it
                restart()
                show_restarted()

        return play

    def _reset_by(self, dynamics: Dynamics) -> Tensor:
        if dynamics not in self._resets:
            arguments = self._task.rules, self.worlds, self._outputs
            self._resets[dynamics] = kernels_of(dynamics).reset.bind(self.device, self.num_envs, *arguments)
        self._resets[dynamics]()
        if dynamics.per_agent:
            self.show_agents()
        self._is_reset = True
        return self.latest.obs

    @cached_property
    def _find_illegal(self) -> Callable[[], None]:
        has_masks, arguments = self.codec.refuses_illegal_actions, (self._outputs, self.actions, self.num_actions)
        return FIND_ILLEGAL.bind(self.device, self.num_envs, *arguments, has_masks, self._restarts, self._culprit)

    def _refuse_earlier_actions(self) -> None:
        if (culprit := self._known_culprit.numpy().item()) >= 0:
            self._known_culprit.copy_(self._culprit.fill_(-1))
            world, agent = divmod(culprit, self.num_agents)
            raise InputError(
                f"in world {world}, an earlier action of {self.codec.agents[agent]} was out of range or illegal, "
                "and another was played instead"
            )

    def _check_legal(self, actions: Tensor) -> None:
        """Before any world moves."""
        self._find_illegal()
        if (culprit := self._culprit.numpy()).item() >= 0:
            (world, agent), culprit[0] = divmod(culprit.item(), self.num_agents), -1
            what = self.codec.illegal_action(agent, int(actions[world, agent]), self.latest.obs[world].numpy())
            raise InputError(f"in world {world}, {what}")
