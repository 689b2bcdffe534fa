"""Draws a kitchen as text or as a picture."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from PIL import Image

from taxi_il.core.batch import Step
from taxi_il.core.parts import Recording
from taxi_il.domains.overcooked.grid import COUNTER, DIRECTIONS, FLOOR, HATCH, MARKS, POT, Grid
from taxi_il.domains.overcooked.items import IDLE, recipe_with
from taxi_il.domains.overcooked.settings import KitchenSettings
from taxi_il.utils.drawing import INK, MUTED, PAPER, Pen, Point, painted

LEGEND = (
    "Each picture is the episode's end. An arrow is a cook's move, thicker the more often it was made, "
    "and a number on a counter says how many items were put down there."
)
Snapshot = dict[str, list[Any]]

_FLOOR, _LINES, _COUNTER, _COUNTER_EDGE, _CRATE = "#f6f5f1", "#e2e0d8", "#d9c3a0", "#bfa67c", "#8a6a43"
_STEEL, _STOVE, _BROTH, _READY, _COOKING = "#9aa3b2", "#3b4454", "#f3d9a4", "#16a34a", "#e8590c"
_COLOURS = {"onion": "#f2b705", "tomato": "#dc2626", "dish": PAPER}
_COOKS = ("#2563eb", "#0f8f7f", "#d6336c", "#7c3aed", "#e8590c", "#5c940d", "#0b7bb0", "#b5179e", "#475569")
_SUPPLIES = {"O": "onion", "T": "tomato", "D": "dish"}
_MARGIN = 6


def kitchen_text(settings: KitchenSettings, snapshot: Snapshot, coloured: bool = False) -> str:
    """The grid, and a line for each cook and pot. A cook is its number and an arrow; an item is its first letter."""
    cells = [[{"X": "##"}.get(mark, "  " if mark.isdigit() else f"{mark} ") for mark in row] for row in settings.grid]
    pots = {(x, y): None for y, row in enumerate(settings.grid) for x, mark in enumerate(row) if mark == "P"}
    for x, y, item in snapshot["objects"]:
        if (x, y) in pots:
            pots[x, y], cells[y][x] = item, f"P{item[0] + item[1]:x}"
        else:
            name = item if isinstance(item, str) else "soup"
            cells[y][x] = painted(f"#{name[0]}", _COLOURS.get(name, _BROTH) if coloured else None, INK)
    lines = []
    for cook, (x, y, facing, held) in enumerate(snapshot["players"]):
        colour = _COOKS[cook] if coloured else None
        cells[y][x] = painted(f"{cook}{'^v><'[facing]}", colour)
        lines.append(f"{painted(f'cook {cook}', colour)} holds {_in_words(held)}")
    for (x, y), soup in pots.items():
        lines.append(f"pot ({x}, {y}) {'empty' if soup is None else _in_words(soup) + _progress(settings, soup)}")
    return "\n".join([*map(" ".join, cells), *lines])


def _in_words(item: Any) -> str:
    return f"soup {'o' * item[0]}{'t' * item[1]}" if isinstance(item, list) else item or "nothing"


def _time_left(settings: KitchenSettings, soup: list[int]) -> int | None:
    return None if soup[2] == IDLE else max(settings.time_of(recipe_with(*soup[:2])) - soup[2], 0)


def _progress(settings: KitchenSettings, soup: list[int]) -> str:
    left = _time_left(settings, soup)
    return "" if left is None else f", {left} to go" if left else ", ready"


def kitchen_picture(settings: KitchenSettings, snapshot: Snapshot, history: Sequence[Snapshot] = ()) -> Image.Image:
    background = _furniture(settings.grid)
    cell = _cell_size(settings.grid)
    pen = Pen(len(settings.grid[0]) * cell + 2 * _MARGIN, len(settings.grid) * cell + 2 * _MARGIN)
    pen.image.paste(background)
    _draw_moves(pen, history, cell)
    for x, y, item in snapshot["objects"]:
        if settings.grid[y][x] == "P":
            _draw_pot_contents(pen, _centre(x, y, cell), cell, item, _time_left(settings, item))
        else:
            _draw_item(pen, _centre(x, y, cell), 0.5 * cell, item)
    for cook, (x, y, facing, held) in enumerate(snapshot["players"]):
        _draw_cook(pen, _centre(x, y, cell), cell, cook, facing, held)
    put_down = Counter(
        (x, y)
        for before, after in pairwise(history)
        for x, y, item in after["objects"]
        if settings.grid[y][x] == "X" and [x, y, item] not in before["objects"]
    )
    for (x, y), count in put_down.items():
        corner = _centre(x + 0.24, y + 0.3, cell)
        pen.box(corner, (0.46 * cell, 0.32 * cell), INK, 0.1 * cell)
        pen.text(corner, count, 0.25 * cell, PAPER)
    return pen.picture()


def _cell_size(rows: Sequence[str]) -> int:
    return min(max(640 // max(len(rows), len(rows[0])), 28), 52)


def _centre(x: float, y: float, cell: int) -> Point:
    return _MARGIN + (x + 0.5) * cell, _MARGIN + (y + 0.5) * cell


def _disc(pen: Pen, centre: Point, size: float, fill: str, edge: str | None = None) -> None:
    pen.box(centre, (size, size), fill, size, edge)


@lru_cache(maxsize=4)
def _furniture(rows: tuple[str, ...]) -> Image.Image:
    grid, cell = Grid(rows), _cell_size(rows)
    pen = Pen(grid.width * cell + 2 * _MARGIN, grid.height * cell + 2 * _MARGIN)
    for number, terrain in enumerate(grid.terrain):
        x, y = centre = _centre(*grid.position(number), cell)
        fill, edge = (_FLOOR, _LINES) if terrain == FLOOR else (_COUNTER, _COUNTER_EDGE)
        pen.box(centre, (cell, cell), fill, edge=edge)
        if terrain == POT:
            pen.box(centre, (0.92 * cell, 0.92 * cell), _STOVE, 0.1 * cell)
            pen.box(centre, (0.86 * cell, 0.14 * cell), _STEEL, 0.05 * cell)
            _disc(pen, centre, 0.7 * cell, _STEEL)
            _disc(pen, centre, 0.58 * cell, MUTED)
        elif terrain == HATCH:
            pen.box(centre, (0.92 * cell, 0.92 * cell), "#d3efd9", 0.1 * cell, _READY)
            pen.text(centre, "serve", 0.29 * cell, "#166534")
        elif terrain not in (FLOOR, COUNTER):
            pen.box(centre, (0.88 * cell, 0.88 * cell), _CRATE, 0.1 * cell)
            for right, down in ((-0.17, 0.14), (0.17, 0.14), (0, -0.14)):
                _draw_item(pen, (x + right * cell, y + down * cell), 0.36 * cell, _SUPPLIES[MARKS[terrain]])
    return pen.image


def _draw_item(pen: Pen, centre: Point, size: float, item: Any) -> None:
    if item in ("onion", "tomato"):
        _disc(pen, centre, 0.9 * size, _COLOURS[item], INK)
        pen.box((centre[0], centre[1] - 0.42 * size), (0.22 * size, 0.24 * size), _READY, 0.08 * size)
        return
    _disc(pen, centre, 1.1 * size, PAPER, INK)
    if item == "dish":
        _disc(pen, centre, 0.66 * size, PAPER, _STEEL)
    else:
        _draw_soup(pen, centre, 0.85 * size, item)


def _draw_soup(pen: Pen, centre: Point, size: float, soup: list[int]) -> None:
    _disc(pen, centre, size, _BROTH)
    names = ["onion"] * soup[0] + ["tomato"] * soup[1]
    for index, name in enumerate(names):
        shift = 0.25j * size * (-1) ** (2 * index / len(names)) * (len(names) > 1)
        _disc(pen, (centre[0] + shift.real, centre[1] - shift.imag), 0.36 * size, _COLOURS[name], _CRATE)


def _draw_pot_contents(pen: Pen, centre: Point, cell: int, soup: list[int], time_left: int | None) -> None:
    _draw_soup(pen, centre, 0.58 * cell, soup)
    if time_left is not None:
        badge = centre[0], centre[1] + 0.33 * cell
        pen.box(badge, (0.72 * cell, 0.28 * cell), _COOKING if time_left else _READY, 0.1 * cell)
        pen.text(badge, time_left or "ready", 0.24 * cell, PAPER)


def _draw_cook(pen: Pen, centre: Point, cell: int, cook: int, facing: int, held: Any) -> None:
    def at(offset: complex) -> Point:
        """`offset` is ahead, and to the side."""
        point = complex(*centre) + cell * offset * complex(*DIRECTIONS[facing])
        return point.real, point.imag

    for hand in (0.24 + 0.2j, 0.24 - 0.2j):
        _disc(pen, at(hand), 0.2 * cell, _COOKS[cook], INK)
    _disc(pen, at(-0.08), 0.62 * cell, _COOKS[cook], INK)
    _disc(pen, at(-0.1), 0.38 * cell, PAPER)
    pen.text(at(-0.1), cook, 0.28 * cell, INK)
    if held:
        _draw_item(pen, at(0.3), 0.38 * cell, held)


def _draw_moves(pen: Pen, history: Sequence[Snapshot], cell: int) -> None:
    moves = Counter(
        (cook, _centre(old[0], old[1], cell), _centre(new[0], new[1], cell))
        for before, after in pairwise(history)
        for cook, (old, new) in enumerate(zip(before["players"], after["players"], strict=True))
        if old[:2] != new[:2]
    )
    for (cook, start, end), count in moves.items():
        width = 1 + 0.07 * cell * count / max(moves.values())
        pen.arrow(start, end, _COOKS[cook], width, lane=0.09 + 0.16 * (cook % 2))


class KitchenRecording(Recording):
    legend = LEGEND

    def __init__(self, kitchen: Any) -> None:
        self.domain, self._kitchen, self.steps_per_second = kitchen, kitchen, kitchen.steps_per_second
        self._snapshots: list[Snapshot] = []

    def keep(self, step: Step, batch: Any) -> None:
        self._snapshots.append(self._kitchen.snapshot(batch.worlds.numpy()[0]))

    def text(self, step: int, coloured: bool) -> str:
        return kitchen_text(self._kitchen.settings, self._snapshots[step], coloured)

    def picture(self, step: int) -> Image.Image:
        return kitchen_picture(self._kitchen.settings, self._snapshots[step])

    def overview(self) -> Image.Image:
        return kitchen_picture(self._kitchen.settings, self._snapshots[-1], self._snapshots)
