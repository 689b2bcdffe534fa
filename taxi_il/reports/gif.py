"""Writes replays side by side as an animated GIF."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont

from taxi_il.core.scoring import SUCCESS
from taxi_il.reports.replay import Replay
from taxi_il.training.locations import checkpoint_dir
from taxi_il.utils.drawing import ALARM, INK, MUTED, PAPER, font
from taxi_il.utils.errors import InputError
from taxi_il.utils.files import write_atomically
from taxi_il.utils.hardware import CPU, check_memory

_MAX_FRAMES_PER_SECOND = 25
_MAX_FRAMES_PER_EPISODE = 500
_MAX_SIDE = 65_535
_PAUSE_MS = 2000
_PADDING, _HEADER, _FOOTER, _MIN_PANEL_WIDTH = 8, 44, 22, 240
_GREEN = "#15803d"


def write_gif(path: Path, episodes: Iterable[tuple[str, Sequence[Replay]]]) -> None:
    """Each episode is a title and its replays. It plays in real time unless very long, and pauses at its end."""
    frames: list[Image.Image] = []
    for title, replays in episodes:
        frames += _frames(title, replays)
    # The maps of one task can differ in size, and a GIF takes its size from its first frame.
    size = max(frame.width for frame in frames), max(frame.height for frame in frames)
    if max(size) > _MAX_SIDE:
        raise InputError(f"the picture is {size[0]:,} by {size[1]:,} pixels, but a GIF holds at most {_MAX_SIDE:,}")
    first, *others = (frame if frame.size == size else _padded(frame, size) for frame in frames)
    content = BytesIO()
    first.save(content, "GIF", save_all=True, append_images=others, loop=0)
    write_atomically(path, content.getvalue())


def _frames(title: str, replays: Sequence[Replay]) -> Iterator[Image.Image]:
    pace, last = replays[0].steps_per_second, max(replay.steps for replay in replays)
    stride = math.ceil(pace / _MAX_FRAMES_PER_SECOND)
    steps = [*range(0, last, max(stride, math.ceil(last / _MAX_FRAMES_PER_EPISODE))), last]
    samples = [_frame(title, replays, last * quarter // 4) for quarter in range(5)]
    check_memory(3 * len(steps) * math.prod(samples[0].size), CPU, f"{len(steps):,} more frames", "--episodes")
    # One palette for the episode keeps colours from flickering, and lets the GIF store only what moves.
    palette = Image.fromarray(np.vstack([np.asarray(sample) for sample in samples])).quantize()
    for step in steps:
        frame = _frame(title, replays, step).quantize(palette=palette, dither=Image.Dither.NONE)
        frame.info["duration"] = _PAUSE_MS if step == last else 1000 * stride / pace
        yield frame


def _frame(title: str, replays: Sequence[Replay], step: int) -> Image.Image:
    pictures = [replay.picture(step) for replay in replays]
    captions = (f"{replay.progress(replay.steps)}    {replay.verdict(replay.steps)}" for replay in replays)
    width = max(pictures[0].width, _MIN_PANEL_WIDTH, *(math.ceil(font(14).getlength(text)) + 8 for text in captions))
    height = _HEADER + pictures[0].height
    columns = len(replays) if len(replays) <= 3 else math.ceil(math.sqrt(len(replays)))
    rows = math.ceil(len(replays) / columns)
    frame = Image.new("RGB", (_PADDING + columns * (width + _PADDING), _PADDING + rows * height + _FOOTER), PAPER)
    draw = ImageDraw.Draw(frame)
    for index, (replay, picture) in enumerate(zip(replays, pictures, strict=True)):
        left, top = _PADDING + index % columns * (width + _PADDING), _PADDING + index // columns * height
        frame.paste(picture, (left, top + _HEADER))
        _write_name(draw, (left + 4, top), replay.name.removeprefix(f"{checkpoint_dir}/"), 16, width - 8, INK)
        draw.text((left + 4, top + 24), replay.progress(step), MUTED, font(14))
        draw.text((left + width - 4, top + 24), replay.verdict(step), _verdict_colour(replay), font(14), anchor="ra")
    _write_name(draw, (_PADDING + 4, frame.height - _FOOTER + 3), title, 12, frame.width - 3 * _PADDING, MUTED)
    return frame


def _verdict_colour(replay: Replay) -> str:
    if replay.agent_failure or replay.outcome in replay.scoring.failures.values():
        return ALARM
    return _GREEN if replay.outcome == SUCCESS and replay.scoring.outcomes else MUTED


@cache
def _name_font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own has no accents and no Greek."""
    return ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def _write_name(draw: ImageDraw.ImageDraw, at: tuple[int, int], text: str, size: int, width: int, colour: str) -> None:
    """As much as fits from the end, which is where runs' paths differ."""
    text = " ".join(text.split())
    candidates = (f"...{text[start:]}" if start else text for start in range(len(text) + 1))
    draw.text(at, next(own for own in candidates if _name_font(size).getlength(own) <= width), colour, _name_font(size))


def _padded(frame: Image.Image, size: tuple[int, int]) -> Image.Image:
    canvas = frame.crop((0, 0, 1, 1)).resize(size)  # the corner is blank paper, and brings the palette and duration
    canvas.paste(frame)
    return canvas
