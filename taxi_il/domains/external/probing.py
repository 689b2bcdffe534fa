"""Finds out an external environment's spaces, whether it masks actions, and whether it follows its seed."""

import copy
import pickle
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium
import torch
from pettingzoo import ParallelEnv

from taxi_il.envs.external.host_batch import HostBatch, check_kind, is_parallel, mask_method
from taxi_il.envs.external.spaces import MASK_KEY, SpaceCodec, find_mask
from taxi_il.utils.errors import InputError

_STARTS_COMPARED = 3


def space_codec(env: Any, may_reset: bool = False) -> SpaceCodec:
    """Only a reset shows a mask that comes in `info`. Without `may_reset`, a copy takes that reset."""
    check_kind(env)
    observations, actions, agents = (
        _shared_spaces(env) if is_parallel(env) else (env.observation_space, env.action_space, None)
    )
    unmasked = SpaceCodec.of(observations, actions, agents, masked=False)
    if not unmasked.mask_size:
        return unmasked
    masked = (
        (isinstance(observations, gymnasium.spaces.Dict) and MASK_KEY in observations.spaces)
        or mask_method(env) is not None
        or _resets_with_mask(env if may_reset else _stand_in(env))
    )
    return SpaceCodec.of(observations, actions, agents, masked)


def follows_its_seed(factory: Callable[[], Any], codec: SpaceCodec) -> bool:
    """Whether two new environments begin alike when they are given the same seeds."""

    def starts() -> torch.Tensor:
        with closing(HostBatch([factory], [0], codec, restarts=False)) as batch:
            return torch.stack([batch.reset().nan_to_num() for _ in range(_STARTS_COMPARED)])

    return torch.equal(starts(), starts())


def _shared_spaces(env: ParallelEnv) -> tuple[gymnasium.Space, gymnasium.Space, list[Any]]:
    first, *others = agents = list(env.possible_agents)
    shared = env.observation_space(first), env.action_space(first)
    for agent in others:
        if (own := (env.observation_space(agent), env.action_space(agent))) != shared:
            raise InputError(f"one shared policy needs shared spaces, but {first} has {shared} and {agent} has {own}")
    return *shared, agents


def _resets_with_mask(env: Any) -> bool:
    obs, info = env.reset()
    if is_parallel(env):
        return any(find_mask(obs[agent], info.get(agent, {})) is not None for agent in obs)
    return find_mask(obs, info) is not None


def _stand_in(env: Any) -> Any:
    """A copy to reset, since a user's own environment may be seeded, or in the middle of an episode."""
    try:
        return copy.deepcopy(env)
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError):
        name = type(env.unwrapped).__name__
        warnings.warn(f"{name} cannot be copied, so it is itself reset to see whether it masks actions", stacklevel=2)
        return env
