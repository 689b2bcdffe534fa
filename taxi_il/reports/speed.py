"""A benchmark's figures, as text and as a plot."""

from dataclasses import dataclass

from matplotlib.figure import Figure

from taxi_il.reports.table import aligned

_LABELS = {"simulator": "simulator", "expert": "bfs expert", "dagger": "DAgger", "ppo": "PPO"}


@dataclass(frozen=True)
class Speeds:
    """Steps per second with `num_envs` worlds. Training is None where it was not measured."""

    num_envs: int
    simulator: float
    expert: float
    dagger: float | None
    ppo: float | None


@dataclass(frozen=True)
class SpeedTable:
    task: str
    hardware: str
    multi_taxi: float | None
    """Steps per second of one environment of the real package, if it is installed."""
    one_env: float
    """The same for one of ours."""
    batches: list[Speeds]
    setup_seconds: float
    """Compiling, loading and warming up, which no rate includes."""

    def text(self) -> str:
        header = [
            "worlds",
            *_LABELS.values(),
            "simulator / multi-taxi",
            "simulator's and expert's share of DAgger, PPO",
        ]
        rows = [
            [
                f"{row.num_envs:,}",
                *(_rate(getattr(row, name)) for name in _LABELS),
                self._times(row.simulator),
                _shares(row),
            ]
            for row in self.batches
        ]
        beside = (
            f"{_rate(self.multi_taxi)}, so ours is {self._times(self.one_env)}" if self.multi_taxi else "not installed"
        )
        return (
            f"{self.task} on {self.hardware}: steps per second\n\n{aligned([header, *rows])}\n\n"
            f"One environment stepped from Python: {_rate(self.one_env)}. multi-taxi: {beside}.\n"
            f"Compiling, loading and warming up took {self.setup_seconds:.0f} s more, which no rate includes."
        )

    def figure(self) -> Figure:
        figure = Figure(figsize=(7, 4.2), dpi=130, layout="constrained")
        axes = figure.subplots()
        for name, label in _LABELS.items():
            if points := [(row.num_envs, getattr(row, name)) for row in self.batches if getattr(row, name)]:
                axes.loglog(*zip(*points, strict=True), marker="o", label=label)
        if self.multi_taxi:
            axes.axhline(self.multi_taxi, color="gray", linestyle="--", label="multi-taxi, one environment")
        axes.set_title(f"{self.task} on {self.hardware}", parse_math=False)
        axes.set(xlabel="worlds", ylabel="steps per second")
        axes.grid(alpha=0.3)
        axes.legend()
        return figure

    def _times(self, rate: float) -> str:
        return f"{rate / self.multi_taxi:,.0f}x" if self.multi_taxi else "-"


def _rate(steps_per_second: float | None) -> str:
    return "-" if steps_per_second is None else f"{float(f'{steps_per_second:.3g}'):,.0f}"


def _shares(row: Speeds) -> str:
    if row.dagger is None or row.ppo is None:
        return "-"
    return f"{row.dagger / row.simulator + row.dagger / row.expert:.1%}, {row.ppo / row.simulator:.1%}"
