"""The balance beam as a domain."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from PIL import Image
from pydantic import Field

from taxi_il.core.scoring import Scoring
from taxi_il.domains.balance_beam import rules
from taxi_il.domains.balance_beam.rules import CELLS, MARGIN, STEPS
from taxi_il.domains.compiled import CompiledDomain
from taxi_il.sim.records import Record
from taxi_il.utils.drawing import MUTED, PAPER, Pen

_MARKS = CELLS + 2 * MARGIN
_ENTRY: Any = np.int8
_CELL_PIXELS, _COLOURS = 32, ("#2563eb", "#e8590c")


class BalanceBeam(CompiledDomain):
    class Settings(CompiledDomain.Settings):
        step_limit: int = Field(STEPS, ge=1, le=STEPS)

    kind = "balance_beam"
    tasks: ClassVar[Mapping[str, Mapping[str, Any]]] = {"balance_beam": {}}
    world, start, advance, observe = rules.WORLD, rules.start, rules.advance, rules.observe
    observation_space = spaces.MultiDiscrete([_MARKS] * 2 * (STEPS + 1) + [STEPS + 1], dtype=_ENTRY)
    num_actions, num_players, shares_reward = 4, 2, True
    action_names = ("two left", "left", "right", "two right")
    scoring = Scoring(("stayed_on", "fell"))
    steps_per_second = 1

    def draw_text(self, world: Record) -> str:
        players = [" " * 2 * mark + str(player) for player, mark in enumerate(world.marks[:, 0])]
        return "\n".join([*players, " " * 2 * MARGIN + "=" * (2 * CELLS - 1)])

    def draw_picture(self, world: Record) -> Image.Image:
        pen = Pen(_MARKS * _CELL_PIXELS, 100)
        for mark in range(MARGIN, MARGIN + CELLS):
            pen.box(((mark + 0.5) * _CELL_PIXELS, 76), (_CELL_PIXELS - 3, 8), MUTED, radius=2)
        for player, mark in enumerate(world.marks[:, 0].tolist()):
            centre = (mark + 0.5) * _CELL_PIXELS, 58 - 27 * player
            pen.box(centre, (24, 24), _COLOURS[player], radius=12)
            pen.text(centre, player, 15, PAPER)
        return pen.picture()
