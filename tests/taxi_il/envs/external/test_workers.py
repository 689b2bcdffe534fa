import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import gymnasium
import psutil
import pytest
import torch
from gymnasium.envs.registration import EnvSpec

from taxi_il import InputError
from taxi_il.domains.external.domain import ExternalDomain
from taxi_il.envs.external.worker_batch import _ended
from taxi_il.utils.hardware import CPU

TRAINER = """
import torch
from tests.taxi_il.envs.external.test_workers import CPU, ExternalDomain, faulty, hang
batch = ExternalDomain("toy", faulty(hang), workers=1).training_batch(1, CPU, seed=0)
batch.reset()
batch.step(torch.ones(1, 1, dtype=int))
"""


def faulty(fault):
    """Action 0 pays 7, action 1 calls `fault`, action 2 pays NaN, and action 3 raises."""

    class Faulty(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(4)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return 0, fault() if action == 1 else {0: 7, 2: float("nan")}[action], False, False, {}

    return Faulty


def hang():
    """In compiled code that keeps the interpreter's lock."""
    print(os.getpid(), flush=True)
    ctypes.PyDLL(None).sleep(100)


def step(batch, action):
    return batch.step(torch.full((1, 1), action))


def test_a_run_time_id_reaches_a_worker_whose_errors_and_exit_code_come_back(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Late-v0", EnvSpec("Late-v0", faulty(lambda: os._exit(3))))
    monkeypatch.setitem(gymnasium.registry, "Locked-v0", EnvSpec("Locked-v0", "a:b", kwargs={"a": threading.Lock()}))
    with closing(ExternalDomain.from_id("Late-v0").configured(workers=1).training_batch(1, CPU, seed=0)) as batch:
        batch.reset()
        assert step(batch, 0).reward.item() == 7
        for action, message in ((2, "^a reward is nan"), (3, r"raised KeyError\(3\)"), (1, "exit code 3")):
            with pytest.raises(InputError, match=message):
                step(batch, action)


def test_waiting_for_a_hung_worker_can_be_interrupted_and_closing_kills_it():
    trainer = os.getpid()

    def interrupt_and_hang():
        os.kill(trainer, signal.SIGUSR1)
        threading.Event().wait(100)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with closing(ExternalDomain("toy", faulty(interrupt_and_hang), workers=1).training_batch(1, CPU, 0)) as batch:
        batch.reset()
        with pytest.raises(KeyboardInterrupt):
            step(batch, 1)
    signal.signal(signal.SIGUSR1, previous)
    with pytest.raises(InputError, match=r"killed by signal 9 \(SIGKILL\)"):
        raise _ended(batch._processes[0])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can end a worker that holds the interpreter's lock")
def test_a_hung_worker_does_not_outlive_a_killed_trainer():
    root = Path(__file__).parents[4]
    with subprocess.Popen([sys.executable, "-c", TRAINER], cwd=root, stdout=subprocess.PIPE) as trainer:
        worker = psutil.Process(int(trainer.stdout.readline()))
        trainer.kill()
        trainer.communicate(timeout=50)  # the worker shares this pipe, which closes when it ends
    with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
        worker.wait(0.5)
    with suppress(psutil.NoSuchProcess):
        assert worker.status() == psutil.STATUS_ZOMBIE
