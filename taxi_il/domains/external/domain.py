"""Any Gymnasium environment, or PettingZoo parallel environment whose agents share their spaces."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import gymnasium
import torch
from PIL import Image

from taxi_il.core.batch import BatchEnv, Step
from taxi_il.core.domain import Domain, Features, FeatureSet
from taxi_il.core.parts import Recording
from taxi_il.core.preprocessors import PassThrough
from taxi_il.domains.external.pixels import Pixels
from taxi_il.domains.external.probing import follows_its_seed, space_codec
from taxi_il.envs.external.host_batch import HostBatch, env_seeds
from taxi_il.envs.external.spaces import SpaceCodec
from taxi_il.envs.external.worker_batch import training_envs
from taxi_il.utils.errors import InputError

_PICTURE_SIZE = (400, 400)
"""An external environment's episodes can run to thousands of frames, all of which a GIF holds in memory."""
_MAX_FRAMES = 10_001


class ExternalDomain(Domain):
    kind = "external"
    features = FeatureSet(
        flat=Features(lambda domain, device: PassThrough(domain.codec.num_entries)),
        pixels=Features(Pixels, instead_for_own_network="flat"),
    )
    codec: SpaceCodec

    def __init__(
        self, name: str, factory: Callable[..., Any], workers: int = 0, codec: SpaceCodec | None = None
    ) -> None:
        self.name, self.factory, self.workers = name, factory, workers
        if codec is None:
            with closing(factory()) as env:
                codec = space_codec(env, may_reset=True)
        self.codec = codec
        self.is_seeding_checked = False

    @classmethod
    def from_id(cls, env_id: str, spaces: Mapping[str, Any] | None = None) -> Self:
        """With the `spaces` of a checkpoint, nothing is imported or made until a batch is asked for."""
        return cls(env_id, partial(_env_with_id, env_id), codec=None if spaces is None else SpaceCodec(spaces))

    def training_batch(self, num_envs: int, device: torch.device, seed: int, first_world: int = 0) -> BatchEnv:
        worlds = range(first_world, first_world + num_envs)
        return training_envs(lambda world: self.factory, worlds, seed, self.codec, self.workers)

    def evaluation_batch(self, episodes: range, device: torch.device, seed: int) -> BatchEnv:
        if not self.is_seeding_checked and not follows_its_seed(self.factory, self.codec):
            warnings.warn(
                f"{self.name} starts differently from the same seed, so runs will not repeat and policies will not "
                "meet the same starts; draw its random numbers from self.np_random, after super().reset(seed=seed)",
                stacklevel=2,
            )
        self.is_seeding_checked = True
        return HostBatch([self.factory] * len(episodes), env_seeds(seed, episodes), self.codec, restarts=False)

    def description(self) -> dict[str, Any]:
        return {"env_id": self.name, "spaces": self.codec.description}

    def made_by(self, make_env: Callable[[], Any], name: str | None) -> Self:
        return type(self)(name or self.name, make_env, self.workers, self.codec)

    def configured(self, backend: str | None = None, workers: int = 0, starts: Path | None = None) -> Self:
        super().configured(backend, workers, starts)
        return type(self)(self.name, self.factory, workers, self.codec)

    def environment(self, render_mode: str | None = None) -> Any:
        return self.factory(render_mode=render_mode) if render_mode else self.factory()

    def recording(self, mode: str) -> Recording:
        return _Renderings(self, mode)


def _env_with_id(env_id: str, **keywords: Any) -> Any:
    """`module:parallel_env` makes a PettingZoo environment, and any other id goes to Gymnasium."""
    module, _, name = env_id.rpartition(":")
    try:
        return (
            import_module(module).parallel_env(**keywords)
            if name == "parallel_env"
            else gymnasium.make(env_id, **keywords)
        )
    except (gymnasium.error.Error, ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"cannot make the environment {env_id!r}: {error}") from None


class _Renderings(Recording):
    """Keeps what the environment itself renders in `mode`. One with no `ansi` mode has no text."""

    def __init__(self, domain: ExternalDomain, mode: str) -> None:
        with closing(_env_with_id(domain.name)) as env:
            metadata = getattr(env, "metadata", {})
        self.steps_per_second = metadata.get("render_fps") or self.steps_per_second
        self._mode = mode if mode in metadata.get("render_modes", ()) else None
        if mode == "rgb_array" and not self._mode:
            raise InputError(f"{domain.name} has no rgb_array rendering to make a GIF from; leave out --gif")
        rendering = partial(_env_with_id, domain.name, render_mode=mode)
        self.domain = ExternalDomain(domain.name, rendering, codec=domain.codec) if self._mode else domain
        self.domain.is_seeding_checked = True  # each replay is shown as it was played
        self._views: list[Any] = []

    def keep(self, step: Step, batch: HostBatch) -> None:
        if not self._mode:
            return
        if len(self._views) == _MAX_FRAMES:
            warnings.warn(f"only the first {_MAX_FRAMES - 1:,} steps of an episode are drawn", stacklevel=1)
            return
        try:
            view = batch.envs[0].render()
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(f"{self.domain.name} cannot render: {error}") from None
        if self._mode == "rgb_array":
            picture = Image.fromarray(view)
            picture.thumbnail(_PICTURE_SIZE, Image.Resampling.BOX)
            view = picture.quantize(method=Image.Quantize.FASTOCTREE)
        self._views.append(view)

    def text(self, step: int, coloured: bool) -> str:
        return self._view(step).strip("\n") if self._mode else ""

    def picture(self, step: int) -> Image.Image:
        return self._view(step)

    def _view(self, step: int) -> Any:
        return self._views[min(step, len(self._views) - 1)]
