"""What a run's folder says of its training, and which runs may be averaged as the seeds of one experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from taxi_il.training.clones import params_of_clone
from taxi_il.training.config import TrainingConfig, read_params_file
from taxi_il.training.locations import METRICS, PARAMS
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError, validating

_NOT_OF_THE_EXPERIMENT = {"format_version", "seed", "workers", "threads", "compile", "cuda_graphs", "tensorboard"}


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    params: dict[str, Any]
    """As the file has them, so any may be missing."""
    rows: list[dict[str, float]]

    @classmethod
    def read(cls, folder: Path) -> "StoredRun":
        params = read_params_file(folder / PARAMS)
        with validating(folder / METRICS):
            return cls(folder, params, read_metrics(folder))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What the seeds of one experiment share. For a fine-tuning, that includes how their clones were made."""
        settings = _of_the_experiment(self.params, self.folder)
        if init := self.params.get("init"):
            clone = params_of_clone(self.folder, init)
            settings["the settings of their clones"] = clone and _of_the_experiment(clone, self.folder)
        return settings

    @property
    def stopped_at(self) -> int | None:
        """The step that an unfinished run has reached."""
        reached = int(self.rows[-1].get("steps", 0)) if self.rows else None
        return reached if reached is not None and reached < self.params.get("n_timesteps", 0) else None


def has_partners(params: Mapping[str, Any]) -> bool:
    return bool(params.get("partners")) or "partners" in params.get("python_arguments", ())


def _of_the_experiment(params: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A setting that the file lacks counts as its plain default."""
    settings = {name: field.default for name, field in TrainingConfig.model_fields.items()} | params
    if settings.get("task_definition"):
        del settings["task"]  # only a name, or one of many ways to spell a path
    if (init := settings.get("init")) and Path(init).name == folder.name:
        settings["init"] = str(Path(init).parent)  # each seed fine-tunes the clone of its own seed
    return {name: value for name, value in settings.items() if value and name not in _NOT_OF_THE_EXPERIMENT}


def alike_runs(folders: Sequence[Path], notes: list[str]) -> list[list[Path]]:
    """`folders` in groups that have the same settings and have trained as long. `notes` learns what parts them."""
    groups: list[list[StoredRun]] = []
    unreadable = []
    for folder in folders:
        try:
            run = StoredRun.read(folder)
        except InputError as error:
            unreadable.append([folder])
            notes += [f"{folder} is not averaged with the other seeds: {error}."] if folders[1:] else []
            continue
        if run.stopped_at is not None:
            notes.append(f"{folder} is unfinished, at step {run.stopped_at:,} of {run.params['n_timesteps']:,}.")
        alike = (
            group for group in groups if (group[0].settings, group[0].stopped_at) == (run.settings, run.stopped_at)
        )
        if group := next(alike, None):
            group.append(run)
        else:
            groups.append([run])
    largest = max(groups, key=len, default=[])
    for group in groups:
        if group is not largest:
            notes.append(
                f"{_listed(group)} is not averaged with {_listed(largest)}: {_difference(group[0], largest[0])}."
            )
    return [[run.folder for run in group] for group in groups] + unreadable


def joined_name(folders: Sequence[Path]) -> str:
    """Of some seeds in one folder, such as `runs/seed0+seed2`."""
    return "+".join([str(folders[0]), *(folder.name for folder in folders[1:])])


def _listed(runs: Sequence[StoredRun]) -> str:
    return joined_name([run.folder for run in runs])


def _difference(one: StoredRun, other: StoredRun) -> str:
    own, theirs = one.settings, other.settings
    names = [name for name in own | theirs if own.get(name) != theirs.get(name)]
    return f"they differ in {', '.join(names)}" if names else "they have trained for different numbers of steps"
