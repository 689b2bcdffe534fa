"""Ctrl-C and SIGTERM, as a request to stop where a run can be saved."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, Self, TypeVar

log = logging.getLogger("taxi_il")

Result = TypeVar("Result")

GRACE_SECONDS = 10.0
"""How long an iteration may go on after a SIGTERM. Slurm and torchrun send SIGKILL after 30."""
_ECHO_SECONDS = 0.5
"""A SIGTERM so soon after the first is the same one: `timeout` signals a process and then its whole group."""


class _BrokenOff(BaseException):
    """Not an `Exception`, which an environment's own code might catch."""


class StopRequests:
    """While entered, the first signal is a request. A second, or a SIGTERM that waits too long, stops at once.

    That is a `KeyboardInterrupt` in the main thread, so that `with` blocks still close the workers.
    """

    def __init__(self) -> None:
        self._made_at: float | None = None
        self._may_break_off = self._is_overdue = False
        self._timer: threading.Timer | None = None
        self._previous: dict[signal.Signals, Any] = {}
        self._is_under_torchrun = "WORLD_SIZE" in os.environ

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.acknowledge()
        finally:
            for number, handler in self._previous.items():
                signal.signal(number, handler)

    @property
    def is_made(self) -> bool:
        return self._made_at is not None

    def acknowledge(self) -> None:
        """The run is stopping, and may take its time to save."""
        if self._timer:
            self._timer.cancel()
            self._timer.join()

    def unless_made(self, work: Callable[[], Result]) -> Result | None:
        """None if a request comes before `work` is done. It is then broken off, wherever it is."""
        try:
            try:
                self._may_break_off = True
                return None if self.is_made else work()
            finally:
                self._may_break_off = False
        except _BrokenOff:
            return None

    def _handle(self, number: int, frame: object) -> None:
        if self._made_at is None:
            self._made_at = time.monotonic()
        elif self._is_overdue or not self._is_echo(number, time.monotonic() - self._made_at):
            log.warning("Stopped at once. The run keeps its last checkpoint, if it has one, for --resume.")
            raise KeyboardInterrupt
        # Whoever pressed Ctrl-C can press it again, but torchrun passes on no second one.
        if not self._timer and (number == signal.SIGTERM or self._is_under_torchrun):
            self._timer = threading.Timer(GRACE_SECONDS, self._insist)
            self._timer.start()
        if self._may_break_off:
            self._may_break_off = False
            raise _BrokenOff

    def _is_echo(self, number: int, seconds_since_first: float) -> bool:
        """torchrun passes a signal on to processes that may have had it already."""
        return self._is_under_torchrun or (number == signal.SIGTERM and seconds_since_first < _ECHO_SECONDS)

    def _insist(self) -> None:
        """Only a real signal wakes the main thread from a blocking call, such as the wait for a worker."""
        self._is_overdue = True
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
