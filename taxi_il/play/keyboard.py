"""From key events to a person's actions, in real time or step by step."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic

from taxi_il.play.keys import ARROWS, QUIT, SHIFT, SWITCH_PACE, WAIT, keys_for
from taxi_il.play.window import Window

_POLL_SECONDS, _HOLD_SECONDS = 0.02, 0.2
_PRESSES_AHEAD = 2
"""In real time. With more, the player would go on moving long after the fingers had stopped."""


class Quit(Exception):
    """The person has closed the window."""


class Keyboard:
    """It calls `tick` many times a second while it waits."""

    def __init__(
        self, window: Window, names: Sequence[str], real_time: bool, steps_per_second: float, tick: Callable[[], None]
    ) -> None:
        self.keys, self.real_time, self.steps_per_second = keys_for(names), real_time, steps_per_second
        self._window, self._tick, self._due = window, tick, 0.0
        self.begin()

    def begin(self) -> None:
        """An episode's clock starts with its first key."""
        self._pressed: deque[int] = deque()
        self._held: dict[str, float] = {}
        """The keys that repeat, in the order in which they went down, and when each did."""
        self.last_action: int | None = None
        self.refused: int | None = None
        """The action last asked for, if it was not legal."""

    def action(self, legal: Sequence[bool]) -> int:
        while True:
            is_running = self.real_time and self.last_action is not None
            if is_running or not self._pressed:
                self._listen(self._due if is_running else monotonic() + _POLL_SECONDS, stops_at_a_key=not is_running)
            if is_running and not self.real_time:
                continue
            if (asked := self._asked()) is not None:
                self.refused = None if legal[asked] else asked
            unasked = self.keys.get(WAIT, self.last_action) if is_running else None
            action = next((own for own in (asked, unasked) if own is not None and legal[own]), None)
            if action is not None or is_running:
                period = 1 / self.steps_per_second
                # Counting from when this step was due keeps the pace, unless the machine has fallen behind.
                self._due = max(self._due + period, monotonic()) if is_running else monotonic() + period
            if action is not None:
                self.last_action = action
                return action

    def pause(self, seconds: float, until_key: str = "") -> None:
        """Keys pressed meanwhile take no action, since they were not meant for what comes next."""
        end = monotonic() + seconds
        while monotonic() < end and self._listen(end, stops_at_a_key=True) != until_key:
            pass
        self._pressed.clear()
        self._due = monotonic() + 1 / self.steps_per_second

    def _asked(self) -> int | None:
        if self._pressed:
            return self._pressed.popleft()
        key, since = next(reversed(self._held.items()), ("", math.inf))
        return self.keys[key] if monotonic() >= max(since + _HOLD_SECONDS, self._due) else None

    def _listen(self, end: float, stops_at_a_key: bool) -> str | None:
        """Until `end`, and beyond it while events are waiting. Returns the key that it stopped at."""
        while True:
            self._tick()
            event = self._window.next_key(min(end - monotonic(), _POLL_SECONDS))
            if event is None and monotonic() >= end:
                return None
            if event and not event.is_down:
                self._held.pop(event.key.removeprefix(SHIFT), None)
            elif event:
                self._press(event.key)
                if stops_at_a_key or event.key == SWITCH_PACE:
                    return event.key

    def _press(self, key: str) -> None:
        if key == QUIT:
            raise Quit
        if key == SWITCH_PACE:
            self.real_time, self._due = not self.real_time, monotonic() + 1 / self.steps_per_second
        if key in self.keys and not (self.real_time and len(self._pressed) >= _PRESSES_AHEAD):
            self._pressed.append(self.keys[key])
        if key in self.keys and key in (*ARROWS, WAIT):
            self._held[key] = monotonic()
