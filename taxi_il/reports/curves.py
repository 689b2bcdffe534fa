"""Draws learning curves, from the clone through fine-tuning, with a band across seeds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from taxi_il.core.scoring import RETURN, STEPS
from taxi_il.evaluation.comparison import OPTIMAL, Comparison
from taxi_il.evaluation.config import XAxis
from taxi_il.evaluation.wording import title_of_mean
from taxi_il.reports.charts import COLOURS, style_axes
from taxi_il.reports.curve_points import CloneCheck, Curve, CurveOptions, learning_curves, task_of
from taxi_il.utils.drawing import INK, MUTED

Means = Mapping[str, Mapping[str, float]]
"""By policy, and then by metric."""
Baselines = Callable[[Mapping[str, Any]], Means]
"""From a run's `params.json` to how the experts and the optimum play that run's validation starts."""

X_LABELS = {"steps": "environment steps", "seconds": "seconds of training", "labels": "expert labels"}
_SOLVED, _LEAST_MAGNIFICATION = "solved", 3


def curves_of(
    comparison: Comparison, baselines: Baselines, is_clone_unchanged: CloneCheck, x_axis: XAxis
) -> tuple[Figure | None, list[str]]:
    """Those of its runs, and notes on what they leave out. It need not have been played."""
    notes: list[str] = []
    domain = comparison.domain
    runs = {group: [named.run for named in own if named.run] for group, own in comparison.groups().items()}
    joint_features = [name for name, features in domain.features.items() if features.are_joint]
    options = CurveOptions(x_axis, is_clone_unchanged, joint_features, domain.scoring, comparison.labels)
    return curves_figure(runs, baselines, options, notes), notes


def curves_figure(
    groups: Mapping[str, Sequence[Path]],
    baselines: Baselines | None = None,
    options: CurveOptions | None = None,
    notes: list[str] | None = None,
) -> Figure | None:
    """A curve for each named group of run folders, and some panels for each task. None if no run has metrics.

    A fine-tuned run carries on from its clone's curve. `notes` learns what is left out.
    """
    options = options or CurveOptions()
    by_task: dict[tuple[str, str], list[Curve]] = {}
    for curve in learning_curves(groups, options, [] if notes is None else notes):
        by_task.setdefault(task_of(curve.runs[0]), []).append(curve)
    if not by_task:
        return None
    metrics = {task: _metrics(curves, options) for task, curves in by_task.items()}
    heights = [max(5.2, 1.7 * len(metrics[task][1:])) + 0.11 * len(curves) for task, curves in by_task.items()]
    figure = Figure(figsize=(10, sum(heights)), dpi=130, layout="constrained")
    rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)
    for row, (task, curves) in zip(rows.flat, by_task.items(), strict=True):
        runs = [run for curve in curves for run in curve.runs if not run.params.get("env_id")]
        played = {run.folder: own for run in runs if baselines and (own := baselines(run.params))}
        _draw_task(row, task[0], curves, metrics[task], played, options)
    return figure


def _metrics(curves: list[Curve], options: CurveOptions) -> list[str]:
    """Those that get a panel, with the score first. Steps and the share solved get one where steps are the score."""
    rows = (row for curve in curves for run in curve.runs for row in run.rows)
    logged = dict.fromkeys(key.removeprefix("eval_") for row in rows for key in row if key.startswith("eval_"))
    by_steps = _SOLVED in logged and not curves[0].runs[0].params.get("env_id")
    declared = options.scoring.score
    score = declared if declared in options.scoring.metrics and declared in logged else STEPS if by_steps else RETURN
    return [score, *(name for name in logged if name != score and (by_steps or name not in (STEPS, _SOLVED)))]


def _draw_task(
    figure: SubFigure,
    task: str,
    curves: list[Curve],
    metrics: list[str],
    played: dict[Path, Means],
    options: CurveOptions,
) -> None:
    """The main panel holds every point. Early learning can flatten the end of it, which then gets a close-up."""
    score, *others = metrics
    lines = {metric: _values_and_levels(metric, curves, played) for metric in metrics}
    close_up = score != RETURN and _close_up(*lines[score], -1 if score == STEPS else options.scoring.sign)
    grid = figure.add_gridspec(1, 2, width_ratios=[2, 1]) if others else figure.add_gridspec()
    panels = []
    for column, shown in enumerate(filter(None, ([score, score] if close_up else [score], others))):
        places = grid[column].subgridspec(len(shown), 1)
        panels += [(metric, places[row]) for row, metric in enumerate(shown)]
    for index, (metric, place) in enumerate(panels):
        axes = figure.add_subplot(place, sharex=figure.axes[0] if index else None)
        title = _SOLVED if metric == _SOLVED else title_of_mean(metric)
        style_axes(axes, f"{task}: {title}" if not index else f"{title}, close up" if metric == score else title)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if options.x_axis != "seconds":  # half a second would read "500m"
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_xlabel(X_LABELS[options.x_axis] if place.is_last_row() else "", color=MUTED)
        axes.tick_params(labelbottom=place.is_last_row())
        _draw_metric(axes, curves, *lines[metric])
        if close_up and index == 1:
            axes.set_ylim(close_up)
        if metric == _SOLVED:
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.set_ylim(-0.04, 1.04)
    _draw_legend(figure, curves, next(iter(played.values()), {}), options.labels)


def _values_and_levels(
    metric: str, curves: list[Curve], played: dict[Path, Means]
) -> tuple[list[np.ndarray], dict[str, float]]:
    """Each curve's values, [runs, points], and each baseline's level."""
    levels: dict[str, float] = {}
    shifts: dict[Path, float] = {}
    for name in next(iter(played.values()), {}):
        if own := {folder: means[name][metric] for folder, means in played.items() if metric in means[name]}:
            levels[name] = float(np.mean(list(own.values())))
            # Each seed has validation starts of its own, whose luck can outweigh all that PPO gains. So each run is
            # moved by how much easier than average its starts were for the last, and best, of the baselines.
            shifts = {folder: levels[name] - level for folder, level in own.items()}

    def shift(curve: Curve) -> np.ndarray:
        """Only solved episodes move, since a failure costs the same from any start."""
        return np.nan_to_num(curve.values(_SOLVED), nan=1) * [[shifts.get(run.folder, 0)] for run in curve.runs]

    return [curve.values(metric) + shift(curve) for curve in curves], levels


def _draw_metric(axes: Axes, curves: list[Curve], all_values: list[np.ndarray], levels: dict[str, float]) -> None:
    for name, level in levels.items():
        axes.axhline(level, label=name, zorder=1.5, **_baseline_style(name, levels))
    for curve, values, colour in zip(curves, all_values, cycle(COLOURS)):
        is_point = len(curve.x) == 1
        axes.plot(curve.x, values.mean(0), color=colour, linewidth=1.8, marker="o", markersize=7 if is_point else 2.5)
        if len(values) > 1:
            band = {"alpha": 0.3, "linewidth": 4} if is_point else {"alpha": 0.18, "linewidth": 0}
            axes.fill_between(curve.x, values.min(0), values.max(0), color=colour, **band)  # type: ignore[arg-type]
        if curve.start:
            axes.axvline(curve.start, color=MUTED, linestyle=":", linewidth=0.8, zorder=1)


def _baseline_style(name: str, names: Iterable[str]) -> dict[str, Any]:
    colour, style = (INK, "-") if name == OPTIMAL else (MUTED, "--") if name == next(iter(names)) else (INK, "-.")
    return {"color": colour, "linestyle": style, "linewidth": 1.2}


def _close_up(all_values: list[np.ndarray], levels: dict[str, float], sign: int) -> tuple[float, float] | None:
    """Limits around the baselines and the best curve's way between them, if those show much more."""
    costs = -sign * np.concatenate([values.mean(0) for values in all_values])
    costs = costs[np.isfinite(costs)]
    if not len(costs):
        return None
    best = [costs.min(), *(-sign * level for level in levels.values())]
    low, high = min(best), max(best)
    room = max(high - low, 0.01 * abs(high))
    near = costs[costs <= high + 1.5 * room]
    bottom, top = low - 0.08 * room, max(high, near.max()) + 0.15 * room
    limits = (bottom, top) if sign < 0 else (-top, -bottom)
    return limits if room and costs.max() - low > _LEAST_MAGNIFICATION * (top - bottom) else None


def _draw_legend(figure: SubFigure, curves: list[Curve], baselines: Means, renamed: Mapping[str, str]) -> None:
    handles = [Line2D([], [], color=colour, linewidth=2) for _, colour in zip(curves, cycle(COLOURS))]
    handles += [Line2D([], [], **_baseline_style(name, baselines)) for name in baselines]
    labels = [curve.label + (f" ({len(curve.runs)} seeds)" if curve.runs[1:] else "") for curve in curves]
    labels += [renamed.get(name, "optimum" if name == OPTIMAL else name) for name in baselines]
    columns = min(max(110 // (max(map(len, labels)) + 8), 1), len(labels))
    # The labels go in afterwards, since a legend would drop one that starts with "_" and read "$" as mathematics.
    legend = figure.legend(handles, ["."] * len(labels), loc="outside lower center", ncols=columns, frameon=False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, color=INK)
