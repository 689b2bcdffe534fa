"""The report: one HTML page that needs no other file, with its table and curves beside it."""

import re
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from taxi_il.evaluation.comparison import RANDOM, Comparison, NamedPolicy
from taxi_il.evaluation.config import XAxis
from taxi_il.reports.curves import X_LABELS
from taxi_il.reports.exports import write_csv, write_json
from taxi_il.reports.replay import Replay
from taxi_il.reports.spread import spread_figure
from taxi_il.reports.table import cross_play_cells, cross_play_heading, footnotes, table_cells
from taxi_il.reports.targets import REPORT_PAGE
from taxi_il.utils.files import write_atomically

_WORST_EPISODES = 3


def write_report(
    folder: Path,
    comparison: Comparison,
    reference: NamedPolicy | None,
    curves_figure: Figure | None,
    curve_notes: list[str],
    x_axis: XAxis,
) -> None:
    """The worst episodes stand beside `reference`'s play from the same starts."""
    figures = curves_figure, spread_figure(comparison)
    curves, spread = (_png(figure.savefig) if figure else None for figure in figures)
    # Random play would flatten the others, and one seed stands for its group.
    shown = {own[0].name: own[0].policy for own in comparison.groups().values() if own[0].role != RANDOM}
    charts = comparison.domain.charts(shown, comparison.num_episodes, comparison.seed)
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined)
    templates.filters["inline"] = lambda png: f"data:image/png;base64,{b64encode(png).decode()}"
    templates.filters["value_and_interval"] = lambda cell: re.split(r" (?=[±[])", cell, maxsplit=1)
    page = templates.get_template(REPORT_PAGE).render(
        comparison=comparison,
        cells=table_cells(comparison),
        cross_play=cross_play_cells(comparison),
        cross_play_heading=cross_play_heading(comparison) if comparison.cross_play else "",
        notes=footnotes(comparison),
        curves=curves,
        curve_notes=curve_notes,
        x_axis=x_axis,
        x_label=X_LABELS[x_axis],
        spread=spread,
        charts=[(chart, _png(chart.figure.savefig)) for chart in charts],
        worst=_worst_episodes(comparison, reference),
    )
    # The largest first, so that a limit on size replaces none of an earlier report's files.
    write_atomically(folder / REPORT_PAGE, page.encode())
    write_json(folder / "comparison.json", comparison)
    write_csv(folder / "comparison.csv", comparison)
    if curves:
        write_atomically(folder / "curves.png", curves)
    else:
        (folder / "curves.png").unlink(missing_ok=True)  # an earlier report's would pass for this one's


def _worst_episodes(comparison: Comparison, reference: NamedPolicy | None) -> dict[int, list[tuple[Replay, bytes]]]:
    """Those of the best trained policy, or failing one, of the expert."""
    domain, subject = comparison.domain, comparison.best_trained() or comparison.expert
    if not (subject and reference):
        return {}

    def overview(named: NamedPolicy, episode: int) -> tuple[Replay, bytes]:
        played = Replay(named, domain, episode, comparison.seed, comparison.device, "rgb_array")
        return played, _png(played.recording.overview().save)

    pair = {named.name: named for named in (subject, reference)}.values()
    return {
        episode: [overview(named, episode) for named in pair]
        for episode in comparison.worst_episodes(subject.name, 1 if domain.traits.repeats_itself else _WORST_EPISODES)
    }


def _png(save: Callable[..., Any]) -> bytes:
    file = BytesIO()
    save(file, format="png")
    return file.getvalue()
