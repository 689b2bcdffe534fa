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

from taxi_il.core.codec import Codec
from taxi_il.core.domain import Domain
from taxi_il.core.policy import FunctionPolicy, Policy
from taxi_il.core.preprocessors import Preprocessor
from taxi_il.domains.registry import domain_of, task_of_env
from taxi_il.envs.external.host_batch import HostBatch, check_kind, is_parallel
from taxi_il.evaluation.episodes import MAX_EPISODE_STEPS, Episodes, play
from taxi_il.evaluation.progress import EvaluationProgress
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

_ENDLESS_CUT = 1000
_preprocessors: dict[tuple[int, str | None], tuple[Codec, Preprocessor]] = {}
"""By an environment's id, since not all can be hashed. An entry goes when its environment does."""


def map_preprocess(env: Any, obs: Any, features: str | None = None, info: Mapping[str, Any] | None = None) -> Any:
    """One observation as a network reads it; for an observation dict, a dict.

    `features` defaults as in `BCAgent`. `info` is needed only where it holds the action mask.
    """
    key = id(env), features
    if key not in _preprocessors:
        domain = domain_of(env)
        made = domain.codec, domain.features[features or domain.features.default].preprocessor(domain, CPU)
        weakref.finalize(env, _preprocessors.pop, key, None)
        _preprocessors[key] = made
    codec, preprocess = _preprocessors[key]
    rows: np.ndarray = preprocess(torch.from_numpy(codec.encode(obs, info))[None])[0].numpy()
    if not codec.uses_dicts(obs):
        return rows[0]
    return {name: row for name, row in zip(codec.agents, rows, strict=True) if name in obs}


def eval_agent(
    env: Any,
    agent: Callable[[Any], Any],
    num_episodes: int = 100,
    step_limit: int | None = None,
    *,
    sample: bool | None = None,
) -> list[float]:
    """The returns of `agent`, any callable from observation to action, in `env` itself.

    Episodes are played to their end, or to `step_limit`. Where they turn out to have none, they are cut after 1,000
    steps, with a warning. With several agents, `agent` gets a dict of observations, even from an AEC environment.
    `sample` overrides whether a network of ours samples its actions.
    """
    if num_episodes < 1 or (step_limit is not None and step_limit < 1):
        raise InputError("num_episodes and step_limit must be at least 1")
    if not callable(agent):
        raise InputError(f"the agent should be a callable from observation to action, not {agent!r}")
    if isinstance(env, AECEnv) and getattr(env, "metadata", {}).get("is_parallelizable"):
        env = aec_to_parallel(env)
    elif isinstance(env, AECEnv) and domain_of(env).traits.takes_turns:
        env = turn_based_aec_to_parallel(env)
    check_kind(env)
    task = task_of_env(env.unwrapped)
    if isinstance(agent, Policy):
        policy = agent
        _check_is_set_up_for(task, agent)
    else:
        policy = FunctionPolicy(domain_of(env).codec.for_environment(env), agent)
        policy.codec.speaks_dicts = is_parallel(env)  # even with a single agent
    policy = policy.with_sampling(sample)
    batch = HostBatch([lambda: env], [None], policy.codec.for_environment(env), restarts=False)
    patience = (
        max(domain_of(env).traits.step_limit or task.traits.step_limit or 0, MAX_EPISODE_STEPS)
        if task
        else batch.step_limit
    )
    episodes = _play_each(policy, batch, num_episodes, step_limit or patience, gives_up=step_limit is None)
    if step_limit is None and episodes.cut_report():
        episodes = _play_each(policy, batch, num_episodes, _ENDLESS_CUT)
    if cut := episodes.cut_report():
        warnings.warn(f"{cut}; for whole returns, raise eval_agent's step_limit", stacklevel=2)
    for caveat in policy.caveats(task) if task else ():
        warnings.warn(f"the agent {caveat}", stacklevel=2)
    return episodes.returns.tolist()


def _play_each(policy: Policy, batch: HostBatch, count: int, step_limit: int, gives_up: bool = False) -> Episodes:
    """With `gives_up`, no episode follows one that was cut."""
    played: list[Episodes] = []
    with closing(EvaluationProgress("Evaluating", count)) as progress:
        while len(played) < count and not (gives_up and played and played[-1].cut_report()):
            played.append(play(policy, batch, None, step_limit, progress))
    return Episodes.joined(played)


def _check_is_set_up_for(task: Domain | None, policy: Policy) -> None:
    """Rows of the right length can still mean something else."""
    made_for = getattr(policy, "domain", None)
    if (
        made_for
        and task
        and made_for.kind == task.kind
        and (aspect := made_for.transfer.first_difference(task, "flat"))
    ):
        raise InputError(
            f"the agent is set up for {made_for.name}, but this environment differs in its {aspect}; "
            "load it with load_agent(run, env=env)"
        )
