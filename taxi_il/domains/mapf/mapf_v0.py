"""Multi-agent path finding as a PettingZoo environment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pettingzoo import ParallelEnv

from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.maps import with_files_read

__all__ = ["parallel_env"]


def parallel_env(
    map: str | Path | Sequence[str] | None = None,
    num_agents: int = 64,
    on_target: str = "restart",
    step_limit: int = 256,
    render_mode: str | None = None,
    **keys: Any,
) -> ParallelEnv:
    """`map` is rows in POGEMA's symbols, or the path of a map or of a YAML set. `keys` are a task file's others."""
    keys |= {"map": map, "num_agents": num_agents, "on_target": on_target, "step_limit": step_limit}
    return Mapf(**with_files_read(keys)).environment(render_mode)
