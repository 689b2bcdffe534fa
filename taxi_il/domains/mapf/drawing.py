"""A fleet as text or as a picture, and an episode's congestion."""

from typing import Any

import numpy as np
from PIL import Image
from PIL.ImageColor import getrgb

from taxi_il.core.batch import Step
from taxi_il.core.parts import Recording
from taxi_il.domains.mapf.maps import BLOCKED
from taxi_il.domains.mapf.rules import COL, GOAL_COL, GOAL_ROW, MAP, ROW
from taxi_il.utils.drawing import ALARM, INK, PAPER, Pen, painted

_WALL, _GOAL, _MOVING, _WAITING, _ARRIVED = "#b6c0ce", "#c9f5d8", "#2563eb", "#ea580c", "#15803d"
_LETTERS = {_MOVING: "o", _WAITING: "x", _ARRIVED: "*"}
_PIXELS, _LARGEST_CELL, _SMALLEST_DISC, _CAPTION = 640, 24, 6, 22


def _colours(places: np.ndarray, before: np.ndarray | None) -> list[str]:
    """`places` is [robots, 4], like the start of their observations."""
    here = places[:, [ROW, COL]]
    waits = np.zeros(len(here), bool) if before is None else (here == before[:, [ROW, COL]]).all(1)
    has_arrived = (here == places[:, [GOAL_ROW, GOAL_COL]]).all(1)
    return np.where(has_arrived, _ARRIVED, np.where(waits, _WAITING, _MOVING)).tolist()


def fleet_text(symbols: np.ndarray, places: np.ndarray, before: np.ndarray | None = None, tinted: bool = False) -> str:
    cells = np.where(symbols == BLOCKED, painted("##", _WALL, _WALL) if tinted else "##", "  ").astype(object)
    cells[places[:, GOAL_ROW], places[:, GOAL_COL]] = ". "
    for place, colour in zip(places, _colours(places, before), strict=True):
        cells[place[ROW], place[COL]] = painted(f"{_LETTERS[colour]} ", colour if tinted else None)
    rim = f"+{'--' * symbols.shape[1]}+"
    return "\n".join([rim, *(f"|{''.join(row)}|" for row in cells), rim, "o moves  x waits  * on its goal  . a goal"])


def _cell_size(symbols: np.ndarray) -> int:
    side = max(symbols.shape)  # a large map gets a larger picture, since a robot of one pixel is lost among walls
    return min(max(_PIXELS // side, min(2 * _PIXELS // side, 4), 1), _LARGEST_CELL)


def _floor(symbols: np.ndarray) -> np.ndarray:
    """[height, width, 3]"""
    return np.where((symbols == BLOCKED)[..., None], getrgb(_WALL), getrgb(PAPER)).astype(np.uint8)


def _pen_over(cells: np.ndarray, size: int, caption: str) -> Pen:
    height, width = (size * side for side in cells.shape[:2])
    pen = Pen(max(width, 7 * len(caption)), height + _CAPTION)
    scale = pen.image.height // (height + _CAPTION)
    pen.image.paste(Image.fromarray(cells).resize((scale * width, scale * height), Image.Resampling.NEAREST))
    pen.box((width / 2, height / 2), (width - 1, height - 1), None, edge=_WALL)
    pen.text((2, height + _CAPTION / 2), caption, 12, INK, "lm")
    return pen


def fleet_picture(
    symbols: np.ndarray, places: np.ndarray, before: np.ndarray | None = None, own: int | None = None
) -> Image.Image:
    """Colour says what a robot is doing, since no eye could tell hundreds of robots apart by it.

    `own` is the robot that a person drives.
    """
    cells, size, colours = _floor(symbols), _cell_size(symbols), _colours(places, before)
    cells[places[:, GOAL_ROW], places[:, GOAL_COL]] = getrgb(_GOAL)
    if size < _SMALLEST_DISC:
        cells[places[:, ROW], places[:, COL]] = [getrgb(colour) for colour in colours]
    key = "blue moves, orange waits, green is a goal" if own is None else "the red ring is you, the red frame your goal"
    pen = _pen_over(cells, size, key)
    for (row, col, goal_row, goal_col), colour in zip(places.tolist(), colours, strict=True):
        if size >= _SMALLEST_DISC:
            centre, way = complex(col + 0.5, row + 0.5) * size, complex(goal_col - col, goal_row - row)
            pen.box((centre.real, centre.imag), (0.8 * size, 0.8 * size), colour, 0.4 * size)
            tip = centre + 0.38 * size * way / (abs(way) or 1)
            pen.line([(centre.real, centre.imag), (tip.real, tip.imag)], PAPER, size / 8)
    if own is not None:
        (y, x), (goal_y, goal_x) = (places[own].reshape(2, 2) + 0.5) * size
        pen.box((x, y), (size + 6, size + 6), None, size + 6, ALARM, 3)
        pen.box((goal_x, goal_y), (size + 4, size + 4), None, 0, ALARM, 3)
    return pen.picture()


class FleetRecording(Recording):
    steps_per_second = 8
    legend = "Each picture is a map of congestion: the redder a cell, the longer robots waited on it."

    def __init__(self, domain: Any) -> None:
        self.domain, self._all_symbols = domain, domain.floors.symbols
        self._places: list[np.ndarray] = []

    def keep(self, step: Step, batch: Any) -> None:
        rows = step.obs[0].cpu().numpy()
        self._symbols = self._all_symbols[rows[0, MAP]]
        self._places.append(rows[:, : GOAL_COL + 1].astype(int))

    def text(self, step: int, coloured: bool) -> str:
        return fleet_text(*self._frame(step), coloured)

    def picture(self, step: int) -> Image.Image:
        return fleet_picture(*self._frame(step))

    def congestion(self) -> np.ndarray:
        """[height, width]: the share of the steps in which a robot waited there, short of its goal."""
        waits = np.zeros(self._symbols.shape)
        for before, places in zip(self._places, self._places[1:], strict=False):
            waiting = places[np.array(_colours(places, before)) == _WAITING]
            waits[waiting[:, ROW], waiting[:, COL]] += 1
        return waits / max(len(self._places) - 1, 1)

    def overview(self) -> Image.Image:
        """The scale is fixed, so that policies can be compared."""
        heat = np.minimum(2 * self.congestion(), 1)[..., None] ** 0.7
        cells = ((1 - heat) * _floor(self._symbols) + heat * getrgb(ALARM)).astype(np.uint8)
        return _pen_over(cells, _cell_size(self._symbols), "full red: waiting half of the time").picture()

    def _frame(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        step %= len(self._places)
        return self._symbols, self._places[step], self._places[step - 1] if step else None
