"""The taxi as a domain."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from PIL import Image
from torch import Tensor

from taxi_il.core.batch import BatchEnv, Step
from taxi_il.core.domain import ENV_TASK_NAME, SIMULATOR, Deferred, Domain, Peer, Recording, Scoring, Workload
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.simulated import SimulatedDomain
from taxi_il.domains.taxi.codec import TaxiCodec
from taxi_il.domains.taxi.drawing import Scene, draw_picture, draw_text
from taxi_il.domains.taxi.envs.real_multi_taxi import (
    RealTaxiEnv,
    import_multi_taxi,
    is_real_multi_taxi,
    options_of_real,
    real_keywords,
)
from taxi_il.domains.taxi.envs.task_envs import task_env, taxi_observer
from taxi_il.domains.taxi.envs.true_state import TrueState
from taxi_il.domains.taxi.envs.view_codec import ViewCodec
from taxi_il.domains.taxi.features.potential import bonus_left
from taxi_il.domains.taxi.features.preprocessors import CROPPED_FEATURES, FEATURES
from taxi_il.domains.taxi.features.view import WholeMapTables
from taxi_il.domains.taxi.features.work_left import stops_left
from taxi_il.domains.taxi.images.batch import ObservedBatch
from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.images.codecs import DrawingCodec, ImageCodec
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.observations import image_shape, observation_fields
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.rules_in_force import rules_in_force
from taxi_il.domains.taxi.world.starts import Start, load_starts
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS, Task, load_task, with_step_limit
from taxi_il.envs.external.host_batch import HostBatch, env_seeds
from taxi_il.envs.external.worker_batch import training_envs
from taxi_il.envs.workloads import random_play
from taxi_il.sim.kernels import kernel_device
from taxi_il.utils.errors import InputError, not_among
from taxi_il.utils.hardware import CPU


class TaxiDomain(SimulatedDomain):
    """With `starts`, evaluation plays those. `true_state` is that of the environment that the task was read from."""

    kind = "taxi"
    tasks = NAMED_TASKS
    features = FEATURES
    experts: ClassVar[Mapping[str, Deferred]] = {
        "bfs": "experts:BfsAgent",
        "planner": "experts.taxi.planner:FleetPlanner",
        "optimal": "experts:OptimalAgent",
    }
    lower_bound = "experts:LowerBound"
    tuned = "agents.taxi.tuned:tuned_settings"
    backends = (SIMULATOR, "multi_taxi")
    neutral_wrappers = frozenset({"SingleAgentParallelEnvToGymWrapper", "SingleTaxiWrapper", "TurnTaking"})
    legend = (
        "Each picture is the start, with arrows for the moves that followed. A disc is a passenger, a frame with the "
        "same number its destination, and F and G are stations."
    )
    scoring = Scoring(tuple(outcome.name.lower() for outcome in Outcome if outcome), minimizes_steps=True)
    shapes_rewards = True
    codec: TaxiCodec

    def __init__(
        self,
        task: Task,
        backend: str = SIMULATOR,
        workers: int = 0,
        starts: Sequence[Start] | None = None,
        true_state: TrueState | None = None,
    ) -> None:
        if backend not in self.backends:
            raise not_among("backend", backend, self.backends)
        self.task, self.name, self.codec = task, task.name, _codec_for(task, backend, true_state)
        self._backend, self._true_state = backend, true_state
        super().__init__()
        self.is_simulated, self.workers, self.starts = backend == SIMULATOR, workers, starts
        self.step_limit, self.num_given_starts = task.options.step_limit, len(starts or ())
        self.shares_reward = task.options.num_taxis > 1
        self.has_chance = any(options.is_stochastic for options in task.variants)
        if not self.is_simulated:
            import_multi_taxi()
            self.evaluation_batch_size = Domain.evaluation_batch_size
        if len(task.variants) > 1 and (starts or not self.is_simulated):
            raise InputError(f"{task.name} has many variants, so it needs the simulator and takes no given starts")
        self._tables: dict[tuple[torch.device, type], TaskTables] = {}

    @classmethod
    def from_definition(cls, name: str, definition: Mapping[str, Any]) -> Self:
        return cls(Task.from_definition(name, definition))

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls(load_task(path))

    @classmethod
    def of_env(cls, env: Any) -> Self | None:
        options = options_of_real(env) if is_real_multi_taxi(env) else getattr(env, "options", None)
        if isinstance(options, Options):
            return cls(Task(ENV_TASK_NAME, options), true_state=TrueState(env))
        own = super().of_env(env)
        return own and cls(own.task, true_state=TrueState(env))

    def definition(self) -> dict[str, Any]:
        return self.task.definition()

    def limited_to(self, step_limit: int) -> Self:
        task = Task.from_definition(self.name, self.definition() | {"step_limit": step_limit})
        return type(self)(task, true_state=self._true_state)

    @property
    def default_backend(self) -> str:
        """A policy for multi-taxi's images must learn from those, since ours look different."""
        return "multi_taxi" if self.task.has_images and self._true_state and self._true_state.is_real else SIMULATOR

    def configured(self, backend: str = SIMULATOR, workers: int = 0, starts: Path | None = None) -> Self:
        if backend != self.default_backend == "multi_taxi":
            warnings.warn(
                "our simulator's images look unlike multi-taxi's; for its own, set backend to multi_taxi", stacklevel=2
            )
        given = load_starts(starts, self.task.options) if starts else None
        return type(self)(with_step_limit(self.task), backend, workers, given)

    def aligned(self, other: Domain) -> Domain:
        if not isinstance(other, TaxiDomain) or other.task.has_images:
            return other
        definition = other.definition()
        if self.task.stored_with_idle_view:
            definition.pop("observation_type", None)
        elif self.task.has_view and other._true_state and not other.task.has_view:
            # Symbolic observations are the same with any view, and multi-taxi's environments forget theirs.
            definition |= {"observation_type": "symbolic", "field_of_view": self.task.options.taxis[0].field_of_view}
        else:
            return other
        return type(other)(Task.from_definition(other.name, definition), other._backend, other.workers, other.starts)

    def tables(self, device: torch.device, reads_views: bool = False) -> TaskTables:
        """The task, where kernels run for a learner on `device`. Unless those can read views, it refuses any."""
        key = device, kind = (
            kernel_device(device),
            WholeMapTables if self.task.has_view and not reads_views else TaskTables,
        )
        if key not in self._tables:
            self._tables[key] = kind(self.task, device)
        return self._tables[key]

    def simulator(
        self, num_envs: int, device: torch.device, seed: int = 0, first_world: int = 0, restarts: bool = True
    ) -> Simulator:
        given = self.starts[first_world : first_world + num_envs] if self.starts and not restarts else None
        return Simulator(self.tables(device), num_envs, seed, first_world, given, restarts)

    def training_batch(self, num_envs: int, device: torch.device, seed: int, first_world: int = 0) -> BatchEnv:
        if self.is_simulated:
            return super().training_batch(num_envs, device, seed, first_world)
        worlds = range(first_world, first_world + num_envs)
        return training_envs(
            lambda world: partial(RealTaxiEnv, self.task, seed, world), worlds, seed, self.codec, self.workers
        )

    def evaluation_batch(self, episodes: range, device: torch.device, seed: int) -> BatchEnv:
        if self.is_simulated:
            return super().evaluation_batch(episodes, device, seed)
        starts = self.starts
        factories = [
            partial(RealTaxiEnv, self.task, seed, episode, starts[episode] if starts else None) for episode in episodes
        ]
        return HostBatch(factories, env_seeds(seed, episodes), self.codec, restarts=False)

    def observed_batch(self, num_envs: int, device: torch.device, seed: int) -> BatchEnv:
        batch = self.training_batch(num_envs, device, seed)
        if not (isinstance(batch, Simulator) and (self.task.has_images or self.task.has_view)):
            return batch
        return ObservedBatch(batch, Camera(batch.task) if self.task.has_images else None)

    @property
    def first_features(self) -> str:
        return "pixels" if self.task.has_images else "grid" if self.task.has_view else super().first_features

    def preprocessor(self, features: str, device: torch.device) -> Preprocessor:
        preprocess = super().preprocessor(features, device)
        if self.task.has_view and features not in CROPPED_FEATURES:
            warnings.warn(
                f"{features} features see the whole map, whatever the field_of_view of {self.name}; "
                f"{' and '.join(CROPPED_FEATURES)} features keep to it",
                stacklevel=2,
            )
        if self.task.stored_with_idle_view:
            warnings.warn(
                f"{self.name} was stored when field_of_view had no effect, so its network still sees the whole map",
                stacklevel=2,
            )
        return preprocess

    def potential(self, obs: Tensor) -> Tensor:
        return bonus_left(self.tables(obs.device), obs)

    def compared_experts(self) -> list[str]:
        return [name for name in self.experts if name != "planner" or self.shares_reward]

    def deadlock_window(self) -> int:
        """Time to cross the map and come back."""
        return 2 * self._steps_across

    def work_left(self, obs: Tensor) -> Tensor:
        return stops_left(self.tables(obs.device), obs)

    def setbacks(self, batch: Any) -> np.ndarray | None:
        """As in an episode's outcome, a collision counts before an empty tank."""
        if not self.shares_reward:
            return None
        if self.is_simulated:
            taxis = batch.worlds.numpy()["taxis"][:, : len(self.codec.agents)]
            collided, stranded = taxis["collided"], taxis["dead"] & (taxis["fuel"] == 0)
        else:
            fleets = [env.unwrapped.state().taxis for env in batch.envs]
            collided = np.array([[taxi.collided for taxi in fleet] for fleet in fleets])
            stranded = np.array([[taxi.empty_tank for taxi in fleet] for fleet in fleets]) & ~batch.arrays.alive
        return np.where(collided.any(1), Outcome.COLLISION, np.where(stranded.any(1), Outcome.OUT_OF_FUEL, 0))

    def layout(self, features: str) -> Mapping[str, Any]:
        if features in ("routes", "fuel", "fleet"):
            return {"kind of environment": self.kind}
        options = self.task.variants[0]
        layout = {
            "kind of environment": self.kind,
            "map": [variant.domain_map for variant in self.task.variants],
            "observations": observation_fields(options, 0),
            "actions": options.action_names(0),
        }
        if features in CROPPED_FEATURES:
            layout["field_of_view"] = {taxi.field_of_view for taxi in options.taxis}
        if features == "pixels":  # an image has room for any number of passengers, and a view for any map
            del layout["observations"], layout["map"]
            layout["image size"] = image_shape(options, 0)
        return layout

    def transfer_advice(self, played_on: Domain) -> str:
        return "; only a `routes` policy carries over, or a `fleet` one" if played_on.kind == self.kind else ""

    def rules_in_force(self) -> set[str]:
        return {rule for options in self.task.variants for rule in rules_in_force(options)}

    def row_space(self) -> spaces.MultiDiscrete:
        return spaces.MultiDiscrete(ViewCodec(self.task).entry_sizes())

    def recording(self, mode: str) -> Recording:
        return _Scenes(self)

    def environment(self, render_mode: str | None = None) -> Any:
        return task_env(self, render_mode)

    def observer(self) -> Callable[..., Any]:
        return taxi_observer(self.tables(CPU))

    def peer(self) -> Peer:
        def one_real_env(num_envs: int) -> Workload:
            real = import_multi_taxi()
            env = self._make(real.single_taxi_v0, real.multi_taxi_v0, real_keywords(self.task.variants[0]))
            return random_play(env, self.step_limit)

        return Peer("multi-taxi", one_real_env)

    @cached_property
    def _steps_across(self) -> int:
        """Kept, since it searches every map from every cell, and each validation asks."""
        return max(options.domain_map.steps_across() for options in self.task.variants)

    def _make(self, single: Any, multi: Any, keywords: dict[str, Any]) -> Any:
        return multi.parallel_env(**keywords) if self.shares_reward else single.gym_env(**keywords)


def _codec_for(task: Task, backend: str, true_state: TrueState | None) -> TaxiCodec:
    if task.has_images and backend != SIMULATOR:
        return ImageCodec(task)
    return DrawingCodec(task, true_state) if task.has_images or task.has_view else TaxiCodec(task)


class _Scenes(Recording):
    def __init__(self, domain: TaxiDomain) -> None:
        self.domain, self._variants = domain, domain.task.variants
        self.scenes: list[Scene] = []

    def keep(self, step: Step, batch: Any) -> None:
        obs = step.obs[0].cpu().numpy()
        self.scenes.append(Scene.read(self._variants[obs[0, -1] if len(self._variants) > 1 else 0], obs))

    def text(self, step: int, coloured: bool) -> str:
        return draw_text(self.scenes[step], coloured)

    def picture(self, step: int) -> Image.Image:
        return draw_picture(self.scenes[step], self.scenes[: step + 1])

    def overview(self) -> Image.Image:
        """The start, with every move that followed."""
        return draw_picture(self.scenes[0], self.scenes)
