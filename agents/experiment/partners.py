"""From a run's `partners` to its pool. The run keeps a copy of each network, so a resume needs no other folder."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from agents.agent import Agent
from agents.evaluation.policies import built_in, policies_for
from agents.experiment.plan import Plan
from agents.experiment.varied import VARIED, varied_partners
from agents.loading import agent_of, saved_policy
from taxi_il.core.domain import Domain
from taxi_il.evaluation.partners import Partner, Pool, check_can_share
from taxi_il.training.checkpoints import load_checkpoint, policy_state
from taxi_il.training.locations import LAST
from taxi_il.training.run_folder import has_checkpoint
from taxi_il.utils.errors import InputError, validating

Networks = dict[str, dict[str, Any]]
"""By name, each as a checkpoint holds a policy."""


def gather_partners(
    plan: Plan, learner: Agent, given: Sequence[Any], make_varied: Callable[[], Networks]
) -> tuple[Pool, dict[str, Networks]]:
    """Each name, and each policy or function that is `given`, gets an equal share of the episodes.

    Also returns the networks behind each name, for the last checkpoint.
    """
    config, domain, last = plan.config, plan.domain, plan.out / LAST
    kept = load_checkpoint(last).get("partners", {}) if config.resume and has_checkpoint(plan.out) else {}

    def restored(state: dict[str, Any]) -> Agent:
        saved = saved_policy(last, state)
        if saved.architecture.is_custom:  # only the learner's own start can be
            return learner.with_weights(saved.weights).with_sampling(saved.sample)
        return agent_of(saved, domain, learner.device)

    def found(label: str, spec: Any) -> list[Partner]:
        return [Partner(own.name, own.policy) for own in policies_for(label, spec, domain, learner.device, [])]

    @cache  # a name that is given twice has twice the share, but no more networks to run
    def group_of(name: str) -> list[Partner]:
        if built_in(name):
            return found(name, name)
        if name not in kept and name == VARIED:
            kept[name] = make_varied()
        elif name not in kept:
            runs: list[Any] = found(name, name)
            kept[name] = {run.name: policy_state(run.policy.model) for run in runs}
        agents = {own: restored(state) for own, state in kept[name].items()}
        return varied_partners(agents) if name == VARIED else [Partner(own, agent) for own, agent in agents.items()]

    groups = []
    with validating("partners"):
        # Our own pool comes last, since it takes time, and any other may be refused.
        for spec in (*given, *sorted(config.partners, key=lambda name: name == VARIED)):
            groups.append(
                found(getattr(spec, "__name__", type(spec).__name__), spec) if callable(spec) else group_of(spec)
            )
            for partner in groups[-1]:
                _check(partner, domain)
    partners = [replace(own, share=own.share / sum(one.share for one in group)) for group in groups for own in group]
    return Pool(partners, domain, config.seat), kept


def _check(partner: Partner, domain: Domain) -> None:
    if not (policy := partner.policy):
        return
    check_can_share(partner.name, policy)
    if not policy.takes_batches:
        raise InputError(
            f"{partner.name} has one memory, which its `reset` clears, and so cannot play in many worlds at once; "
            "for training, use a plain function, or a network of ours with memory"
        )
    for caveat in policy.caveats(domain):
        warnings.warn(f"the partner {partner.name} {caveat}", stacklevel=2)
