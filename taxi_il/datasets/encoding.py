"""Checks a dataset's arrays against a domain, and turns them into the rows and labels that learners take."""

import warnings
import zlib
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import AECEnv
from torch import Tensor
from torch.nn.functional import one_hot

from taxi_il.core.codec import Codec
from taxi_il.core.domain import Domain
from taxi_il.datasets.arrays import (
    ACTIONS,
    ALIVE,
    BEST_ACTIONS,
    COPIES_WHILE_READING,
    MASKS,
    OBSERVATIONS,
    Arrays,
    checked,
    entry_at,
)
from taxi_il.envs.external.host_batch import is_parallel
from taxi_il.envs.external.spaces import bounds_of
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, check_memory


@dataclass(frozen=True)
class LabelledSteps:
    obs: Tensor
    """[steps, agents, entries]"""
    labels: Tensor
    """[steps, agents, ...]: where an action is one choice, a flag for each action that is best, and else the action."""
    acts: Tensor
    """[steps, agents]: who has a label."""
    episode_lengths: list[int] | None
    names_players: bool = True
    """If not, the players take turns and the data does not say whose turn a step is."""

    def checksums(self) -> dict[str, int]:
        return {
            "checksum": zlib.crc32(self.labels.numpy().tobytes(), zlib.crc32(self.obs.numpy().tobytes())),
            "episodes_checksum": zlib.crc32(np.array(self.episode_lengths or [], np.int64).tobytes()),
        }


@dataclass(frozen=True)
class Environment:
    """What a domain's data must fit."""

    domain: Domain
    observation_spaces: list[spaces.Space]
    action_spaces: list[spaces.Space]
    codec: Codec
    """For the environment's own observations."""
    spec: Any

    @classmethod
    def of(cls, domain: Domain) -> Self:
        with closing(domain.environment()) as env:
            if is_parallel(env) or isinstance(env, AECEnv):
                own = [(env.observation_space(name), env.action_space(name)) for name in env.possible_agents]
            else:
                own = [(env.observation_space, env.action_space)]
            observations, actions = map(list, zip(*own, strict=True))
            if domain.traits.is_simulated:  # a task's maps and agents may each have other actions, which its masks tell
                actions = [spaces.Discrete(domain.codec.action_space.size)] * len(own)
            return cls(domain, observations, actions, domain.codec.for_environment(env), getattr(env, "spec", None))


def encoded(arrays: Arrays, environment: Environment) -> LabelledSteps:
    domain, codec = environment.domain, environment.domain.codec
    agents = len(codec.agents)
    alive = np.ones((arrays.steps, agents), bool)
    if ALIVE in arrays.by_name:
        alive = checked(ALIVE, arrays.shaped(ALIVE, (), agents), spaces.MultiBinary(agents)).astype(bool)
    names_players = not (domain.traits.takes_turns and _lacks_players(arrays, environment))
    if not names_players:
        alive[:, 1:] = False
    shown = agents if names_players else 1
    rows = _simulator_rows(arrays, environment, shown)
    if rows is None:
        rows = _environment_rows(arrays, environment, alive, shown)
    obs = torch.from_numpy(rows).to(codec.dtype)
    if BEST_ACTIONS in arrays.by_name:
        labels = torch.from_numpy(arrays.shaped(BEST_ACTIONS, (codec.action_space.size,), agents)).bool()
        acts = labels.any(-1)
    else:
        masks = codec.action_masks(obs)
        acts = torch.from_numpy(alive) & (True if masks is None else masks.any(-1))
        labels = _labels(arrays, environment, acts.numpy())
        if masks is not None and len(illegal := (labels.bool() & ~masks).nonzero()):
            step, agent, _ = illegal[0].tolist()
            raise InputError(
                f"{ACTIONS} holds a choice at step {step:,}, which {codec.agents[agent]}'s action mask rules out"
            )
    if not acts.any():
        raise InputError("no agent acts in any step")
    return LabelledSteps(obs, labels, acts, arrays.episode_lengths, names_players)


def _lacks_players(arrays: Arrays, environment: Environment) -> bool:
    """Whether each step holds only the observation of the player whose turn it is."""
    codec = environment.domain.codec
    return arrays.holds(OBSERVATIONS, (codec.observation_size,), 1) or arrays.holds(
        f"{OBSERVATIONS}/{MASKS}", (codec.action_space.size,), 1
    )


def _simulator_rows(arrays: Arrays, environment: Environment, shown: int) -> np.ndarray | None:
    """The observations, if they are meant as rows like those that the simulator writes."""
    domain = environment.domain
    if not hasattr(domain, "row_space"):  # an external environment has no such rows
        return None
    space = domain.row_space()
    agents, entries = space.shape
    has_other_form = OBSERVATIONS not in arrays.by_name or len(environment.observation_spaces[0].shape or ()) > 1
    if has_other_form and not arrays.holds(OBSERVATIONS, (entries,), shown):
        return None
    low, high = bounds_of(space)
    given = arrays.shaped(OBSERVATIONS, (entries,), shown)
    own = slice(shown) if shown > 1 else 0
    # The kernels that turn observations into features check no bounds.
    bounds = spaces.Box(low[own], high[own], dtype=low.dtype.type)
    rows = checked(OBSERVATIONS, given[:, own], bounds).reshape(given.shape)
    return np.pad(rows, [(0, 0), (0, agents - shown), (0, 0)], constant_values=domain.codec.absent)


def _environment_rows(arrays: Arrays, environment: Environment, alive: np.ndarray, shown: int) -> np.ndarray:
    codec, shape = environment.codec, (*alive.shape, environment.codec.observation_size)
    # External environments often pass their own bounds, and no kernel reads their observations.
    observed = replace(arrays, has_loose_bounds=not environment.domain.traits.is_simulated)
    parts = [
        _of_agent(observed, OBSERVATIONS, environment.observation_spaces[agent], alive, codec, agent, shown)
        for agent in range(shown)
    ]
    needed = COPIES_WHILE_READING * int(np.prod(shape)) * codec.dtype.itemsize
    check_memory(needed, CPU, "its observations", "its number of steps")
    rows = torch.full(shape, codec.absent, dtype=codec.dtype, device=CPU).numpy()
    masks = _masks_for_info(arrays, environment, alive)
    for agent, part in enumerate(parts):
        for index, step in enumerate(np.flatnonzero(alive[:, agent])):
            row = codec.encode_one(agent, entry_at(part, index), {} if masks is None else {MASKS: masks[step, agent]})
            rows[step, agent, : len(row)] = row
            rows[step, agent, len(row) :] = 0
    return rows


def _masks_for_info(arrays: Arrays, environment: Environment, alive: np.ndarray) -> np.ndarray | None:
    """[steps, agents, actions], for an environment whose action masks come beside its observations."""
    codec, space = environment.codec, environment.observation_spaces[0]
    is_in_observation = isinstance(space, spaces.Dict) and MASKS in space.spaces
    if is_in_observation or not getattr(codec, "masked", False):
        return None
    shape = (alive.shape[1], codec.action_space.size)
    if MASKS in arrays.by_name:
        # An action with several parts has a flag for each option, which the codec counts.
        flags = arrays.by_name[MASKS].shape[-1:] if codec.action_space.continuous else shape[1:]
        return checked(MASKS, arrays.shaped(MASKS, flags, shape[0]), spaces.MultiBinary([shape[0], *flags]))
    if codec.action_space.continuous:
        raise InputError(f"the environment masks the parts of its actions, so the data needs an {MASKS}")
    warnings.warn(
        f"{environment.domain.name} masks actions, but the demonstrations hold no {MASKS}, so random ones stand in",
        stacklevel=2,
    )
    # The network reads the mask too. A constant one would leave it unprepared for real ones; random ones do not.
    others = np.random.default_rng(0).integers(2, size=(len(alive), *shape), dtype=bool)
    return others | _labels(arrays, environment, alive).numpy()


def _labels(arrays: Arrays, environment: Environment, acts: np.ndarray) -> Tensor:
    codec, agents = environment.domain.codec, acts.shape[1]
    is_one_a_step = environment.domain.traits.takes_turns and arrays.holds(ACTIONS, (), 1)
    actions = []
    for agent, space in enumerate(environment.action_spaces):
        part = _of_agent(arrays, ACTIONS, space, acts, codec, agent, 1 if is_one_a_step else agents)
        actions += [codec.from_env(entry_at(part, index)) for index in range(acts[:, agent].sum())]
    if not actions:
        raise InputError("no agent acts in any step")
    taken = torch.from_numpy(np.array(actions))
    if codec.action_space.continuous:
        taken = taken.float().reshape(len(taken), -1)
    else:
        taken = taken.long() if taken.dim() > 1 else one_hot(taken.long(), codec.action_space.size).bool()
    labels = taken.new_zeros(*acts.shape, *taken.shape[1:])
    labels.transpose(0, 1)[torch.from_numpy(acts).T] = taken
    return labels


def _of_agent(
    arrays: Arrays, name: str, space: spaces.Space, counts: np.ndarray, codec: Codec, agent: int, agents: int
) -> Any:
    """From arrays that have an axis of `agents`, or else from those under the agent's name."""
    own = f"{name}/{codec.agents[agent]}"
    if codec.speaks_dicts and any(f"{other}/".startswith(f"{own}/") for other in arrays.by_name):
        return arrays.part(own, space, counts[:, agent])
    return arrays.part(name, space, counts[:, agent], agent if agents > 1 else 0, agents)
