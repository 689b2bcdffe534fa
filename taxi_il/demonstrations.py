"""An expert's episodes of a task, stored as a Minari dataset."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from taxi_il.batch import BatchEnv, Step
from taxi_il.codec import Codec
from taxi_il.domain import Domain
from taxi_il.domains.reference import DomainRef
from taxi_il.domains.registry import defined_domain
from taxi_il.errors import InputError, check_format_version, read_text, validating
from taxi_il.evaluation.episodes import batches, play
from taxi_il.policy import Policy
from taxi_il.training.seeds import Purpose, seed_for

DEMONSTRATIONS_FORMAT_VERSION = 1
_DATA, _METADATA, _OUR_KEY, _LABELS = "data", "metadata.json", "taxi_il", "best_actions"


class Teacher(Protocol):
    codec: Codec

    def view(self, step: Step) -> Tensor: ...

    def best_actions(self, obs: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Demonstrations:
    """A dataset on disk. Opening one reads only its metadata."""

    folder: Path
    domain: Domain
    expert: str

    @classmethod
    def open(cls, folder: Path) -> "Demonstrations":
        path = folder / _DATA / _METADATA
        if not path.is_file():
            raise InputError(f"{folder} holds no Minari dataset; make one with `python scripts/record.py --out DIR`")
        text = read_text(path)
        with _reporting_damage(folder):
            metadata = json.loads(text)
            # Given no spaces, Minari would make whatever environment the metadata names, and so run its code.
            if not {_OUR_KEY, "observation_space", "action_space"} <= metadata.keys():
                raise InputError(f"{folder} is a Minari dataset, but record.py did not write it, so it names no task")
            ours = metadata[_OUR_KEY]
            check_format_version(folder, ours, DEMONSTRATIONS_FORMAT_VERSION)
            with validating(path):
                return cls(folder, defined_domain(ours["task"], ours["task_definition"]), ours["expert"])

    def read(self) -> tuple[Tensor, Tensor]:
        """Each step's observations, [steps, agents, entries], and best actions, [steps, agents, actions].

        An agent whose action did not count has no best action.
        """
        return self.read_episodes()[:2]

    def read_episodes(self) -> tuple[Tensor, Tensor, list[int]]:
        """As `read`, with the length of each episode."""
        minari, domain = _import_minari(), self.domain
        low, high = _bounds(domain.row_space())
        with _reporting_damage(self.folder):
            episodes = list(minari.MinariDataset(self.folder / _DATA).iterate_episodes())
            obs = np.concatenate([episode.observations[:-1] for episode in episodes]).reshape(-1, *low.shape)
            labels = np.concatenate([episode.infos[_LABELS][:-1] for episode in episodes])
            labels = labels.reshape(len(obs), len(low), domain.codec.action_space.size)
        # The kernels that turn observations into features check no bounds.
        if not ((obs >= low) & (obs <= high)).all():
            raise InputError(f"{self.folder} holds observations that do not fit its task, {domain.name}")
        lengths = [len(episode.observations) - 1 for episode in episodes]
        return torch.from_numpy(obs).to(domain.codec.dtype), torch.from_numpy(labels).bool(), lengths


def check_can_record(folder: Path, overwrite: bool) -> None:
    _import_minari()
    if (folder / _DATA / _METADATA).exists():
        if not overwrite:
            raise InputError(f"{folder} already holds a dataset; replace it with --overwrite, or choose another --out")
    elif (folder / _DATA).exists():
        raise InputError(f"{folder / _DATA} is in the way, and is not a dataset; choose another --out")


def write_demonstrations(
    folder: Path, domain: Domain, teacher: Teacher, expert: str, num_episodes: int, seed: int, device: torch.device
) -> int:
    """Replace any dataset in `folder`, once the new one is whole. Returns the number of steps."""
    minari = _import_minari()
    rows, num_actions, num_agents = domain.row_space(), domain.codec.action_space.size, len(domain.codec.agents)
    is_alone = num_agents == 1
    name = re.sub(r"[^\w-]", "_", folder.resolve().name)
    ours = DomainRef.to(domain).settings() | {"expert": expert, "seed": seed}
    player = _AnyBestAction(teacher, seed_for(Purpose.SAMPLING, seed))
    folder.mkdir(parents=True, exist_ok=True)
    # Absolute, since Minari joins a relative path to itself when it measures the dataset.
    with TemporaryDirectory(prefix=".partial-", dir=folder.resolve()) as scratch:
        storage = minari.dataset.minari_storage.MinariStorage.new(
            Path(scratch) / _DATA,
            observation_space=_first_row(rows) if is_alone else rows,
            action_space=spaces.Discrete(num_actions) if is_alone else spaces.MultiDiscrete([num_actions] * num_agents),
        )
        for batch in batches(domain, num_episodes, seed_for(Purpose.TRAINING, seed), device):
            episodes = _episodes(player, batch, 0 if is_alone else slice(None), rows.dtype)
            storage.update_episodes(minari.data_collector.EpisodeBuffer(**episode) for episode in episodes)
        storage.update_metadata(
            {
                "dataset_id": name if re.search(r".-v\d+$", name) else f"{name}-v0",  # Minari requires a version
                "minari_version": minari.__version__,
                "algorithm_name": expert,
                _OUR_KEY: {"format_version": DEMONSTRATIONS_FORMAT_VERSION, **ours},
            }
        )
        steps = storage.total_steps
        if (folder / _DATA).exists():
            shutil.move(folder / _DATA, Path(scratch) / "replaced")
        shutil.move(storage.data_path, folder / _DATA)
    return steps


class _AnyBestAction(Policy):
    """Breaks the teacher's ties at random, so that the episodes cover every shortest path."""

    def __init__(self, teacher: Teacher, seed: int) -> None:
        self.teacher, self.codec, self._generator = teacher, teacher.codec, torch.Generator().manual_seed(seed)

    def view(self, step: Step) -> Tensor:
        return self.teacher.view(step)

    def act(self, obs: Tensor) -> Tensor:
        best = self.teacher.best_actions(obs).cpu()
        self.chosen = (best * (1 + torch.rand(best.shape, generator=self._generator))).argmax(-1)
        self.best = best
        return self.chosen


def _episodes(player: _AnyBestAction, batch: BatchEnv, agents: slice | int, dtype: Any) -> Iterator[dict[str, Any]]:
    """One for each world, as the fields of Minari's `EpisodeBuffer`."""
    frames: list[Step] = []
    choices: list[tuple[Tensor, Tensor]] = []

    def keep(step: Step) -> None:
        if frames:
            choices.append((player.chosen, player.best))
        frames.append(Step(*(tensor.to("cpu", copy=True) for tensor in step)))

    lengths = play(player, batch, keep).steps
    seen = Step(*(torch.stack(column) for column in zip(*frames, strict=True)))
    # The player is asked only about the worlds that are still running.
    running = torch.arange(len(frames))[:, None] < torch.from_numpy(lengths)
    actions = torch.zeros_like(seen.alive, dtype=torch.int64)
    labels = torch.zeros(*seen.alive.shape, player.best.shape[-1], dtype=torch.bool)
    actions[running], labels[running] = (torch.cat(column) for column in zip(*choices, strict=True))
    labels &= seen.alive[..., None]
    for world, length in enumerate(lengths):
        is_last, was_cut = np.arange(length) == length - 1, bool(seen.truncated[length, world].any())
        yield {
            "observations": seen.obs[: length + 1, world, agents].numpy().astype(dtype),
            "actions": actions[:length, world, agents].numpy(),
            "rewards": player.codec.total_reward(seen.reward[1 : length + 1, world]).float().numpy(),
            "terminations": is_last & (not was_cut),
            "truncations": is_last & was_cut,
            "infos": {_LABELS: labels[: length + 1, world, agents].numpy()},
        }


def _bounds(space: spaces.Box | spaces.MultiDiscrete) -> tuple[np.ndarray, np.ndarray]:
    return (space.low, space.high) if isinstance(space, spaces.Box) else (space.start, space.nvec - 1)


def _first_row(space: spaces.Box | spaces.MultiDiscrete) -> spaces.Space:
    return (
        spaces.Box(space.low[0], space.high[0], dtype=space.low.dtype.type)
        if isinstance(space, spaces.Box)
        else space[0]
    )


@contextmanager
def _reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # Minari checks what it reads with assertions.
    except (AssertionError, AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(f"cannot read the dataset in {folder}, which may be truncated or damaged: {error}") from None


def _import_minari() -> ModuleType:
    try:
        import h5py  # noqa: F401
        import minari
    except ImportError:
        raise InputError('demonstrations need their extra: pip install "taxi-il[minari]"') from None
    return minari
