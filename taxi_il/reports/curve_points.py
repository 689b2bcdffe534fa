"""Which learning curves a report has, and where each lies along the x-axis."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from taxi_il.core.scoring import Scoring
from taxi_il.evaluation.config import XAxis
from taxi_il.evaluation.stored_runs import StoredRun, alike_runs
from taxi_il.training.locations import PARAMS

CloneCheck = Callable[[StoredRun], bool | None]
"""Whether a fine-tuned run's `init` still holds the policy that it started from. None if that cannot be told."""


@dataclass(frozen=True)
class CurveOptions:
    x_axis: XAxis = "steps"
    is_clone_unchanged: CloneCheck = lambda run: True
    joint_features: Collection[str] = ()
    """Those with which one sample of a buffer holds a whole team's labels, so that its size does not count them."""
    scoring: Scoring = field(default_factory=Scoring)
    """Its score gets the main panel."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """For the baselines that go by another name than their own."""


@dataclass
class Curve:
    label: str
    runs: list[StoredRun]
    """The seeds of one experiment."""
    steps: np.ndarray
    """Where any of the runs was evaluated, as far as all of them got."""
    x: np.ndarray
    """For each of `steps`, with what its clone had spent before."""
    start: float
    """What its clone had spent."""

    def values(self, metric: str) -> np.ndarray:
        """[runs, points]: its mean in validation, or NaN where it had none."""
        logged = ([row for row in run.rows if "eval_return" in row] for run in self.runs)
        series = (np.array([(row["steps"], row.get(f"eval_{metric}", np.nan)) for row in rows]) for rows in logged)
        return np.array([np.interp(self.steps, *own.T) for own in series])


def task_of(run: StoredRun) -> tuple[str, str]:
    """Its name, and what tells apart two tasks of one name."""
    name = run.params.get("env_id") or run.params.get("task") or run.folder.name
    return name, json.dumps(run.params.get("task_definition"))


def learning_curves(groups: Mapping[str, Sequence[Path]], options: CurveOptions, notes: list[str]) -> list[Curve]:
    """One for each named group of run folders, after one for any clones. `notes` learns what is left out."""
    curves: dict[frozenset[Path], Curve | None] = {}
    x_axis = options.x_axis

    def add(label: str, runs: list[StoredRun], descendants: frozenset[Path] = frozenset()) -> Curve | None:
        folders = frozenset(run.folder.resolve() for run in runs)
        if folders not in curves:
            lineage = descendants | folders
            clones = _clones(label, runs, lineage, options.is_clone_unchanged, notes)
            before = add(f"{_method(clones[0])} before {label}", clones, lineage) if clones else None
            is_fine_tuned = any(run.params.get("init") for run in runs)
            curve = _curve(label, runs, options, float(before.x[-1]) if before else 0)
            if x_axis == "labels" and is_fine_tuned and not before:
                curve = None  # or it would seem to have needed no labels
            if curve is None:
                notes.append(f"The curves leave out {label}, whose {x_axis} cannot be counted from what is stored.")
            elif x_axis == "steps" and runs[0].params.get("demonstrations") and not runs[0].params.get("dagger"):
                notes.append(f"{label} took no environment steps; its curve counts those of as long a live run.")
            curves[folders] = curve
        return curves[folders]

    for label, folders in groups.items():
        if (runs := [run for folder in folders if (run := _evaluated(Path(folder)))]) and (curve := add(label, runs)):
            curve.label = label
    return [curve for curve in curves.values() if curve]


def _evaluated(folder: Path) -> StoredRun | None:
    run = StoredRun.read(folder) if (folder / PARAMS).is_file() else None
    return run if run and any("eval_return" in row for row in run.rows) else None


def _clones(
    label: str,
    runs: list[StoredRun],
    lineage: frozenset[Path],
    is_unchanged: CloneCheck,
    notes: list[str],
) -> list[StoredRun]:
    """The runs that these were fine-tuned from, if all are still as they were, and make one curve of the same task."""

    def leave_out(reason: str) -> list[StoredRun]:
        notes.append(f"The curves leave out what came before {label}: {reason}.")
        return []

    clones: dict[Path, StoredRun] = {}
    for run in (run for run in runs if run.params.get("init")):
        init = Path(run.params["init"])
        if not (clone := _evaluated(init.parent if init.is_file() else init)):
            return leave_out(f"it started from {init}, and there is no run with metrics there")
        unchanged = is_unchanged(run)
        # Overwritten runs can name each other as clones.
        if unchanged is False or clone.folder.resolve() in lineage:
            return leave_out(f"{init} no longer holds the policy that was fine-tuned")
        if task_of(clone) != task_of(run):
            return leave_out(f"{init} was trained on another task")
        if unchanged is None:
            notes.append(f"The curves assume that {init} has not changed since {run.folder} was fine-tuned from it.")
        clones[clone.folder.resolve()] = clone
    if len(alike_runs([clone.folder for clone in clones.values()], [])) > 1:
        return leave_out("its seeds started from runs that differ in their settings or their length")
    return list(clones.values())


def _method(run: StoredRun) -> str:
    return "PPO" if run.params.get("trainer") != "bc" else "DAgger" if run.params.get("dagger") else "BC"


def _curve(label: str, runs: list[StoredRun], options: CurveOptions, start: float) -> Curve | None:
    own = [_series(run, "eval_return")[0] for run in runs]
    steps = np.unique(np.concatenate(own))
    steps = steps[steps <= min(run_steps[-1] for run_steps in own)]
    x_axis = options.x_axis
    costs = [_labels(run, options.joint_features) if x_axis == "labels" else _series(run, x_axis) for run in runs]
    x = start + np.mean([np.interp(steps, *cost) for cost in costs], axis=0)
    if np.isnan(x).any():
        return None
    # Of the evaluations that cost the same, as all of PPO's do in labels, the last is what that cost bought.
    is_last = np.append(np.diff(x) > 0, True)
    return Curve(label, runs, steps[is_last], x[is_last], start)


def _series(run: StoredRun, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps at which a metric was logged, and its values. One NaN, if it never was."""
    pairs = [(row["steps"], row[name]) for row in run.rows if name in row] or [(0, np.nan)]
    steps, values = np.array(pairs, float).T
    return steps, values


def _labels(run: StoredRun, joint_features: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """Like `_series`, for the labels that the expert has given so far."""
    if run.params.get("trainer") in ("ppo", "ppo_finetune"):
        return np.zeros(1), np.zeros(1)
    steps, labels = _series(run, "expert_labels")
    if np.isnan(labels[0]) and run.params.get("features") not in joint_features:
        steps, labels = _labels_from_buffer(run)
    return (steps, labels) if steps[0] == 0 else (np.append(0, steps), np.append(0, labels))


def _labels_from_buffer(run: StoredRun) -> tuple[np.ndarray, np.ndarray]:
    """For a run that logged only how full its buffer was, which stops rising at the buffer's capacity."""
    steps, held = _series(run, "labels")
    has_room = held < run.params.get("buffer_capacity", 0)
    if run.params.get("demonstrations") or (has_room.all() and not run.params.get("memory")):
        return steps, held
    has_one_label_a_step = has_room.any() and (held == steps)[has_room].all()
    return steps, steps if has_one_label_a_step else np.full_like(steps, np.nan)
