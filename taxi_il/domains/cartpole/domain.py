"""CartPole as a domain."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
from PIL import Image
from pydantic import Field

from taxi_il.core.parts import Peer, Workload
from taxi_il.domains.cartpole import rules
from taxi_il.domains.cartpole.rules import HALF_POLE, MAX_ANGLE, MAX_POSITION, SECONDS_PER_STEP
from taxi_il.domains.compiled import MAX_STEP_LIMIT, CompiledDomain
from taxi_il.sim.records import Record
from taxi_il.utils.drawing import INK, MUTED, Pen

_BOUNDS = np.array([2 * MAX_POSITION, np.inf, 2 * MAX_ANGLE, np.inf], np.float32)
_PIXELS_PER_METRE, _TRACK_CELLS = 60, 33


class CartPole(CompiledDomain):
    class Settings(CompiledDomain.Settings):
        step_limit: int = Field(500, ge=1, le=MAX_STEP_LIMIT)

    kind = "cartpole"
    tasks: ClassVar[Mapping[str, Mapping[str, Any]]] = {"cartpole": {}}
    world, start, advance, observe = rules.WORLD, rules.start, rules.advance, rules.observe
    observation_space = gymnasium.spaces.Box(-_BOUNDS, _BOUNDS)
    num_actions, action_names = 2, ("left", "right")
    steps_per_second = 1 / SECONDS_PER_STEP

    def draw_text(self, world: Record) -> str:
        cell = round(np.interp(world.position, (-MAX_POSITION, MAX_POSITION), (0, _TRACK_CELLS - 1)))
        pole = "|" if abs(world.angle) < MAX_ANGLE / 4 else "/" if world.angle > 0 else "\\"
        track = ("=" * cell + "#").ljust(_TRACK_CELLS, "=")
        return f"{' ' * cell}{pole}\n{track}\n{world.position:+.2f} m, {math.degrees(world.angle):+.1f} degrees"

    def draw_picture(self, world: Record) -> Image.Image:
        pen, length = Pen(340, 120), 2 * HALF_POLE * _PIXELS_PER_METRE
        x, y = 170 + _PIXELS_PER_METRE * world.position, 90
        pen.box((170, y + 10), (2 * MAX_POSITION * _PIXELS_PER_METRE, 2), MUTED)
        pen.box((x, y), (36, 18), INK, radius=4)
        pen.line([(x, y), (x + length * math.sin(world.angle), y - length * math.cos(world.angle))], "#e8590c", 5)
        return pen.picture()

    def peer(self) -> Peer:
        return Peer("Gymnasium's NumPy vector CartPole", _numpy_cartpoles, is_batched=True)


def _numpy_cartpoles(num_envs: int) -> Workload:
    envs = gymnasium.make_vec("CartPole-v1", num_envs, vectorization_mode="vector_entry_point")
    envs.reset(seed=0)
    actions = itertools.cycle(np.random.default_rng(0).integers(2, size=(max(2, min(64, 2**22 // num_envs)), num_envs)))
    return Workload(lambda: envs.step(next(actions)), num_envs)
