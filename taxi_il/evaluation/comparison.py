"""Several policies on the same starts, beside the expert and the optimum."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from taxi_il.core.domain import Domain
from taxi_il.core.policy import Policy
from taxi_il.core.scoring import RETURN, STEPS, SUCCESS
from taxi_il.evaluation.changes import Change
from taxi_il.evaluation.episodes import Episodes, batches, evaluate
from taxi_il.evaluation.intervals import Estimate, finite_mean, gap_of, mean_across_seeds, mean_of, share_of
from taxi_il.evaluation.partners import Beside, Partner, Pool
from taxi_il.evaluation.progress import EvaluationProgress
from taxi_il.evaluation.wording import counted
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

RANDOM = "random"
OPTIMAL = "optimal"
"""The name under which a domain offers an exact planner, which also has `optimal_steps(obs)`."""


@dataclass(frozen=True)
class NamedPolicy:
    name: str
    policy: Policy
    features: str | None = None
    run: Path | None = None
    """A trained policy's folder."""
    group: str | None = None
    """The name that it shares with the other seeds of its experiment."""
    is_baseline: bool = False
    """Whether it is the expert that the others are measured against."""
    clone: str | None = None
    """The name of the policy that it was fine-tuned from."""
    teacher: str | None = None
    """The name of the expert that taught that clone."""
    label_of: str | None = None
    """The expert, or `random`, that a command's `LABEL=POLICY` has renamed."""

    @property
    def role(self) -> str:
        return self.label_of or self.name


@dataclass(frozen=True)
class Row:
    """One row of a comparison. A measure that does not apply is None."""

    name: str
    features: str | None
    mean_return: Estimate
    mean_steps: Estimate
    sample: bool | None = None
    """Whether its network sampled its actions, or played greedily."""
    solved: Estimate | None = None
    steps_vs_expert: Estimate | None = None
    """Paired by start."""
    return_vs_expert: Estimate | None = None
    clone: str | None = None
    steps_vs_clone: Estimate | None = None
    return_vs_clone: Estimate | None = None
    gap: Estimate | None = None
    played_optimally: Estimate | None = None
    gap_to_bound: Estimate | None = None
    steps_when_solved: Estimate | None = None
    failures: dict[str, int] = field(default_factory=dict)
    failure_steps: dict[str, float] = field(default_factory=dict)
    """For each of the failures that happened, the mean step at which it did."""
    deadlocks: int | None = None
    """How many of those that ran out of time were getting nowhere."""
    seeds: int = 1
    """Above one, the row is the mean over that many runs, and its intervals allow for them and for the starts."""
    metrics: dict[str, Estimate | None] = field(default_factory=dict)
    """The domain's own, each over the episodes in which it has a value."""
    metrics_vs_expert: dict[str, Estimate | None] = field(default_factory=dict)
    metrics_vs_clone: dict[str, Estimate | None] = field(default_factory=dict)
    by_seat: dict[str, Estimate | None] = field(default_factory=dict)
    """Beside a partner: the score in each seat, by its agent's name."""

    def estimates(self) -> dict[str, Estimate | None]:
        """All of them, by the names of their columns."""
        names = (own.name for own in fields(self) if own.type in (Estimate, Estimate | None))
        return (
            {name: getattr(self, name) for name in names}
            | self.metrics
            | {f"{name}_vs_expert": estimate for name, estimate in self.metrics_vs_expert.items()}
            | {f"{name}_vs_clone": estimate for name, estimate in self.metrics_vs_clone.items()}
            | {f"as_{name}": estimate for name, estimate in self.by_seat.items()}
        )

    def as_json(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: plain(own) for name, own in value.items()}
            return value._asdict() if isinstance(value, Estimate) else value

        shown = {name: own for name, own in vars(self).items() if self.metrics or not name.startswith("metrics")}
        return {name: plain(own) for name, own in shown.items() if own or name != "by_seat"}


@dataclass(frozen=True)
class Comparison:
    domain: Domain
    seed: int
    """What the starts were drawn from."""
    policies: Sequence[NamedPolicy]
    episodes: dict[str, Episodes] = field(default_factory=dict)
    optimal_steps: np.ndarray | None = None
    """For each start; infinite where it cannot be solved."""
    notes: Sequence[str] = ()
    device: torch.device = CPU
    bound_steps: np.ndarray | None = None
    """For each start, where there is no optimum: steps that no policy can beat, and perhaps none can reach."""
    cross_play: dict[tuple[str, str], Estimate] = field(default_factory=dict)
    """The mean return of each ordered pair of policies, where that was asked for."""
    pool: Pool | None = None
    """The partner that every policy sat beside, if there was one."""

    def played(self, num_episodes: int) -> Self:
        notes = list(self.notes)
        episodes = {named.name: self._play(named, num_episodes, notes) for named in self.policies}
        notes += [note for name, own in episodes.items() for note in _not_in_the_table(name, own, self.domain)]
        notes += [f"{named.name} {caveat}." for named in self.policies for caveat in named.policy.caveats(self.domain)]
        if 0 < (days := self.domain.traits.recorded_days) < num_episodes:
            notes.append(f"The episodes replay {counted(days, 'day')} of a log, and the intervals hold for no others.")
        return replace(self, episodes=episodes, notes=notes)

    def for_each_start(self, steps_from: Callable[[Tensor], Tensor]) -> np.ndarray:
        """`steps_from` gives the optimum's or the bound's steps from a batch of first observations."""
        parts = []
        with closing(EvaluationProgress("Finding the fewest steps", self.num_episodes)) as progress:
            for batch in batches(self.domain, self.num_episodes, self.seed):
                progress.begin_batch(batch.num_envs)
                parts.append(steps_from(batch.reset()).numpy())
                progress.update()
        return np.concatenate(parts)

    @property
    def num_episodes(self) -> int:
        return len(self.episodes[self.policies[0].name].steps)

    @property
    def num_unsolvable(self) -> int:
        return 0 if self.fewest_steps is None else int(np.isinf(self.fewest_steps).sum())

    @property
    def expert(self) -> NamedPolicy | None:
        return next((named for named in self.policies if named.is_baseline), None)

    @property
    def labels(self) -> dict[str, str]:
        """Of the experts and `random`, where they were given one."""
        return {named.label_of: named.name for named in self.policies if named.label_of}

    @property
    def reference(self) -> str | None:
        """What losses are measured against."""
        if self.fewest_steps is not None:
            return self.labels.get(OPTIMAL, OPTIMAL) if self.bound_steps is None else "the lower bound"
        return self.expert.name if self.expert else None

    @property
    def fewest_steps(self) -> np.ndarray | None:
        """The optimum's, or else the bound's."""
        return self.bound_steps if self.optimal_steps is None else self.optimal_steps

    def groups(self) -> dict[str, list[NamedPolicy]]:
        """The seeds of one experiment together, and every other policy alone."""
        groups = defaultdict(list)
        for named in self.policies:
            groups[named.group or named.name].append(named)
        return dict(groups)

    def best_trained(self) -> NamedPolicy | None:
        def rank(named: NamedPolicy) -> tuple[float, float]:
            return self._signed_scores(named.name).mean(), self.episodes[named.name].returns.mean()

        return max((named for named in self.policies if named.run), key=rank, default=None)

    def fine_tuning_lines(self) -> list[str]:
        lines, samples = [], {own.name: own.policy.sample for own in self.policies}
        for own in self.policies:
            if own.clone:
                change = Change.between(self.episodes[own.clone], self.episodes[own.name], self.domain)
                cause = "fine-tuning"
                if own.policy.sample != samples[own.clone]:
                    cause += " and sampling" if own.policy.sample else " and greedy play"
                lines.append(f"From {own.clone} to {own.name}, {cause} {change}.")
            if own.teacher:
                change = Change.between(self.episodes[own.teacher], self.episodes[own.name], self.domain)
                lines.append(f"From its teacher {own.teacher} to {own.name}, training {change}{change.in_percent()}.")
        return lines

    def losses(self, name: str) -> np.ndarray:
        """On each start, how far its score falls short of the reference's, or without one, of zero.

        An unsolvable start has minus infinity.
        """
        if self.fewest_steps is not None:
            return self.episodes[name].scores(self.domain) - self.fewest_steps
        best = self._signed_scores(self.expert.name) if self.expert and name != self.expert.name else 0
        return best - self._signed_scores(name)

    def worst_episodes(self, name: str, count: int) -> list[int]:
        """The numbers of the episodes with the largest losses, worst first."""
        return np.argsort(-self.losses(name), kind="stable")[:count].tolist()

    def with_cross_play(self) -> Self:
        table, notes = {}, list(self.notes)
        for first, second in product(self.policies, repeat=2):
            episodes = self.episodes[first.name]
            if first is not second:
                pair = Beside(first.name, first.policy, Pool([Partner(second.name, second.policy)], self.domain, 0))
                team = NamedPolicy(f"{first.name} with {second.name}", pair)
                episodes = self._play(team, self.num_episodes, notes)
            table[first.name, second.name] = mean_of(episodes.returns)
        return replace(self, cross_play=table, notes=notes)

    def rows(self) -> list[Row]:
        """A row for each policy, and after each group of seeds one for their mean."""
        groups = {name: [self._row(named) for named in policies] for name, policies in self.groups().items()}
        return [
            row for name, rows in groups.items() for row in ([*rows, _across_seeds(name, rows)] if rows[1:] else rows)
        ]

    def as_json(self) -> dict[str, Any]:
        seats = self.domain.codec.agents
        pairs = [
            {seats[0]: first, seats[1]: second, "mean_return": estimate._asdict()}
            for (first, second), estimate in self.cross_play.items()
        ]
        return {
            "task": self.domain.name,
            "episodes": self.num_episodes,
            "mean_optimal_steps": mean_of_solvable(self.optimal_steps),
            "mean_bound_steps": mean_of_solvable(self.bound_steps),
            "unsolvable_starts": self.num_unsolvable,
            "notes": [*self.fine_tuning_lines(), *self.notes],
            **({"partners": [partner.name for partner in self.pool.partners]} if self.pool else {}),
            "policies": [row.as_json() for row in self.rows()],
        } | ({"cross_play": pairs} if pairs else {})

    def _play(self, named: NamedPolicy, count: int, notes: list[str]) -> Episodes:
        try:
            episodes = evaluate(named.policy, self.domain, count, self.seed, self.device, f"Evaluating {named.name}")
        except InputError as error:
            raise InputError(f"evaluating {named.name}: {error}") from None
        notes += [f"For {named.name}, {cut}."] if (cut := episodes.cut_report()) else []
        return episodes

    def _signed_scores(self, name: str) -> np.ndarray:
        """The score on each start, signed so that more is better."""
        return self.domain.scoring.sign * self.episodes[name].scores(self.domain)

    def _row(self, named: NamedPolicy) -> Row:
        episodes, scoring = self.episodes[named.name], self.domain.scoring
        values, solved = episodes.by_metric(self.domain), episodes.outcomes == SUCCESS
        steps, failed = values[STEPS], {cause: episodes.outcomes == code for cause, code in scoring.failures.items()}
        row: dict[str, Any] = {
            "sample": named.policy.sample,
            "clone": named.clone,
            "solved": share_of(solved) if scoring.outcomes else None,
            "steps_when_solved": finite_mean(steps[solved]) if scoring.minimizes_steps else None,
            "failures": {cause: int(own.sum()) for cause, own in failed.items()},
            "failure_steps": {
                cause: float(episodes.outcome_steps()[own].mean()) for cause, own in failed.items() if own.any()
            },
            "deadlocks": None if episodes.deadlocked is None else int(episodes.deadlocked.sum()),
            "metrics": {name: finite_mean(values[name]) for name in scoring.metrics},
        }
        if self.pool:
            names, seats, scores = self.domain.codec.agents, self.pool.seats, values[scoring.score]
            row["by_seat"] = {str(names[seat]): finite_mean(scores[at :: len(seats)]) for at, seat in enumerate(seats)}
        for role, other in (("expert", self.expert and self.expert.name), ("clone", named.clone)):
            theirs = self.episodes[other].by_metric(self.domain) if other and other != named.name else {}
            paired = {name: finite_mean(values[name] - theirs[name]) for name in theirs}
            row[f"return_vs_{role}"] = paired.get(RETURN)
            row[f"steps_vs_{role}"] = paired.get(STEPS) if scoring.minimizes_steps else None
            row[f"metrics_vs_{role}"] = {name: paired.get(name) for name in scoring.metrics}
        if (fewest := self.fewest_steps) is not None and (solvable := np.isfinite(fewest)).any():
            row["gap_to_bound" if self.optimal_steps is None else "gap"] = gap_of(steps[solvable], fewest[solvable])
            # With chance the optimum is an expectation, and one episode's length is mostly luck.
            if "gap" in row and not self.domain.traits.has_chance:
                row["played_optimally"] = share_of((solved & (steps <= fewest))[solvable])
        return Row(named.name, named.features, mean_of(episodes.returns), mean_of(steps), **row)


def _not_in_the_table(name: str, episodes: Episodes, domain: Domain) -> Iterator[str]:
    """Notes on crashes that the other agents made up for, and on the episodes that a metric's mean leaves out."""
    for code in domain.scoring.failures.values():
        if count := int(((episodes.agent_failures == code) & (episodes.outcomes == SUCCESS)).sum()):
            yield f"For {name}, {counted(count, 'solved episode')} lost an agent: {domain.scoring.name_of(code)}."
    for metric, values in episodes.own_metrics.items():
        if count := int(np.isnan(values).sum()):
            yield f"For {name}, {metric} leaves out {counted(count, 'episode')} in which it has no value."


def mean_of_solvable(steps: np.ndarray | None) -> float | None:
    return mean.value if steps is not None and (mean := finite_mean(steps)) else None


def _across_seeds(name: str, rows: list[Row]) -> Row:
    def mean(values: list[Any]) -> Any:
        """Estimates are averaged, and anything else is kept where all the seeds agree."""
        if isinstance(values[0], dict):
            return {key: mean([own.get(key) for own in values]) for key in values[0]}
        if all(isinstance(value, Estimate) for value in values):
            return mean_across_seeds(values)
        return values[0] if len(set(values)) == 1 else None

    means = mean([vars(row) for row in rows])
    for share in ("solved", "played_optimally"):
        means[share] = means[share] and Estimate(*np.clip(means[share], 0, 1).tolist())
    means["deadlocks"] = None if rows[0].deadlocks is None else sum(row.deadlocks or 0 for row in rows)
    means["failures"] = {cause: sum(row.failures[cause] for row in rows) for cause in rows[0].failures}
    means["failure_steps"] = {
        cause: sum(row.failures[cause] * row.failure_steps.get(cause, 0) for row in rows) / count
        for cause, count in means["failures"].items()
        if count
    }
    return Row(**means | {"name": f"{name} (mean of {len(rows)} seeds)", "seeds": len(rows), "clone": None})
