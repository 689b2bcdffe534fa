"""A stand-in for the play command's window, with a clock of its own, so that a test never waits."""

from contextlib import contextmanager
from unittest.mock import patch

from taxi_il.play.keys import QUIT
from taxi_il.play.window import KeyEvent


class ScriptedWindow:
    """A script holds keys to tap, `KEY:down`, `KEY:up`, pauses such as `0.5s`, and `ctrl-c`. Then it quits."""

    def __init__(self, script):
        self.now, self.screens, self._events, at = 0.0, [], [], 0.0
        for word in [*script.split(), "0.001s", QUIT]:
            key, _, motion = word.partition(":")
            if word[0].isdigit() and word.endswith("s"):
                at += float(word[:-1])
            else:
                self._events += [(at, KeyEvent(key, own == "down")) for own in ([motion] if motion else ["down", "up"])]

    def show(self, screen):
        self.screens.append(screen)

    def next_key(self, seconds):
        due = self._events[0][0]
        self.now = max(self.now, min(due, self.now + max(seconds, 0.001)))
        if due > self.now:
            return None
        event = self._events.pop(0)[1]
        if event.key == "ctrl-c":
            raise KeyboardInterrupt
        return event

    def close(self):
        pass


@contextmanager
def scripted(script):
    """The window is handed each `Screen` itself, in the place of its picture."""
    window = ScriptedWindow(script)
    with (
        patch("taxi_il.play.window.Window", lambda: window),
        patch("taxi_il.play.keyboard.monotonic", lambda: window.now),
        patch("taxi_il.play.screen.Screen.picture", lambda screen: screen),
    ):
        yield window
