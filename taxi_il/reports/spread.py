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
    scoring = comparison.domain.scoring
    by_steps = scoring.minimizes_steps
    losses: dict[str, np.ndarray] = {}
    for group, policies in comparison.groups().items():
        if comparison.reference and policies[0].role != RANDOM and group != comparison.reference:
            lost = np.concatenate([comparison.losses(named.name) for named in policies])
            outcomes = np.concatenate([comparison.episodes[named.name].outcomes for named in policies])
            if (solvable := np.isfinite(lost)).any():
                losses[group] = (np.where(outcomes == SUCCESS, lost.round(), np.nan) if by_steps else lost)[solvable]
    if not losses:
        return None
    pooled = np.concatenate([[0.0], *losses.values()])
    low, high = np.nanpercentile(pooled, 0.2, method="lower"), np.nanpercentile(pooled, 99.8, method="higher")
    is_whole = not np.nansum(pooled % 1)
    unit = 1 if is_whole else (high - low or abs(high) or 1) / (_MAX_BARS - 1)
    high = max(high, 4 * unit)
    width = unit * math.ceil(round(((high - low) / unit + 1) / _MAX_BARS, 6))
    edges = np.arange(low - unit / 2, high + width, width)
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
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=is_whole))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if by_steps:
            worst = f"\nworst solved: {solved.max():+.0f}" if len(solved) else ""
            summary = f"failed: {1 - len(solved) / len(lost):.2%}{worst}"
            axes.text(1, 0.97, summary, ha="right", va="top", color=MUTED, fontsize=9, transform=axes.transAxes)
    label = f"{scoring.score} {'less' if scoring.sign > 0 else 'more'} than {comparison.reference}"
    figure.supxlabel(label, color=MUTED, fontsize=10, parse_math=False)
    return figure
