"""What all domains on the batch simulator share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces

from taxi_il.core.batch import BatchEnv
from taxi_il.core.domain import Domain
from taxi_il.sim.cuda_check import check_against_cpu
from taxi_il.sim.kernels import kernel_device
from taxi_il.sim.simulator import SPECIALISE_FROM, BatchSimulator
from taxi_il.utils.hardware import CPU

_CHECKED_WORLDS = 256


class SimulatedDomain(Domain):
    is_simulated = True

    def __init__(self) -> None:
        entries = self.codec.observation_size * len(self.codec.agents)
        self.evaluation_batch_size = max(16, min(2048, 2**18 // entries))
        self._checked: set[tuple[torch.device, int]] = set()

    @abstractmethod
    def simulator(
        self, num_envs: int, device: torch.device, seed: int = 0, first_world: int = 0, restarts: bool = True
    ) -> BatchSimulator: ...

    @abstractmethod
    def definition(self) -> dict[str, Any]:
        """What `from_definition` needs to rebuild this task."""

    @abstractmethod
    def observer(self) -> Callable[[np.ndarray], Any]:
        """From rows, [envs, agents, entries], to new arrays of what `environment` would show the first agent."""

    @classmethod
    def of_env(cls, env: Any) -> Self | None:
        domain = getattr(env, "domain", None)
        return domain if isinstance(domain, cls) else None

    def state_space(self) -> spaces.Box:
        """Of a PettingZoo environment's `state()`: every agent's row, and then whatever is hidden from each."""
        rows, hidden = self.row_space(), (0, len(self.codec.agents) * self.state_size)
        bounds = (rows.low, rows.high) if isinstance(rows, spaces.Box) else (rows.start, rows.nvec - 1)
        low, high = (bound.ravel().astype(np.float32) for bound in bounds)
        return spaces.Box(np.pad(low, hidden, constant_values=-np.inf), np.pad(high, hidden, constant_values=np.inf))

    def description(self) -> dict[str, Any]:
        return {"task": self.name, "definition": self.definition()}

    def training_batch(self, num_envs: int, device: torch.device, seed: int, first_world: int = 0) -> BatchEnv:
        return self.simulator(num_envs, self._trusted(device, num_envs), seed, first_world)

    def evaluation_batch(self, episodes: range, device: torch.device, seed: int) -> BatchEnv:
        return self.simulator(len(episodes), self._trusted(device, len(episodes)), seed, episodes.start, restarts=False)

    def _trusted(self, device: torch.device, num_envs: int) -> torch.device:
        """Where to simulate for a learner on `device`. A GPU first shows that this kernel plays as the CPU's."""
        device, worlds = kernel_device(device), SPECIALISE_FROM if num_envs >= SPECIALISE_FROM else _CHECKED_WORLDS
        if device.type == "cuda" and (device, worlds) not in self._checked:
            check_against_cpu(self.simulator(worlds, device), self.simulator(worlds, CPU), self.codec)
            self._checked.add((device, worlds))
        return device
