"""How the gap is spread over episodes: whether a policy is always a little slow, or now and then very slow."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from taxi_il.core.scoring import SUCCESS
from taxi_il.evaluation.comparison import RANDOM, Comparison
from taxi_il.reports.charts import style_axes
from taxi_il.utils.drawing import MUTED

_MAX_BARS, _BARS = 40, "#64748b"


def spread_figure(comparison: Comparison) -> Figure | None:
    """For each policy, with its seeds pooled, a histogram of its losses. Lost steps count only where it succeeded."""
    by_steps = comparison.domain.scoring.minimizes_steps
    losses: dict[str, np.ndarray] = {}
    for group, entrants in comparison.groups().items():
        if comparison.yardstick and group not in (RANDOM, comparison.yardstick):
            lost = np.concatenate([comparison.losses(entrant.name) for entrant in entrants])
            outcomes = np.concatenate([comparison.episodes[entrant.name].outcomes for entrant in entrants])
            if (solvable := np.isfinite(lost)).any():
                losses[group] = np.where((outcomes == SUCCESS) | (not by_steps), lost.round(), np.nan)[solvable]
    if not losses:
        return None
    pooled = np.concatenate([[0.0], *losses.values()])
    low, high = np.nanpercentile(pooled, 0.2, method="lower"), max(np.nanpercentile(pooled, 99.8, method="higher"), 4)
    width = math.ceil((high - low + 1) / _MAX_BARS)
    edges = np.arange(low - 0.5, high + width, width)
    columns = min(len(losses), 2 if max(map(len, losses)) > 32 or len(losses) == 4 else 3)
    rows = math.ceil(len(losses) / columns)
    figure = Figure(figsize=(10, 0.4 + 2.3 * rows), dpi=130, layout="constrained")
    for index, (group, lost) in enumerate(losses.items()):
        first = figure.axes[0] if index else None
        axes = figure.add_subplot(rows, columns, index + 1, sharex=first, sharey=first)
        solved = lost[~np.isnan(lost)]
        shares = np.histogram(solved.clip(low, high), edges)[0] / len(lost)
        axes.bar(edges[:-1] + width / 2, shares, 0.85 * width, color=_BARS)
        style_axes(axes, group)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        summary = f"failed: {1 - len(solved) / len(lost):.2%}" + (
            f"\nworst solved: {solved.max():+.0f}" if len(solved) else ""
        )
        if by_steps:
            axes.text(1, 0.97, summary, ha="right", va="top", color=MUTED, fontsize=9, transform=axes.transAxes)
    figure.supxlabel(
        f"{'steps more' if by_steps else 'return less'} than {comparison.yardstick}", color=MUTED, fontsize=10
    )
    return figure
