"""From names, policies and functions to a comparison: who plays, and on which domain."""

import json
import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from agents.agent import Agent
from agents.evaluation.policies import PolicySpec, built_in, policies_for, runs_in, runs_of, with_clones
from agents.loading import read_policy
from experts.expert import NoOptimum
from experts.registry import baseline_of, compared_experts, experts_of, lower_bound, make_expert
from taxi_il.core.domain import Domain
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.reference import DomainRef, EnvFactory
from taxi_il.domains.registry import named_tasks
from taxi_il.evaluation.comparison import OPTIMAL, RANDOM, NamedPolicy
from taxi_il.evaluation.config import EvaluateConfig, PlayConfig
from taxi_il.evaluation.partners import Partner, Pool, check_can_share, seated
from taxi_il.reports.table import Table
from taxi_il.training.locations import find_policy
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.utils.errors import InputError, read_text, validating
from taxi_il.utils.hardware import resolve_device


def compare(
    policies: Mapping[str, PolicySpec] | Iterable[PolicySpec] | PolicySpec = (),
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
    partner: PolicySpec | None = None,
    seat: str | int | None = None,
    sample: bool | None = None,
    device: str = "auto",
) -> Table:
    """Play policies from the same starts, as `evaluate` does. Print the result for its table, or call `as_json()`.

    `policies` is a list, or a dict by label. Each is a name that the command takes, an agent, or a function from the
    environment's observation to its action. Many episodes are played at once, unless the function has a `reset`.
    The task defaults to that of `starts`, then that of the first run or agent, then pickup3. `make_env` makes
    environments to play instead. `partner` is one more policy, of any of those kinds. The other arguments are the
    command's flags.
    """
    with validating():
        config = EvaluateConfig.model_validate(
            {"task": task, "env_id": env_id, "backend": backend, "starts": starts, "action_noise": action_noise}
            | {"episodes": episodes, "seed": seed, "sample": sample, "device": str(device), "seat": seat}
        )
    return line_up(config, _labelled(policies), make_env, partner, config.seat).compare(config.episodes, cross_play)


@dataclass(frozen=True)
class Lineup:
    domain: Domain
    policies: list[NamedPolicy]
    seed: int
    """Of the test starts."""
    device: torch.device
    optimal: Any
    """The domain's exact planner, if it has one for this task."""
    notes: list[str]
    bound: Any = None
    """Its lower bound, where it has no optimum."""
    pool: Pool | None = None
    """The partner that every policy sits beside, if there is one."""

    @property
    def plays_at_random(self) -> bool:
        has_partner = bool(self.pool)
        return has_partner or any(isinstance(own.policy, RandomPolicy) or own.policy.sample for own in self.policies)

    def compare(self, num_episodes: int | None, cross_play: bool = False) -> Table:
        """The expert joins in, since the others are measured against it."""
        policies, baseline = self.policies, baseline_of(self.domain)
        if baseline and all(named.role != baseline for named in policies):
            policies = [self._expert(baseline), *policies]
        expert = next((named for named in policies if named.role == baseline), None)
        policies = [replace(named, is_baseline=named is expert) for named in policies]
        policies = with_clones(policies)
        if cross_play:
            if self.pool:
                raise InputError("give --cross-play or --partner, not both")
            if len(self.domain.codec.agents) != 2 or not self.domain.traits.shares_reward:
                raise InputError(
                    f"cross-play is for a team of two with one reward, which {self.domain.name} does not have"
                )
            for named in policies:
                check_can_share(named.name, named.policy)
            if not policies[1:]:
                warnings.warn("cross_play does nothing with one policy; name another to pair it with", stacklevel=2)
        count, notes, exact = self.count_episodes(num_episodes), self.notes, self.optimal or self.bound
        if exact and not is_affordable(exact, count) and all(named.policy is not exact for named in policies):
            what, most = "optimum" if self.optimal else "lower bound", exact.affordable_starts
            notes = [*notes, f"The {what} is slow to find here; it is shown with --episodes {most} or fewer."]
            exact = None
        table = Table(self.domain, self.seed, policies, notes=notes, device=self.device, pool=self.pool).played(count)
        # An optimum or a bound is in steps, so says nothing of any other score.
        if exact and self.domain.scoring.minimizes_steps:
            if exact is self.bound:
                table = replace(table, bound_steps=table.for_each_start(exact.steps))
            elif hasattr(exact, "optimal_steps"):  # a user's expert may merely have that name
                table = replace(table, optimal_steps=table.for_each_start(exact.optimal_steps))
        return table.with_cross_play() if cross_play else table

    def reference(self) -> NamedPolicy | None:
        """The optimum, or on a task that has none, the strongest expert."""
        experts = [OPTIMAL] if self.optimal else [name for name in compared_experts(self.domain) if name != OPTIMAL]
        if not experts:
            return None
        return next((named for named in self.policies if named.label_of == experts[-1]), self._expert(experts[-1]))

    def highlights(self) -> "Lineup":
        """The experts and the trained policy that does best in a short trial, or failing all those, random play."""
        trained = [named for named in self.policies if named.run]
        best = trained[0] if trained else None
        if trained[1:]:
            usual, trial = self.count_episodes(None), replace(self, policies=trained, optimal=None, bound=None)
            best = trial.compare(min(usual, max(usual // 10, 10))).best_trained()
        shown = [named for named in self.policies if named.name in (best and best.name, *experts_of(self.domain))]
        return replace(self, policies=shown or self.policies)

    def worst_episodes(self, count: int) -> list[int]:
        """Among the starts of a default evaluation, those on which the first trained policy, if any, loses most."""
        subject = min(self.policies, key=lambda named: (not named.run, named.role == OPTIMAL))
        return replace(self, policies=[subject]).compare(None).worst_episodes(subject.name, count)

    def count_episodes(self, asked: int | None) -> int:
        given = self.domain.traits.num_given_starts
        if asked and given and asked > given:
            raise InputError(f"{asked:,} episodes were asked for, but --starts holds {given:,}")
        return asked or given or self.domain.traits.test_episodes

    def _expert(self, name: str) -> NamedPolicy:
        expert = (name == OPTIMAL and self.optimal) or make_expert(self.domain, name, self.device)
        return NamedPolicy(name, seated(expert, self.pool, name))


def line_up(
    config: PlayConfig,
    specs: Mapping[str, PolicySpec] | None = None,
    make_env: EnvFactory | None = None,
    partner: PolicySpec | None = None,
    seat: str | int | None = None,
) -> Lineup:
    """`specs`, by label, stand in for the config's `policies`."""
    typed = _typed_labels(config.policies)
    specs = specs or typed
    device, seed = resolve_device(config.device), seed_for(Purpose.TEST, config.seed)
    partners = {} if partner is None else _typed_labels([partner]) if isinstance(partner, str) else _labelled([partner])
    domain = _domain(config, [*specs.values(), *partners.values()], make_env)
    domain, notes = domain.configured(config.backend, starts=config.starts), list[str]()
    pool = _pool(partners, seat, domain, device, notes)
    optimal, bound = _optimum_or_bound(domain, device, notes, OPTIMAL in map(built_in, specs.values()))
    if not specs:
        experts = [name for name in compared_experts(domain) if name != OPTIMAL]
        exact = [OPTIMAL] if optimal and is_affordable(optimal) else []
        specs = _labelled([RANDOM, *experts, *runs_of(domain, device, notes, bool(pool)), *exact])
    policies: list[NamedPolicy] = []
    for label, spec in specs.items():
        name = built_in(spec)
        label_of = name if label in typed and label != name else None
        # The others are measured against whoever goes by these names.
        if label in (baseline_of(domain), OPTIMAL) and name != label:
            label = f"{label} (yours)"
        found = [NamedPolicy(label, optimal)] if optimal and name == OPTIMAL else None
        policies += [
            replace(own, label_of=label_of) for own in found or policies_for(label, spec, domain, device, notes)
        ]
    policies = [
        replace(own, policy=seated(own.policy.with_sampling(config.sample), pool, own.name)) for own in policies
    ]
    if config.action_noise is not None:
        domain = domain.with_action_noise(config.action_noise)
    if noise := domain.traits.action_noise:
        notes.append(f"Each agent's action is replaced by a random one {100 * noise:g}% of the time.")
    elif domain.traits.repeats_itself and not pool:
        notes.append("The start is fixed and there is no chance, so a greedy policy's episodes are all the same.")
    # A seed that is also named alone keeps its place in its folder's mean.
    by_name = {named.name: named for named in policies}
    by_name |= {named.name: named for named in policies if named.group not in (None, named.name)}
    lineup = Lineup(domain, list(by_name.values()), seed, device, optimal, list(dict.fromkeys(notes)), bound, pool)
    has_fixed_starts = domain.traits.num_given_starts or domain.traits.has_one_start
    if config.seed and has_fixed_starts and not (domain.traits.has_chance or lineup.plays_at_random):
        warnings.warn("seed does nothing here: the starts are fixed, and nothing is left to chance", stacklevel=2)
    return lineup


def is_affordable(planner: Any, num_starts: float = math.inf) -> bool:
    """Whether to consult it unasked on so many starts; by default, on any number."""
    return num_starts <= getattr(planner, "affordable_starts", math.inf)


def _pool(
    specs: Mapping[str, PolicySpec], seat: str | int | None, domain: Domain, device: torch.device, notes: list[str]
) -> Pool | None:
    """A folder of seeds stands for all its runs, of which each episode draws one."""
    if not specs:
        if seat is not None:
            raise InputError("--seat needs --partner, to play the other seats")
        return None
    with validating("partner"):
        found = [own for label, spec in specs.items() for own in policies_for(label, spec, domain, device, notes)]
    notes += [f"The partner {own.name} {caveat}." for own in found for caveat in own.policy.caveats(domain)]
    return Pool([Partner(own.name, own.policy) for own in found], domain, seat)


def _typed_labels(words: Iterable[str]) -> dict[str, PolicySpec]:
    labelled: dict[str, PolicySpec] = {}
    for label, name in map(_label_and_policy, words):
        if labelled.setdefault(label, name) != name:
            raise InputError(f"{label!r} is the label of both {labelled[label]} and {name}")
    return labelled


def _label_and_policy(word: str) -> tuple[str, str]:
    """Both may hold "=", as in `lr=0.1=runs/lr=0.1`, so the policy is the word's longest end that names one."""
    starts = [0, *(at + 1 for at, letter in enumerate(word) if letter == "=")]
    start = next((at for at in starts[:-1] if _is_stored(word[at:])), starts[-1])
    name = built_in(word[start:]) or word[start:]
    label = word[: start - 1].strip() if start else name
    if start and not (name and label and label.isprintable()):
        raise InputError(f"{word!r} should be LABEL=POLICY, with a label of printable text")
    return label, name


def _is_stored(name: str) -> bool:
    try:
        return find_policy(runs_in(name)[0]).is_file()
    except (InputError, OSError):  # a long label makes too long a name for a file
        return False


def _labelled(policies: Mapping[str, PolicySpec] | Iterable[PolicySpec] | PolicySpec) -> dict[str, PolicySpec]:
    """Without labels, a name is its own, and a function or an object goes by what it is called."""
    if isinstance(policies, Mapping):
        labelled = {str(label): spec for label, spec in policies.items()}
    else:
        labelled = {}
        for spec in policies if isinstance(policies, Iterable) and not isinstance(policies, str) else [policies]:
            if isinstance(spec, str | Path):
                labelled[built_in(spec) or str(spec)] = spec
            else:
                name = getattr(spec, "__name__", type(spec).__name__)
                labelled[f"{name} {len(labelled) + 1}" if name in labelled else name] = spec
    for label, spec in labelled.items():
        if not (isinstance(spec, str | Path) or callable(spec)):
            raise InputError(
                f"{label} should be a function from an observation to an action, an agent, or the name of a run or "
                f"an expert, not {spec!r:.60}"
            )
    return labelled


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


def _domain(config: PlayConfig, specs: Iterable[PolicySpec], make_env: EnvFactory | None) -> Domain:
    if config.task and (config.env_id or make_env):
        raise InputError("give task or make_env, not both" if make_env else "give --task or --env-id, not both")
    if config.task or config.env_id or make_env:
        return DomainRef(config.task, env_id=config.env_id).resolve(make_env)
    task = _task_named_in(config.starts) if config.starts else None
    if not (task and (task.lower() in named_tasks() or Path(task).is_file())):
        # A run keeps its task's definition, so a start file may give only that task's name.
        trained_on = next(filter(None, map(_trained_on, specs)), None)
        if trained_on and (not task or trained_on.name.lower() in (task.lower(), Path(task).stem.lower())):
            return trained_on
    with validating(config.starts):
        return DomainRef(task).resolve()


def _trained_on(spec: PolicySpec) -> Domain | None:
    if callable(spec):
        return spec.domain if isinstance(spec, Agent) else None
    return None if built_in(spec) else read_policy(runs_in(str(spec))[0]).trained_on


def _task_named_in(starts: Path) -> str | None:
    """The task that a start file says it is for: a name, or a file beside it or from here."""
    text = read_text(starts)
    with validating(starts):
        content = json.loads(text)
    if not (isinstance(content, dict) and content.get("task")):
        return None
    name = str(content["task"]).strip()
    return str(starts.parent / name) if (starts.parent / name).is_file() else name
