"""Measures what ten times the worlds, ten times the replay buffer, or eight times the taxis costs."""

from collections.abc import Callable

import psutil
import torch

from agents.evaluation.speed import Stopwatch
from buffers import ReplayBuffer
from experts import BfsAgent
from taxi_il import compiled, make_batch, random_map
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.taxi.sim.simulator import DYNAMICS
from taxi_il.domains.taxi.world.tasks import NAMED_TASKS
from taxi_il.sim.records import Array, Rules, World
from taxi_il.sim.simulator import BatchSimulator, Simulated
from taxi_il.utils.hardware import CPU

Work = Callable[[], object]
_FLEETS = 512


def stepping(num_envs: int) -> Work:
    batch, actions = make_batch("pickup3", num_envs), torch.randint(5, (num_envs, 1))
    batch.reset()
    return lambda: batch.step(actions)


def refilling(capacity: int) -> Work:
    """Replaces the whole buffer, and draws as many samples, in rows as large as pickup3's."""
    features, labels = torch.zeros(512, 3, 8, dtype=torch.int32), torch.zeros(512, 5, dtype=torch.bool)
    buffer = ReplayBuffer(capacity, len(features))

    def refill() -> None:
        for _ in range(capacity // len(features)):
            buffer.extend(features, labels)
            buffer.sample()

    return refill


@compiled
def _observe_nothing(rules: Rules, world: World, rows: Array) -> None:
    pass


def nanoseconds_per_taxi(num_taxis: int, observes: bool) -> float:
    """Replays the expert's driving, since random taxis would soon be wrecks that cost nothing."""
    sizes = {"num_taxis": num_taxis, "num_passengers": 2 * num_taxis, "domain_map": random_map(40, 40, seed=0)}
    domain = TaxiDomain.from_definition("city", NAMED_TASKS["fleet4"] | sizes)
    batch, expert, plan = domain.simulator(_FLEETS, CPU), BfsAgent(domain), []
    batch.reset()
    start = batch.worlds.bytes.clone()
    for _ in range(100):
        plan.append(expert.act(batch.latest.obs))
        batch.step(plan[-1])
    dynamics = DYNAMICS if observes else DYNAMICS._replace(observe=_observe_nothing)
    timed = BatchSimulator(Simulated(dynamics, batch.task.rules, batch.worlds.dtype, domain.codec, None), _FLEETS)
    timed.reset()

    def replay() -> None:
        timed.worlds.bytes.copy_(start)
        for actions in plan:
            timed.step(actions)

    return 1e9 / Stopwatch(2, CPU).rate(replay, steps=_FLEETS * len(plan) * num_taxis)


def main() -> None:
    for taxis in (4, 32):
        rules, whole = (nanoseconds_per_taxi(taxis, observes) for observes in (False, True))
        print(f"{taxis} taxis, for each: the rules {rules:,.0f} ns, with observations {whole:,.0f} ns", flush=True)
    kept = []  # memory that was freed and used again would not show as growth
    for name, prepare, size in (("worlds", stepping, 163_840), ("buffer rows", refilling, 512_000)):
        prepare(size // 10)()  # loads the kernels
        for count in (size, 10 * size):
            before = psutil.Process().memory_info().rss
            kept.append(prepare(count))
            rate = Stopwatch(2, CPU).rate(kept[-1], steps=1)
            grown = psutil.Process().memory_info().rss - before
            print(f"{count:,} {name}: {1000 / rate:,.1f} ms, {grown / 1e6:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
