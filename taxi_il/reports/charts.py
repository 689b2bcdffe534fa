"""The look that all charts share."""

from io import BytesIO
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from taxi_il.utils.drawing import INK, MUTED
from taxi_il.utils.files import write_atomically

COLOURS = ("#2563eb", "#e8590c", "#0f8f7f", "#b5179e", "#ca9a04", "#38b2e8", "#8a5a2b", "#5c940d")
_FAINT = "#e5e7eb"


def style_axes(axes: Axes, title: str) -> None:
    """`title` may hold a user's names, so a "$" in it stays a "$"."""
    axes.set_title(title, loc="left", color=INK, fontsize=11, parse_math=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(MUTED)
    axes.tick_params(colors=MUTED, labelsize=9, left=False)
    axes.grid(axis="y", color=_FAINT)
    axes.set_axisbelow(True)


def write_plot(path: Path, figure: Figure) -> None:
    """As SVG or PDF, in which words stay text. By default they are outlines, or Type 3 fonts, which journals refuse."""
    content, kind = BytesIO(), path.suffix[1:].lower()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed", "pdf.fonttype": 42}):
        figure.savefig(content, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    write_atomically(path, content.getvalue())
