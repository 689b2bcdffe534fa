"""Demonstrations in a Minari dataset.

Minari's own loaders are not used: given no spaces, they make whatever environment the metadata names, and they hand
images to any decoder that PIL has, one of which runs PostScript.
"""

import io
import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from taxi_il.datasets.arrays import (
    ACTIONS,
    BEST_ACTIONS,
    COPIES_WHILE_READING,
    MASKS,
    OBSERVATIONS,
    Arrays,
    named_leaves,
)
from taxi_il.utils.errors import InputError, read_text
from taxi_il.utils.hardware import CPU, check_memory

DATA, METADATA, EPISODES, OUR_KEY = "data", "metadata.json", "main_data.hdf5", "taxi_il"
DEMONSTRATIONS_FORMAT_VERSION = 1


def local_datasets() -> Path:
    """Minari's root. Its own function for this would make the folder."""
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari/datasets")


def find_data(path: Path) -> Path | None:
    """The folder with the metadata, given that folder, a file in it, the dataset's folder or its local id."""
    is_inside = path.name in (METADATA, EPISODES) and path.is_file()
    places = [
        path.resolve() / DATA,
        path.parent if is_inside else path,
        *([] if path.is_file() else [local_datasets() / path / DATA]),
    ]
    return next((place for place in places if (place / METADATA).is_file()), None)


def read_metadata(data: Path) -> dict[str, Any]:
    text = read_text(data / METADATA)
    with reporting_damage():
        metadata = json.loads(text)
    if not (isinstance(metadata, dict) and "total_episodes" in metadata):
        raise InputError(f"{METADATA} is not that of a Minari dataset")
    return metadata


def read_minari(data: Path, environment_spaces: tuple[spaces.Space, spaces.Space]) -> Arrays:
    """The environment's spaces of observations and actions stand in for any that the metadata leaves out."""
    minari, metadata = import_minari(), read_metadata(data)
    with reporting_damage():
        observations, actions = (
            minari.serialization.deserialize_space(metadata[key]) if key in metadata else space
            for key, space in zip(("observation_space", "action_space"), environment_spaces, strict=True)
        )
        leaves = dict([*named_leaves(OBSERVATIONS, observations), *named_leaves(ACTIONS, actions)])
        step_bytes = sum(math.prod(leaf.shape or ()) * np.dtype(leaf.dtype).itemsize for leaf in leaves.values())
        total_steps = int(metadata["total_steps"])
        check_memory(COPIES_WHILE_READING * total_steps * step_bytes, CPU, "reading it", "its number of steps")
        storage = _storage_class(metadata["data_format"])(data, _undecoded(observations), _undecoded(actions))
        infos = (BEST_ACTIONS,) if OUR_KEY in metadata else (MASKS,)
        columns, lengths = defaultdict(list), []
        for episode in storage.get_episodes(range(metadata["total_episodes"])):
            length = len(episode["rewards"])
            parts = dict([*named_leaves(OBSERVATIONS, episode[OBSERVATIONS]), *named_leaves(ACTIONS, episode[ACTIONS])])
            parts |= {name: values for name, values in (episode.get("infos") or {}).items() if name in infos}
            for name, values in parts.items():
                if len(values) not in (length, length + 1):
                    raise InputError(
                        f"{name} is shaped {np.shape(values)} in episode {episode['id']}, whose rewards are ({length},)"
                    )
                if length:
                    columns[name].append(_decoded(name, values[:length], leaves.get(name)))
            lengths += [length] if length else []
        if not lengths:
            raise InputError("holds no step to learn from")
        if sum(lengths) < total_steps:
            raise ValueError(f"{sum(lengths):,} of its {total_steps:,} steps could be read")
        if partial := [name for name, parts in columns.items() if len(parts) < len(lengths)]:
            raise InputError(f"only some of its episodes have {partial[0]}")
        return Arrays({name: np.concatenate(parts) for name, parts in columns.items()}, lengths, {})


def _is_image(space: spaces.Space | None) -> bool:
    return bool(import_minari().dataset.minari_storage.is_image_space(space))


def _undecoded(space: spaces.Space) -> spaces.Space:
    """With a bare space in the place of each image, whose values Minari hands over as they are stored."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _undecoded(part) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_undecoded, space))
    return spaces.Space() if _is_image(space) else space


def _decoded(name: str, values: Any, space: Any) -> np.ndarray:
    if not _is_image(space):
        return np.asarray(values)
    if isinstance(values[0], list) or np.ndim(values[0]) > 1:  # arrow's and HDF5's images, when they are not JPEG
        return np.asarray(values, np.uint8).reshape(len(values), *space.shape)
    frames = np.empty((len(values), *space.shape), np.uint8)
    for frame, stored in zip(frames, values, strict=True):
        image = Image.open(io.BytesIO(bytes(stored)), formats=["JPEG"])
        if (image.height, image.width) != space.shape[:2]:
            raise InputError(f"{name} holds an image of {(image.height, image.width)}, not {space.shape[:2]}")
        frame[:] = np.asarray(image).reshape(space.shape)
    return frames


def _storage_class(data_format: str) -> Any:
    try:
        return import_minari().dataset._storages.get_minari_storage(data_format)
    except ImportError:
        raise InputError(f'reading the {data_format} format needs its library: pip install "minari[arrow]"') from None


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Minari, h5py, pyarrow and PIL each have their own errors, and Minari uses assertions
        cause = " ".join(str(error).split())
        raise InputError(f"cannot read the dataset, which may be truncated or damaged: {cause:.200}") from None


def import_minari() -> ModuleType:
    try:
        import h5py  # noqa: F401
        import minari
        import minari.dataset._storages
    except ImportError:
        raise InputError('Minari datasets need their extra: pip install "taxi-il[minari]"') from None
    return minari
