"""What the window shows: the score, the world, and the keys."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from taxi_il.utils.drawing import INK, MUTED, PAPER, font

_BOARD, _MOST_ZOOM = (720, 560), 2
_MARGIN, _HEADER, _FOOTER, _LINE, _LEAST_WIDTH = 16, 72, 64, 28, 640
_KEYS_IN_A_COLUMN = _BOARD[1] // _LINE
_KEY_CAP, _FAINT, _NOTICE = "#f3f4f6", "#c4c9d1", "#1d4ed8"


class Screen(NamedTuple):
    title: str
    score: str
    world: Image.Image
    actions: Mapping[str, str]
    """Each key, with its action's name."""
    legal: Sequence[bool]
    notice: str
    controls: str

    def picture(self) -> Image.Image:
        zoom = min(_BOARD[0] / self.world.width, _BOARD[1] / self.world.height, _MOST_ZOOM)
        size = max(round(zoom * self.world.width), 1), max(round(zoom * self.world.height), 1)
        world = self.world.convert("RGB").resize(size, Image.Resampling.LANCZOS)
        cap, name = (round(max(map(font(15).getlength, words))) + 16 for words in (self.actions, self.actions.values()))
        columns, rows = -(-len(self.actions) // _KEYS_IN_A_COLUMN), min(len(self.actions), _KEYS_IN_A_COLUMN)
        width = max(world.width + columns * (cap + name) + 3 * _MARGIN, _LEAST_WIDTH)
        height = _HEADER + max(world.height, rows * _LINE) + _FOOTER
        picture = Image.new("RGB", (width, height), PAPER)
        picture.paste(world, (_MARGIN, _HEADER))
        draw = ImageDraw.Draw(picture)
        draw.text((_MARGIN, 10), self.title, MUTED, font(15))
        draw.text((_MARGIN, 34), self.score, INK, font(24))
        for index, ((key, action), is_legal) in enumerate(zip(self.actions.items(), self.legal, strict=True)):
            column, row = divmod(index, _KEYS_IN_A_COLUMN)
            x, y = world.width + 2 * _MARGIN + column * (cap + name), _HEADER + (row + 0.5) * _LINE
            colour = INK if is_legal else _FAINT
            draw.rounded_rectangle((x, y - 11, x + cap, y + 11), 5, _KEY_CAP, colour)
            draw.text((x + cap / 2, y), key, colour, font(15), "mm")
            draw.text((x + cap + 8, y), action, colour, font(15), "lm")
        draw.text((_MARGIN, height - _FOOTER + 10), self.notice, _NOTICE, font(17))
        draw.text((_MARGIN, height - _FOOTER + 37), self.controls, MUTED, font(14))
        return picture
