"""A comparison as a table of text."""

from collections.abc import Callable, Sequence

from taxi_il.core.scoring import SUCCESS
from taxi_il.evaluation.comparison import OPTIMAL, Comparison, Score, finite_mean
from taxi_il.evaluation.episodes import counted
from taxi_il.evaluation.intervals import Estimate


class Table(Comparison):
    """A comparison that prints as its table."""

    def __repr__(self) -> str:
        return comparison_text(self)


def _plus_minus(estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return ""
    margin = "" if estimate.high is None else f" ± {estimate.high - estimate.value:{style.lstrip('+')}}"
    return f"{estimate.value:{style}}{margin}"


def _share(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:.2%}"
    return f"{estimate.value:.2%} [{100 * estimate.low:.2f}, {100 * estimate.high:.2f}]"


def _failures(score: Score) -> str:
    def detail(cause: str) -> str:
        if cause == "out_of_time":
            return "" if score.deadlocks is None else f" ({score.deadlocks} deadlocked)"
        return f" ({'at' if score.failures[cause] == 1 else 'mean'} step {score.failure_steps[cause]:.0f})"

    return ", ".join(
        f"{count} {cause.replace('_', ' ')}{detail(cause)}" for cause, count in score.failures.items() if count
    )


def _columns(comparison: Comparison) -> dict[str, Callable[[Score], str]]:
    domain, expert = comparison.domain, comparison.expert and comparison.expert.name
    by_steps = domain.scoring.minimizes_steps
    return {
        "policy": lambda score: score.name,
        "features": lambda score: score.features or "",
        "actions": lambda score: {True: "sampled", False: "greedy", None: ""}[score.sample],
        domain.scoring.name_of(SUCCESS): lambda score: _share(score.solved),
        "return": lambda score: _plus_minus(score.mean_return, ".2f"),
        "steps": lambda score: _plus_minus(score.mean_steps, ".2f"),
        "steps when solved": lambda score: _plus_minus(score.steps_when_solved, ".2f"),
        f"{'steps' if by_steps else 'return'} vs {expert}": lambda score: _plus_minus(
            score.steps_vs_expert if by_steps else score.return_vs_expert, "+.3f"
        ),
        "gap": lambda score: _plus_minus(score.gap, ".2%"),
        "gap to bound": lambda score: _plus_minus(score.gap_to_bound, ".2%"),
        "optimal": lambda score: f"{score.played_optimally.value:.1%}" if score.played_optimally else "",
        "failures": _failures,
    }


def table_cells(comparison: Comparison) -> list[list[str]]:
    """The header, then a row for each score. Columns with nothing in them are left out."""
    scores = comparison.scores()
    columns = [[title, *(cell(score) for score in scores)] for title, cell in _columns(comparison).items()]
    return [list(row) for row in zip(*(column for column in columns if any(column[1:])), strict=True)]


def cross_play_cells(comparison: Comparison) -> list[list[str]]:
    """A row for each policy in the first seat, and a column, by its number, for each in the second."""
    names = list(dict.fromkeys(first for first, _ in comparison.cross_play))
    rows = [
        [f"{number}. {first}", *(_plus_minus(comparison.cross_play[first, second], ".1f") for second in names)]
        for number, first in enumerate(names, start=1)
    ]
    return [["policy", *(f"with {number}" for number in range(1, len(names) + 1))], *rows] if rows else []


def cross_play_heading(comparison: Comparison) -> str:
    return "Mean return with the row's policy as {} and the column's as {}".format(*comparison.domain.codec.agents)


def footnotes(comparison: Comparison) -> list[str]:
    notes = [*comparison.fine_tuning_lines(), *comparison.notes]
    if bound := finite_mean(comparison.bound_steps):
        notes.append(f"The lower bound is {bound:.2f} steps. No policy can beat it, and none need reach it.")
    optimum = finite_mean(comparison.optimal_steps)
    if optimum and OPTIMAL not in comparison.episodes:
        notes.append(f"The optimum is {optimum:.2f} steps.")
    if comparison.num_unsolvable:
        notes.append(f"{comparison.num_unsolvable:,} of the starts cannot be solved; gap and optimal leave those out.")
    if comparison.domain.scoring.minimizes_steps and any(sum(score.failures.values()) for score in comparison.scores()):
        notes.append("A failed episode counts as the step limit.")
    used = {entrant.features for entrant in comparison.entrants}
    return notes + [
        features.note for name, features in comparison.domain.features.items() if name in used and features.note
    ]


def heading(comparison: Comparison) -> str:
    starts = "start" if comparison.num_episodes == 1 else "starts, with 95% intervals"
    return f"{comparison.domain.name}: {counted(comparison.num_episodes, 'episode')} from the same {starts}"


def aligned(cells: Sequence[Sequence[str]]) -> str:
    """Rows of text in columns, with a rule under the first."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = [cells[0], ["-" * width for width in widths], *cells[1:]]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def comparison_text(comparison: Comparison) -> str:
    parts = [heading(comparison), aligned(table_cells(comparison))]
    if comparison.cross_play:
        parts += [f"Cross-play. {cross_play_heading(comparison)}", aligned(cross_play_cells(comparison))]
    return "\n\n".join([*parts, "\n".join(footnotes(comparison))]).rstrip()
