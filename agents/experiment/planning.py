"""Settles what a run is: its domain, its folder and every setting."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic

from agents.config import FinetuneConfig, ImitationConfig
from agents.experiment.dataset_settings import settle_on_dataset
from agents.experiment.ignored_settings import Run, chosen_settings, warn_of_idle_settings
from agents.experiment.stored_settings import (
    DOMAIN_SETTINGS,
    TASK_SETTINGS,
    Config,
    changed_keys,
    settings_of_run,
    with_one_task,
)
from agents.loading import read_policy
from agents.networks.actor_critic import Architecture
from taxi_il.core.domain import Domain
from taxi_il.domains.reference import DomainRef, EnvFactory
from taxi_il.training.config import TrainingConfig, read_params_file
from taxi_il.training.locations import BEST, PARAMS, find_policy, runs_folder, seed_run, seed_runs, trained_after
from taxi_il.training.replacement import own_runs
from taxi_il.training.run_folder import check_is_free, has_checkpoint, stored_params
from taxi_il.utils.errors import InputError
from taxi_il.utils.invocation import command_line

_LIMITS = {"width": 4096, "depth": 16, "eval_episodes": 1_000_000}
"""For a new run. They are no part of the config's types, since a stored run may be past them."""


@dataclass(frozen=True)
class Experiment(Generic[Config]):
    config: Config
    """With nothing left to a default."""
    domain: Domain
    out: Path


@dataclass(frozen=True)
class _Draft(Generic[Config]):
    """An experiment on its way to being settled."""

    config: Config
    domain: Domain
    is_domain_chosen: bool
    """If not, `domain` is the default, which gives way to that of a dataset, a clone or a stored run."""
    make_env: EnvFactory | None
    own_parts: tuple[str, ...]
    """Which of `network` and `expert` the user supplies."""

    def on(self, domain: Domain, config: Config) -> "_Draft[Config]":
        return replace(self, config=config, domain=domain, is_domain_chosen=True)


def plan_experiments(
    config: Config, make_env: EnvFactory | None = None, has_own_network: bool = False, has_own_expert: bool = False
) -> list[Experiment[Config]]:
    """One for each seed. All are checked before any is run."""
    if config.names("task") and config.env_id:
        raise InputError("give --task or --env-id, not both")
    if config.names("seed") and config.seeds:
        raise InputError("give --seed or --seeds, not both")
    if len(set(config.seeds)) < len(config.seeds):
        raise InputError("seeds: names a seed twice")
    own_parts = ("network",) * has_own_network + ("expert",) * has_own_expert
    draft = _first_draft(config, make_env, own_parts)
    experiments = [_plan(draft, seed) for seed in config.seeds or [None]]
    first = experiments[0]
    chosen = chosen_settings(config, draft.config, _tuned(first.config, first.domain))
    warn_of_idle_settings(chosen, Run(first.config, first.domain, bool(make_env)))
    return experiments


def _first_draft(config: Config, make_env: EnvFactory | None, own_parts: tuple[str, ...]) -> _Draft[Config]:
    """With the settings of `--config`, under those that were given."""
    names_domain = config.names("task") or bool(config.env_id or config.task_definition)
    if source := config.config:
        from_file = type(config)(**config.read_params(source))
        if names_domain:
            config = from_file.without(*DOMAIN_SETTINGS, **config.given())
        else:
            config = from_file.changed(**config.without(*DOMAIN_SETTINGS).given())
    for part in config.python_arguments:
        if part != "make_env" and part not in own_parts and not config.resume:
            warnings.warn(f"these settings are of a run with its own {part}, and this run has none", stacklevel=2)
    config = config.without(*TASK_SETTINGS) if make_env else with_one_task(config, source or "the config")
    reference = _reference(config)
    is_stored = not names_domain if source else config.python_arguments
    if is_stored:
        domain = _stored_domain(reference, make_env, source or "the config", config.python_arguments)
    else:
        domain = reference.resolve(make_env)
    return _Draft(config, domain, bool(make_env or reference.settings()), make_env, own_parts)


def _reference(config: TrainingConfig) -> DomainRef:
    return DomainRef(config.task if config.names("task") else None, config.task_definition, config.env_id)


def _stored_domain(reference: DomainRef, make_env: EnvFactory | None, source: object, python_arguments: Any) -> Domain:
    """After a run with `make_env`, the id is only a name, even if Gymnasium knows an environment by it."""
    if make_env or not reference.env_id:
        return reference.resolve(make_env)
    if "make_env" in python_arguments:
        raise InputError(f"{source} is of a run on a make_env; pass it again, as train(..., make_env=)")
    try:
        return reference.resolve()
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. If {source} is of a run on a make_env, pass it again") from None


def _plan(draft: _Draft, seed: int | None) -> Experiment:
    if seed is not None:
        draft = replace(draft, config=draft.config.changed(seed=seed))
    config = draft.config
    if isinstance(config, ImitationConfig) and config.demonstrations:
        asked = draft.domain if draft.is_domain_chosen else None
        draft = draft.on(*settle_on_dataset(config, config.demonstrations, asked))
    if isinstance(config, FinetuneConfig) and config.init and not config.out:
        draft = _with_clone(draft)  # it names the task, and so the default folder
    out = config.out or _default_folder(config, draft.domain)
    out = out if seed is None else seed_run(out, seed)
    params = stored_params(out) if config.resume else None
    if config.resume and not params and (runs := seed_runs(out)):
        numbers = " ".join(run.name.removeprefix("seed") for run in runs)
        raise InputError(f"{out} holds a run for each seed; continue them with --resume --seeds {numbers}")
    if not params:
        _check_limits(config)
    if params:
        draft = _resumed(draft, params)
    elif isinstance(config, FinetuneConfig):
        draft = _with_clone(draft)
        _check_clone_is_spared(draft.config, out)
    if not draft.config.names("backend"):
        draft = replace(draft, config=draft.config.changed(backend=draft.domain.default_backend))
    # Where there is no choice of backend, naming another gets the warning of an idle setting.
    backend = draft.domain.backends[0] if len(draft.domain.backends) == 1 else draft.config.backend
    domain = draft.domain.configured(backend, draft.config.workers)
    config = _completed(draft, domain)
    check_is_free(out, config)
    return Experiment(config, domain, out)


def _check_limits(config: TrainingConfig) -> None:
    for name, limit in _LIMITS.items():
        is_inherited = isinstance(config, FinetuneConfig) and name in Architecture.model_fields
        if getattr(config, name) > limit and not is_inherited:
            raise InputError(f"{name}: should be less than or equal to {limit}, not {getattr(config, name)}")


def _default_folder(config: TrainingConfig, domain: Domain) -> Path:
    own, dagger = runs_folder(domain.name) / config.trainer, runs_folder(domain.name) / "dagger"
    if not isinstance(config, ImitationConfig):
        return own
    may_be_either = not (config.names("dagger") or config.demonstrations)
    only_dagger_to_resume = may_be_either and config.resume and dagger.exists() and not own.exists()
    return dagger if config.dagger or only_dagger_to_resume else own


def _tuned(config: TrainingConfig, domain: Domain) -> dict[str, Any]:
    teacher = {"expert": domain.baseline} if isinstance(config, ImitationConfig) and domain.baseline else {}
    return {"features": domain.first_features, **teacher, **domain.tuned_settings(config)}


def _completed(draft: _Draft[Config], domain: Domain) -> Config:
    config, reference = draft.config, DomainRef.to(domain)
    if config.backend not in domain.backends:
        config = config.without("backend")
    offer = domain.features_named(config.features or _tuned(config, domain)["features"])
    if "network" in draft.own_parts and offer.instead_for_own_network and not config.features:
        config = config.changed(features=offer.instead_for_own_network)
    needs_make_env = bool(draft.make_env and reference.env_id)
    record = reference.settings() | {
        "task_definition_of": reference.task,
        "python_arguments": ("make_env",) * needs_make_env + draft.own_parts,
    }
    return config.with_defaults(_tuned(config, domain)).without(*DOMAIN_SETTINGS, **record)


def _resumed(draft: _Draft[Config], params: Path) -> _Draft[Config]:
    """The run's own settings. A command may repeat them, but not contradict them."""
    config, out = draft.config, params.parent
    stored = settings_of_run(type(config), params)
    if lacking := [part for part in stored.python_arguments if part not in ("make_env", *draft.own_parts)]:
        raise InputError(f"{out} was trained with its own {lacking[0]}; pass it again, as train(..., {lacking[0]}=)")
    if has_checkpoint(out) and not (stored.names("seed") or config.names("seed")):
        raise InputError(f"{params} has no seed; give the one that the run was started with as --seed")
    make_env = draft.make_env if stored.env_id else None
    trained_on = _stored_domain(_reference(stored), make_env, params, stored.python_arguments)
    played, asked = trained_on.configured(), trained_on.aligned(draft.domain).configured()
    if draft.is_domain_chosen and asked.description() != played.description():
        edits = changed_keys(played, asked) if asked.name == played.name else []
        raise InputError(
            f"{out} was trained on {played.name} as its {PARAMS} defines it, which {asked.name} now is not"
            + (f": it differs in {', '.join(edits)}. Leave out the task to resume with the stored one" if edits else "")
        )
    if isinstance(config, FinetuneConfig) and isinstance(stored, FinetuneConfig) and config.init and stored.init:
        # --init may name the folder of all the seeds, or a file in the run.
        given, used = config.init.resolve(), stored.init.resolve()
        if given != used and given != used.parent and given.parent != used:
            raise InputError(
                f"{out} was started with init {stored.init}, not {config.init}; to change it, start a new run"
            )
    settled = (*DOMAIN_SETTINGS, "init", "python_arguments", *["backend"] * (len(trained_on.backends) == 1))
    changes = {name: value for name, value in config.given().items() if value is not None and name not in settled}
    # The dataset may have moved. The checkpoint knows it by its content.
    may_move = {"demonstrations"} if isinstance(stored, ImitationConfig) and stored.demonstrations else set()
    for name, before in stored.given().items():
        if name not in config.MAY_CHANGE_ON_RESUME | may_move and changes.get(name, before) != before:
            raise InputError(
                f"{out} was started with {name} {before}, not {changes[name]}; to change it, start a new run"
            )
    return draft.on(trained_on, stored.changed(**changes))


def _with_clone(draft: _Draft[FinetuneConfig]) -> _Draft[FinetuneConfig]:
    """With the run to fine-tune, its network, and its domain unless another was asked for."""
    config = draft.config
    init = _clone_among_runs(config.init or _dagger_run(config, draft.domain), config)
    clone = read_policy(init)
    network = clone.architecture.model_dump(exclude={"is_custom"})
    for name, value in network.items():
        if (asked := config.given().get(name)) not in (None, value):
            raise InputError(f"{name} comes from {init}, which has {value}, not {asked}")
    sample = clone.sample if config.sample is None else config.sample
    domain, params = draft.domain, clone.path.with_name(PARAMS)
    if not _reference(config).settings():
        reference = DomainRef.to(clone.trained_on)
        needs = read_params_file(params).get("python_arguments", ()) if reference.env_id and params.exists() else ()
        domain = _stored_domain(reference, draft.make_env, clone.path, needs)
    return draft.on(clone.trained_on.aligned(domain), config.changed(**network, init=init, sample=sample))


def _clone_among_runs(folder: Path, config: FinetuneConfig) -> Path:
    """Of several clones, each seed takes its own. A folder that is also one run serves a single seed itself."""
    own = seed_run(folder, config.seed)
    takes_own = own.exists() and (config.seeds or not (folder / BEST).exists())
    clone, passed_over = (own, [folder]) if takes_own else (folder, seed_runs(folder))
    if newer := trained_after(clone, passed_over):
        raise InputError(
            f"{folder} holds both a single run and seeds; say which to fine-tune, "
            f"as --init {newer[0] / BEST} for the newer or --init {clone / BEST} for the older"
        )
    return clone


def _check_clone_is_spared(config: FinetuneConfig, out: Path) -> None:
    clone = find_policy(str(config.init)).parent.resolve()
    for run in own_runs(out, config):
        if run.resolve() == clone:
            raise InputError(f"{run} is the run to start from; choose another --out")


def _dagger_run(config: TrainingConfig, domain: Domain) -> Path:
    run = runs_folder(domain.name) / "dagger"
    if (run / BEST).exists() or seed_runs(run):
        return run
    if not domain.experts:
        raise InputError(f"there is no DAgger run at {run}; name the run to start from with --init")
    make_one = command_line("bc", "--dagger", "--task", config.task)
    raise InputError(f"there is no DAgger run at {run}; make one with `{make_one}`, or name a run with --init")
