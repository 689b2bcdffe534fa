"""What a file is fed: the environment's observation, or else the features that our compiled code makes of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from agents.agent import Agent
from agents.export.nesting import named_leaves
from taxi_il.envs.external.actions import VectorActionSpace
from taxi_il.envs.external.space_descriptions import build_space
from taxi_il.envs.external.spaces import MASK_KEY, SpaceCodec
from taxi_il.envs.row_codec import OBSERVATION_KEY

FEATURES = "features"


class Inputs(ABC):
    """A sample is one agent's step, or a whole world's if the network chooses for all agents together."""

    is_joint = False

    def __init__(self, agent: Agent) -> None:
        self._agent, space = agent, agent.codec.action_space
        boxes = space.box_columns if isinstance(space, VectorActionSpace) else ()
        self._options = [column for column in range(space.size) if column not in boxes]
        """The network's outputs that an action mask has a flag for."""

    @abstractmethod
    def arrays(self, obs: Tensor, acting: Tensor) -> dict[str, np.ndarray]:
        """By name, for the samples of a batch's rows in which one of the `acting` agents, [envs, agents], is."""

    @abstractmethod
    def features(self, given: Mapping[str, Tensor]) -> Tensor:
        """From those arrays to [samples, agents, ...], in tensor operations."""

    def samples(self, values: Tensor, acting: Tensor) -> Tensor:
        """From [envs, agents, ...]."""
        return values[acting.any(1) if self.is_joint else acting]

    def with_agents(self, values: Tensor) -> Tensor:
        """The network always takes an axis of agents."""
        return values if self.is_joint else values[:, None]

    def masks(self, given: Mapping[str, Tensor]) -> Tensor | None:
        """[samples, agents, outputs]"""
        parts = [self.with_agents(given[name]) for name in given if name.partition(".")[0] == MASK_KEY]
        if not (parts and self._options):
            return None
        flags = torch.cat([part.bool()[..., None].flatten(2) for part in parts], -1)
        masks = flags.new_ones(*flags.shape[:2], self._agent.codec.action_space.size)
        masks[..., self._options] = flags
        return masks

    def _mask_array(self, obs: Tensor, acting: Tensor) -> dict[str, np.ndarray]:
        masks = self._agent.masks(obs)
        return {} if masks is None else {MASK_KEY: self.samples(masks, acting)[..., self._options].char().numpy()}


class FeatureInputs(Inputs):
    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self.is_joint = agent.domain.features[agent.architecture.features].are_joint

    def arrays(self, obs: Tensor, acting: Tensor) -> dict[str, np.ndarray]:
        return {FEATURES: self.samples(self._agent.preprocess(obs), acting).numpy()} | self._mask_array(obs, acting)

    def features(self, given: Mapping[str, Tensor]) -> Tensor:
        return self.with_agents(_widened(given[FEATURES]))


class ObservationInputs(Inputs):
    """For features that have `from_observation`."""

    def arrays(self, obs: Tensor, acting: Tensor) -> dict[str, np.ndarray]:
        codec, rows, samples = self._agent.codec, obs.numpy(), []
        for world in acting.any(1).nonzero()[:, 0].tolist():
            seen = codec.decode(rows[world])
            names = [codec.agents[seat] for seat in acting[world].nonzero()[:, 0].tolist()]
            samples += [_named_parts(seen[name] if codec.speaks_dicts else seen) for name in names]
        arrays = {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}
        masks = {name: arrays.pop(name) for name in samples[0] if name.partition(".")[0] == MASK_KEY}
        return arrays | (masks or self._mask_array(obs, acting))

    def features(self, given: Mapping[str, Tensor]) -> Tensor:
        """A row is built as the codec's `encode_one` builds it."""
        codec, masks = self._agent.codec, self.masks(given)
        if isinstance(codec, SpaceCodec):
            by_name = _named_parts(build_space(codec.description["observations"]))
            parts = [_flattened(given[name], space) for name, space in by_name.items()]
        else:
            parts = [_flattened(given[name]) for name in given if name.partition(".")[0] == OBSERVATION_KEY]
        parts += [] if masks is None else [masks[:, 0]]
        rows = _widened(torch.cat([part.to(codec.dtype) for part in parts], -1))
        return self._agent.preprocess.from_observation(rows[:, None])  # type: ignore[attr-defined]


def inputs_for(agent: Agent) -> Inputs:
    is_joint = agent.domain.features[agent.architecture.features].are_joint
    is_plain = getattr(agent.preprocess, "from_observation", None) and not (agent.shield or is_joint)
    return ObservationInputs(agent) if is_plain else FeatureInputs(agent)


def _named_parts(obs: Any) -> dict[str, Any]:
    """Of an observation or its space. PettingZoo's two usual keys are names by themselves."""
    parts = named_leaves(OBSERVATION_KEY, obs)
    is_usual = isinstance(obs, Mapping | spaces.Dict) and obs.keys() == {OBSERVATION_KEY, MASK_KEY}
    return {
        name.partition(".")[2] if is_usual or name.split(".")[1:2] == [MASK_KEY] else name: part
        for name, part in parts.items()
    }


def _flattened(values: Tensor, space: spaces.Space | None = None) -> Tensor:
    """As `gymnasium.spaces.flatten` does it, for each sample."""
    entries = values[..., None].flatten(1)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return entries
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    options = np.concatenate([start + np.arange(n) for start, n in zip(np.ravel(space.start), counts, strict=True)])
    return entries[:, torch.tensor(np.arange(len(counts)).repeat(counts))] == torch.tensor(options)


def _widened(values: Tensor) -> Tensor:
    """ONNX Runtime has few operators for integers of 8 or 16 bits."""
    return values if values.dtype == torch.bool else values.to(torch.promote_types(values.dtype, torch.int32))
