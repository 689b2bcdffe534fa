"""Measures the speed of the simulator, the expert and the learners."""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from agents.config import FinetuneConfig, ImitationConfig, PpoConfig
from agents.evaluation.calls import count_calls
from agents.experiment.plan import Plan
from agents.experiment.planning import plan_experiments
from agents.training import build_learner
from experts.registry import baseline_of, make_expert
from taxi_il.core.batch import BatchEnv
from taxi_il.core.domain import Domain
from taxi_il.core.parts import Workload
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.registry import load_domain
from taxi_il.domains.simulated import SimulatedDomain
from taxi_il.envs.workloads import random_play
from taxi_il.evaluation.config import BenchmarkConfig
from taxi_il.reports.speed import Counts, Speeds, SpeedTable
from taxi_il.training.cluster import Cluster
from taxi_il.training.config import TrainingConfig
from taxi_il.training.locations import pretrained_runs
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU, resolve_device

_REPEATS = 5
_ACTION_BANK = 64
"""Random actions are drawn beforehand, enough of them that a CPU cannot learn their pattern."""
_LARGEST_ROLLOUT = {"cpu": 2**16, "cuda": 2**21}
_LARGE_OBSERVATION = 2**14
"""In bytes. Beyond it, as with images, the largest rollout shrinks in proportion."""
_MOST_MINIBATCHES = 32
_MOST_BYTES = 2**30


class Stopwatch:
    def __init__(self, seconds: float, device: torch.device) -> None:
        self._seconds, self._device = seconds, device
        self.measured_seconds = 0.0

    def rate(self, work: Callable[[], object], steps: int, warm_up_calls: int = 1) -> float:
        """The median steps per second of several repeats, where one call of `work` takes `steps`."""
        self._time(work, warm_up_calls)
        once = self._time(work, 1)
        calls = math.ceil(self._seconds / _REPEATS / once)
        times = [self._time(work, calls) for _ in range(min(_REPEATS, math.ceil(self._seconds / once)))]
        self.measured_seconds += once + sum(times)
        return steps * calls / statistics.median(times)

    def _time(self, work: Callable[[], object], calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            work()
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        return time.perf_counter() - began


def benchmark(config: BenchmarkConfig) -> SpeedTable:
    """A step is one world's, with all its agents. It includes observations, even images, and any reset."""
    began, device = time.perf_counter(), resolve_device(config.device)
    domain, stopwatch = load_domain(config.task), Stopwatch(config.seconds, device)
    ours, peer = stopwatch.rate(*random_play(domain.environment(), domain.traits.step_limit)), domain.peer()
    theirs = None
    if peer:
        with suppress(InputError):
            theirs = stopwatch.rate(*peer.workload(1))

    def reference(num_envs: int) -> float | None:
        if not peer:
            return ours
        return stopwatch.rate(*peer.workload(num_envs)) if theirs and peer.is_batched else theirs

    most_worlds = math.inf if "num_envs" in config.model_fields_set else worlds_within(domain, _MOST_BYTES)
    rows = [
        Speeds(num_envs, *_rates(domain, num_envs, config, device, stopwatch), reference(num_envs))
        for num_envs in config.num_envs
        if num_envs <= most_worlds
    ]
    counts = _counts(config, device) if config.training and config.counts else None
    hardware = (
        torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    )
    setup_seconds = time.perf_counter() - began - stopwatch.measured_seconds
    return SpeedTable(domain.name, hardware, peer.name if peer else None, theirs, ours, rows, counts, setup_seconds)


def worlds_within(domain: SimulatedDomain, num_bytes: int) -> int:
    """How many worlds' observations, the latest and the final ones, fit in so much memory."""
    return num_bytes // (2 * domain.observed_batch(1, CPU, seed=0).latest.obs.nbytes)


def _rates(
    domain: SimulatedDomain, num_envs: int, config: BenchmarkConfig, device: torch.device, stopwatch: Stopwatch
) -> tuple[float, float | None, float | None, float | None]:
    """Of the simulator, the expert, DAgger and PPO."""
    batch = domain.observed_batch(num_envs, device, config.seed)
    simulator, labelling = stopwatch.rate(*random_steps(batch, domain, config.seed)), None
    expert = make_expert(domain, name, device) if (name := baseline_of(domain)) else None
    if expert and not expert.remembers_answers:
        labelling = stopwatch.rate(lambda: expert.best_actions(expert.view(batch.latest)), num_envs)
    largest_rollout = _LARGEST_ROLLOUT[device.type] // math.ceil(batch.latest.obs[0].nbytes / _LARGE_OBSERVATION)
    if not config.training or num_envs > largest_rollout:
        return simulator, labelling, None, None
    shared = config.model_dump(include={"task", "seed", "device", "preset_for", "compile", "cuda_graphs"})

    def learning(trainer: TrainingConfig) -> float:
        return training_rate(_scaled(trainer, num_envs, largest_rollout), device, stopwatch)

    dagger = learning(ImitationConfig(**shared, dagger=True)) if labelling else None
    return simulator, labelling, dagger, learning(PpoConfig(**shared))


def _counts(config: BenchmarkConfig, device: torch.device) -> Counts:
    """Of one iteration with the tuned settings, without graphs or compiling. A shipped policy is fine-tuned."""
    shared = config.model_dump(include={"task", "seed", "device", "preset_for"})
    is_shipped = config.task in pretrained_runs()
    trainer = FinetuneConfig(**shared, init=Path(config.task)) if is_shipped else PpoConfig(**shared)
    learner = build_learner(plan := planned(trainer), device, Cluster())
    rollout, iteration = count_calls(learner.collect), count_calls(lambda: learner.iterate(10**6 // 2, 10**6))
    steps = plan.config.num_envs * plan.config.horizon
    return Counts(plan.config.num_envs, steps, iteration.operators / steps, iteration.waits / steps, rollout.waits)


def random_steps(batch: BatchEnv, domain: Domain, seed: int) -> Workload:
    """Random legal actions, drawn beforehand."""
    batch.reset()
    policy, bank = RandomPolicy(domain.codec, seed), []
    start = {name: tensor.clone() for name, tensor in batch.state_dict().items()}
    for _ in range(max(2, min(_ACTION_BANK, 2**22 // batch.num_envs))):
        bank.append(policy.act(batch.latest.obs))
        batch.step(bank[-1])

    def play_the_bank() -> None:
        if domain.codec.refuses_illegal_actions:  # they are legal only in the states that they were drawn for
            batch.load_state_dict(start)
        for actions in bank:
            batch.step(actions)

    return Workload(play_the_bank, batch.num_envs * len(bank))


def training_rate(config: TrainingConfig, device: torch.device, stopwatch: Stopwatch) -> float:
    """Whole iterations, rollout and update, without evaluation or checkpoints."""
    experiment = planned(config)
    learner = build_learner(experiment, device, Cluster())
    steps = experiment.config.num_envs * experiment.config.horizon
    # A CUDA graph is captured at the third call.
    return stopwatch.rate(lambda: learner.iterate(1, 10**6), steps, warm_up_calls=3 if device.type == "cuda" else 1)


def planned(config: TrainingConfig) -> Plan:
    with TemporaryDirectory() as unused:
        return plan_experiments(config.changed(out=Path(unused)))[0]


def _scaled(config: TrainingConfig, num_envs: int, largest_rollout: int) -> TrainingConfig:
    """The task's tuned settings for another number of worlds: larger rollouts get shorter, and larger minibatches."""
    tuned = planned(config).config
    horizon = min(tuned.horizon, largest_rollout // num_envs)
    growth = num_envs * horizon / (tuned.num_envs * tuned.horizon)
    config = config.changed(num_envs=num_envs, horizon=horizon)
    if isinstance(config, PpoConfig):
        rollout = num_envs * horizon
        return config.changed(batch_size=min(max(tuned.batch_size, rollout // _MOST_MINIBATCHES), rollout))
    # As many gradient samples for each label as the tuned settings take.
    batch_size = math.ceil(tuned.batch_size * max(growth, 1))
    updates = math.ceil(tuned.updates_per_iteration * min(growth, 1))
    capacity = max(tuned.buffer_capacity, num_envs * horizon, batch_size)
    return config.changed(batch_size=batch_size, updates_per_iteration=updates, buffer_capacity=capacity)
