"""For a training loop of your own: one observation at a time, in an environment that you hold."""

import warnings
import weakref
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import numpy as np
import torch
from pettingzoo import AECEnv
from pettingzoo.utils import aec_to_parallel, turn_based_aec_to_parallel

from taxi_il.codec import Codec
from taxi_il.domains.registry import domain_of
from taxi_il.envs.host_batch import HostBatch, check_kind, is_parallel
from taxi_il.errors import InputError
from taxi_il.evaluation.episodes import Episodes, play
from taxi_il.evaluation.progress import EvaluationProgress
from taxi_il.hardware import CPU
from taxi_il.policy import FunctionPolicy, Policy
from taxi_il.preprocessors import Preprocessor

_preprocessors: dict[tuple[int, str | None], tuple[Codec, Preprocessor]] = {}
"""By an environment's id, since not all can be hashed. An entry goes when its environment does."""


def map_preprocess(env: Any, obs: Any, features: str | None = None, info: Mapping[str, Any] | None = None) -> Any:
    """One observation as a network reads it; for an observation dict, a dict.

    `features` defaults as in `BCAgent`. `info` is needed only where it holds the action mask.
    """
    key = id(env), features
    if key not in _preprocessors:
        domain = domain_of(env)
        made = domain.codec, domain.preprocessor(features or domain.first_features, CPU)
        weakref.finalize(env, _preprocessors.pop, key, None)
        _preprocessors[key] = made
    codec, preprocess = _preprocessors[key]
    rows: np.ndarray = preprocess(torch.from_numpy(codec.encode(obs, info))[None])[0].numpy()
    if not codec.uses_dicts(obs):
        return rows[0]
    return {name: row for name, row in zip(codec.agents, rows, strict=True) if name in obs}


def eval_agent(env: Any, agent: Callable[[Any], Any], num_episodes: int = 100, step_limit: int = 1000) -> list[float]:
    """The returns of `agent`, any callable from observation to action, in `env` itself.

    An episode is cut after `step_limit` steps, since some environments have no limit unless they are given one.
    A warning says so. With several agents, `agent` gets a dict of observations, even from an AEC environment.
    """
    if num_episodes < 1 or step_limit < 1:
        raise InputError("num_episodes and step_limit must be at least 1")
    if not callable(agent):
        raise InputError(f"the agent should be a callable from observation to action, not {agent!r}")
    if isinstance(env, AECEnv) and getattr(env, "metadata", {}).get("is_parallelizable"):
        env = aec_to_parallel(env)
    elif isinstance(env, AECEnv) and domain_of(env).takes_turns:
        env = turn_based_aec_to_parallel(env)
    check_kind(env)
    if isinstance(agent, Policy):
        policy = agent
        _warn_if_made_for_another_task(agent, env)
    else:
        policy = FunctionPolicy(domain_of(env).codec.for_environment(env), agent)
        policy.codec.speaks_dicts = is_parallel(env)  # even with a single agent
    batch = HostBatch([lambda: env], [None], policy.codec.for_environment(env), restarts=False)
    with closing(EvaluationProgress("Evaluating", num_episodes)) as progress:
        episodes = Episodes.joined([play(policy, batch, None, step_limit, progress) for _ in range(num_episodes)])
    if cut := episodes.cut_report():
        warnings.warn(f"{cut}; for whole returns, raise eval_agent's step_limit", stacklevel=2)
    return episodes.returns.tolist()


def _warn_if_made_for_another_task(policy: Policy, env: Any) -> None:
    """Rows of the right length can still mean something else."""
    made_for = getattr(policy, "domain", None)
    played = made_for and hasattr(env, "unwrapped") and made_for.of_env(env.unwrapped)
    if made_for and played and (aspect := made_for.first_difference(played, "flat")):
        warnings.warn(
            f"the agent is set up for {made_for.name}, but this environment differs in its {aspect}; "
            "load it with load_agent(run, env=env)",
            stacklevel=3,
        )
