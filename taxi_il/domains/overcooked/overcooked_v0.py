"""Overcooked as a PettingZoo environment."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pettingzoo import ParallelEnv

from taxi_il.domains.overcooked.domain import Overcooked
from taxi_il.domains.overcooked.layouts import known_keys, layout_keys, with_overrides

__all__ = ["parallel_env"]


def parallel_env(
    layout: str | Path | Mapping[str, Any] = "cramped_room",
    horizon: int | None = None,
    render_mode: str | None = None,
    **overrides: Any,
) -> ParallelEnv:
    """`layout` is a kitchen's name, the path of a `.layout` file, or a dict of its keys. `horizon` is 400 by default.

    `overrides` replace any of the layout's keys but its grid.
    """
    overrides = known_keys(overrides) | ({} if horizon is None else {"horizon": horizon})
    kitchen = Overcooked(**with_overrides(layout_keys(layout), overrides))
    if problem := kitchen.why_unplayable():
        warnings.warn(problem, stacklevel=2)
    return kitchen.environment(render_mode)
