"""A codec's `to_env`, for many samples and in tensor operations."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from agents.export.nesting import named_leaves
from taxi_il.core.codec import Codec
from taxi_il.envs.external.space_descriptions import build_space
from taxi_il.envs.external.spaces import SpaceCodec

ACTION = "action"


def env_actions(codec: Codec, chosen: Tensor) -> dict[str, Tensor]:
    """From what the network chose to each array of the environment's action, by name."""
    if not codec.action_space.continuous:
        return {ACTION: chosen + codec.to_env(np.zeros((), np.int64))}
    assert isinstance(codec, SpaceCodec)
    actions, first = {}, 0
    for name, space in named_leaves(ACTION, build_space(codec.description["actions"])).items():
        if isinstance(space, spaces.Box):
            widths = [space.low.size]
            values = chosen[:, first : first + widths[0]].double()
            values = values if np.issubdtype(space.dtype, np.floating) else values.round()
            values = values.clamp(*(torch.tensor(bound.astype(float).ravel()) for bound in (space.low, space.high)))
        else:
            is_binary = isinstance(space, spaces.MultiBinary)
            counts = np.full(space.shape, 2) if is_binary else getattr(space, "nvec", None)
            widths = np.ravel(space.n if counts is None else counts).tolist()
            one_hots = chosen[:, first : first + sum(widths)].split(widths, -1)
            starts = torch.tensor(0 if is_binary else np.ravel(space.start))
            values = torch.stack([one_hot.argmax(-1) for one_hot in one_hots], -1) + starts
        actions[name] = values.to(torch.from_numpy(np.zeros(0, space.dtype)).dtype).reshape(-1, *space.shape)
        first += sum(widths)
    return actions
