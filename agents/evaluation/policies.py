"""From a run's name, a policy or a function to the rows of a comparison."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from agents.agent import Agent
from agents.loading import restore_agent
from experts.registry import experts_of, make_expert
from taxi_il.core.domain import Domain
from taxi_il.core.policy import FunctionPolicy, Policy, RandomPolicy
from taxi_il.domains.registry import DOMAINS, load_domain, named_tasks
from taxi_il.evaluation.comparison import RANDOM, NamedPolicy
from taxi_il.evaluation.partners import check_can_share
from taxi_il.evaluation.stored_runs import alike_runs, joined_name
from taxi_il.training.clones import find_clone, teacher_of
from taxi_il.training.locations import BEST, find_policy, pretrained_runs, runs_folder, seed_runs
from taxi_il.utils.errors import InputError

_PIPELINE_ORDER = ("bc", "dagger", "ppo_finetune")

PolicySpec = str | Path | Callable[[Any], Any]
"""A run's folder, a pretrained name, an expert's name or `random`; a policy; or a function of an observation."""


def built_in(spec: PolicySpec) -> str | None:
    """Its name in lower case, if it is `random` or an expert of some domain."""
    name = spec.lower() if isinstance(spec, str) else None
    return name if name == RANDOM or any(name in experts_of(domain) for domain in DOMAINS.values()) else None


def policies_for(
    label: str, spec: PolicySpec, domain: Domain, device: torch.device, notes: list[str]
) -> list[NamedPolicy]:
    """One, unless it is a folder of seeds."""
    if callable(spec):
        return [given_policy(label, spec, domain)]
    if name := built_in(spec):
        return [NamedPolicy(label, RandomPolicy(domain.codec) if name == RANDOM else make_expert(domain, name, device))]
    return trained_policies(label, str(spec), domain, device, notes)


def runs_in(name: str) -> list[Path]:
    """A folder made by `--seeds` stands for all its runs, after any run that the folder is itself."""
    folder, seeds = Path(name), seed_runs(Path(name))
    return [folder, *seeds] if (folder / BEST).exists() or not seeds else seeds


def trained_policies(
    label: str, name: str, domain: Domain, device: torch.device, notes: list[str]
) -> list[NamedPolicy]:
    """Only seeds that are alike share a group, and so get a row for their mean."""
    folder, seeds = Path(name), seed_runs(Path(name))
    policies = []

    def enter(run: Path, shown: str, group: str) -> None:
        agent = restore_agent(run, domain, device)
        _check_weights(agent, shown)
        policies.append(NamedPolicy(shown, agent, agent.architecture.features, find_policy(run).parent, group))

    if folder in runs_in(name):
        enter(folder, label, label)
        alike_runs([folder], notes)  # for its note on an unfinished run
        if seeds:
            notes.append(f"{name} holds a run of its own, which is not averaged with the seeds beside it.")
    groups = alike_runs(seeds, notes)
    is_one_experiment = len(groups) == 1 and not policies
    for runs in groups:
        shown = [Path(label, run.name) for run in runs]
        for run, own in zip(runs, shown, strict=True):
            enter(run, str(own), label if is_one_experiment else joined_name(shown))
    return policies


def given_policy(label: str, policy: Callable[[Any], Any], domain: Domain) -> NamedPolicy:
    """For a policy or a function that is handed over from Python."""
    made_for = getattr(policy, "domain", None) if isinstance(policy, Policy) else None
    # Rows of the right length can still mean something else.
    if made_for and (aspect := made_for.transfer.first_difference(domain, "flat")):
        raise InputError(
            f"{label} is set up for {made_for.name}, but {domain.name} differs in its {aspect}; "
            "make it for this task, or name its run's folder"
        )
    features = None
    if isinstance(policy, Agent):
        _check_weights(policy, label)
        features = policy.architecture.features
    if isinstance(policy, Policy) and policy.codec.is_like(domain.codec):
        return NamedPolicy(label, policy, features)
    return NamedPolicy(label, FunctionPolicy(domain.codec, policy), features)


def with_clones(policies: list[NamedPolicy]) -> list[NamedPolicy]:
    """Each fine-tuned run learns which of the others it started from, and which of them taught that one."""
    runs = {named.name: named.run for named in policies if named.run}
    experts: dict[str | None, str] = {named.role: named.name for named in policies if not named.run}
    return [
        replace(named, clone=find_clone(named.run, runs), teacher=experts.get(teacher_of(named.run)))
        if named.run
        else named
        for named in policies
    ]


def runs_of(domain: Domain, device: torch.device, notes: list[str], shares_seats: bool = False) -> list[str]:
    """The domain's own runs, in the order they are made; failing those, its pretrained policy.

    With `shares_seats`, only those that can play beside a partner, and also any pretrained teammate.
    """

    def order(run: Path) -> tuple[int, str]:
        return (*_PIPELINE_ORDER, run.name).index(run.name), run.name

    def can_play(name: str) -> bool:
        try:
            for own in trained_policies(name, name, domain, device, []):
                check_can_share(f"{own.name}, which", own.policy if shares_seats else None)
        except InputError as error:
            notes.append(f"Left out {error}.")
            return False
        return True

    runs = sorted(runs_folder(domain.name).glob("*"), key=order)
    names = [str(run) for run in runs if ((run / BEST).exists() or seed_runs(run)) and can_play(str(run))]
    is_named = domain.name in pretrained_runs().keys() & named_tasks().keys()
    is_shipped = is_named and domain.description() == load_domain(domain.name).description()
    shipped = [domain.name] * (not names) + [f"{domain.name}_teammate"] * shares_seats if is_shipped else []
    shipped = [f"pretrained/{name}" for name in shipped if name in pretrained_runs()]
    return [*names, *filter(can_play, shipped)]


def _check_weights(agent: Agent, label: str) -> None:
    """The argmax of NaNs is an action like any other, so such a network would get a plausible score."""
    if not all(tensor.isfinite().all() for tensor in agent.model.state_dict().values()):
        raise InputError(f"{label}: a weight is NaN or infinite")
