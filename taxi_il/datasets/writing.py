"""Writes episodes of a simulated task as a Minari dataset. A `domain` is a `SimulatedDomain`, of a higher layer."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from taxi_il.core.batch import Step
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
from taxi_il.utils.errors import InputError

_DATASET_ID = re.compile(r"([\w-][\w/-]+/)?[\w-]+-v\d+")

Episode = dict[str, np.ndarray]
"""Under the names that Minari gives its arrays."""


def check_can_write(folder: Path, flag: str) -> None:
    """`flag` is the option that named the folder."""
    import_minari()
    existing = _nearest_existing(folder)
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, so it cannot hold a dataset; choose another {flag}")
    if not os.access(existing, os.W_OK):
        raise InputError(f"cannot write in {existing}; choose another {flag}")
    _dataset_id(folder)
    if (folder.resolve() / DATA).exists() and not holds_dataset(folder):
        raise InputError(f"{folder / DATA} is in the way, and is not a dataset in HDF5; choose another {flag}")


def holds_dataset(folder: Path) -> bool:
    """A metadata.json alone may be any program's."""
    return all((folder.resolve() / DATA / name).exists() for name in (METADATA, EPISODES))


def copy_of(step: Step) -> Step:
    return Step(*(tensor.to("cpu", copy=True) for tensor in step))


def episodes_in(
    domain: Any, frames: Sequence[Step], actions: Tensor, labels: Tensor, lengths: Sequence[int]
) -> Iterator[Episode]:
    """One for each world. `actions` are [frames, envs, agents], and `labels` flag those to learn on one more axis."""
    codec, dtype = domain.codec, domain.row_space().dtype
    agents: slice | int = slice(None) if codec.agents[1:] else 0
    seen = Step(*(torch.stack(column) for column in zip(*frames, strict=True)))
    obs, labels = codec.visible(seen.obs.flatten(0, 1)).view_as(seen.obs), labels & seen.alive[..., None]
    for world, length in enumerate(lengths):
        is_last = np.arange(length) == length - 1
        was_cut = bool(seen.truncated[length, world].any() or not seen.ended[length, world])
        yield {
            "observations": obs[: length + 1, world, agents].numpy().astype(dtype),
            "actions": actions[:length, world, agents].numpy(),
            "rewards": codec.total_reward(seen.reward[1 : length + 1, world]).float().numpy(),
            "terminations": is_last & (not was_cut),
            "truncations": is_last & was_cut,
            f"infos/{BEST_ACTIONS}": labels[: length + 1, world, agents].numpy(),
        }


def add_episode(file: Any, number: int, episode: Episode, compression: str | None = None) -> None:
    """To an HDF5 file. Build that in memory, as HDF5 crashes on a full disk."""
    group = file.create_group(f"episode_{number}")
    group.attrs.update(id=number, total_steps=len(episode["rewards"]))
    for name, array in episode.items():
        group.create_dataset(name, data=array, compression=compression)


def write_dataset(
    folder: Path, domain: Any, content: bytes, episodes: int, steps: int, origin: Mapping[str, Any]
) -> None:
    """`content` is the HDF5 file. `origin` holds the settings that define the task, the `expert` and the `seed`."""
    minari = import_minari()
    rows, num_actions, num_agents = domain.row_space(), domain.codec.action_space.size, len(domain.codec.agents)
    is_alone = num_agents == 1
    actions = spaces.Discrete(num_actions) if is_alone else spaces.MultiDiscrete([num_actions] * num_agents)
    metadata = {
        "total_episodes": episodes,
        "total_steps": steps,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "observation_space": minari.serialization.serialize_space(_first_row(rows) if is_alone else rows),
        "action_space": minari.serialization.serialize_space(actions),
        "dataset_size": round(len(content) / 1e6, 1),
        "dataset_id": _dataset_id(folder),
        "minari_version": minari.__version__,
        "algorithm_name": origin["expert"] or "human",
        OUR_KEY: {"format_version": DEMONSTRATIONS_FORMAT_VERSION, **origin},
    }
    _replace_data(folder, {EPISODES: content, METADATA: json.dumps(metadata).encode()})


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
        raise InputError(f"Minari takes {holder} for a dataset, and lists none inside it; choose another folder")
    return inside.as_posix()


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


def _first_row(space: spaces.Box | spaces.MultiDiscrete) -> spaces.Space:
    if isinstance(space, spaces.MultiDiscrete):
        return space[0]
    return spaces.Box(space.low[0], space.high[0], dtype=space.low.dtype.type)
