"""Settles what a run is: its domain, its folder and every setting."""

import copy
from pathlib import Path

from agents.config import FinetuneConfig, ImitationConfig
from agents.experiment.config_file import find_domain, read_config_file
from agents.experiment.ignored_settings import warn_of_ignored_settings
from agents.experiment.inputs import take_from_clone, take_from_dataset
from agents.experiment.plan import DOMAIN_SETTINGS, Plan
from agents.experiment.presets import tuned_settings
from agents.experiment.resuming import take_from_stored_run
from agents.registry import network_for
from taxi_il.core.policy import SHIELD_NEEDS_ALL
from taxi_il.domains.reference import DomainRef, EnvFactory
from taxi_il.evaluation.partners import seats_of
from taxi_il.training.config import TrainingConfig
from taxi_il.training.locations import find_policy, runs_folder, seed_run, seed_runs
from taxi_il.training.replacement import own_runs
from taxi_il.training.run_folder import check_is_free, stored_params
from taxi_il.utils.errors import InputError

_LIMITS = {"width": 4096, "depth": 16, "eval_episodes": 1_000_000}
"""For a new run. They are no part of the config's types, since a stored run may be past them."""


def plan_experiments(
    config: TrainingConfig, make_env: EnvFactory | None = None, own_parts: tuple[str, ...] = ()
) -> list[Plan]:
    """One for each seed. All are checked before any is run."""
    _check_flags(config)
    asked = Plan(config, make_env, own_parts, dict.fromkeys(config.given(), "a flag"))
    read_config_file(asked)
    find_domain(asked, config)
    plans = [_plan_run(copy.copy(asked), seed) for seed in config.seeds or [None]]
    warn_of_ignored_settings(plans[0], config, asked.config)
    return plans


def _plan_run(plan: Plan, seed: int | None) -> Plan:
    if seed is not None:
        plan.take(plan.config.changed(seed=seed), "--seeds")
    if _inputs_may_name_the_folder(plan.config) or not _run_to_resume(plan, seed):
        _take_from_inputs(plan)
    plan.out = _folder(plan, seed)
    if params := _run_to_resume(plan, seed):
        take_from_stored_run(plan, params)
    else:
        _check_new_run(plan)
    _configure_domain(plan)
    _check_seats(plan)
    _apply_presets(plan)
    if not plan.config.print_config:
        check_is_free(plan.out, plan.config)
    return plan


def _check_flags(config: TrainingConfig) -> None:
    if config.was_set("task") and config.env_id:
        raise InputError("give --task or --env-id, not both")
    if config.was_set("seed") and config.seeds:
        raise InputError("give --seed or --seeds, not both")
    if len(set(config.seeds)) < len(config.seeds):
        raise InputError("seeds: names a seed twice")


def _inputs_may_name_the_folder(config: TrainingConfig) -> bool:
    """The default folder is the task's, and a dataset or a clone brings its own task."""
    return not config.out and bool(getattr(config, "demonstrations", None) or getattr(config, "init", None))


def _take_from_inputs(plan: Plan) -> None:
    if isinstance(plan.config, ImitationConfig) and plan.config.demonstrations:
        take_from_dataset(plan)
    if isinstance(plan.config, FinetuneConfig):
        take_from_clone(plan)


def _folder(plan: Plan, seed: int | None) -> Path:
    config, runs = plan.config, runs_folder(plan.domain.name)
    out = config.out or runs / config.trainer
    if isinstance(config, ImitationConfig) and not config.out:
        may_be_either = config.resume and not (config.was_set("dagger") or config.demonstrations)
        if config.dagger or (may_be_either and (runs / "dagger").exists() and not out.exists()):
            out = runs / "dagger"
    return out if seed is None else seed_run(out, seed)


def _run_to_resume(plan: Plan, seed: int | None) -> Path | None:
    """The file with its settings, if a resume was asked for and there is such a run."""
    if not plan.config.resume:
        return None
    out = _folder(plan, seed)
    if not (params := stored_params(out)) and (runs := seed_runs(out)):
        numbers = " ".join(run.name.removeprefix("seed") for run in runs)
        raise InputError(f"{out} holds a run for each seed; continue them with --resume --seeds {numbers}")
    return params


def _check_new_run(plan: Plan) -> None:
    config, fine_tunes = plan.config, isinstance(plan.config, FinetuneConfig)
    for name in ["eval_episodes"] if fine_tunes else _LIMITS:  # a clone's network is as it is
        if getattr(config, name) > _LIMITS[name]:
            raise InputError(f"{name}: should be less than or equal to {_LIMITS[name]}, not {getattr(config, name)}")
    if fine_tunes and not config.print_config:
        clone = find_policy(config.init).parent.resolve()
        if run := next((run for run in own_runs(plan.out, config) if run.resolve() == clone), None):
            raise InputError(f"{run} is the run to start from; choose another --out")


def _configure_domain(plan: Plan) -> None:
    """And writes it into the settings, so that they alone can repeat the run."""
    config, backends = plan.config, plan.domain.traits.backends
    # Where there is no choice of backend, naming another gets the warning of an ignored setting.
    backend = config.backend if config.was_set("backend") and backends[1:] else backends[0]
    plan.domain = plan.domain.configured(backend, config.workers)
    reference = DomainRef.to(plan.domain)
    python_arguments = ("make_env",) * bool(plan.make_env and reference.env_id) + plan.own_parts
    record = {"task_definition_of": reference.task, "python_arguments": python_arguments, "backend": backend}
    plan.config = config.without(*DOMAIN_SETTINGS, **reference.settings(), **record)


def _check_seats(plan: Plan) -> None:
    """With partners the network must do without a shield, so the default features are the first that have none."""
    config, domain = plan.config, plan.domain
    if not config.has_partners:
        if getattr(config, "seat", None) is not None:
            raise InputError("--seat needs --partners, to play the other seats")
        return
    seats_of(domain, config.seat)
    features = config.features or tuned_settings(domain, config)["features"]
    if network_for(domain, features).shield:
        unshielded = (name for name in domain.features if not network_for(domain, name).shield)
        instead = domain.features[features].instead_for_own_network or next(unshielded)
        if config.features:
            raise InputError(
                f"a network with {features} features cannot train beside partners: {SHIELD_NEEDS_ALL}; "
                f"use one with {instead} features"
            )
        plan.take(config.changed(features=instead), "what can play beside partners")


def _apply_presets(plan: Plan) -> None:
    config, domain = plan.config, plan.domain
    offer = domain.features[config.features or tuned_settings(domain, config)["features"]]
    if "network" in plan.own_parts and offer.instead_for_own_network and not config.features:
        plan.take(config.changed(features=offer.instead_for_own_network), "what a network of your own can take")
    tuned = tuned_settings(domain, plan.config)
    given = {name for name, value in plan.config.given().items() if value is not None}
    plan.sources = plan.sources | {name: source for name, source in tuned.sources.items() if name not in given}
    plan.config = plan.config.with_defaults(tuned)
