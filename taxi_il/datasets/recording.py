"""Plays an expert's episodes, and stores them as a Minari dataset."""

import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from taxi_il.core.batch import BatchEnv, Step
from taxi_il.core.codec import Codec
from taxi_il.core.policy import Policy
from taxi_il.datasets.arrays import BEST_ACTIONS
from taxi_il.datasets.minari_files import (
    DATA,
    DEMONSTRATIONS_FORMAT_VERSION,
    EPISODES,
    METADATA,
    OUR_KEY,
    import_minari,
    local_datasets,
)
from taxi_il.evaluation.episodes import batches, play
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, check_memory

_DATASET_ID = re.compile(r"([\w-][\w/-]+/)?[\w-]+-v\d+")


class Teacher(Protocol):
    codec: Codec

    def view(self, step: Step) -> Tensor: ...

    def best_actions(self, obs: Tensor) -> Tensor: ...


def check_can_record(folder: Path, overwrite: bool) -> None:
    import_minari()
    data, existing = folder.resolve() / DATA, _nearest_existing(folder)
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, so it cannot hold a dataset; choose another --out")
    if not os.access(existing, os.W_OK):
        raise InputError(f"cannot write in {existing}; choose another --out")
    _dataset_id(folder)
    # A metadata.json alone may be any program's.
    if (data / METADATA).exists() and (data / EPISODES).exists():
        if not overwrite:
            raise InputError(f"{folder} already holds a dataset; replace it with --overwrite, or choose another --out")
    elif data.exists():
        raise InputError(f"{folder / DATA} is in the way, and is not a dataset in HDF5; choose another --out")


def _dataset_id(folder: Path) -> str:
    """Under its root, Minari takes a dataset's path for its id. One that is no id breaks the listing of them all."""
    root = local_datasets()
    # Minari follows a link in its root wherever it leads, so the path as it was typed comes first.
    spellings = [(Path(os.path.normpath(folder.absolute())), root.absolute()), (folder.resolve(), root.resolve())]
    inside = next((own.relative_to(top) for own, top in spellings if own.is_relative_to(top)), None)
    if inside is None:
        name = re.sub(r"[^\w-]", "_", folder.resolve().name)
        return name if re.search(r".-v\d+$", name) else f"{name}-v0"
    if not _DATASET_ID.fullmatch(inside.as_posix()) or DATA in inside.parts:
        raise InputError(
            f"{folder} is in Minari's root, {root}, where a path must be an id such as name-v0 or group/name-v0: "
            f"letters, digits, - and _, ending in a version, with no group named {DATA} or of one letter"
        )
    if holder := next((root / above for above in inside.parents if (root / above / DATA).exists()), None):
        raise InputError(f"Minari takes {holder} for a dataset, and lists none inside it; choose another --out")
    return inside.as_posix()


def write_demonstrations(
    folder: Path,
    domain: Any,
    teacher: Teacher,
    origin: Mapping[str, Any],
    num_episodes: int,
    seed: int,
    device: torch.device,
) -> int:
    """Replace any dataset in `folder`, once the new one is whole. Returns the number of steps.

    `domain` is a `SimulatedDomain`, a class of a higher layer. `origin` holds the settings that define the task,
    and the name of the `expert`.
    """
    minari = import_minari()
    rows, num_actions, num_agents = domain.row_space(), domain.codec.action_space.size, len(domain.codec.agents)
    is_alone = num_agents == 1
    player = _AnyBestAction(teacher, seed_for(Purpose.SAMPLING, seed))
    played = (
        list(_episodes(player, batch, 0 if is_alone else slice(None), rows.dtype))
        for batch in batches(domain, num_episodes, seed_for(Purpose.TRAINING, seed), device)
    )
    content, steps = _as_hdf5(played, num_episodes)
    actions = spaces.Discrete(num_actions) if is_alone else spaces.MultiDiscrete([num_actions] * num_agents)
    metadata = {
        "total_episodes": num_episodes,
        "total_steps": steps,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "observation_space": minari.serialization.serialize_space(_first_row(rows) if is_alone else rows),
        "action_space": minari.serialization.serialize_space(actions),
        "dataset_size": round(len(content) / 1e6, 1),
        "dataset_id": _dataset_id(folder),
        "minari_version": minari.__version__,
        "algorithm_name": origin["expert"],
        OUR_KEY: {"format_version": DEMONSTRATIONS_FORMAT_VERSION, **origin, "seed": seed},
    }
    _replace_data(folder, {EPISODES: content, METADATA: json.dumps(metadata).encode()})
    return steps


def _as_hdf5(played: Iterator[list[dict[str, Any]]], num_episodes: int) -> tuple[bytes, int]:
    """The file, in Minari's layout, and its number of steps. It is built in memory, as HDF5 crashes on a full disk."""
    import h5py

    content, written, steps = io.BytesIO(), 0, 0
    with h5py.File(content, "w", track_order=True) as file:
        for episodes in played:
            for episode in episodes:
                group = file.create_group(f"episode_{written}")
                group.attrs.update(id=written, total_steps=len(episode["rewards"]))
                group.update(episode)
                written, steps = written + 1, steps + len(episode["rewards"])
            to_come = content.getbuffer().nbytes * (num_episodes - written) // written
            check_memory(to_come, CPU, f"the other {num_episodes - written:,} episodes", "--episodes")
    return content.getvalue(), steps


def _replace_data(folder: Path, files: Mapping[str, bytes]) -> None:
    """A failure leaves the old dataset whole, and makes no folder. Other files in it stay."""
    data, name = folder.resolve() / DATA, EPISODES
    try:
        with TemporaryDirectory(prefix=".partial-", dir=_nearest_existing(data)) as scratch:
            new = Path(scratch) / DATA
            new.mkdir()
            for name, content in files.items():
                with (new / name).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            if data.exists():
                for name in files:
                    (new / name).replace(data / name)
            else:
                data.parent.mkdir(parents=True, exist_ok=True)
                new.rename(data)
    except OSError as error:
        raise InputError(
            f"cannot write {folder / DATA / name}: {error.strerror}. What was saved before is unchanged"
        ) from None


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path.resolve(), *path.resolve().parents) if place.exists())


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
    """One for each world, under the names that Minari gives an episode's arrays."""
    frames: list[Step] = []
    choices: list[tuple[Tensor, Tensor]] = []

    def keep(step: Step) -> None:
        if frames:
            choices.append((player.chosen, player.best))
        frames.append(Step(*(tensor.to("cpu", copy=True) for tensor in step)))

    lengths = play(player, batch, keep).steps
    seen = Step(*(torch.stack(column) for column in zip(*frames, strict=True)))
    seen = seen._replace(obs=player.codec.visible(seen.obs.flatten(0, 1)).view_as(seen.obs))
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
            f"infos/{BEST_ACTIONS}": labels[: length + 1, world, agents].numpy(),
        }


def _first_row(space: spaces.Box | spaces.MultiDiscrete) -> spaces.Space:
    if isinstance(space, spaces.MultiDiscrete):
        return space[0]
    return spaces.Box(space.low[0], space.high[0], dtype=space.low.dtype.type)
