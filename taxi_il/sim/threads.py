"""Shares a kernel's loop among CPU threads.

A step of 16,384 worlds takes a third of a millisecond, and the locks of `concurrent.futures` would add a sixth to it.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from queue import SimpleQueue
from threading import Thread
from typing import Any

import torch

WORLDS_PER_THREAD = 4096
"""Below this, waking another thread costs more than it saves."""


def run_in_threads(
    loop: Callable[..., None], count: int, arrays: tuple[Any, ...], worlds_per_thread: int = WORLDS_PER_THREAD
) -> None:
    """`loop(first, stop, arrays)` must release the GIL. This thread takes the first share itself."""
    threads = max(min(torch.get_num_threads(), count // worlds_per_thread), 1)
    edges = [count * share // threads for share in range(threads + 1)]
    errors: SimpleQueue[Exception | None] = SimpleQueue()
    for share in range(1, threads):
        _helper(os.getpid(), share).put((partial(loop, edges[share], edges[share + 1], arrays), errors))
    loop(0, edges[1], arrays)
    for _ in range(1, threads):
        if error := errors.get():
            raise error


@cache
def _helper(process: int, share: int) -> SimpleQueue:
    """The job queue of a thread. A forked process inherits no threads, so starts its own."""
    jobs: SimpleQueue = SimpleQueue()

    def serve() -> None:
        while True:
            _attempt(*jobs.get())

    Thread(target=serve, daemon=True).start()
    return jobs


def _attempt(job: Callable[[], None], errors: SimpleQueue) -> None:
    try:
        job()
        errors.put(None)
    except Exception as error:
        errors.put(error)
