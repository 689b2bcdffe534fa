"""A comparison as a table of text."""

from collections.abc import Callable, Sequence

from taxi_il.core.scoring import SUCCESS
from taxi_il.evaluation.comparison import OPTIMAL, Comparison, Row, mean_of_solvable
from taxi_il.evaluation.intervals import Estimate
from taxi_il.evaluation.partners import Pool
from taxi_il.evaluation.wording import counted, decimal_places

MeanFormat = Callable[[Estimate, str], str]
"""Its second argument is the terminal's format for that column, such as `+.2f` or `.2%`."""
_MOST_SEATS_SHOWN = 4


class Table(Comparison):
    """A comparison that prints as its table."""

    def __repr__(self) -> str:
        parts = [heading(self), aligned(table_cells(self))]
        if self.cross_play:
            parts += [f"Cross-play. {cross_play_heading(self)}", aligned(cross_play_cells(self))]
        return "\n\n".join([*parts, "\n".join(footnotes(self))]).rstrip()


def _plus_minus(estimate: Estimate, style: str) -> str:
    margin = "" if estimate.high is None else f" ± {estimate.high - estimate.value:{style.lstrip('+')}}"
    return f"{estimate.value:{style}}{margin}"


def _share(estimate: Estimate, with_interval: bool) -> str:
    if not with_interval:
        return f"{estimate.value:.1%}"
    return "{:.2f}% [{:.2f}, {:.2f}]".format(*(100 * (own or 0) for own in estimate))


def _failures(row: Row) -> str:
    def detail(cause: str) -> str:
        if cause == "out_of_time":
            return "" if row.deadlocks is None else f" ({row.deadlocks} deadlocked)"
        return f" ({'at' if row.failures[cause] == 1 else 'mean'} step {row.failure_steps[cause]:.0f})"

    return ", ".join(
        f"{count} {cause.replace('_', ' ')}{detail(cause)}" for cause, count in row.failures.items() if count
    )


def table_cells(
    comparison: Comparison, mean: MeanFormat = _plus_minus, share: Callable[[Estimate, bool], str] = _share
) -> list[list[str]]:
    """The header, then the rows. Columns with nothing in them are left out."""
    rows, scoring = comparison.rows(), comparison.domain.scoring
    places = {
        name: decimal_places(name, [metric.value for row in rows if (metric := row.metrics.get(name))])
        for name in (*scoring.metrics, scoring.score)
    }

    def column(name: str, style: str) -> list[str]:
        return [mean(own, style) if (own := row.estimates()[name]) else "" for row in rows]

    seats = rows[0].by_seat if 1 < len(rows[0].by_seat) <= _MOST_SEATS_SHOWN else ()
    versus = f"{scoring.score} vs {comparison.expert and comparison.expert.name}"
    columns = [
        ["policy", *(row.name for row in rows)],
        ["features", *(row.features or "" for row in rows)],
        ["actions", *({True: "sampled", False: "greedy", None: ""}[row.sample] for row in rows)],
        [scoring.name_of(SUCCESS), *(share(row.solved, True) if row.solved else "" for row in rows)],
        *([name, *column(name, f".{places[name]}f")] for name in scoring.metrics),
        ["return", *column("mean_return", ".2f")],
        ["steps", *column("mean_steps", ".2f")],
        ["steps when solved", *column("steps_when_solved", ".2f")],
        *([f"{scoring.score} as {seat}", *column(f"as_{seat}", f".{places[scoring.score]}f")] for seat in seats),
        [versus, *column(f"{scoring.score}_vs_expert", f"+.{places[scoring.score] + 1}f")],
        ["gap", *column("gap", ".2%")],
        ["gap to bound", *column("gap_to_bound", ".2%")],
        ["optimal", *(share(row.played_optimally, False) if row.played_optimally else "" for row in rows)],
        ["failures", *map(_failures, rows)],
    ]
    return [list(row) for row in zip(*(own for own in columns if any(own[1:])), strict=True)]


def cross_play_cells(comparison: Comparison, mean: MeanFormat = _plus_minus) -> list[list[str]]:
    """A row for each policy in the first seat, and a column, by its number, for each in the second."""
    names = list(dict.fromkeys(first for first, _ in comparison.cross_play))
    rows = [
        [f"{number}. {first}", *(mean(comparison.cross_play[first, second], ".1f") for second in names)]
        for number, first in enumerate(names, start=1)
    ]
    return [["policy", *(f"with {number}" for number in range(1, len(names) + 1))], *rows] if rows else []


def cross_play_heading(comparison: Comparison) -> str:
    return "Mean return with the row's policy as {} and the column's as {}".format(*comparison.domain.codec.agents)


def footnotes(comparison: Comparison) -> list[str]:
    notes, scoring = [*comparison.fine_tuning_lines(), *comparison.notes], comparison.domain.scoring
    if pool := comparison.pool:
        notes.insert(0, _seating(pool, comparison.num_episodes))
    if bound := mean_of_solvable(comparison.bound_steps):
        notes.append(f"The lower bound is {bound:.2f} steps. No policy can beat it, and none need reach it.")
    optimum = mean_of_solvable(comparison.optimal_steps)
    if optimum and all(named.role != OPTIMAL for named in comparison.policies):
        notes.append(f"The optimum is {optimum:.2f} steps.")
    if comparison.num_unsolvable:
        notes.append(f"{comparison.num_unsolvable:,} of the starts cannot be solved; gap and optimal leave those out.")
    if scoring.minimizes_steps and any(sum(row.failures.values()) for row in comparison.rows()):
        notes.append("A failed episode counts as the step limit.")
    if scoring.score in scoring.metrics:
        notes.append(f"The score is {scoring.score}: {'higher' if scoring.sign > 0 else 'lower'} is better.")
    used = {named.features for named in comparison.policies}
    return notes + [
        features.note for name, features in comparison.domain.features.items() if name in used and features.note
    ]


def _seating(pool: Pool, num_episodes: int) -> str:
    agents, played = pool.domain.codec.agents, pool.seats[:num_episodes]
    seats = "every seat in turn" if len(played) == len(agents) else ", ".join(str(agents[seat]) for seat in played)
    returns = "" if pool.domain.traits.shares_reward else " A return is that of the policy's own seat."
    return f"Each policy plays {seats}, beside {' or '.join(partner.name for partner in pool.partners)}.{returns}"


def heading(comparison: Comparison) -> str:
    starts = "start" if comparison.num_episodes == 1 else "starts, with 95% intervals"
    return f"{comparison.domain.name}: {counted(comparison.num_episodes, 'episode')} from the same {starts}"


def aligned(cells: Sequence[Sequence[str]]) -> str:
    """Rows of text in columns, with a rule under the first."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = [cells[0], ["-" * width for width in widths], *cells[1:]]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
