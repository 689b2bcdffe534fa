"""The report's charts of a task with demand: the wait through the day, and where taxis stand idle."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from taxi_il.core.batch import Step
from taxi_il.core.parts import Chart
from taxi_il.core.policy import Policy
from taxi_il.domains.taxi.waits import requests_of, steps_until
from taxi_il.domains.taxi.world.events import Event
from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.evaluation.episodes import play
from taxi_il.evaluation.wording import counted
from taxi_il.reports.charts import COLOURS, style_axes
from taxi_il.utils.drawing import INK, MUTED
from taxi_il.utils.hardware import CPU

_MOST_DAYS, _MOST_POINTS, _PARTS_OF_DAY = 200, 24, 4


class _Days(NamedTuple):
    requests: np.ndarray
    idle: np.ndarray
    """[parts of the day, cells]: the mean number of empty taxis that stand still there."""


def dispatch_charts(domain: Any, policies: Mapping[str, Policy], num_episodes: int, seed: int) -> list[Chart]:
    count = min(num_episodes, _MOST_DAYS, domain.traits.evaluation_batch_size)
    played = {name: _play(domain, policy, count, seed) for name, policy in policies.items()}
    days = f"over the first {counted(count, 'day')}"
    return [
        Chart("Waiting through the day", f"The mean wait by the step of the call, {days}.", _waits(domain, played)),
        Chart(
            "Where taxis idle",
            f"The first row shows where people call, and the others where empty taxis stand still, {days}. "
            "Darker is more. All the policies share one scale.",
            _idle_maps(domain, played),
        ),
    ]


def _play(domain: Any, policy: Policy, count: int, seed: int) -> _Days:
    options, parts = domain.task.options, []
    idle = np.zeros((_PARTS_OF_DAY, len(options.domain_map.symbols)))

    def note(worlds: np.ndarray, step: Step) -> None:
        taxis, clock = worlds["taxis"][:, : options.num_taxis], int(worlds["steps"].max())
        stands = (taxis["load"] == 0) & (taxis["cell"] == taxis["previous_cell"]) & ~taxis["dead"]
        stands &= taxis["events"] >> Event.FINAL_DROPOFF.value & 1 == 0
        if clock:
            np.add.at(idle[(clock - 1) * _PARTS_OF_DAY // options.day_length], taxis["cell"][stands], 1)

    size = count if policy.takes_batches else 1
    for first in range(0, count, size):
        batch = domain.evaluation_batch(range(first, first + size), CPU, seed)
        policy.reseed(seed, first)
        play(policy, batch, partial(note, batch.worlds.numpy()))
        parts += requests_of(batch.worlds.numpy())
    return _Days(np.concatenate(parts), idle * _PARTS_OF_DAY / (count * options.day_length))


def _waits(domain: Any, played: Mapping[str, _Days]) -> Figure:
    options, figure = domain.task.options, Figure(figsize=(10, 3.6), dpi=130, layout="constrained")
    axes, lines = figure.add_subplot(), []
    for index, (requests, _) in enumerate(played.values()):
        edges = np.linspace(0, options.day_length, 1 + min(_MOST_POINTS, options.day_length, 1 + len(requests) // 20))
        calls = np.histogram(requests["step"], edges)[0]
        waited = np.histogram(requests["step"], edges, weights=steps_until("picked_up", requests, options))[0]
        middles, colour = (edges[:-1] + edges[1:]) / 2, COLOURS[index % len(COLOURS)]
        lines += axes.plot(middles[calls > 0], waited[calls > 0] / calls[calls > 0], ".-", color=colour)
    style_axes(axes, "mean wait, in steps")
    axes.set(xlim=(0, options.day_length), ylim=(0, None))
    axes.set_xlabel("step of the call", color=MUTED)
    for label in figure.legend(lines, played, loc="outside lower center", ncols=2, frameon=False).get_texts():
        label.set_parse_math(False)
    return figure


def _idle_maps(domain: Any, played: Mapping[str, _Days]) -> Figure:
    grid, length = domain.task.options.domain_map, domain.task.options.day_length
    requests, calls = next(iter(played.values())).requests, np.zeros((_PARTS_OF_DAY, len(grid.symbols)))
    np.add.at(calls, (requests["step"] * _PARTS_OF_DAY // length, requests["origin"]), 1)
    most_idle = max(days.idle.max() for days in played.values())
    rows = [
        ("calls", calls, calls.max(), "Oranges"),
        *((name, own.idle, most_idle, "Blues") for name, own in played.items()),
    ]
    height = 0.5 + min(2.4 * grid.height / grid.width, 3)
    figure = Figure(figsize=(10, height * len(rows)), dpi=130, layout="constrained")
    for strip, (name, counts, most, colours) in zip(
        figure.subfigures(len(rows), squeeze=False)[:, 0], rows, strict=True
    ):
        strip.suptitle(name, x=0.005, ha="left", color=INK, fontsize=11, parse_math=False)
        for part, axes in enumerate(strip.subplots(1, _PARTS_OF_DAY)):
            # The root keeps thinly spread taxis in sight beside a crowded post.
            _draw_map(axes, grid, np.sqrt(counts[part] / (most or 1)), colours)
            first, end = (-(-number * length // _PARTS_OF_DAY) for number in (part, part + 1))
            axes.set_xlabel(f"steps {first} to {end - 1}", color=MUTED, fontsize=8)
    return figure


def _draw_map(axes: Any, grid: Grid, shades: np.ndarray, colours: str) -> None:
    axes.imshow(np.ma.array(shades, mask=grid.symbols == "X").reshape(grid.height, -1), colours, vmin=0, vmax=1)
    rows, cols = np.nonzero([[gap == "|" for gap in row[2:-1:2]] for row in grid.rows[1:-1]])
    axes.vlines(cols + 0.5, rows - 0.5, rows + 0.5, color=INK, linewidth=1)
    axes.set(xticks=[], yticks=[], facecolor=MUTED)
