"""Image observations as rows of a batch.

The simulator's rows stay symbolic, and images are drawn from them when needed. An image that comes from an environment
cannot be turned back into a state, so it travels in a longer row.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from taxi_il.domains.taxi.envs.true_state import TrueState
from taxi_il.domains.taxi.envs.view_codec import ViewCodec
from taxi_il.domains.taxi.images.camera import Camera
from taxi_il.domains.taxi.world.observations import as_observed, image_shape
from taxi_il.domains.taxi.world.tasks import Task
from taxi_il.envs.external.host_batch import is_parallel
from taxi_il.utils.errors import InputError

_WIDTH_TOLERANCE = 3
"""multi-taxi's cropped images miss the width of their own space by a pixel or two, depending on the taxi's place."""


class ImageCodec(ViewCodec):
    """A row is the symbolic one, then a 1 if that is unknown, then the image's bytes."""

    def __init__(self, task: Task, true_state: TrueState | None = None) -> None:
        super().__init__(task, true_state)
        self._flag_at = self.observation_size
        self._shapes = [image_shape(task.variants[0], taxi) for taxi in range(len(self.agents))]
        self.observation_size += 1 + math.ceil(max(map(math.prod, self._shapes)) / self.dtype.itemsize)

    def encode_one(self, agent: int, obs: Any, info: Mapping[str, Any]) -> np.ndarray:
        state: np.ndarray | None
        if isinstance(obs, Mapping):
            if obs.keys() != {"image", "symbolic"}:
                raise InputError(f"a mixed observation has the keys 'image' and 'symbolic', not {list(obs)}")
            image, state = obs["image"], super().encode_one(agent, obs["symbolic"], info)
        elif self._variants[0].taxis[agent].observation_type == "symbolic" and not _has_image(obs):
            image, state = None, super().encode_one(agent, obs, info)
        else:
            image, state = obs, self._true_state(agent, obs) if self._true_state else None
        row = np.zeros(self.observation_size, np.int32)
        if state is None:
            row[self._flag_at] = 1
        else:
            row[: len(state)] = state
        if image is not None:
            self._store(np.asarray(image), self._image_in(row, agent))
        return row

    def decode_one(self, agent: int, row: np.ndarray) -> Any:
        state = super().decode_one(agent, row)
        return as_observed(self._variants[0], agent, state, self._image_in(row, agent).copy)

    def _image_in(self, row: np.ndarray, agent: int) -> np.ndarray:
        shape = self._shapes[agent]
        return row[self._flag_at + 1 :].view(np.uint8)[: math.prod(shape)].reshape(shape)

    @staticmethod
    def _store(image: np.ndarray, room: np.ndarray) -> None:
        height, width, channels = room.shape
        fits = image.ndim == 3 and image.shape[::2] == (height, channels)
        if not (fits and abs(image.shape[1] - width) <= _WIDTH_TOLERANCE and image.dtype == np.uint8):
            raise InputError(
                f"the observation is {image.dtype} {list(image.shape)}, but this task's images are uint8 "
                f"{list(room.shape)}"
            )
        room[:, : image.shape[1]] = image[:, :width]


def images_in(rows: Tensor, state_size: int, shape: tuple[int, ...]) -> Tensor:
    """[envs, taxis, *shape], from an `ImageCodec`'s rows."""
    return rows[..., state_size + 1 :].contiguous().view(torch.uint8)[..., : math.prod(shape)].unflatten(-1, shape)


class DrawingCodec(ViewCodec):
    """The simulator's rows, for a task that has images or a field of view."""

    def __init__(self, task: Task, true_state: TrueState | None = None) -> None:
        super().__init__(task, true_state)
        self._with_images = ImageCodec(task, true_state)

    def for_environment(self, env: Any) -> ViewCodec:
        observed = map(env.observation_space, env.possible_agents) if is_parallel(env) else [env.observation_space]
        is_symbolic = all(isinstance(space, spaces.MultiDiscrete) for space in observed)
        return super().for_environment(env) if is_symbolic else self._with_images.for_environment(env)

    def encode(self, obs: Any, info: Mapping[str, Any] | None = None) -> np.ndarray:
        return self._with_images.encode(obs, info) if _has_image(obs) else super().encode(obs, info)

    def observed(self, rows: np.ndarray) -> Any:
        whole = torch.from_numpy(rows)
        symbolic = super().observed(self.visible(whole).numpy())
        return as_observed(self._variants[0], 0, symbolic, lambda: self._cameras[0](whole).numpy()[:, 0])

    def decode(self, rows: np.ndarray) -> Any:
        options, shown = self._variants[rows[0, -1] if self._has_variants else 0], self._shown(rows)

        def observed(taxi: int) -> Any:
            def image() -> np.ndarray:
                return self._cameras[taxi](torch.from_numpy(rows)[None])[0, 0].numpy()

            return as_observed(options, taxi, self.decode_one(taxi, shown[taxi]), image)

        by_name = {name: observed(taxi) for taxi, name in enumerate(self.agents) if not self.is_absent(rows[taxi])}
        return by_name if self.speaks_dicts else by_name[self.agents[0]]

    @cached_property
    def _cameras(self) -> list[Camera]:
        return [Camera(self._tables, taxi) for taxi in range(len(self.agents))]


def _has_image(obs: Any) -> bool:
    return any(map(_has_image, obs.values())) if isinstance(obs, Mapping) else np.ndim(obs) == 3
