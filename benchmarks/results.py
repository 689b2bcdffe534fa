"""Trains every method on the named tasks, and prints the tables of the manual.

Finished runs are kept and interrupted ones resume, so the command can be repeated.
"""

import json
from pathlib import Path
from typing import Any

import torch

from agents import FinetuneConfig, ImitationConfig, PpoConfig, load_agent, train
from agents.agent import Agent
from agents.evaluation.lineup import line_up
from experts.registry import compared_experts
from taxi_il import save_model
from taxi_il.domains.overcooked.domain import Overcooked
from taxi_il.domains.registry import load_domain
from taxi_il.evaluation.config import PlayConfig
from taxi_il.reports.table import footnotes, heading, table_cells
from taxi_il.training.config import Count, Device, Natural
from taxi_il.training.locations import PARAMS, seed_runs
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.command import run_command
from taxi_il.utils.errors import unknown
from taxi_il.utils.hardware import CPU
from taxi_il.utils.validation import Checked

EXPERIMENTS: dict[str, dict[str, Any]] = {
    "pickup3": {"task": "pickup3", "seeds": (0, 1, 2)},
    "pickup8": {"task": "pickup8"},
    "deliver3": {"task": "deliver3"},
    "deliver3-symbolic": {"task": "deliver3", "features": "symbolic"},
    "deliver5": {"task": "deliver5"},
    "fuel3": {"task": "fuel3"},
    "windy3": {"task": "windy3"},
    "fleet2": {"task": "fleet2"},
    "general": {"task": "general"},
    "fleet4": {"task": "fleet4"},
    "fleet8": {"task": "fleet8"},
    "mixed3": {"task": "mixed3"},
    "rush6": {"task": "rush6"},
    **{name: {"task": name} for name in Overcooked.tasks},
    **{path.stem: {"task": str(path)} for path in sorted(Path(__file__).parent.glob("tasks/*.toml"))},
}
SCRATCH: dict[str, dict[str, Any]] = {"pickup3": {"seeds": (0,)}}
"""Where PPO from scratch differs from the other methods."""
PLAYS = {"general": ("pickup8", "deliver5")}
"""Where a policy is scored on other tasks than its own."""
CLONES_THE_OPTIMUM = ("pickup3", "pickup8", "deliver3", "deliver3-symbolic", "deliver5", "fuel3", "windy3", "general")
ACTION_NOISE = 0.05
"""For a second comparison on a task in which a memorised schedule would pass the first."""


class ResultsConfig(Checked):
    """Train BC, DAgger, DAgger + PPO, PPO from scratch and a clone of the optimum, and compare them."""

    experiments: tuple[str, ...] = tuple(EXPERIMENTS)
    """Which to run."""
    out: Path = Path("checkpoints/results")
    """The folder for the runs, and for each comparison as JSON."""
    episodes: Count | None = None
    """Test starts for each comparison. Default: as in evaluate.py."""
    device: Device = "auto"
    """Where to train and play."""
    threads: Natural = 0
    """For training. 0 leaves PyTorch's choice."""
    bc: bool = True
    """Train plain behaviour cloning too."""
    scratch: bool = True
    """Train PPO from scratch too."""


def train_methods(name: str, config: ResultsConfig) -> dict[str, Path]:
    def run(kind: Any, folder: str, **own: Any) -> Path:
        where = {"out": config.out / name / folder, "device": config.device, "threads": config.threads}
        return train(kind(**{"seeds": (0,)} | EXPERIMENTS[name] | own | where, resume=True))

    runs = {"BC": run(ImitationConfig, "bc")} if config.bc else {}
    runs["DAgger"] = run(ImitationConfig, "dagger", dagger=True)
    runs["DAgger + PPO"] = run(FinetuneConfig, "ppo_finetune", init=runs["DAgger"])
    params = [first_run(runs[method]) / PARAMS for method in ("DAgger", "DAgger + PPO")]
    budget = sum(json.loads(path.read_text())["n_timesteps"] for path in params)
    if config.scratch:
        runs["PPO from scratch"] = run(PpoConfig, "ppo", n_timesteps=budget, **SCRATCH.get(name, {}))
    if name in CLONES_THE_OPTIMUM:
        runs["DAgger from the optimum"] = run(ImitationConfig, "optimal", dagger=True, expert="optimal")
    return runs


def first_run(folder: Path) -> Path:
    return next(iter(seed_runs(folder)), folder)


def save_untrained(run: Path, folder: Path) -> Path:
    """The run's network before any training, which shows what its features and any shield do by themselves."""
    trained = load_agent(run)
    torch.manual_seed(0)
    return save_model(Agent(trained.domain, trained.architecture, CPU).model, folder, "untrained")


def print_comparison(name: str, task: str, runs: dict[str, Path], config: ResultsConfig, noise: float | None) -> None:
    runs = {"untrained": save_untrained(first_run(runs["DAgger"]), config.out / name)} | runs
    experts = [expert for expert in compared_experts(load_domain(task)) if expert != "optimal"]
    policies = ("random", *experts, *map(str, runs.values()))
    lineup = line_up(PlayConfig(policies=policies, task=task, device=config.device, action_noise=noise))
    comparison = lineup.compare(config.episodes)
    (config.out / f"{name}-on-{Path(task).stem}{'-noisy' if noise else ''}.json").write_text(
        json.dumps(comparison.as_json(), indent=2)
    )
    header, *rows = table_cells(comparison)
    for row in rows:
        for method, folder in sorted(runs.items(), key=lambda item: -len(str(item[1]))):
            row[0] = row[0].replace(str(folder), method)
    print(f"\n## {name}\n\n{heading(comparison)}\n")
    print("\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)))
    ends = {method: read_metrics(first_run(folder))[-1] for method, folder in runs.items() if folder.is_dir()}
    print("\n" + "; ".join(f"{method}: {end['steps']:,} steps, {end['seconds']:.0f} s" for method, end in ends.items()))
    print(" ".join(footnotes(comparison)), flush=True)


def main(config: ResultsConfig) -> None:
    for name in config.experiments:
        if name not in EXPERIMENTS:
            raise unknown("experiment", name, EXPERIMENTS)
    for name in config.experiments:
        runs = train_methods(name, config)
        for task in PLAYS.get(name, [EXPERIMENTS[name]["task"]]):
            for noise in (None, ACTION_NOISE) if load_domain(task).traits.repeats_itself else (None,):
                print_comparison(name, task, runs, config, noise)


if __name__ == "__main__":
    run_command(ResultsConfig, main)
