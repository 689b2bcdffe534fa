"""Several policies on the same starts, beside the expert and the optimum."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from taxi_il.core.domain import Domain
from taxi_il.core.policy import Policy
from taxi_il.core.scoring import SUCCESS
from taxi_il.evaluation.changes import Change
from taxi_il.evaluation.cross_play import Team
from taxi_il.evaluation.episodes import Episodes, batches, counted, evaluate
from taxi_il.evaluation.intervals import Estimate, gap_of, mean_across_seeds, mean_of, share_of
from taxi_il.evaluation.progress import EvaluationProgress
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU

RANDOM = "random"
OPTIMAL = "optimal"
"""The name under which a domain offers an exact planner, which also has `optimal_steps(obs)`."""


@dataclass(frozen=True)
class Entrant:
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
    """The name of the entrant that it was fine-tuned from."""


@dataclass(frozen=True)
class Score:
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


@dataclass(frozen=True)
class Comparison:
    domain: Domain
    seed: int
    """What the starts were drawn from."""
    entrants: Sequence[Entrant]
    episodes: dict[str, Episodes]
    optimal_steps: np.ndarray | None
    """For each start; infinite where it cannot be solved."""
    notes: Sequence[str] = ()
    device: torch.device = CPU
    bound_steps: np.ndarray | None = None
    """For each start, where there is no optimum: steps that no policy can beat, and perhaps none can reach."""
    cross_play: dict[tuple[str, str], Estimate] = field(default_factory=dict)
    """The mean return of each ordered pair of entrants, where that was asked for."""

    @classmethod
    def play(
        cls,
        domain: Domain,
        entrants: Sequence[Entrant],
        num_episodes: int,
        seed: int,
        optimum: Callable[[Tensor], Tensor] | None = None,
        device: torch.device = CPU,
        notes: Sequence[str] = (),
        bound: Callable[[Tensor], Tensor] | None = None,
    ) -> Self:
        """`optimum` and `bound` give their steps from a batch of first observations."""
        episodes = {
            entrant.name: _evaluate(entrant.name, entrant.policy, domain, num_episodes, seed, device)
            for entrant in entrants
        }
        notes = [*notes, *(f"For {name}, {cut}." for name, own in episodes.items() if (cut := own.cut_report()))]
        notes += [note for name, own in episodes.items() for note in _agent_failures_overcome(name, own, domain)]
        notes += [f"{own.name} {caveat}." for own in entrants for caveat in own.policy.caveats(domain)]

        def for_each_start(steps_from: Callable[[Tensor], Tensor] | None) -> np.ndarray | None:
            if steps_from is None:
                return None
            parts = []
            with closing(EvaluationProgress("Finding the fewest steps", num_episodes)) as progress:
                for batch in batches(domain, num_episodes, seed):
                    progress.begin_batch(batch.num_envs)
                    parts.append(steps_from(batch.reset()).numpy())
                    progress.update()
            return np.concatenate(parts)

        return cls(domain, seed, entrants, episodes, for_each_start(optimum), notes, device, for_each_start(bound))

    @property
    def num_episodes(self) -> int:
        return len(self.episodes[self.entrants[0].name].steps)

    @property
    def num_unsolvable(self) -> int:
        return 0 if self.fewest_steps is None else int(np.isinf(self.fewest_steps).sum())

    @property
    def expert(self) -> Entrant | None:
        return next((entrant for entrant in self.entrants if entrant.is_baseline), None)

    @property
    def yardstick(self) -> str | None:
        """What losses are measured against."""
        if self.optimal_steps is not None or self.bound_steps is not None:
            return OPTIMAL if self.bound_steps is None else "the lower bound"
        return self.expert.name if self.expert else None

    @property
    def fewest_steps(self) -> np.ndarray | None:
        """The optimum's, or else the bound's."""
        return self.bound_steps if self.optimal_steps is None else self.optimal_steps

    def groups(self) -> dict[str, list[Entrant]]:
        """The seeds of one experiment together, and every other entrant alone."""
        groups = defaultdict(list)
        for entrant in self.entrants:
            groups[entrant.group or entrant.name].append(entrant)
        return dict(groups)

    def best_trained(self) -> Entrant | None:
        trained = (entrant for entrant in self.entrants if entrant.run)
        return max(
            trained,
            key=lambda own: (self._merits(own.name).mean(), self.episodes[own.name].returns.mean()),
            default=None,
        )

    def fine_tuning_lines(self) -> list[str]:
        return [
            f"From {own.clone} to {own.name}, fine-tuning "
            f"{Change.between(self.episodes[own.clone], self.episodes[own.name], self.domain)}."
            for own in self.entrants
            if own.clone
        ]

    def losses(self, name: str) -> np.ndarray:
        """On each start, the steps beyond the yardstick's, or where steps are not the score, the return short of it.

        An unsolvable start has minus infinity. With nothing to measure against, it is minus the return.
        """
        if self.fewest_steps is not None:
            return self.charged_steps(name) - self.fewest_steps
        if not self.expert or name == self.expert.name:
            return -self.episodes[name].returns
        return self._merits(self.expert.name) - self._merits(name)

    def worst_episodes(self, name: str, count: int) -> list[int]:
        """The numbers of the episodes with the largest losses, worst first."""
        return np.argsort(-self.losses(name), kind="stable")[:count].tolist()

    def charged_steps(self, name: str) -> np.ndarray:
        return self.episodes[name].charged_steps(self.domain)

    def with_cross_play(self) -> Self:
        table, notes = {}, list(self.notes)
        for first, second in product(self.entrants, repeat=2):
            episodes = self.episodes[first.name]
            if first is not second:
                name, team = f"{first.name} with {second.name}", Team([first.policy, second.policy])
                episodes = _evaluate(name, team, self.domain, self.num_episodes, self.seed, self.device)
                notes += [f"For {name}, {cut}."] if (cut := episodes.cut_report()) else []
            table[first.name, second.name] = mean_of(episodes.returns)
        return replace(self, cross_play=table, notes=notes)

    def scores(self) -> list[Score]:
        """A row for each entrant, and after each group of seeds one for their mean."""
        groups = {name: [self._score(entrant) for entrant in entrants] for name, entrants in self.groups().items()}
        return [
            row for name, rows in groups.items() for row in ([*rows, _across_seeds(name, rows)] if rows[1:] else rows)
        ]

    def as_json(self) -> dict[str, Any]:
        def plain(score: Score) -> dict[str, Any]:
            return {
                name: value._asdict() if isinstance(value, Estimate) else value for name, value in vars(score).items()
            }

        seats = self.domain.codec.agents
        pairs = [
            {seats[0]: first, seats[1]: second, "mean_return": estimate._asdict()}
            for (first, second), estimate in self.cross_play.items()
        ]
        return {
            "task": self.domain.name,
            "episodes": self.num_episodes,
            "mean_optimal_steps": finite_mean(self.optimal_steps),
            "mean_bound_steps": finite_mean(self.bound_steps),
            "unsolvable_starts": self.num_unsolvable,
            "notes": [*self.fine_tuning_lines(), *self.notes],
            "policies": [plain(score) for score in self.scores()],
        } | ({"cross_play": pairs} if pairs else {})

    def _merits(self, name: str) -> np.ndarray:
        """The score on each start, signed so that more is better."""
        return self.domain.scoring.sign * self.episodes[name].scores(self.domain)

    def _score(self, entrant: Entrant) -> Score:
        episodes, steps = self.episodes[entrant.name], self.charged_steps(entrant.name)
        measures: dict[str, Any] = {"sample": entrant.policy.sample, "clone": entrant.clone}
        scoring, solved = self.domain.scoring, episodes.outcomes == SUCCESS
        if scoring.outcomes:
            measures["solved"] = share_of(solved)
            measures["failures"] = {
                name: int((episodes.outcomes == code).sum()) for name, code in scoring.failures.items()
            }
            measures["failure_steps"] = {
                name: float(episodes.outcome_steps()[episodes.outcomes == code].mean())
                for name, code in scoring.failures.items()
                if measures["failures"][name]
            }
        if scoring.minimizes_steps and solved.any():
            measures["steps_when_solved"] = mean_of(steps[solved])
        if episodes.deadlocked is not None:
            measures["deadlocks"] = int(episodes.deadlocked.sum())
        if self.bound_steps is not None and (solvable := np.isfinite(self.bound_steps)).any():
            measures["gap_to_bound"] = gap_of(steps[solvable], self.bound_steps[solvable])
        for role, other in (("expert", self.expert and self.expert.name), ("clone", entrant.clone)):
            if other and other != entrant.name:
                measures[f"return_vs_{role}"] = mean_of(episodes.returns - self.episodes[other].returns)
                if scoring.minimizes_steps:
                    measures[f"steps_vs_{role}"] = mean_of(steps - self.charged_steps(other))
        if self.optimal_steps is not None and (solvable := np.isfinite(self.optimal_steps)).any():
            measures["gap"] = gap_of(steps[solvable], self.optimal_steps[solvable])
            # With chance the optimum is an expectation, and one episode's length is mostly luck.
            if not self.domain.traits.has_chance:
                measures["played_optimally"] = share_of((solved & (steps <= self.optimal_steps))[solvable])
        return Score(entrant.name, entrant.features, mean_of(episodes.returns), mean_of(steps), **measures)


def _evaluate(name: str, policy: Policy, domain: Domain, count: int, seed: int, device: torch.device) -> Episodes:
    try:
        return evaluate(policy, domain, count, seed, device, f"Evaluating {name}")
    except InputError as error:
        raise InputError(f"evaluating {name}: {error}") from None


def _agent_failures_overcome(name: str, episodes: Episodes, domain: Domain) -> Iterator[str]:
    """The table's failures are of unsolved episodes, so would not show a crash that the other agents made up for."""
    for code in domain.scoring.failures.values():
        if count := int(((episodes.agent_failures == code) & (episodes.outcomes == SUCCESS)).sum()):
            yield f"For {name}, {counted(count, 'solved episode')} lost an agent: {domain.scoring.name_of(code)}."


def finite_mean(steps: np.ndarray | None) -> float | None:
    """Over the starts that can be solved, if there are any."""
    return float(steps[np.isfinite(steps)].mean()) if steps is not None and np.isfinite(steps).any() else None


def _across_seeds(name: str, rows: list[Score]) -> Score:
    measures: dict[str, Any] = {
        measure: mean_across_seeds([getattr(row, measure) for row in rows])
        for measure in vars(rows[0])
        if all(isinstance(getattr(row, measure), Estimate) for row in rows)
    }
    for share in measures.keys() & {"solved", "played_optimally"}:
        measures[share] = Estimate(*np.clip(measures[share], 0, 1).tolist())
    if len({row.sample for row in rows}) == 1:
        measures["sample"] = rows[0].sample
    if rows[0].deadlocks is not None:
        measures["deadlocks"] = sum(row.deadlocks or 0 for row in rows)
    failures = {cause: sum(row.failures[cause] for row in rows) for cause in rows[0].failures}
    measures["failure_steps"] = {
        cause: sum(row.failures[cause] * row.failure_steps.get(cause, 0) for row in rows) / count
        for cause, count in failures.items()
        if count
    }
    return Score(
        f"{name} (mean of {len(rows)} seeds)", rows[0].features, failures=failures, seeds=len(rows), **measures
    )
