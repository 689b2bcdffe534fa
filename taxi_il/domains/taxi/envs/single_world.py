"""One simulator world in multi-taxi's terms."""

from collections.abc import Callable, Container, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from taxi_il.domains.taxi.drawing import render
from taxi_il.domains.taxi.envs.state import State
from taxi_il.domains.taxi.envs.state_records import StateRecords
from taxi_il.domains.taxi.envs.step_info import StepInfo
from taxi_il.domains.taxi.features.view import WRITE_VIEWS, sizes_in_view
from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.sim.rules import jobs_left
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.observations import as_observed, image_shape, observation_fields
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.starts import Start
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.envs.one_world import OneWorld
from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

ByAgent = dict[str, Any]


@compiled
def mark_solved(index: int, variants: Array, worlds: Array, solved: Array) -> None:
    solved[index] = jobs_left(variants[0], worlds[index]) == 0


MARK_SOLVED = Kernel(mark_solved)


def observation_space(options: Options, taxi: int, entry_sizes: Iterable[int]) -> spaces.Space:
    symbolic, shape = spaces.MultiDiscrete(list(entry_sizes)), image_shape(options, taxi)
    space = as_observed(options, taxi, symbolic, lambda: spaces.Box(0, 255, shape, np.uint8))
    return spaces.Dict(space) if isinstance(space, dict) else space


class SingleWorld(OneWorld):
    def __init__(self, options: Options, render_mode: str | None = None, seed: int | None = None) -> None:
        super().__init__(options, render_mode, seed)
        taxis, worlds = range(options.num_taxis), self.simulator.worlds.numpy()
        self.agents = options.agents
        self.action_names = [options.action_names(taxi) for taxi in taxis]
        self.fields = [observation_fields(options, taxi) for taxi in taxis]
        self._images = {taxi: self._image_maker(taxi) for taxi in taxis if options.taxis[taxi].has_image}
        self.action_spaces = [spaces.Discrete(len(names)) for names in self.action_names]
        self.observation_spaces = [observation_space(options, taxi, self.fields[taxi].values()) for taxi in taxis]
        self._obs = [self.rows[taxi, : len(self.fields[taxi])] for taxi in taxis]
        self._records, self._info = StateRecords(options, worlds), StepInfo(options, worlds)
        self._steps, self._taxis = worlds["steps"], worlds["taxis"][0]
        # The step's own rewards are float32.
        self._exact_rewards = self._taxis["reward"]

    def set_action(self, taxi: int, action: Any) -> None:
        self.choose(taxi, action, len(self.action_names[taxi]))

    def set_actions(self, actions: Mapping[str, Any], taxis: Mapping[str, int]) -> None:
        for agent, taxi in taxis.items():
            if agent not in actions:
                raise InputError(f"no action was given for {agent}")
            self.set_action(taxi, actions[agent])

    def symbolic(self, taxi: int) -> np.ndarray:
        return self._obs[taxi].astype(np.int64)

    def observation(self, taxi: int) -> Any:
        symbolic = self.symbolic(taxi)
        return as_observed(self.task, taxi, symbolic, self._images[taxi]) if taxi in self._images else symbolic

    def observation_meanings(self, taxi: int) -> Any:
        height, width, _ = image_shape(self.task, taxi)
        return as_observed(self.task, taxi, list(self.fields[taxi]), lambda: f"{height}x{width} RGB image")

    def result(self, taxi: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, info = self._exact_rewards.item(taxi), self._info.of(taxi, self.actions.item(taxi))
        return self.observation(taxi), reward, self.terminated.item(taxi), self.truncated.item(taxi), info

    def results(self, taxis: Mapping[str, int]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        obs, reward, terminated, truncated, info = {}, {}, {}, {}, {}
        for agent, taxi in taxis.items():
            obs[agent], reward[agent], terminated[agent], truncated[agent], info[agent] = self.result(taxi)
        return obs, reward, terminated, truncated, info

    def state(self) -> State:
        return self._records.read()

    def set_state(self, state: State, staying: Container[str] = ()) -> None:
        """With `clear_dead_taxis`, a dead taxi is out of the episode unless it is among `staying`."""
        self._records.write(state, staying)
        self.simulator.resume()
        self.begin()

    def agents_in_episode(self) -> list[str]:
        return [agent for agent, is_in in zip(self.agents, self._taxis["in_episode"], strict=False) if is_in]

    def is_solved(self) -> bool:
        mark, solved = self._judge
        mark()
        return solved.item()

    def is_over(self) -> bool:
        is_cut = self.task.step_limit is not None and self._steps.item() >= self.task.step_limit
        return is_cut or not self.acts.any() or self.is_solved()

    @cached_property
    def _judge(self) -> tuple[Callable[[], None], np.ndarray]:
        solved = torch.zeros(1, dtype=torch.bool, device=CPU)
        return MARK_SOLVED.bind(CPU, 1, self.simulator.task.rules, self.simulator.worlds, solved), solved.numpy()

    def _image_maker(self, taxi: int) -> Callable[[], np.ndarray]:
        camera = Camera(self.simulator.task, taxi)
        images = camera.blank(1)
        draw, image = camera.bind(self.simulator.latest.obs, images), images.numpy()[0, 0]

        def make() -> np.ndarray:
            draw()
            return image.copy()

        return make

    def _make_simulator(self) -> Simulator:
        return Simulator(TaskTables(Task("", self.task), CPU), num_envs=1, restarts=False)

    def _arrange(self, options: dict[str, Any]) -> None:
        start = options.get("start")
        self.simulator.starts = None if start is None else [Start.checked(start, self.task)]

    def _draw(self, mode: str) -> str | np.ndarray | None:
        return render(self.task, self.rows, mode)


class ViewWorld(SingleWorld):
    """Its symbolic observations keep to each taxi's `field_of_view`."""

    def __init__(self, options: Options, render_mode: str | None = None, seed: int | None = None) -> None:
        super().__init__(options, render_mode, seed)
        taxis, rows = range(options.num_taxis), self.simulator.latest.obs
        self.observation_spaces = [observation_space(options, taxi, sizes_in_view(options, taxi)) for taxi in taxis]
        views = torch.zeros_like(rows)
        self._write_views = WRITE_VIEWS.bind(CPU, 1, self.simulator.task.rules, rows, views)
        self._obs = [views.numpy()[0, taxi, : len(self.fields[taxi])] for taxi in taxis]

    def symbolic(self, taxi: int) -> np.ndarray:
        self._write_views()
        return super().symbolic(taxi)
