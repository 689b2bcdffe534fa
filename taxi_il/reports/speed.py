"""A benchmark's figures, as text and as a plot."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from matplotlib.figure import Figure

from taxi_il.reports.table import aligned

_LABELS = {"simulator": "simulator", "expert": "expert", "dagger": "DAgger", "ppo": "PPO"}


@dataclass(frozen=True)
class Speeds:
    """Steps per second with `num_envs` worlds. None stands for what was not measured."""

    num_envs: int
    simulator: float
    expert: float | None
    dagger: float | None
    ppo: float | None
    peer: float | None
    """With as many worlds, if it has batches; else with its one."""


@dataclass(frozen=True)
class Counts:
    """What one iteration of PPO would ask of a GPU."""

    num_envs: int
    steps: int
    calls_per_step: float
    waits_per_step: float
    waits_in_rollout: int

    def text(self) -> str:
        return (
            f"An iteration of PPO with the tuned settings takes {self.steps:,} steps in {self.num_envs:,} worlds. "
            f"For each step it makes {self.calls_per_step:.3g} operator calls and {self.waits_per_step:.2g} waits for "
            f"the device: {self.waits_per_step * self.steps:,.0f} in all, "
            f"{self.waits_in_rollout:,} of them in the rollout.\n"
        )


@dataclass(frozen=True)
class SpeedTable:
    task: str
    hardware: str
    peer_name: str | None
    """What the simulator is held against. Without one, that is `one_env`."""
    peer: float | None
    """Steps per second of one of its environments, if it is installed."""
    one_env: float
    """The same for one of ours."""
    batches: list[Speeds]
    counts: Counts | None
    setup_seconds: float
    """Compiling, loading and warming up, which no rate includes."""

    def text(self) -> str:
        header = [
            "worlds",
            *_LABELS.values(),
            f"simulator / {self.peer_name or 'one environment'}",
            "simulator's and expert's share of DAgger, PPO",
        ]
        rows = [
            [
                f"{row.num_envs:,}",
                *(_rate(getattr(row, name)) for name in _LABELS),
                _times(row.simulator, row.peer),
                _shares(row),
            ]
            for row in self.batches
        ]
        beside = f"{_rate(self.peer)}, so ours is {_times(self.one_env, self.peer)}" if self.peer else "not installed"
        beside = f" {self.peer_name}: {beside}." if self.peer_name else ""
        return (
            f"{self.task} on {self.hardware}: steps per second\n\n{aligned([header, *rows])}\n\n"
            f"One environment stepped from Python: {_rate(self.one_env)}.{beside}\n"
            f"{self.counts.text() if self.counts else ''}"
            f"Compiling, loading and warming up took {self.setup_seconds:.0f} s more, which no rate includes."
        )

    def figure(self) -> Figure:
        figure = Figure(figsize=(7, 4.2), dpi=130, layout="constrained")
        axes = figure.subplots()
        for name, label in _LABELS.items():
            if points := [(row.num_envs, getattr(row, name)) for row in self.batches if getattr(row, name)]:
                axes.loglog(*zip(*points, strict=True), marker="o", label=label)
        if self.peer_name and (points := [(row.num_envs, row.peer) for row in self.batches if row.peer]):
            axes.loglog(*zip(*points, strict=True), color="gray", linestyle="--", label=self.peer_name)
        axes.set_title(f"{self.task} on {self.hardware}", parse_math=False)
        axes.set(xlabel="worlds", ylabel="steps per second")
        axes.grid(alpha=0.3)
        axes.legend()
        return figure

    def as_json(self) -> dict[str, Any]:
        """`peer` also stands under the peer's own name."""
        named = {re.sub(r"\W+", "_", self.peer_name.lower()): self.peer} if self.peer_name else {}
        return asdict(self) | named


def _times(rate: float, reference: float | None) -> str:
    return f"{rate / reference:,.{int(rate < 10 * reference)}f}x" if reference else "-"


def _rate(steps_per_second: float | None) -> str:
    return "-" if steps_per_second is None else f"{float(f'{steps_per_second:.3g}'):,.0f}"


def _shares(row: Speeds) -> str:
    dagger = f"{row.dagger / row.simulator + row.dagger / row.expert:.1%}" if row.dagger and row.expert else "-"
    return f"{dagger}, {row.ppo / row.simulator:.1%}" if row.ppo else "-"
