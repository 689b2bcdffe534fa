"""Runs steps within a fixed time, each in a process of its own, and writes down what they find as they find it."""

import json
import math
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

FIGURES, LOG = "figures.jsonl", "log.txt"

Record = Callable[[Mapping[str, Any]], None]
"""Writes one row of figures."""
Step = Callable[[Record], None]
"""It fails by raising."""


class Stage(NamedTuple):
    steps: Mapping[str, Step]
    weight: float
    """Its share of the time that is left, against the later stages. So time that one saves goes to the rest."""
    at_once: int = 1


def run_stages(stages: Sequence[Stage], seconds: float, out: Path) -> list[str]:
    """Returns the names of the steps that failed or overran.

    Steps are forked, which spares each the seconds of importing torch. The caller must therefore not have used CUDA.
    """
    end = time.monotonic() + seconds
    out.mkdir(parents=True, exist_ok=True)
    for name in (FIGURES, LOG):
        (out / name).write_text("")
    unmet = []
    for index, stage in enumerate(stages):
        share = stage.weight / sum(later.weight for later in stages[index:])
        unmet += _run_stage(stage, share * (end - time.monotonic()), out)
    return unmet


def _run_stage(stage: Stage, seconds: float, out: Path) -> list[str]:
    end, waiting, unmet = time.monotonic() + seconds, deque(stage.steps.items()), []
    running: list[_Attempt] = []
    try:
        while waiting or running:
            while waiting and len(running) < stage.at_once:
                rounds = math.ceil(len(waiting) / stage.at_once)
                running.append(_Attempt(*waiting.popleft(), (end - time.monotonic()) / rounds, out))
            # A step's own children inherit its sentinel and may hold it open, so the wait is kept short.
            wait([attempt.process.sentinel for attempt in running], timeout=0.1)
            for attempt in [attempt for attempt in running if attempt.is_over()]:
                running.remove(attempt)
                if attempt.finish() != "passed":
                    unmet.append(attempt.name)
    finally:
        for attempt in running:
            attempt.finish(if_unfinished="interrupted")
    return unmet


class _Attempt:
    """A step under way. A process can be stopped in the middle of a kernel, and takes a broken CUDA context with it."""

    def __init__(self, name: str, step: Step, seconds: float, out: Path) -> None:
        self.name, self._seconds, self._out, self._began = name, seconds, out, time.monotonic()
        self.process = multiprocessing.get_context("fork").Process(target=self._work, args=(step,))
        self.process.start()

    def is_over(self) -> bool:
        return not self.process.is_alive() or time.monotonic() - self._began > self._seconds

    def finish(self, if_unfinished: str = "overran") -> str:
        """Stop the step and all that it started, and record how it went."""
        code, seconds = self.process.exitcode, round(time.monotonic() - self._began, 1)
        self.process.kill()  # it may not have made its group yet
        assert self.process.pid is not None
        with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group of the dead
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join(timeout=2)
        status = if_unfinished if code is None else "failed" if code else "passed"
        self._record({"status": status, "seconds": seconds, "allowed": round(self._seconds, 1), "exit_code": code})
        print(f"{self.name}: {status} after {seconds} s", flush=True)
        return status

    def _work(self, step: Step) -> None:
        os.setpgid(0, 0)
        with (self._out / LOG).open("a", buffering=1) as log:
            for descriptor in (1, 2):
                os.dup2(log.fileno(), descriptor)
        sys.stdout = sys.stderr = os.fdopen(1, "w", buffering=1, closefd=False)
        print(f"== {self.name}")
        try:
            step(self._record)
        except Exception as error:
            print(f"== {self.name} failed\n{traceback.format_exc()}")
            self._record({"error": f"{type(error).__name__}: {error}"})
            sys.exit(1)

    def _record(self, figures: Mapping[str, Any]) -> None:
        # One appended line at a time, so that steps side by side do not mix their rows.
        with (self._out / FIGURES).open("a") as file:
            file.write(json.dumps({"step": self.name, **figures}) + "\n")
