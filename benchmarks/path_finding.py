"""Scores the path-finding experts and networks on published maps, and prints the tables of docs/mapf.md."""

import resource
import time
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import torch

from agents import load_agent
from agents.agent import Agent
from experts.registry import make_expert
from taxi_il.core.policy import Policy
from taxi_il.core.scoring import SUCCESS
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.maps import with_files_read
from taxi_il.domains.mapf.rules import AGE
from taxi_il.evaluation.episodes import Episodes, evaluate
from taxi_il.evaluation.intervals import mean_of
from taxi_il.training.config import Count
from taxi_il.training.locations import BEST, checkpoint_dir
from taxi_il.utils.command import run_command
from taxi_il.utils.hardware import CPU
from taxi_il.utils.validation import Checked

SEED = 2024
SETS = {
    "random64": ("random", (16, 32, 64)),
    "mazes64": ("mazes", (32, 64)),
    "warehouse192": ("warehouse", (64, 128, 192)),
}
"""For each task, POGEMA's set of maps and the fleets of its published tables."""
RUNS = {"DAgger": "dagger", "DAgger + PPO": "ppo_finetune", "PPO from scratch": "ppo"}
Part = Literal["lifelong", "one_shot", "long", "time", "city"]


class PathFindingConfig(Checked):
    """Play networks that were trained on generated maps, and the experts, on POGEMA's maps and on Paris."""

    maps: Path
    """A folder with pogema-random.yaml, pogema-mazes.yaml, pogema-warehouse.yaml and Paris_1_256.map."""
    runs: Path = checkpoint_dir
    """Where the trainers left their runs. A task without any plays its shipped policy."""
    parts: tuple[Part, ...] = get_args(Part)
    """Which tables to print."""
    episodes: Count = 128
    """On a set of maps, which they take in turn. The one warehouse gets a quarter as many."""


def on_map(path: Path, robots: int, **keys: Any) -> Mapf:
    return Mapf(path.stem, **with_files_read({"map": path, "num_agents": robots} | keys))


def line_up(task: str, path: Path, robots: int, runs: Path, **keys: Any) -> dict[str, tuple[Policy, Mapf]]:
    domain, unguided = on_map(path, robots, **keys), on_map(path, robots, guidance=False, **keys)
    trained = {label: runs / task / run for label, run in RUNS.items() if (runs / task / run / BEST).exists()}
    agents = {label: load_agent(run, env=domain) for label, run in (trained or {"shipped": Path(task)}).items()}
    untrained = Agent(domain, next(iter(agents.values())).architecture, CPU)
    experts = {f"`{name}`": make_expert(domain, name, CPU) for name in ("pibt", "planner")}
    guided = {label: (policy, domain) for label, policy in (experts | {"untrained": untrained} | agents).items()}
    return {"`pibt` without guidance": (make_expert(unguided, "pibt", CPU), unguided)} | guided


def play_one(policy: Policy, domain: Mapf, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step of one world: the goals reached, the longest that a robot has been on its way, and the seconds."""
    batch = domain.evaluation_batch(range(1), CPU, SEED)
    obs, rows = batch.reset(), []
    for _ in range(steps):
        began = time.perf_counter()
        step = batch.step(policy.act(obs))
        obs = step.obs
        rows.append((float(step.reward.sum()), int(obs[..., AGE].max()), time.perf_counter() - began))
    goals, ages, seconds = np.transpose(rows)
    return goals, ages, seconds


def play_set(policy: Policy, domain: Mapf, episodes: int) -> Episodes:
    return evaluate(policy, domain, episodes if domain.floors.num_maps > 1 else max(episodes // 4, 2), SEED)


def as_change(shares: np.ndarray) -> str:
    mean, _, high = mean_of(shares)
    return f"{mean:+.1%}" if high is None else f"{mean:+.1%} ± {high - mean:.1%}"


def print_table(title: str, columns: dict[str, dict[str, str]]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for label in dict.fromkeys(label for column in columns.values() for label in column):
        print(f"| {label} | {' | '.join(column.get(label, '') for column in columns.values())} |", flush=True)


def lifelong(config: PathFindingConfig) -> None:
    scores, gains = {}, {}
    for task, (kind, fleets) in SETS.items():
        for robots in fleets:
            players = line_up(task, config.maps / f"pogema-{kind}.yaml", robots, config.runs)
            own = {label: play_set(*pair, config.episodes).own_metrics["throughput"] for label, pair in players.items()}
            scores[f"{kind} {robots}"] = {label: f"{values.mean():.2f}" for label, values in own.items()}
        pairs = [*((label, "`pibt`") for label in own if label != "`pibt`"), ("DAgger + PPO", "DAgger")]
        changes = {f"{a} over {b}": (own[a] - own[b]) / own[b].mean() for a, b in pairs if {a, b} <= own.keys()}
        gains[task] = {label: as_change(some) for label, some in changes.items()}
    print_table("Goals a step", scores)
    print_table("Paired change, 95%", gains)


def time_a_step(config: PathFindingConfig) -> None:
    columns = {}
    for task, (kind, fleets) in SETS.items():
        for robots in fleets:
            players = line_up(task, config.maps / f"pogema-{kind}.yaml", robots, config.runs)
            seconds = {label: np.median(play_one(*pair, 200)[2]) for label, pair in players.items()}
            columns[f"{kind} {robots}"] = {label: f"{1e3 * own:.1f}" for label, own in seconds.items()}
    print_table("Milliseconds a step of one world", columns)


def one_shot(config: PathFindingConfig) -> None:
    columns: dict[str, dict[str, str]] = {}
    for task, (kind, (*_, robots)) in SETS.items():
        name, keys = f"{task}_once", {"on_target": "nothing", "step_limit": 128}
        for label, pair in line_up(name, config.maps / f"pogema-{kind}.yaml", robots, config.runs, **keys).items():
            episodes = play_set(*pair, config.episodes)
            solved, cost = np.mean(episodes.outcomes == SUCCESS), episodes.own_metrics["cost_over_bound"].mean()
            columns.setdefault(name, {})[label] = f"{solved:.1%}, {cost:.2f}"
    print_table("Solved, and cost over the bound", columns)


def long(config: PathFindingConfig) -> None:
    """The same starts for 1,000 steps and for 5,000, which shows whether throughput decays."""
    columns = {}
    for task, (kind, (*_, robots)) in SETS.items():
        played = []
        for steps in (1000, 5000):
            domain = on_map(config.maps / f"pogema-{kind}.yaml", robots, step_limit=steps)
            played.append(play_set(load_agent(task, env=domain), domain, 32).own_metrics)
        first, whole = (own["throughput"].mean() for own in played)
        trips = played[1]["longest_trip"]
        columns[task] = {
            "goals a step, steps 1 to 1,000": f"{first:.2f}",
            "steps 1,001 to 5,000": f"{(5 * whole - first) / 4:.2f}",
            "an episode's longest trip: median; most": f"{np.median(trips):,.0f}; {trips.max():,.0f}",
        }
    print_table("Shipped", columns)


def city(config: PathFindingConfig) -> None:
    columns = {}
    for name in ("pibt", "random64"):
        domain = on_map(config.maps / "Paris_1_256.map", 10_000, step_limit=5001)
        policy = make_expert(domain, name, CPU) if name == "pibt" else load_agent(name, env=domain)
        goals, ages, seconds = play_one(policy, domain, 5000)
        columns[f"`{name}`"] = {
            "goals a step, steps 1 to 2,500": f"{goals[:2500].mean():.1f}",
            "steps 2,501 to 5,000": f"{goals[2500:].mean():.1f}",
            "longest trip": f"{ages.max():,.0f}",
            "milliseconds a step, after the first": f"{1e3 * seconds[1:].mean():.0f}",
            "seconds for the first": f"{seconds[0]:.0f}",
        }
        del domain, policy  # or two sets of distances would be in memory at once
    print_table("Paris, 10,000 robots", columns)
    gigabytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    print(f"\nAt most {gigabytes:.1f} GB, on {torch.get_num_threads()} threads.")


def main(config: PathFindingConfig) -> None:
    for part in config.parts:
        {"lifelong": lifelong, "one_shot": one_shot, "long": long, "time": time_a_step, "city": city}[part](config)


if __name__ == "__main__":
    run_command(PathFindingConfig, main)
