"""From the names on a command line to policies, and the domain that they play."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from agents.agent import load_agent, read_policy
from experts.expert import NoOptimum
from taxi_il.domain import Domain
from taxi_il.domains.reference import DomainRef
from taxi_il.domains.registry import DOMAINS, defined_domain, load_domain, named_tasks
from taxi_il.errors import InputError, read_text, validating
from taxi_il.evaluation.comparison import OPTIMAL, RANDOM, Comparison, Entrant, compare
from taxi_il.evaluation.config import PlayConfig
from taxi_il.evaluation.episodes import Episodes, evaluate
from taxi_il.hardware import CPU, resolve_device
from taxi_il.lazy import resolved
from taxi_il.policy import RandomPolicy
from taxi_il.training.locations import BEST, find_policy, pretrained_runs, runs_folder, seed_runs
from taxi_il.training.seeds import Purpose, seed_for

_PIPELINE_ORDER = ("bc", "dagger", "ppo_finetune")


@dataclass(frozen=True)
class Lineup:
    domain: Domain
    entrants: list[Entrant]
    seed: int
    """Of the test starts."""
    device: torch.device
    optimal: Any
    """The domain's exact planner, if it has one for this task."""
    notes: list[str]
    bound: Any = None
    """Its lower bound, where it has no optimum."""

    def compare(self, num_episodes: int | None) -> Comparison:
        """The expert joins in, since the others are measured against it."""
        entrants, baseline = self.entrants, self.domain.baseline
        if baseline and all(entrant.name != baseline for entrant in entrants):
            entrants = [self._expert(baseline), *entrants]
        count, notes = self.count_episodes(num_episodes), self.notes
        optimum, bound = self.optimal and self.optimal.optimal_steps, self.bound and self.bound.steps
        exact, is_asked_for = self.optimal or self.bound, any(entrant.name == OPTIMAL for entrant in entrants)
        if exact and count > exact.affordable_starts and not is_asked_for:
            what = "optimum" if self.optimal else "lower bound"
            most = exact.affordable_starts
            notes = [*notes, f"The {what} is slow to find here; it is shown with --episodes {most} or fewer."]
            optimum = bound = None
        return compare(self.domain, entrants, count, self.seed, optimum, self.device, notes, bound)

    def yardstick(self) -> Entrant | None:
        """The optimum, or on a task that has none, the strongest expert."""
        if self.optimal:
            return Entrant(OPTIMAL, self.optimal)
        experts = [name for name in self.domain.compared_experts() if name != OPTIMAL]
        return self._expert(experts[-1]) if experts else None

    def highlights(self) -> "Lineup":
        """The experts and the trained policy that does best in a short trial, or failing all those, random play."""
        trained = [entrant for entrant in self.entrants if entrant.run]
        best = trained[0] if trained else None
        if trained[1:]:
            usual = self.count_episodes(None)
            best = (
                replace(self, entrants=trained, optimal=None, bound=None)
                .compare(min(usual, max(usual // 10, 10)))
                .best_trained()
            )
        shown = [entrant for entrant in self.entrants if entrant is best or entrant.name in self.domain.experts]
        return replace(self, entrants=shown or self.entrants)

    def worst_episodes(self, count: int) -> list[int]:
        """Among the starts of a default evaluation, those on which the first trained policy, if any, loses most."""
        subject = min(self.entrants, key=lambda entrant: (not entrant.run, entrant.name == OPTIMAL))
        return replace(self, entrants=[subject]).compare(None).worst_episodes(subject.name, count)

    def count_episodes(self, asked: int | None) -> int:
        given = self.domain.num_given_starts
        if asked and given and asked > given:
            raise InputError(f"{asked:,} episodes were asked for, but --starts holds {given:,}")
        return asked or given or self.domain.test_episodes

    def _expert(self, name: str) -> Entrant:
        return Entrant(name, self.domain.expert(name, self.device))


def line_up(config: PlayConfig) -> Lineup:
    device, domain = resolve_device(config.device), _domain(config).configured(config.backend, starts=config.starts)
    seed = seed_for(Purpose.TEST, config.seed)
    names = [name.lower() if _is_built_in(name) else name for name in config.policies]
    optimal, notes = None, []
    if OPTIMAL in domain.experts:
        try:
            optimal = domain.expert(OPTIMAL, device)
        except NoOptimum as refusal:
            if OPTIMAL in names:
                raise
            notes.append(f"There is {refusal}.")
    bound = None
    if not optimal and domain.lower_bound:
        try:
            bound = resolved(type(domain).lower_bound)(domain)
        except NoOptimum as refusal:
            notes.append(f"There is {refusal}.")
    if not names:
        experts = [name for name in domain.compared_experts() if name != OPTIMAL]
        names = [
            RANDOM,
            *experts,
            *_runs_of(domain, device, notes),
            *([OPTIMAL] if optimal and optimal.affordable_starts == math.inf else []),
        ]
    entrants: list[Entrant] = []
    for name in names:
        if name == RANDOM:
            entrants.append(Entrant(name, RandomPolicy(domain.codec, seed)))
        elif _is_built_in(name):
            entrants.append(Entrant(name, optimal if optimal and name == OPTIMAL else domain.expert(name, device)))
        else:
            entrants += _trained(name, domain, device)
    # Only now, or every policy would warn that it was trained on another task.
    if config.action_noise is not None:
        domain = domain.with_action_noise(config.action_noise)
    if domain.action_noise:
        notes.append(f"Each agent's action is replaced by a random one {100 * domain.action_noise:g}% of the time.")
    elif domain.repeats_itself:
        notes.append("The start is fixed and there is no chance, so a greedy policy's episodes are all the same.")
    return Lineup(
        domain, list({entrant.name: entrant for entrant in entrants}.values()), seed, device, optimal, notes, bound
    )


def validation_baselines(params: Mapping[str, Any]) -> dict[str, Episodes]:
    """How the experts, and then the optimum if there is one, play the validation starts of a run with these params."""
    if not params.get("task_definition"):
        return {}
    return _baselines(params["task"], json.dumps(params["task_definition"]), params["seed"], params["eval_episodes"])


@lru_cache(maxsize=32)
def _baselines(task: str, definition: str, seed: int, num_episodes: int) -> dict[str, Episodes]:
    domain, played = defined_domain(task, json.loads(definition)), {}
    for name in domain.compared_experts():
        with suppress(NoOptimum):
            expert = domain.expert(name, CPU)
            if name != OPTIMAL or expert.affordable_starts == math.inf:
                played[name] = evaluate(expert, domain, num_episodes, seed_for(Purpose.VALIDATION, seed))
    return {name: replace(episodes, steps=episodes.charged_steps(domain)) for name, episodes in played.items()}


def _is_built_in(name: str) -> bool:
    return name.lower() == RANDOM or any(name.lower() in domain.experts for domain in DOMAINS.values())


def _runs_in(name: str) -> list[str]:
    """A folder made by `--seeds` stands for all its runs."""
    return [name] if (Path(name) / BEST).exists() else [str(run) for run in seed_runs(Path(name))] or [name]


def _trained(name: str, domain: Domain, device: torch.device) -> list[Entrant]:
    agents = {run: load_agent(run, domain, device) for run in _runs_in(name)}
    return [
        Entrant(run, agent, agent.architecture.features, find_policy(run).parent, name) for run, agent in agents.items()
    ]


def _runs_of(domain: Domain, device: torch.device, notes: list[str]) -> list[str]:
    """The domain's own runs, in the order they are made; failing those, its pretrained policy."""

    def order(run: Path) -> tuple[int, str]:
        return (*_PIPELINE_ORDER, run.name).index(run.name), run.name

    names = []
    for run in sorted(runs_folder(domain.name).glob("*"), key=order):
        if (run / BEST).exists() or seed_runs(run):
            try:
                _trained(str(run), domain, device)
                names.append(str(run))
            except InputError as error:
                notes.append(f"Left out {error}.")
    is_named = domain.name in pretrained_runs().keys() & named_tasks().keys()
    is_shipped = is_named and domain.description() == load_domain(domain.name).description()
    return names or ([f"pretrained/{domain.name}"] if is_shipped else [])


def _domain(config: PlayConfig) -> Domain:
    if config.task and config.env_id:
        raise InputError("give --task or --env-id, not both")
    runs = [name for name in config.policies if not _is_built_in(name)]
    task = config.task or (_task_named_in(config.starts) if config.starts and not config.env_id else None)
    if runs and task and not (config.task or task.lower() in named_tasks() or Path(task).is_file()):
        task = None  # a run keeps its task's definition, so a start file may give only that task's name
    if task or config.env_id or not runs:
        return DomainRef(task, env_id=config.env_id).resolve()
    return read_policy(_runs_in(runs[0])[0]).trained_on


def _task_named_in(starts: Path) -> str | None:
    """The task that a start file says it is for: a name, or a file beside it or from here."""
    text = read_text(starts)
    with validating(starts):
        content = json.loads(text)
    if not (isinstance(content, dict) and content.get("task")):
        return None
    name = str(content["task"]).strip()
    return str(starts.parent / name) if (starts.parent / name).is_file() else name
