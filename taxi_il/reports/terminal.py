"""Plays replays side by side as text."""

import re
import shutil
import sys
import time
from collections.abc import Sequence
from itertools import zip_longest

from taxi_il.reports.replay import Replay

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_GAP = 3


def play_in_terminal(title: str, replays: Sequence[Replay]) -> None:
    """A terminal gets an animation, of as many at a time as fit across it. A file or pipe gets every frame."""
    is_live = sys.stdout.isatty()
    print(title)
    panels = [[_panel(replay, step, is_live) for step in range(replay.steps + 1)] for replay in replays]
    headings = [replay.name for replay in replays]
    width = max(_width(line) for line in headings + [line for own in panels for panel in own for line in panel]) + _GAP
    across = max((shutil.get_terminal_size().columns + _GAP) // width, 1) if is_live else len(replays)
    for first in range(0, len(replays), across):
        shown = panels[first : first + across]
        print("\n" + _row(headings[first : first + across], width))
        height = 0
        for step in range(max(map(len, shown))):
            current = (own[min(step, len(own) - 1)] for own in shown)
            lines = [_row(cells, width) for cells in zip_longest(*current, fillvalue="")]
            if is_live:
                _redraw(lines, height)
                height = len(lines)
                time.sleep(1 / replays[0].steps_per_second)
            else:
                print("\n".join(lines))
    print()


def _redraw(lines: list[str], height: int) -> None:
    """Replace the last `height` lines. Wrapping is off meanwhile, since a wrapped line would spoil the count."""
    back_and_erase = f"\x1b[{height}F\x1b[J" if height else ""
    print(back_and_erase + "\x1b[?7l" + "\n".join(lines) + "\x1b[?7h", flush=True)


def _panel(replay: Replay, step: int, coloured: bool) -> list[str]:
    caption = ", ".join(filter(None, [replay.progress(step), replay.verdict(step)]))
    text = replay.text(step, coloured)
    return [caption, *(text if coloured else _COLOUR_CODE.sub("", text)).splitlines()]


def _width(line: str) -> int:
    return len(_COLOUR_CODE.sub("", line))


def _row(cells: Sequence[str], width: int) -> str:
    return "".join(cell + " " * (width - _width(cell)) for cell in cells).rstrip()
