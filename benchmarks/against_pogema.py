"""Races the path-finding simulator against the real POGEMA, or scores a policy inside it."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from agents import load_agent
from experts.registry import experts_of, make_expert
from taxi_il.core.policy import Policy
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.maps import with_files_read
from taxi_il.domains.mapf.rules import COL, ROW, WAIT
from taxi_il.evaluation.intervals import Estimate, mean_of, share_of
from taxi_il.training.config import Count
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU
from taxi_il.utils.validation import Checked

Ask = Callable[..., Any]
PEER = Path(__file__).parent / "peers" / "pogema_worlds.py"
ROBOTS_IN_A_RACE, WORLDS_OF_THE_PEER = 8192, 16


class PogemaConfig(Checked):
    """Without --policy, compare agent-steps a second. With it, play that policy inside POGEMA. Both use one thread."""

    python: Path
    """A Python that has pogema 1.4.0."""
    maps: Path
    """A YAML set of maps, or one map."""
    policy: str | None = None
    """An expert's name, a run's folder or a shipped name."""
    num_agents: Count = 64
    """In each world."""
    on_target: Literal["restart", "nothing"] = "restart"
    """Lifelong, or one-shot."""
    step_limit: Count | None = None
    """By default 256, or 128 for one-shot episodes, as in POGEMA's benchmark."""
    guidance: bool = True
    """Whether the policy's distances follow lanes worked out from the map."""
    episodes: Count = 128
    """They take the maps in turn, and an episode's number is its seed in POGEMA."""
    seconds: Count = 5
    """For which each side of the race is timed."""


@contextmanager
def peer(python: Path) -> Iterator[Ask]:
    """Gives a function that calls a method of the peer's `Worlds`."""
    try:
        process: Any = subprocess.Popen([python, PEER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    except OSError as error:
        raise InputError(f"cannot run {python}: {error.strerror}") from None

    def ask(method: str, **arguments: Any) -> Any:
        with suppress(BrokenPipeError):
            print(json.dumps([method, arguments]), file=process.stdin, flush=True)
        if not (answer := process.stdout.readline()):
            with suppress(BrokenPipeError):  # which would otherwise come later, and hide this error
                process.stdin.close()
            raise InputError(f"POGEMA stopped with the error above; it needs pogema==1.4.0 in {python}'s environment")
        return json.loads(answer)

    with suppress(BrokenPipeError), process:
        yield ask


def begin(ask: Ask, task: Mapf, episodes: range) -> dict[str, Any]:
    own = task.settings
    maps = [own.maps[episode % len(own.maps)] for episode in episodes]
    rules = {"num_agents": own.num_agents, "on_target": own.on_target, "max_episode_steps": own.step_limit}
    return ask("reset", maps=maps, seeds=list(episodes), **rules)


def calls_per_second(call: Callable[[], object], seconds: float) -> float:
    call()
    began, calls = time.perf_counter(), 0
    while (spent := time.perf_counter() - began) < seconds:
        call()
        calls += 1
    return calls / spent


def race(ask: Ask, task: Mapf, seconds: float) -> None:
    """Our times include the resets, and POGEMA's do not."""
    begin(ask, task, range(WORLDS_OF_THE_PEER))
    theirs, robots = ask("rate", seconds=seconds), task.num_players
    print(f"Agent-steps a second with observations, for {robots:,} robots that move at random\nPOGEMA: {theirs:,.0f}")
    worlds = max(ROBOTS_IN_A_RACE // robots, 1)
    batch, alone, env = task.observed_batch(worlds, CPU, 0), task.observed_batch(1, CPU, 0), task.environment()
    plan = torch.from_numpy(np.random.default_rng(0).integers(task.num_actions, size=(61, worlds, robots)))
    tensors = cycle(plan)
    dicts = cycle([dict(zip(env.possible_agents, own, strict=True)) for own in plan[:, 0].tolist()])
    batch.reset()
    alone.reset()
    ours = {
        f"a batch of {worlds:,} worlds": (worlds, lambda: batch.step(next(tensors))),
        "one world": (1, lambda: alone.step(next(tensors)[:1])),
        "one parallel_env": (1, lambda: env.step(next(dicts)) if env.agents else env.reset()),
    }
    for name, (count, step) in ours.items():
        rate = count * robots * calls_per_second(step, seconds)
        print(f"taxi-il, {name}: {rate:,.0f}, {rate / theirs:,.0f} times as many", flush=True)


def play(ask: Ask, task: Mapf, policy: Policy, episodes: range) -> tuple[list[dict[str, float]], int, int]:
    """POGEMA's metrics for each episode, how many moves the policy asked for, and how many POGEMA refused.

    Our simulator follows along to make the policy's observations. It is given POGEMA's goals as they appear, and
    must agree on where every robot is.
    """
    batch: Any = task.evaluation_batch(episodes, CPU, seed=0)
    worlds, state = batch.worlds.numpy(), begin(ask, task, episodes)
    robots = worlds["robots"][:, : task.num_players]

    def cells(key: str) -> np.ndarray:
        return task.floors.cell_at(*np.moveaxis(state[key], -1, 0))

    worlds["is_arranged"], robots["cell"], robots["goal"] = True, cells("agents"), cells("goals")
    obs, moves, refused = batch.reset(), 0, 0
    policy.reset()
    policy.reseed(0, episodes.start)
    while (is_running := np.array([own is None for own in state["metrics"]])).any():
        actions, before = policy.act(obs), cells("agents")
        state = ask("step", actions=actions.tolist())
        if batch.step(actions).obs[..., [ROW, COL]].tolist() != state["agents"]:
            raise RuntimeError(f"the two simulators disagree after step {worlds['steps'].max()}")
        is_move = (actions.numpy() != WAIT) & is_running[:, None]
        moves, refused = moves + is_move.sum(), refused + (is_move & (before == cells("agents"))).sum()
        robots["goal"] = cells("goals")
        batch.show_agents()
    return state["metrics"], moves, refused


def with_interval(estimate: Estimate, form: str) -> str:
    value, low, high = estimate
    return f"{value:{form}}" if low is None else f"{value:{form}} (95% interval {low:{form}} to {high:{form}})"


def score(ask: Ask, task: Mapf, name: str, count: int) -> None:
    policy = make_expert(task, name, CPU) if name in experts_of(task) else load_agent(name, env=task)
    size = task.evaluation_batch_size
    parts = [play(ask, task, policy, range(count)[first : first + size]) for first in range(0, count, size)]
    metrics, moves, refused = zip(*parts, strict=True)
    columns = {key: np.array([own[key] for part in metrics for own in part]) for key in metrics[0][0]}
    print(f"{name} inside POGEMA: {count:,} episodes of {task.num_players:,} robots, up to {task.step_limit:,} steps")
    if task.settings.is_lifelong:
        print(f"goals a step: {with_interval(mean_of(columns['avg_throughput']), '.3f')}")
    else:
        print(f"solved: {with_interval(share_of(columns['CSR'] == 1), '.1%')}")
        print(f"sum of costs: {with_interval(mean_of(columns['SoC']), ',.0f')}")
    print(f"refused moves: {sum(refused):,} of {sum(moves):,}")


def main(config: PogemaConfig) -> None:
    torch.set_num_threads(1)
    keys = config.model_dump(include={"num_agents", "on_target", "guidance"})
    keys["step_limit"] = config.step_limit or (256 if config.on_target == "restart" else 128)
    task = Mapf(config.maps.stem, **with_files_read(keys | {"map": config.maps}))
    with peer(config.python) as ask:
        if config.policy:
            score(ask, task, config.policy, config.episodes)
        else:
            race(ask, task, config.seconds)


if __name__ == "__main__":
    run_command(PogemaConfig, main)
