"""The window and its keyboard. No other file knows pygame."""

import os
import sys
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from PIL import Image

from taxi_il.play.keys import NEXT_EPISODE, QUIT, SHIFT
from taxi_il.utils.errors import InputError

_DRIVER = "SDL_VIDEODRIVER"
_UNSEEN_DRIVERS = {"offscreen", "dummy", "evdev"}
"""Where SDL finds no display, it falls back on these without a word."""


class KeyEvent(NamedTuple):
    key: str
    is_down: bool = True


class Window:
    """Making one checks that it can open. It appears with its first picture."""

    def __init__(self) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        try:
            with warnings.catch_warnings(action="ignore"):  # of its own use of pkg_resources
                import pygame
        except ImportError:
            raise InputError('playing needs its extra: pip install "taxi-il[play]"') from None
        self._pygame: Any = pygame
        if sys.platform == "linux" and not os.environ.get("WAYLAND_DISPLAY"):
            os.environ.setdefault(_DRIVER, "x11")  # or the search for Wayland would print an error of its own
        with suppress(pygame.error):
            pygame.display.init()
        if not pygame.display.get_init() or pygame.display.get_driver() in _UNSEEN_DRIVERS - {os.environ.get(_DRIVER)}:
            self.close()
            raise InputError("there is no display to open a window on; play on a desktop, or through ssh -X")
        pygame.display.set_caption("taxi-il")

    def show(self, picture: Image.Image) -> None:
        display = self._pygame.display
        surface = display.get_surface()
        if surface is None or surface.get_size() != picture.size:
            surface = display.set_mode(picture.size)
        surface.blit(self._pygame.image.frombuffer(picture.tobytes(), picture.size, "RGB"), (0, 0))
        display.flip()

    def next_key(self, seconds: float) -> KeyEvent | None:
        """Waits at most so long. Closing the window counts as the key that quits."""
        pygame = self._pygame
        event = pygame.event.wait(max(round(1000 * seconds), 1))
        if event.type == pygame.WINDOWEXPOSED:
            pygame.display.flip()
        if event.type not in (pygame.KEYDOWN, pygame.KEYUP):
            return KeyEvent(QUIT) if event.type == pygame.QUIT else None
        key = pygame.key.name(event.key).strip("[]")  # the number pad's are in brackets
        is_shifted = event.mod & pygame.KMOD_SHIFT and len(key) == 1 and key.isalnum()
        return KeyEvent(
            NEXT_EPISODE if key == "enter" else SHIFT + key if is_shifted else key, event.type == pygame.KEYDOWN
        )

    def close(self) -> None:
        self._pygame.display.quit()
