"""Signs of life from a long evaluation. A quick one shows none."""

import logging
import time

from tqdm import tqdm

log = logging.getLogger("taxi_il")

SECONDS_BEFORE_BAR, SECONDS_BETWEEN_LINES = 2.0, 10.0


class EvaluationProgress:
    """A bar on a terminal, and elsewhere a line in the log, at longer and longer intervals."""

    def __init__(self, title: str, num_episodes: int) -> None:
        self._title, self._total = title, num_episodes
        self._begun = self._finished = 0
        # With `disable=None` the bar is silent unless it has a terminal.
        self._bar = tqdm(
            desc=title,
            total=num_episodes,
            unit=" episodes",
            delay=SECONDS_BEFORE_BAR,
            miniters=0,
            leave=False,
            disable=None,
        )
        self._began, self._next_line = time.monotonic(), SECONDS_BETWEEN_LINES

    def begin_batch(self, num_episodes: int) -> None:
        self._begun += num_episodes

    def update(self, running: int = 0, step: int = 0, step_limit: int = 0) -> None:
        """`running` episodes of the current batch go on after `step`."""
        finished, seconds = self._begun - running, time.monotonic() - self._began
        if not self._bar.disable:
            self._bar.set_postfix_str(f"step {step:,} of at most {step_limit:,}" if running else "", refresh=False)
            self._bar.update(finished - self._finished)
        elif seconds >= self._next_line:
            others = f", and {running:,} are at step {step:,} of at most {step_limit:,}" if running else ""
            log.info(f"{self._title}, {seconds:.0f} s: {finished:,} of {self._total:,} episodes are done{others}.")
            self._next_line = seconds + min(seconds, 6 * SECONDS_BETWEEN_LINES)
        self._finished = finished

    def close(self) -> None:
        self._bar.close()
