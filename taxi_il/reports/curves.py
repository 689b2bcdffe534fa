"""Draws learning curves, from the clone through fine-tuning, with a band across seeds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from taxi_il.evaluation.comparison import OPTIMAL
from taxi_il.evaluation.config import XAxis
from taxi_il.evaluation.episodes import Episodes
from taxi_il.reports.charts import COLOURS, style_axes
from taxi_il.reports.curve_points import Curve, CurveOptions, learning_curves, task_of
from taxi_il.utils.drawing import INK, MUTED

Baselines = Callable[[Mapping[str, Any]], Mapping[str, Episodes]]
"""From a run's `params.json` to how the expert and the optimum play that run's validation starts."""

X_LABELS = {"steps": "environment steps", "seconds": "seconds of training", "labels": "expert labels"}
_TITLES = {"eval_steps": "mean steps", "eval_return": "mean return", "eval_solved": "solved"}
_CLOSE_UP, _LEAST_MAGNIFICATION = "close_up", 3
_EXPERT_STYLE: dict[str, Any] = {"color": INK, "linestyle": "-.", "linewidth": 1.2}
_FIRST_EXPERT_STYLE: dict[str, Any] = {"color": MUTED, "linestyle": "--", "linewidth": 1.2}
_OPTIMUM_STYLE: dict[str, Any] = {"color": INK, "linestyle": "-", "linewidth": 1.2}


@dataclass(frozen=True)
class _Measure:
    values: list[np.ndarray]
    """For each curve, [runs, points]."""
    levels: dict[str, float]
    """The baselines'."""


def curves_figure(
    groups: Mapping[str, Sequence[Path]],
    baselines: Baselines | None = None,
    options: CurveOptions | None = None,
    notes: list[str] | None = None,
) -> Figure | None:
    """A curve for each named group of run folders, and some panels for each task. None if no run has metrics.

    A fine-tuned run carries on from its clone's curve. `notes` learns what is left out.
    `agents.evaluation.validation_starts.validation_baselines` serves as `baselines`.
    """
    options = options or CurveOptions()
    by_task: dict[tuple[str, str], list[Curve]] = {}
    for curve in learning_curves(groups, options, [] if notes is None else notes):
        by_task.setdefault(task_of(curve.runs[0]), []).append(curve)
    if not by_task:
        return None
    heights = [5.2 + 0.11 * len(curves) for curves in by_task.values()]
    figure = Figure(figsize=(10, sum(heights)), dpi=130, layout="constrained")
    rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)
    for row, ((name, _), curves) in zip(rows.flat, by_task.items(), strict=True):
        _draw_task(row, name, curves, baselines, options.x_axis)
    return figure


def _draw_task(figure: SubFigure, name: str, curves: list[Curve], baselines: Baselines | None, x_axis: XAxis) -> None:
    """The main panel holds every point. Early learning can flatten the end of it, which then gets a close-up."""
    runs = [run for curve in curves for run in curve.runs]
    is_task = not runs[0].params.get("env_id")
    by_steps = is_task and any("eval_solved" in row for row in runs[0].rows)
    played = {run.folder: own for run in runs if baselines and is_task and (own := baselines(run.params))}
    measures = {measure: _measure(measure, curves, played) for measure in (_TITLES if by_steps else ["eval_return"])}
    close_up = _close_up(measures["eval_steps"]) if by_steps else None
    mosaic: Any = [["eval_steps", "eval_return"], [_CLOSE_UP if close_up else "eval_steps", "eval_solved"]]
    panels = figure.subplot_mosaic(
        mosaic if by_steps else [["eval_return"]], width_ratios=[2, 1] if by_steps else [1], sharex=True
    )
    for panel, axes in panels.items():
        measure = "eval_steps" if panel == _CLOSE_UP else str(panel)
        title = _TITLES[measure] + (", close up" if panel == _CLOSE_UP else "")
        style_axes(axes, f"{name}: {title}" if axes is figure.axes[0] else title)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if x_axis != "seconds":  # half a second would read "500m"
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if (place := axes.get_subplotspec()) and place.is_last_row():
            axes.set_xlabel(X_LABELS[x_axis], color=MUTED)
        _draw_measure(axes, curves, measures[measure])
    if close_up:
        panels[_CLOSE_UP].set_ylim(close_up)
    if by_steps:
        panels["eval_solved"].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        panels["eval_solved"].set_ylim(-0.04, 1.04)
    _draw_legend(figure, curves, next(iter(played.values()), {}))


def _measure(measure: str, curves: list[Curve], played: dict[Path, Mapping[str, Episodes]]) -> _Measure:
    field = {"eval_steps": "steps", "eval_return": "returns"}.get(measure)
    levels: dict[str, float] = {}
    shifts: dict[Path, float] = {}
    if played and field:
        for name in next(iter(played.values())):
            own = {folder: getattr(episodes[name], field).mean() for folder, episodes in played.items()}
            levels[name] = float(np.mean(list(own.values())))
            # Each seed has validation starts of its own, whose luck can outweigh all that PPO gains. So each run is
            # moved by how much easier than average its starts were for the last, and best, of the baselines.
            shifts = {folder: levels[name] - level for folder, level in own.items()}
    return _Measure([curve.values(measure) + _shift(curve, shifts) for curve in curves], levels)


def _shift(curve: Curve, shifts: Mapping[Path, float]) -> np.ndarray:
    """Only solved episodes move, since a failure costs the same from any start."""
    solved = np.nan_to_num(curve.values("eval_solved"), nan=1)
    return solved * [[shifts.get(run.folder, 0)] for run in curve.runs]


def _draw_measure(axes: Axes, curves: list[Curve], measure: _Measure) -> None:
    for name, level in measure.levels.items():
        axes.axhline(level, label=name, zorder=1.5, **_baseline_style(name, measure.levels))
    for curve, values, colour in zip(curves, measure.values, cycle(COLOURS)):
        is_point = len(curve.x) == 1
        axes.plot(curve.x, values.mean(0), color=colour, linewidth=1.8, marker="o", markersize=7 if is_point else 2.5)
        if len(values) > 1:
            band = {"alpha": 0.3, "linewidth": 4} if is_point else {"alpha": 0.18, "linewidth": 0}
            axes.fill_between(curve.x, values.min(0), values.max(0), color=colour, **band)  # type: ignore[arg-type]
        if curve.start:
            axes.axvline(curve.start, color=MUTED, linestyle=":", linewidth=0.8, zorder=1)


def _baseline_style(name: str, names: Iterable[str]) -> dict[str, Any]:
    return _OPTIMUM_STYLE if name == OPTIMAL else _FIRST_EXPERT_STYLE if name == next(iter(names)) else _EXPERT_STYLE


def _close_up(steps: _Measure) -> tuple[float, float] | None:
    """Limits around the baselines and the best curve's way between them, if those show much more."""
    points = np.concatenate([values.mean(0) for values in steps.values])
    points, levels = points[np.isfinite(points)], list(steps.levels.values())
    low, high = min([points.min(), *levels]), max([points.min(), *levels])
    room = max(high - low, 0.01 * high)
    near = points[points <= high + 1.5 * room]
    bottom, top = low - 0.08 * room, max(high, near.max()) + 0.15 * room
    return (bottom, top) if points.max() - low > _LEAST_MAGNIFICATION * (top - bottom) else None


def _draw_legend(figure: SubFigure, curves: list[Curve], baselines: Mapping[str, Episodes]) -> None:
    handles = [Line2D([], [], color=colour, linewidth=2) for _, colour in zip(curves, cycle(COLOURS))]
    handles += [Line2D([], [], **_baseline_style(name, baselines)) for name in baselines]
    labels = [curve.label + (f" ({len(curve.runs)} seeds)" if curve.runs[1:] else "") for curve in curves]
    labels += ["optimum" if name == OPTIMAL else name for name in baselines]
    columns = min(max(110 // (max(map(len, labels)) + 8), 1), len(labels))
    # The labels go in afterwards, since a legend would drop one that starts with "_" and read "$" as mathematics.
    legend = figure.legend(handles, ["."] * len(labels), loc="outside lower center", ncols=columns, frameon=False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, color=INK)
