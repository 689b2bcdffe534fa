"""Plays an expert's episodes, and stores them as a Minari dataset."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from taxi_il.core.batch import BatchEnv, Step
from taxi_il.core.codec import Codec
from taxi_il.core.policy import Policy
from taxi_il.datasets.writing import (
    Episode,
    add_episode,
    check_can_write,
    copy_of,
    episodes_in,
    holds_dataset,
    write_dataset,
)
from taxi_il.evaluation.episodes import batches, play
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, check_memory


class Teacher(Protocol):
    codec: Codec

    def view(self, step: Step) -> Tensor: ...

    def best_actions(self, obs: Tensor) -> Tensor: ...


def check_can_record(folder: Path, overwrite: bool) -> None:
    check_can_write(folder, "--out")
    if holds_dataset(folder) and not overwrite:
        raise InputError(f"{folder} already holds a dataset; replace it with --overwrite, or choose another --out")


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
    player = _AnyBestAction(teacher, seed_for(Purpose.SAMPLING, seed))
    played = (
        list(_episodes(player, batch, domain))
        for batch in batches(domain, num_episodes, seed_for(Purpose.TRAINING, seed), device)
    )
    content, steps = _as_hdf5(played, num_episodes)
    write_dataset(folder, domain, content, num_episodes, steps, {**origin, "seed": seed})
    return steps


def _as_hdf5(played: Iterator[list[Episode]], num_episodes: int) -> tuple[bytes, int]:
    """The file, and its number of steps."""
    import h5py

    content, written, steps = io.BytesIO(), 0, 0
    with h5py.File(content, "w", track_order=True) as file:
        for episodes in played:
            for episode in episodes:
                add_episode(file, written, episode)
                written, steps = written + 1, steps + len(episode["rewards"])
            to_come = content.getbuffer().nbytes * (num_episodes - written) // written
            check_memory(to_come, CPU, f"the other {num_episodes - written:,} episodes", "--episodes")
    return content.getvalue(), steps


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


def _episodes(player: _AnyBestAction, batch: BatchEnv, domain: Any) -> Iterator[Episode]:
    frames: list[Step] = []
    choices: list[tuple[Tensor, Tensor]] = []

    def keep(step: Step) -> None:
        if frames:
            choices.append((player.chosen, player.best))
        frames.append(copy_of(step))

    lengths = play(player, batch, keep).steps
    # The player is asked only about the worlds that are still running.
    running = torch.arange(len(frames))[:, None] < torch.from_numpy(lengths)
    actions = torch.zeros(len(frames), *frames[0].alive.shape, dtype=torch.int64)
    labels = torch.zeros(*actions.shape, player.best.shape[-1], dtype=torch.bool)
    actions[running], labels[running] = (torch.cat(column) for column in zip(*choices, strict=True))
    return episodes_in(domain, frames, actions, labels, lengths.tolist())
