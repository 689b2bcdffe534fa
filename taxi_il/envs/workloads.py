"""One environment stepped from Python with random actions, for the benchmark."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from taxi_il.core.parts import Workload
from taxi_il.envs.external.host_batch import is_parallel
from taxi_il.envs.external.spaces import MASK_KEY


def random_play(env: Any, length: int | None = None) -> Workload:
    """Each call resets `env` and takes `length` steps, with a new episode whenever one ends."""
    length = length or 100
    env.reset(seed=0)
    if isinstance(env, AECEnv):
        return Workload(lambda: _take_turns(env, length), length)
    agents = env.possible_agents if is_parallel(env) else [None]
    # Drawn beforehand where no mask limits them, so that the figure is the environment's alone.
    sizes = [env.action_space.n if agent is None else env.action_space(agent).n for agent in agents]
    plan = [
        dict(zip(agents, row, strict=True)) if is_parallel(env) else row[0]
        for row in np.random.default_rng(0).integers(sizes, size=(length, len(sizes))).tolist()
    ]
    first = env.reset()[0]
    own = first[agents[0]] if is_parallel(env) else first
    is_masked = isinstance(own, dict) and MASK_KEY in own
    return Workload(_stepper(env, plan, is_masked), length)


def _stepper(env: Any, plan: list[Any], is_masked: bool) -> Callable[[], None]:
    speaks_dicts = is_parallel(env)

    def legal_instead(obs: Any) -> Any:
        if not speaks_dicts:
            return _any_legal(obs)
        return {agent: _any_legal(own) for agent, own in obs.items() if own[MASK_KEY].any()}

    def run() -> None:
        obs = env.reset()[0]
        for action in plan:
            obs, _, terminated, truncated, _ = env.step(legal_instead(obs) if is_masked else action)
            if all(terminated.values()) or any(truncated.values()) if speaks_dicts else terminated or truncated:
                obs = env.reset()[0]

    return run


def _take_turns(env: AECEnv, length: int) -> None:
    env.reset()
    for _ in range(length):
        env.step(_any_legal(env.observe(env.agent_selection)))
        if env.terminations[env.agent_selection] or env.truncations[env.agent_selection]:
            env.reset()


def _any_legal(obs: dict[str, np.ndarray]) -> int:
    return random.choice(obs[MASK_KEY].nonzero()[0])
