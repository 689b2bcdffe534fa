"""Any task as a Gymnasium or PettingZoo environment, for other libraries' trainers."""

from pathlib import Path
from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv

from taxi_il.domains.registry import check_integer, load_domain
from taxi_il.envs.vector_env import DrawnVectorEnv, SimulatorVectorEnv
from taxi_il.utils.drawing import RENDER_MODES
from taxi_il.utils.errors import InputError, not_among


def make_env(task: str | Path, render_mode: str | None = None) -> Any:
    """A named task or a task file as a Gymnasium environment, if it has one agent.

    For several agents it is a PettingZoo environment: parallel, or AEC if they take turns.
    """
    return load_domain(task).environment(render_mode)


def make_bare_env(task: str, render_mode: str | None = None) -> Any:
    """The entry point of the ids. `gymnasium.make` does not tell it `max_episode_steps`, but adds a `TimeLimit`."""
    env = make_env(task, render_mode)
    env.world.leaves_limit_to_wrapper = True
    return env


# `gymnasium.make` reads this from an entry point, to offer modes such as "rgb_array_list".
make_bare_env.metadata = make_env.metadata = {"render_modes": RENDER_MODES}  # type: ignore[attr-defined]


def make_vector_env(
    task: str | Path,
    num_envs: int = 1,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
) -> VectorEnv:
    """A task with one agent as a Gymnasium vector environment, on the batch simulator.

    With a `render_mode` it is a `SyncVectorEnv`, since the simulator does not keep an ended world to draw.
    """
    check_integer("num_envs", num_envs, least=1)
    try:
        mode = AutoresetMode(autoreset_mode)
    except ValueError:
        raise not_among("autoreset_mode", autoreset_mode, [known.value for known in AutoresetMode]) from None
    domain = load_domain(task)
    if (agents := len(domain.codec.agents)) > 1:
        raise InputError(f"{domain.name} has {agents} agents, but a vector environment has one; use make_batch")
    if max_episode_steps is not None:
        check_integer("max_episode_steps", max_episode_steps, least=1)
        domain = domain.limited_to(int(max_episode_steps))
    if render_mode is not None:
        return DrawnVectorEnv(domain, int(num_envs), mode, render_mode)
    return SimulatorVectorEnv(domain, int(num_envs), mode)
