"""From names, policies and functions to a comparison: who plays, and on which domain."""

import json
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from agents.agent import Agent
from agents.evaluation.policies import given_entrant, runs_in, runs_of, trained_entrants, with_clones
from agents.loading import read_policy
from experts.expert import NoOptimum
from experts.registry import baseline_of, compared_experts, experts_of, lower_bound, make_expert
from taxi_il.core.domain import Domain
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.reference import DomainRef, EnvFactory
from taxi_il.domains.registry import DOMAINS, named_tasks
from taxi_il.evaluation.comparison import OPTIMAL, RANDOM, Entrant
from taxi_il.evaluation.config import EvaluateConfig, PlayConfig
from taxi_il.evaluation.cross_play import check_has_two_seats
from taxi_il.reports.table import Table
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.utils.errors import InputError, read_text, validating
from taxi_il.utils.hardware import resolve_device

Contender = str | Path | Callable[[Any], Any]
"""A run's folder, a pretrained name, an expert's name or `random`; a policy; or a function of an observation."""


def compare(
    policies: Mapping[str, Contender] | Iterable[Contender] | Contender = (),
    task: str | Path | None = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    env_id: str | None = None,
    make_env: EnvFactory | None = None,
    backend: str | None = None,
    starts: str | Path | None = None,
    action_noise: float | None = None,
    cross_play: bool = False,
    sample: bool | None = None,
    device: str = "auto",
) -> Table:
    """Play policies from the same starts, as `evaluate` does. Print the result for its table, or call `as_json()`.

    `policies` is a list, or a dict by label. Each is a name that the command takes, an agent, or a function from the
    environment's observation to its action. Many episodes are played at once, unless the function has a `reset`.
    The task defaults to that of `starts`, then that of the first run or agent, then pickup3. `make_env` makes
    environments to play instead. The other arguments are the command's flags.
    """
    with validating():
        config = EvaluateConfig.model_validate(
            {"task": task, "env_id": env_id, "backend": backend, "starts": starts, "action_noise": action_noise}
            | {"episodes": episodes, "seed": seed, "sample": sample, "device": str(device)}
        )
    return line_up(config, _labelled(policies), make_env).compare(config.episodes, cross_play)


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

    @property
    def plays_at_random(self) -> bool:
        return any(isinstance(entrant.policy, RandomPolicy) or entrant.policy.sample for entrant in self.entrants)

    def compare(self, num_episodes: int | None, cross_play: bool = False) -> Table:
        """The expert joins in, since the others are measured against it."""
        entrants, baseline = with_clones(self.entrants), baseline_of(self.domain)
        if baseline and all(entrant.name != baseline for entrant in entrants):
            entrants = [self._expert(baseline), *entrants]
        entrants = [replace(entrant, is_baseline=entrant.name == baseline) for entrant in entrants]
        if cross_play:
            check_has_two_seats(self.domain)
            if not entrants[1:]:
                warnings.warn("cross_play does nothing with one policy; name another to pair it with", stacklevel=2)
        count, notes = self.count_episodes(num_episodes), self.notes
        optimum, bound = self.optimal and self.optimal.optimal_steps, self.bound and self.bound.steps
        exact = self.optimal or self.bound
        if exact and not is_affordable(exact, count) and all(entrant.policy is not exact for entrant in entrants):
            what = "optimum" if self.optimal else "lower bound"
            most = exact.affordable_starts
            notes = [*notes, f"The {what} is slow to find here; it is shown with --episodes {most} or fewer."]
            optimum = bound = None
        table = Table.play(self.domain, entrants, count, self.seed, optimum, self.device, notes, bound)
        return table.with_cross_play() if cross_play else table

    def yardstick(self) -> Entrant | None:
        """The optimum, or on a task that has none, the strongest expert."""
        if self.optimal:
            return Entrant(OPTIMAL, self.optimal)
        experts = [name for name in compared_experts(self.domain) if name != OPTIMAL]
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
        shown = [entrant for entrant in self.entrants if entrant is best or entrant.name in experts_of(self.domain)]
        return replace(self, entrants=shown or self.entrants)

    def worst_episodes(self, count: int) -> list[int]:
        """Among the starts of a default evaluation, those on which the first trained policy, if any, loses most."""
        subject = min(self.entrants, key=lambda entrant: (not entrant.run, entrant.name == OPTIMAL))
        return replace(self, entrants=[subject]).compare(None).worst_episodes(subject.name, count)

    def count_episodes(self, asked: int | None) -> int:
        given = self.domain.traits.num_given_starts
        if asked and given and asked > given:
            raise InputError(f"{asked:,} episodes were asked for, but --starts holds {given:,}")
        return asked or given or self.domain.traits.test_episodes

    def _expert(self, name: str) -> Entrant:
        return Entrant(name, make_expert(self.domain, name, self.device))


def line_up(
    config: PlayConfig, contenders: Mapping[str, Contender] | None = None, make_env: EnvFactory | None = None
) -> Lineup:
    """`contenders`, by label, stand in for the config's `policies`."""
    contenders = contenders or _labelled(config.policies)
    device, seed = resolve_device(config.device), seed_for(Purpose.TEST, config.seed)
    domain = _domain(config, contenders.values(), make_env).configured(config.backend, starts=config.starts)
    notes: list[str] = []
    optimal, bound = _optimum_or_bound(domain, device, notes, OPTIMAL in map(_built_in, contenders.values()))
    if not contenders:
        experts = [name for name in compared_experts(domain) if name != OPTIMAL]
        exact = [OPTIMAL] if optimal and is_affordable(optimal) else []
        contenders = _labelled([RANDOM, *experts, *runs_of(domain, device, notes), *exact])
    entrants: list[Entrant] = []
    for label, contender in contenders.items():
        # The others are measured against whoever goes by these names.
        if label in (baseline_of(domain), OPTIMAL) and _built_in(contender) != label:
            label = f"{label} (yours)"
        if callable(contender):
            entrants.append(given_entrant(label, contender, domain))
        elif (name := _built_in(contender)) == RANDOM:
            entrants.append(Entrant(label, RandomPolicy(domain.codec, seed)))
        elif name:
            entrants.append(
                Entrant(label, optimal if optimal and name == OPTIMAL else make_expert(domain, name, device))
            )
        else:
            entrants += trained_entrants(label, str(contender), domain, device, notes)
    entrants = [replace(entrant, policy=entrant.policy.with_sampling(config.sample)) for entrant in entrants]
    if config.action_noise is not None:
        domain = domain.with_action_noise(config.action_noise)
    if domain.traits.action_noise:
        notes.append(
            f"Each agent's action is replaced by a random one {100 * domain.traits.action_noise:g}% of the time."
        )
    elif domain.traits.repeats_itself:
        notes.append("The start is fixed and there is no chance, so a greedy policy's episodes are all the same.")
    # A seed that is also named alone keeps its place in its folder's mean.
    by_name = {entrant.name: entrant for entrant in entrants}
    by_name |= {entrant.name: entrant for entrant in entrants if entrant.group not in (None, entrant.name)}
    lineup = Lineup(domain, list(by_name.values()), seed, device, optimal, list(dict.fromkeys(notes)), bound)
    has_fixed_starts = domain.traits.num_given_starts or domain.traits.has_one_start
    if config.seed and has_fixed_starts and not (domain.traits.has_chance or lineup.plays_at_random):
        warnings.warn("seed does nothing here: the starts are fixed, and nothing is left to chance", stacklevel=2)
    return lineup


def is_affordable(planner: Any, num_starts: float = math.inf) -> bool:
    """Whether to consult it unasked on so many starts; by default, on any number."""
    return num_starts <= getattr(planner, "affordable_starts", math.inf)


def _labelled(policies: Mapping[str, Contender] | Iterable[Contender] | Contender) -> dict[str, Contender]:
    """Without labels, a name is its own, and a function or an object goes by what it is called."""
    if isinstance(policies, Mapping):
        labelled = {str(label): contender for label, contender in policies.items()}
    else:
        labelled = {}
        for contender in policies if isinstance(policies, Iterable) and not isinstance(policies, str) else [policies]:
            if isinstance(contender, str | Path):
                labelled[_built_in(contender) or str(contender)] = contender
            else:
                name = getattr(contender, "__name__", type(contender).__name__)
                labelled[f"{name} {len(labelled) + 1}" if name in labelled else name] = contender
    for label, contender in labelled.items():
        if not (isinstance(contender, str | Path) or callable(contender)):
            raise InputError(
                f"{label} should be a function from an observation to an action, an agent, or the name of a run or "
                f"an expert, not {contender!r:.60}"
            )
    return labelled


def _built_in(contender: Contender) -> str | None:
    """Its name in lower case, if it is `random` or an expert of some domain."""
    name = contender.lower() if isinstance(contender, str) else None
    return name if name == RANDOM or any(name in experts_of(domain) for domain in DOMAINS.values()) else None


def _optimum_or_bound(domain: Domain, device: torch.device, notes: list[str], needs_optimum: bool) -> tuple[Any, Any]:
    if OPTIMAL in experts_of(domain):
        try:
            return make_expert(domain, OPTIMAL, device), None
        except NoOptimum as refusal:
            if needs_optimum:
                raise
            notes.append(f"There is {refusal}.")
    try:
        return None, lower_bound(domain)
    except NoOptimum as refusal:
        notes.append(f"There is {refusal}.")
    return None, None


def _domain(config: PlayConfig, contenders: Iterable[Contender], make_env: EnvFactory | None) -> Domain:
    if config.task and (config.env_id or make_env):
        raise InputError("give task or make_env, not both" if make_env else "give --task or --env-id, not both")
    if config.task or config.env_id or make_env:
        return DomainRef(config.task, env_id=config.env_id).resolve(make_env)
    task = _task_named_in(config.starts) if config.starts else None
    if not (task and (task.lower() in named_tasks() or Path(task).is_file())):
        # A run keeps its task's definition, so a start file may give only that task's name.
        trained_on = next(filter(None, map(_trained_on, contenders)), None)
        if trained_on and (not task or trained_on.name.lower() in (task.lower(), Path(task).stem.lower())):
            return trained_on
    with validating(config.starts):
        return DomainRef(task).resolve()


def _trained_on(contender: Contender) -> Domain | None:
    if callable(contender):
        return contender.domain if isinstance(contender, Agent) else None
    return None if _built_in(contender) else read_policy(runs_in(str(contender))[0]).trained_on


def _task_named_in(starts: Path) -> str | None:
    """The task that a start file says it is for: a name, or a file beside it or from here."""
    text = read_text(starts)
    with validating(starts):
        content = json.loads(text)
    if not (isinstance(content, dict) and content.get("task")):
        return None
    name = str(content["task"]).strip()
    return str(starts.parent / name) if (starts.parent / name).is_file() else name
