"""The taxi as a domain."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

import torch
from gymnasium import spaces
from PIL import Image
from torch import Tensor

from taxi_il.core.batch import BatchEnv, Step
from taxi_il.core.domain import ENV_TASK_NAME, SIMULATOR
from taxi_il.core.parts import Chart, Peer, Recording, Workload
from taxi_il.core.policy import Policy
from taxi_il.core.scoring import Scoring
from taxi_il.domains.simulated import SimulatedDomain
from taxi_il.domains.taxi.codec import TaxiCodec
from taxi_il.domains.taxi.diagnostics import TaxiDiagnostics
from taxi_il.domains.taxi.drawing import Scene, draw_picture, draw_text
from taxi_il.domains.taxi.envs.multi_taxi_v0 import MultiTaxiEnv
from taxi_il.domains.taxi.envs.real_multi_taxi import (
    RealTaxiEnv,
    import_multi_taxi,
    is_real_multi_taxi,
    options_of_real,
    real_keywords,
)
from taxi_il.domains.taxi.envs.single_taxi_v0 import SingleTaxiEnv
from taxi_il.domains.taxi.envs.single_world import TaxiWorld
from taxi_il.domains.taxi.envs.true_state import TrueState
from taxi_il.domains.taxi.envs.view_codec import ViewCodec
from taxi_il.domains.taxi.features.potential import bonus_left
from taxi_il.domains.taxi.features.preprocessors import FEATURES, features_for
from taxi_il.domains.taxi.features.view import WholeMapTables
from taxi_il.domains.taxi.images.batch import ObservedBatch
from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.images.codecs import DrawingCodec, ImageCodec
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.transfer import TaxiTransfer
from taxi_il.domains.taxi.waits import dispatch_scoring
from taxi_il.domains.taxi.world.events import Outcome
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.starts import Start, load_starts
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS, Task, load_task, with_step_limit
from taxi_il.envs.compiled_envs import GymEnv, SimultaneousEnv
from taxi_il.envs.external.host_batch import HostBatch, env_seeds
from taxi_il.envs.external.worker_batch import training_envs
from taxi_il.envs.workloads import random_play
from taxi_il.sim.kernels import kernel_device
from taxi_il.sim.simulator import BatchSimulator
from taxi_il.training.seeds import Purpose, purpose_of
from taxi_il.utils.errors import InputError, not_among
from taxi_il.utils.hardware import CPU

_TEST_DAYS = 2000
"""Each holds dozens of requests."""


class TaxiDomain(SimulatedDomain):
    """With `starts`, evaluation plays those. `true_state` is that of the environment that the task was read from."""

    kind = "taxi"
    tasks = NAMED_TASKS
    features = FEATURES
    backends = (SIMULATOR, "multi_taxi")
    neutral_wrappers = frozenset({"SingleAgentParallelEnvToGymWrapper", "SingleTaxiWrapper", "TurnTaking"})
    scoring = Scoring(tuple(outcome.name.lower() for outcome in Outcome if outcome), minimizes_steps=True)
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
        self.backend, self.workers, self.starts, self.true_state = backend, workers, starts, true_state
        self.is_simulated, self.step_limit = backend == SIMULATOR, task.options.step_limit
        self.features = features_for(task)
        own_traits: dict[str, Any] = {}
        if demand := task.options.demand:
            if not self.is_simulated:
                raise InputError(f"multi-taxi has no demand, so {task.name} needs the simulator")
            self.scoring = dispatch_scoring(task.options)
            # Each day of a log once, or the intervals would take a few days for many.
            days = len(demand.days(task.options.day_length, Purpose.TEST))
            own_traits |= {"recorded_days": days, "test_episodes": days or _TEST_DAYS}
        if not self.is_simulated:
            import_multi_taxi()
            own_traits = {"is_simulated": False, "evaluation_batch_size": 16, "test_episodes": 100}
        # A policy for multi-taxi's images must learn from those, since ours look different.
        has_real_images = task.has_images and true_state and true_state.is_real
        super().__init__(
            shares_reward=task.options.num_taxis > 1,
            shapes_rewards=True,
            has_chance=any(options.is_stochastic for options in task.variants),
            num_given_starts=len(starts or ()),
            backends=self.backends[::-1] if has_real_images else self.backends,
            **own_traits,
        )
        if len(task.variants) > 1 and (starts or not self.is_simulated):
            raise InputError(f"{task.name} has many variants, so it needs the simulator and takes no given starts")
        self._tables: dict[tuple[torch.device, type], TaskTables] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """An environment is pickled with its domain, whose features are closures."""
        return type(self), (self.task, self.backend, self.workers, self.starts, self.true_state)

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
        return type(self)(task, true_state=self.true_state)

    def configured(self, backend: str | None = None, workers: int = 0, starts: Path | None = None) -> Self:
        backend = backend or self.traits.backends[0]
        if backend == SIMULATOR != self.traits.backends[0]:
            warnings.warn(
                "our simulator's images look unlike multi-taxi's; for its own, set backend to multi_taxi", stacklevel=2
            )
        given = load_starts(starts, self.task.options) if starts else None
        return type(self)(with_step_limit(self.task), backend, workers, given)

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
        return Simulator(self.tables(device), num_envs, seed, first_world, given, restarts, purpose_of(seed))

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
    def action_names(self) -> tuple[str, ...]:
        """An action that means different things to different taxis or variants goes by its number."""
        lists = [options.action_names(taxi) for options in self.task.variants for taxi in range(options.num_taxis)]
        meanings = [set(names) - {None} for names in zip_longest(*lists)]
        return tuple(names.pop() if len(names) == 1 else str(action) for action, names in enumerate(meanings))

    @property
    def transfer(self) -> TaxiTransfer:
        return TaxiTransfer(self)

    def charts(self, policies: Mapping[str, Policy], num_episodes: int, seed: int) -> list[Chart]:
        from taxi_il.domains.taxi.wait_charts import dispatch_charts  # only a report waits for Matplotlib

        return dispatch_charts(self, policies, num_episodes, seed) if self.task.options.demand and policies else []

    def diagnostics(self) -> TaxiDiagnostics | None:
        """A day of requests has no end to reach, and so no deadlock short of it."""
        return None if self.task.options.demand else TaxiDiagnostics(self, self._steps_across)

    def potential(self, obs: Tensor) -> Tensor:
        return bonus_left(self.tables(obs.device), obs)

    def row_space(self) -> spaces.MultiDiscrete:
        return spaces.MultiDiscrete(ViewCodec(self.task).entry_sizes())

    def recording(self, mode: str) -> Recording:
        return _Scenes(self)

    def picture_for(self, player: int, batch: BatchSimulator) -> Image.Image:
        return draw_picture(Scene.read(self.task.variants, batch.latest.obs[0].cpu().numpy()).seen_by(player))

    def environment(self, render_mode: str | None = None) -> Any:
        """With multi-taxi's interface, unless the task has several variants, which that cannot describe."""
        is_fleet = self.task.options.num_taxis > 1
        if len(self.task.variants) == 1:
            return (MultiTaxiEnv if is_fleet else SingleTaxiEnv)(self, render_mode)
        world = TaxiWorld(self.task, render_mode, self.task.has_view, self.tables(CPU))
        return (SimultaneousEnv if is_fleet else GymEnv)(self, render_mode, world)

    def peer(self) -> Peer | None:
        def one_real_env(num_envs: int) -> Workload:
            real = import_multi_taxi()
            make = real.multi_taxi_v0.parallel_env if self.traits.shares_reward else real.single_taxi_v0.gym_env
            return random_play(make(**real_keywords(self.task.variants[0])), self.step_limit)

        return None if self.task.options.demand else Peer("multi-taxi", one_real_env)

    @cached_property
    def _steps_across(self) -> int:
        """Kept, since it searches every map, and each validation asks."""
        return max(options.domain_map.steps_across() for options in self.task.variants)


def _codec_for(task: Task, backend: str, true_state: TrueState | None) -> TaxiCodec:
    if task.has_images and backend != SIMULATOR:
        return ImageCodec(task)
    return DrawingCodec(task, true_state) if task.has_images or task.has_view else TaxiCodec(task)


_TRAIL_STEPS = 5
"""With every move since the start, the arrows would bury the map by the end of a GIF."""


class _Scenes(Recording):
    legend = (
        "Each picture is the start, with arrows for the moves that followed. A disc is a passenger, a frame with the "
        "same number its destination, and F and G are stations."
    )

    def __init__(self, domain: TaxiDomain) -> None:
        self.domain, self._variants = domain, domain.task.variants
        self.scenes: list[Scene] = []
        if domain.task.options.demand:
            self.legend = (
                "Each picture is the end of the day's longest wait. A disc is a caller, with the steps waited."
            )

    def keep(self, step: Step, batch: Any) -> None:
        self.scenes.append(Scene.read(self._variants, step.obs[0].cpu().numpy()))

    def text(self, step: int, coloured: bool) -> str:
        return draw_text(self.scenes[step], coloured)

    def picture(self, step: int) -> Image.Image:
        return draw_picture(self.scenes[step], self.scenes[max(step - _TRAIL_STEPS, 0) : step + 1])

    def overview(self) -> Image.Image:
        """The start, with every move that followed. A day has too many, so it shows its longest wait."""
        if self._variants[0].demand:
            waits = [max((caller.since_call or 0 for caller in scene.waiting), default=0) for scene in self.scenes]
            end = waits.index(max(waits))
            return draw_picture(self.scenes[end], self.scenes[end - waits[end] : end + 1])
        return draw_picture(self.scenes[0], self.scenes)
