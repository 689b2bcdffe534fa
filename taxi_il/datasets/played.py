"""Keeps a person's episodes in a Minari dataset while they are played."""

import io
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor
from torch.nn.functional import one_hot

from taxi_il.core.batch import Step
from taxi_il.datasets.minari_files import DATA, EPISODES, OUR_KEY, read_metadata, reporting_damage
from taxi_il.datasets.writing import add_episode, check_can_write, copy_of, episodes_in, holds_dataset, write_dataset
from taxi_il.utils.errors import InputError, validating
from taxi_il.utils.validation import plain

_LEAST_SECONDS_BETWEEN_SAVES, _MOST_SHARE_OF_TIME = 0.25, 0.05


class Recorder:
    """It adds to the episodes that a person has played on the same task. Only `seat`'s actions become labels.

    `domain` is a `SimulatedDomain`, and `origin` holds the settings that define its task.
    """

    def __init__(self, folder: Path, domain: Any, origin: Mapping[str, Any], seat: int, overwrite: bool) -> None:
        check_can_write(folder, "--record")
        self.folder, self._domain, self._origin, self._seat = folder, domain, {**origin, "expert": ""}, seat
        self._replaces, self._due = overwrite, 0.0
        self.new_episodes = 0
        with self._opened(self._stored()) as file:
            self.episodes = len(file)
        self.begin()

    def begin(self) -> None:
        self._frames: list[tuple[Step, Tensor]] = []
        self._number: int | None = None
        self._saved_frames = 0

    def keep(self, step: Step, actions: Tensor) -> None:
        """The episode's start, and then each step with the actions that led to it."""
        self._frames.append((copy_of(step), actions.clone()))

    def save_if_due(self) -> None:
        """Often, since a process whose display is taken away ends without a chance to save."""
        if (began := time.monotonic()) >= self._due and self.save():
            self._due = began + max(_LEAST_SECONDS_BETWEEN_SAVES, (time.monotonic() - began) / _MOST_SHARE_OF_TIME)

    def save(self) -> bool:
        """The episode so far, in the place of any shorter version of it. False if it holds nothing new to learn."""
        frames, steps = self._frames, len(self._frames) - 1
        if len(frames) == self._saved_frames or not any(step.alive[0, self._seat] for step, _ in frames[:-1]):
            return False
        actions = torch.stack([actions for _, actions in frames]).roll(-1, 0)
        labels = torch.zeros(*actions.shape, self._domain.codec.action_space.size, dtype=torch.bool)
        labels[:-1, :, self._seat] = one_hot(actions[:-1, :, self._seat], labels.shape[-1]).bool()
        (episode,) = episodes_in(self._domain, [step for step, _ in frames], actions, labels, [steps])
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):  # another window may be adding to it
            content = self._stored()
            with self._opened(content) as file:
                if self._number is None:
                    self._number, self.new_episodes = len(file), self.new_episodes + 1
                self._number = min(self._number, len(file))
                file.pop(f"episode_{self._number}", None)
                add_episode(file, self._number, episode, "gzip")
                episodes, total = len(file), sum(int(group.attrs["total_steps"]) for group in file.values())
            write_dataset(self.folder, self._domain, content.getvalue(), episodes, total, self._origin)
        self.episodes, self._saved_frames, self._replaces = episodes, len(frames), False
        return True

    def _stored(self) -> io.BytesIO:
        if self._replaces or not holds_dataset(self.folder):
            return io.BytesIO()
        with validating(self.folder):
            ours = read_metadata(self.folder / DATA).get(OUR_KEY) or {}
        if any(ours.get(key) != plain(self._origin[key]) for key in ("expert", "task_definition")):
            raise InputError(
                f"{self.folder} holds a dataset that is not of a person's play on this {self._domain.name}; "
                "replace it with --overwrite, or choose another --record"
            )
        return io.BytesIO((self.folder / DATA / EPISODES).read_bytes())

    def _opened(self, content: io.BytesIO) -> Any:
        import h5py

        with validating(self.folder), reporting_damage():
            return h5py.File(content, "r+" if content.getbuffer().nbytes else "w", track_order=True)
