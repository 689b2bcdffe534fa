"""One world of a taxi task, and the same with multi-taxi's states and `info`."""

from collections.abc import Callable, Container
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from taxi_il.domains.taxi.codec import TaxiCodec
from taxi_il.domains.taxi.drawing import render
from taxi_il.domains.taxi.envs.state import State
from taxi_il.domains.taxi.envs.state_records import StateRecords
from taxi_il.domains.taxi.envs.step_info import StepInfo
from taxi_il.domains.taxi.features.view import sizes_in_view, write_views
from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.sim.rules import jobs_left
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.observations import as_observed, image_shape, observation_fields
from taxi_il.domains.taxi.world.starts import Start
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.envs.one_world import OneWorld
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU


@Kernel
@compiled
def mark_solved(index: int, variants: Array, worlds: Array, solved: Array) -> None:
    solved[index] = jobs_left(variants[0], worlds[index]) == 0


class TaxiWorld(OneWorld):
    """With `keeps_to_view`, a `field_of_view` also limits symbolic observations. In multi-taxi's interface it does not.

    With several variants, the spaces fit the largest. A symbolic observation is padded, and ends with the variant.
    """

    kind, steps_per_second = "taxi", 4
    simulator: Simulator

    def __init__(
        self, task: Task, render_mode: str | None = None, keeps_to_view: bool = False, tables: TaskTables | None = None
    ) -> None:
        tables = tables or TaskTables(task, CPU)
        super().__init__(Simulator(tables, 1, restarts=False), render_mode, (task, render_mode, keeps_to_view))
        self.task, self.options, self.keeps_to_view = task, task.variants[0], keeps_to_view
        taxis, codec = range(len(self.agents)), TaxiCodec(task, sizes_in_view) if keeps_to_view else tables.codec
        if len({tuple(taxi.observation_type for taxi in variant.taxis) for variant in task.variants}) > 1:
            raise InputError("an environment has one observation space, so observation_type cannot vary within the mix")
        self._images = {taxi: self._image_maker(taxi) for taxi in taxis if self.options.taxis[taxi].has_image}
        sizes = codec.entry_sizes()
        self.observation_spaces = [self._space(taxi, sizes[taxi, : codec.lengths[taxi]]) for taxi in taxis]
        rows = shown = self.simulator.latest.obs
        if keeps_to_view:
            shown = torch.zeros_like(rows)
            self._write_views = write_views.bind(CPU, 1, tables.rules, rows, shown)
        self._shown = [shown.numpy()[0, taxi, : codec.lengths[taxi]] for taxi in taxis]

    def symbolic(self, taxi: int) -> np.ndarray:
        if self.keeps_to_view:
            self._write_views()
        return self._shown[taxi].astype(np.int64)

    def observation(self, taxi: int) -> Any:
        symbolic = self.symbolic(taxi)
        return as_observed(self.options, taxi, symbolic, self._images[taxi]) if taxi in self._images else symbolic

    def _space(self, taxi: int, entry_sizes: np.ndarray) -> spaces.Space:
        symbolic, shape = spaces.MultiDiscrete(entry_sizes), image_shape(self.options, taxi)
        space = as_observed(self.options, taxi, symbolic, lambda: spaces.Box(0, 255, shape, np.uint8))
        return spaces.Dict(space) if isinstance(space, dict) else space

    def _image_maker(self, taxi: int) -> Callable[[], np.ndarray]:
        camera = Camera(self.simulator.task, taxi)
        images = camera.blank(1)
        draw, image = camera.bind(self.simulator.latest.obs, images), images.numpy()[0, 0]

        def make() -> np.ndarray:
            draw()
            return image.copy()

        return make

    def _arrange(self, options: dict[str, Any]) -> None:
        start = options.get("start")
        if start is not None and len(self.task.variants) > 1:
            raise InputError(f"{self.task.name} has many variants, so it takes no given start")
        self.simulator.starts = None if start is None else [Start.checked(start, self.options)]

    def _draw(self, mode: str) -> str | np.ndarray | None:
        return render(self.task.variants, self.rows, mode)


class SingleWorld(TaxiWorld):
    """For a task with one variant."""

    def __init__(self, task: Task, render_mode: str | None = None, keeps_to_view: bool = False) -> None:
        super().__init__(task, render_mode, keeps_to_view)
        options, worlds = self.options, self.simulator.worlds.numpy()
        self.action_names = [options.action_names(taxi) for taxi in range(options.num_taxis)]
        self.action_counts = [len(names) for names in self.action_names]
        self._records, self._info = StateRecords(options, worlds), StepInfo(options, worlds)
        self._steps, self._taxis = worlds["steps"], worlds["taxis"][0]
        self.rewards = self._taxis["reward"]  # exact, where the step's own are float32

    def observation_meanings(self, taxi: int) -> Any:
        fields, (height, width, _) = observation_fields(self.options, taxi), image_shape(self.options, taxi)
        return as_observed(self.options, taxi, list(fields), lambda: f"{height}x{width} RGB image")

    def info(self, taxi: int) -> dict[str, Any]:
        return self._info.of(taxi, self.actions.item(taxi))

    def state(self) -> State:
        return self._records.read()

    def set_state(self, state: State, staying: Container[str] = ()) -> None:
        """With `clear_dead_taxis`, a dead taxi is out of the episode unless it is among `staying`."""
        if self.options.demand:
            raise InputError("a State lacks the requests to come; with demand, give reset a start with its requests")
        self._records.write(state, staying)
        self.simulator.resume()
        self.begin()

    def agents_in_episode(self) -> list[str]:
        return [agent for agent, is_in in zip(self.agents, self._taxis["in_episode"], strict=False) if is_in]

    def is_solved(self) -> bool:
        if self.options.demand:
            return False
        mark, solved = self._judge
        mark()
        return solved.item()

    def is_over(self) -> bool:
        is_cut = self.options.step_limit is not None and self._steps.item() >= self.options.step_limit
        return is_cut or not self.acts.any() or self.is_solved()

    @cached_property
    def _judge(self) -> tuple[Callable[[], None], np.ndarray]:
        solved = torch.zeros(1, dtype=torch.bool, device=CPU)
        return mark_solved.bind(CPU, 1, self.simulator.task.rules, self.simulator.worlds, solved), solved.numpy()
