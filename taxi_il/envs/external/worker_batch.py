"""A `BatchEnv` whose environments are shared out among worker processes."""

import atexit
import multiprocessing
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper
from torch import Tensor

from taxi_il.core.batch import BatchEnv, Step
from taxi_il.core.codec import Codec
from taxi_il.envs.external.host_batch import HostBatch, env_seeds
from taxi_il.envs.external.worker import packed_registry, serve
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

MAX_HOST_ENVS = 4096
_POLL_SECONDS = 0.2
_SECONDS_TO_CLOSE, _SECONDS_TO_FINISH_STEP = 5, 1


def training_envs(factory_for: Callable[[int], Any], worlds: range, seed: int, codec: Codec, workers: int) -> BatchEnv:
    """An environment for each of `worlds`, in this process or shared among `workers` others."""
    if len(worlds) > MAX_HOST_ENVS:
        raise InputError(f"num_envs is {len(worlds):,}; the limit outside the simulator is {MAX_HOST_ENVS:,}")
    factories, seeds = [factory_for(world) for world in worlds], env_seeds(seed, worlds)
    return WorkerBatch(factories, seeds, codec, workers) if workers else HostBatch(factories, seeds, codec)


class WorkerBatch:
    """Gives the same steps as a `HostBatch` of the same environments."""

    def __init__(
        self, factories: Sequence[Callable[[], Any]], seeds: Sequence[int], codec: Codec, workers: int
    ) -> None:
        self.num_envs = len(factories)
        self.latest = codec.empty_step(self.num_envs, CPU)
        shares = np.array_split(np.arange(self.num_envs), min(workers, self.num_envs))
        self._shares = [slice(share[0], share[-1] + 1) for share in shares]
        self._pipes: list[Any] = []
        self._processes: list[BaseProcess] = []
        self._state: dict[str, Any] = {}
        self._is_waiting = False
        # Python would otherwise wait for ever at exit, for workers that ignore its SIGTERM.
        atexit.register(self.close)
        # Not forked: a child would inherit torch's thread pool without its threads.
        context = multiprocessing.get_context("spawn")
        try:
            for _ in self._shares:
                ours, theirs = context.Pipe()
                process = context.Process(target=serve, args=(theirs,), daemon=True)
                process.start()
                theirs.close()
                self._pipes.append(ours)
                self._processes.append(process)
            registry = packed_registry()
            builds: list[Any] = [partial(HostBatch, factories[share], seeds[share], codec) for share in self._shares]
            self._ask("build", [(CloudpickleWrapper(build), registry) for build in builds])
        except BaseException:
            self.close()
            raise

    def reset(self) -> Tensor:
        return self._ask("reset", [None] * len(self._pipes)).obs

    def step(self, actions: Tensor) -> Step:
        chosen = actions.cpu().numpy()
        return self._ask("step", [chosen[share] for share in self._shares])

    def state_dict(self) -> dict[str, Any]:
        return self._state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._ask("load", [state] * len(self._pipes))

    def close(self) -> None:
        atexit.unregister(self.close)
        for pipe in self._pipes:
            pipe.close()
        deadline = time.monotonic() + (_SECONDS_TO_FINISH_STEP if self._is_waiting else _SECONDS_TO_CLOSE)
        try:
            for process in self._processes:
                process.join(max(deadline - time.monotonic(), 0))
        finally:
            for process in self._processes:
                process.kill()
        for process in self._processes:
            process.join(_SECONDS_TO_CLOSE)

    def _ask(self, request: str, arguments: list[Any]) -> Step:
        self._is_waiting = True
        for pipe, argument in zip(self._pipes, arguments, strict=True):
            with suppress(ConnectionError):  # waiting for its answer finds out why
                pipe.send((request, argument))
        for pipe, process, share in zip(self._pipes, self._processes, self._shares, strict=True):
            arrays, self._state = self._answer(pipe, process)
            for tensor, array in zip(self.latest, arrays, strict=True):
                tensor.numpy()[share] = array
        self._is_waiting = False
        return self.latest

    def _answer(self, pipe: Any, process: BaseProcess) -> Any:
        # In short waits: a signal may not wake a long one, and a dead worker's own child may hold its pipe open.
        while not pipe.poll(_POLL_SECONDS):
            if not process.is_alive() and not pipe.poll():
                raise _ended(process)
        try:
            answer = pipe.recv()
        except (EOFError, OSError):
            raise _ended(process) from None
        if isinstance(answer, str):
            raise InputError(answer)
        return answer


def _ended(process: BaseProcess) -> InputError:
    process.join(_SECONDS_TO_CLOSE)
    code = process.exitcode
    if code is None:
        how = "stopped answering"
    elif code >= 0:
        how = f"ended with exit code {code}"
    else:
        name = next((known.name for known in signal.Signals if known == -code), signal.strsignal(-code))
        how = f"was killed by signal {-code} ({name})"
    return InputError(f"an environment's worker process {how}; to debug the environment, set workers to 0")
