"""What all domains on the batch simulator share."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from PIL import Image

from taxi_il.core.batch import BatchEnv
from taxi_il.core.domain import SIMULATOR, Domain, Traits
from taxi_il.envs.external.spaces import bounds_of
from taxi_il.sim.cuda_check import check_against_cpu
from taxi_il.sim.kernels import kernel_device
from taxi_il.sim.simulator import SPECIALISE_FROM, BatchSimulator
from taxi_il.utils.errors import parse_toml, read_text, validating
from taxi_il.utils.hardware import CPU

_CHECKED_WORLDS, _CHECKED_AGENTS = 256, 2**16


class SimulatedDomain(Domain):
    """Its tasks have names and files, and it knows its own environments."""

    tasks: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The named tasks, each with the keys that its task file would have."""
    file_suffixes: ClassVar[tuple[str, ...]] = ()
    """Of the files, besides TOML, that its `from_file` reads."""
    backends: ClassVar[tuple[str, ...]] = (SIMULATOR,)
    neutral_wrappers: ClassVar[frozenset[str]] = frozenset()
    """The class names of its environments' own wrappers that leave a task as it is."""
    step_limit: int | None

    def __init__(self, **traits: Any) -> None:
        entries = self.codec.observation_size * len(self.codec.agents)
        batch_size = max(16, min(2048, 2**18 // entries))
        on_the_simulator = Traits(
            self.step_limit, is_simulated=True, evaluation_batch_size=batch_size, test_episodes=10_000
        )
        self.traits = replace(on_the_simulator, **traits)
        self._checked: set[tuple[torch.device, int]] = set()

    @abstractmethod
    def simulator(
        self, num_envs: int, device: torch.device, seed: int = 0, first_world: int = 0, restarts: bool = True
    ) -> BatchSimulator: ...

    @abstractmethod
    def definition(self) -> dict[str, Any]:
        """What `from_definition` needs to rebuild this task."""

    @abstractmethod
    def row_space(self) -> spaces.Box | spaces.MultiDiscrete:
        """Of one world's observations, [agents, entries], in which demonstrations are stored."""

    @classmethod
    @abstractmethod
    def from_definition(cls, name: str, definition: Mapping[str, Any]) -> Self:
        """A task from the keys of a task file."""

    @abstractmethod
    def limited_to(self, step_limit: int) -> Self:
        """The same task, with episodes of at most so many steps."""

    @classmethod
    def from_file(cls, path: Path) -> Self:
        text = read_text(path)
        with validating(path):
            return cls.from_definition(path.stem, parse_toml(text))

    @classmethod
    def of_env(cls, env: Any) -> Self | None:
        """The task that a bare environment plays, if it is one of this domain's."""
        domain = getattr(env, "domain", None)
        return domain if isinstance(domain, cls) else None

    def state_space(self) -> spaces.Box:
        """Of a PettingZoo environment's `state()`: every agent's row, and then whatever is hidden from each."""
        hidden = (0, len(self.codec.agents) * self.traits.state_size)
        low, high = (bound.ravel().astype(np.float32) for bound in bounds_of(self.row_space()))
        return spaces.Box(np.pad(low, hidden, constant_values=-np.inf), np.pad(high, hidden, constant_values=np.inf))

    def picture_for(self, player: int, batch: BatchSimulator) -> Image.Image:
        """The one world of `batch`, for a person in that seat."""
        recording = self.recording("rgb_array")
        recording.keep(batch.latest, batch)
        return recording.picture(0)

    def description(self) -> dict[str, Any]:
        return {"task": self.name, "definition": self.definition()}

    def training_batch(self, num_envs: int, device: torch.device, seed: int, first_world: int = 0) -> BatchEnv:
        return self.simulator(num_envs, self._trusted(device, num_envs), seed, first_world)

    def observed_batch(self, num_envs: int, device: torch.device, seed: int) -> BatchEnv:
        """For users: a training batch that also works out what the learners leave to their features, such as images."""
        return self.training_batch(num_envs, device, seed)

    def evaluation_batch(self, episodes: range, device: torch.device, seed: int) -> BatchEnv:
        return self.simulator(len(episodes), self._trusted(device, len(episodes)), seed, episodes.start, restarts=False)

    def _trusted(self, device: torch.device, num_envs: int) -> torch.device:
        """Where to simulate for a learner on `device`. A GPU first shows that this kernel plays as the CPU's."""
        few = min(_CHECKED_WORLDS, -(-_CHECKED_AGENTS // len(self.codec.agents)))
        device, worlds = kernel_device(device), SPECIALISE_FROM if num_envs >= SPECIALISE_FROM else few
        if device.type == "cuda" and (device, worlds) not in self._checked:
            check_against_cpu(self.simulator(worlds, device), self.simulator(worlds, CPU), self.codec)
            self._checked.add((device, worlds))
        return device
