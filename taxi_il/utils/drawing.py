"""The palette, the font and the pen that every domain's pictures and all charts share."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.ImageColor import getrgb

RENDER_MODES = ["human", "ansi", "rgb_array"]
PAPER, INK, MUTED, ALARM = "#ffffff", "#1f2937", "#6b7280", "#dc2626"
Point = tuple[float, float]

_OVERSAMPLING = 2
"""Pillow does not smooth the edges of shapes, so pictures are drawn larger and then reduced."""
_LETTER_WIDTH, _LINE_HEIGHT = 12, 20


@cache
def font(size: int) -> Any:
    return ImageFont.load_default(size)


class Pen:
    """Draws on an oversampled image, in the pixels of the finished one."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width * _OVERSAMPLING, height * _OVERSAMPLING), PAPER)
        self._draw = ImageDraw.Draw(self.image)

    def picture(self) -> Image.Image:
        return self.image.reduce(_OVERSAMPLING)

    def box(
        self, centre: Point, size: Point, fill: str | None, radius: float = 0, edge: str | None = None, line: float = 1
    ) -> None:
        corners = [
            round((at + side * span / 2) * _OVERSAMPLING)
            for side in (-1, 1)
            for at, span in zip(centre, size, strict=True)
        ]
        self._draw.rounded_rectangle(corners, round(radius * _OVERSAMPLING), fill, edge, round(line * _OVERSAMPLING))

    def line(self, points: Sequence[Point], colour: str, width: float) -> None:
        scaled = [(x * _OVERSAMPLING, y * _OVERSAMPLING) for x, y in points]
        self._draw.line(scaled, colour, round(width * _OVERSAMPLING), joint="curve")

    def arrow(self, start: Point, end: Point, colour: str, width: float, lane: float) -> None:
        """It keeps right by `lane` times its length, so that the way back does not hide the way there."""
        ahead = complex(*end) - complex(*start)
        tail = complex(*start) + lane * 1j * ahead
        for shape in ((0.1, 0.9), (0.74 + 0.1j, 0.9, 0.74 - 0.1j)):
            points = [tail + ahead * along for along in shape]
            self.line([(point.real, point.imag) for point in points], colour, width)

    def text(self, at: Point, text: object, size: float, colour: str, anchor: str = "mm") -> None:
        place = at[0] * _OVERSAMPLING, at[1] * _OVERSAMPLING
        self._draw.text(place, str(text), colour, font(round(size * _OVERSAMPLING)), anchor)


def painted(text: str, colour: str | None, ink: str = PAPER) -> str:
    """For a terminal. Without a colour, it stays plain."""
    if not colour:
        return text
    return "\x1b[38;2;{};{};{};48;2;{};{};{}m{}\x1b[0m".format(*getrgb(ink), *getrgb(colour), text)


def picture_of_text(text: str) -> Image.Image:
    """Letter by letter, since the font has no fixed width."""
    lines = text.splitlines() or [""]
    pen = Pen(_LETTER_WIDTH * (max(map(len, lines)) + 1), _LINE_HEIGHT * (len(lines) + 1))
    for row, line in enumerate(lines, start=1):
        for column, letter in enumerate(line, start=1):
            pen.text((_LETTER_WIDTH * column, _LINE_HEIGHT * row), letter, 15, INK)
    return pen.picture()


def rendered(mode: str, text: Callable[[bool], str], picture: Callable[[], Image.Image]) -> str | np.ndarray | None:
    """What an environment's `render` returns in `mode`. `text` is told whether it may use colours."""
    if mode == "rgb_array":
        return np.array(picture())
    if mode == "ansi":
        return text(False)
    print(text(sys.stdout.isatty()))
    return None
