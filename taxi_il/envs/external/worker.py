"""What runs in a worker process: a `HostBatch` that answers its trainer's requests."""

import ctypes
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import gymnasium
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import CloudpickleWrapper

from taxi_il.envs.external.host_batch import HostBatch
from taxi_il.utils.errors import InputError

_PR_SET_PDEATHSIG = 1


def serve(pipe: Connection) -> None:
    """An answer is the batch's arrays and state, or else an error's message."""
    # The trainer finishes its iteration on these, and needs its workers for that. They end when its pipe closes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _die_with_trainer()
    torch.set_num_threads(1)
    batch = None
    with suppress(EOFError, ConnectionError):
        while True:
            message = pipe.recv_bytes()
            answer: Any
            try:
                batch = _carry_out(batch, *pickle.loads(message))
                answer = batch.arrays, batch.state_dict()
            except InputError as error:
                answer = str(error)
            except Exception as error:
                traceback.print_exc()
                answer = f"an environment's worker process raised {error!r:.200}; its traceback is printed above"
            pipe.send(answer)
    if batch:
        batch.close()


def _carry_out(batch: Any, request: str, argument: Any) -> HostBatch:
    if request == "build":
        build, registry = argument
        _register(registry)
        return build()
    if request == "step":
        batch.step(torch.from_numpy(argument))
    elif request == "reset":
        batch.reset()
    else:
        batch.load_state_dict(argument)
    return batch


def _die_with_trainer() -> None:
    """However the trainer ends, and even if a step never returns."""
    if sys.platform == "linux":
        # The thread below cannot run while an environment hangs in compiled code that holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    trainer = multiprocessing.parent_process()
    assert trainer

    def wait_and_exit() -> None:
        trainer.join()
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def packed_registry() -> dict[str, bytes]:
    """This process's Gymnasium ids, since a new process lacks those that were registered at run time.

    Each is packed on its own, so that one that cannot be sent matters only if it is used.
    """
    packed = {}
    for env_id, spec in gymnasium.registry.items():
        try:
            packed[env_id] = _pack(spec)
        except Exception as error:
            packed[env_id] = _pack(_unusable(env_id, error))
    return packed


def _register(packed: dict[str, bytes]) -> None:
    warnings.filterwarnings("ignore", ".*Overriding environment")  # by a module that registers its ids when imported
    for env_id, spec in packed.items():
        try:
            gymnasium.registry[env_id] = pickle.loads(spec).fn
        except Exception as error:
            gymnasium.registry[env_id] = _unusable(env_id, error)


def _pack(spec: Any) -> bytes:
    return pickle.dumps(CloudpickleWrapper(spec))


def _unusable(env_id: str, error: Exception) -> EnvSpec:
    return EnvSpec(env_id, partial(_refuse, f"its registration cannot be sent to a worker ({error}); set workers to 0"))


def _refuse(message: str, **keywords: Any) -> NoReturn:
    raise InputError(message)
