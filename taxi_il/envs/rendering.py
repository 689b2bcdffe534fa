"""Draws a world as text or as a picture."""

import numpy as np

from taxi_il.world.options import Options

RENDER_MODES = ["human", "ansi", "rgb_array"]


def render(options: Options, obs: np.ndarray, mode: str) -> str | np.ndarray | None:
    raise NotImplementedError
