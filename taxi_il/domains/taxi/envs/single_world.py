"""One simulator world in multi-taxi's terms."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from gymnasium import spaces

from taxi_il.domains.taxi.drawing import render
from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.sim.simulator import Simulator
from taxi_il.domains.taxi.sim.tables import TaskTables
from taxi_il.domains.taxi.world.events import Event, events_in
from taxi_il.domains.taxi.world.observations import as_observed, image_shape, observation_fields
from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.starts import Start
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.envs.one_world import OneWorld
from taxi_il.hardware import CPU

_SUCCESS_FLAGS = {
    "move_success": {Event.MOVE},
    "pickup_success": {Event.PICKUP, Event.BAD_PICKUP},
    "dropoff_success": {Event.FINAL_DROPOFF, Event.INTERMEDIATE_DROPOFF, Event.BAD_DROPOFF},
    "refuel_success": {Event.REFUEL, Event.BAD_REFUEL, Event.BAD_FUEL},
}
_FAILURES = {
    Event.HIT_OBSTACLE,
    Event.USE_ENGINE_WHILE_OFF,
    Event.USE_ENGINE_WHILE_NO_FUEL,
    Event.BAD_PICKUP,
    Event.BAD_DROPOFF,
    Event.BAD_REFUEL,
    Event.BAD_FUEL,
}


class SingleWorld(OneWorld):
    def __init__(self, options: Options, render_mode: str | None = None, seed: int | None = None) -> None:
        super().__init__(options, render_mode, seed)
        taxis = range(options.num_taxis)
        self.action_names = [options.action_names(taxi) for taxi in taxis]
        self.fields = [observation_fields(options, taxi) for taxi in taxis]
        self.action_spaces = [spaces.Discrete(len(names)) for names in self.action_names]
        self._obs = [self.rows[taxi, : len(self.fields[taxi])] for taxi in taxis]
        self._taxis = self.simulator.worlds.numpy()["taxis"][0][["reward", "events", "performed"]]
        self._images = {taxi: self._image_maker(taxi) for taxi in taxis if options.taxis[taxi].has_image}
        self.observation_spaces = [self._space_of(taxi) for taxi in taxis]
        if any(own.field_of_view is not None and not own.has_image for own in options.taxis):
            warnings.warn(
                "symbolic observations show the whole map; field_of_view crops only images, and grid features",
                stacklevel=4,
            )

    def set_action(self, taxi: int, action: Any) -> None:
        self.choose(taxi, action, len(self.action_names[taxi]))

    def symbolic(self, taxi: int) -> np.ndarray:
        return self._obs[taxi].astype(np.int64)

    def observation(self, taxi: int) -> Any:
        symbolic = self.symbolic(taxi)
        return as_observed(self.task, taxi, symbolic, self._images[taxi]) if taxi in self._images else symbolic

    def observation_meanings(self, taxi: int) -> Any:
        height, width, _ = image_shape(self.task, taxi)
        return as_observed(self.task, taxi, list(self.fields[taxi]), lambda: f"{height}x{width} RGB image")

    def result(self, taxi: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, bits, performed = self._taxis.item(taxi)
        events, names = events_in(bits), self.action_names[taxi]
        info = {
            "events": list(events),
            "dead": Event.DEAD in events,
            **_success_flag(bits),
            "desired_action": names[self.actions.item(taxi)],
            "performed_transition": names[performed if Event.STEP in events else self.actions.item(taxi)],
        }
        return self.observation(taxi), reward, self.terminated.item(taxi), self.truncated.item(taxi), info

    def _space_of(self, taxi: int) -> spaces.Space:
        symbolic = spaces.MultiDiscrete(list(self.fields[taxi].values()))
        space = as_observed(
            self.task, taxi, symbolic, lambda: spaces.Box(0, 255, image_shape(self.task, taxi), np.uint8)
        )
        return spaces.Dict(space) if isinstance(space, dict) else space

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


@cache
def _success_flag(bits: int) -> dict[str, bool]:
    """Whether a step's move, pickup, drop-off or refuelling worked. Other actions have no flag."""
    events = set(events_in(bits))
    return {name: not events & _FAILURES for name, signs in _SUCCESS_FLAGS.items() if events & signs}
