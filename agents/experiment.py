"""Settles what a run is: its domain, its folder and every setting."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from agents.agent import read_policy
from agents.config import FinetuneConfig, ImitationConfig
from agents.dataset_settings import settle_on_dataset
from taxi_il.domain import Domain
from taxi_il.domains.reference import DomainRef, EnvFactory
from taxi_il.errors import InputError
from taxi_il.invocation import command_line
from taxi_il.training.config import TrainingConfig
from taxi_il.training.locations import BEST, PARAMS, find_policy, runs_folder, seed_run, seed_runs
from taxi_il.training.run_folder import check_is_free, stored_params

Config = TypeVar("Config", bound=TrainingConfig)

_DOMAIN_SETTINGS = ("task", "task_definition", "env_id")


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

    def on(self, domain: Domain, config: Config) -> "_Draft[Config]":
        return replace(self, config=config, domain=domain, is_domain_chosen=True)


def plan_experiments(
    config: Config, make_env: EnvFactory | None = None, has_own_network: bool = False
) -> list[Experiment[Config]]:
    """One for each seed. All are checked before any is run."""
    if config.names("task") and config.env_id:
        raise InputError("give --task or --env-id, not both")
    if config.names("seed") and config.seeds:
        raise InputError("give --seed or --seeds, not both")
    if len(set(config.seeds)) < len(config.seeds):
        raise InputError("seeds: names a seed twice")
    if config.config:
        overridden = _DOMAIN_SETTINGS if config.names("task", "env_id") else ()
        from_file = config.read_params(config.config)
        given = {name: value for name, value in from_file.items() if name not in overridden} | config.given()
        config = config.changed(**given)
    reference = _reference(config)
    draft = _Draft(config, reference.resolve(make_env), bool(make_env or reference.settings()), make_env)
    return [_plan(draft, seed, has_own_network) for seed in config.seeds or [None]]


def _reference(config: TrainingConfig) -> DomainRef:
    return DomainRef(config.task if config.names("task") else None, config.task_definition, config.env_id)


def _plan(draft: _Draft, seed: int | None, has_own_network: bool) -> Experiment:
    if seed is not None:
        draft = replace(draft, config=draft.config.changed(seed=seed))
    config = draft.config
    if isinstance(config, ImitationConfig) and config.demonstrations:
        asked = draft.domain if draft.is_domain_chosen else None
        draft = draft.on(*settle_on_dataset(config, config.demonstrations, asked))
    if isinstance(config, FinetuneConfig) and config.init and not config.out:
        draft = _with_clone(draft, seed)  # it names the task, and so the default folder
    out = config.out or _default_folder(config, draft.domain)
    out = out if seed is None else seed_run(out, seed)
    params = stored_params(out) if config.resume else None
    if config.resume and not params and (runs := seed_runs(out)):
        numbers = " ".join(run.name.removeprefix("seed") for run in runs)
        raise InputError(f"{out} holds a run for each seed; continue them with --resume --seeds {numbers}")
    if params:
        draft = _resumed(draft, params)
    elif isinstance(config, FinetuneConfig):
        draft = _with_clone(draft, seed)
        if out.resolve() == find_policy(str(draft.config.init)).parent.resolve():
            raise InputError(f"{out} is the run to start from; choose another --out")
    domain = draft.domain.configured(draft.config.backend, draft.config.workers)
    config = _completed(draft.config, domain)
    instead = domain.features_named(str(config.features)).instead_for_own_network
    if has_own_network and instead and not draft.config.features:
        config = _completed(draft.config.changed(features=instead), domain)
    _warn_of_idle_settings(draft.config, config)
    check_is_free(out, config)
    return Experiment(config, domain, out)


def _warn_of_idle_settings(given: TrainingConfig, config: TrainingConfig) -> None:
    if given.action_noise and isinstance(config, ImitationConfig) and config.demonstrations:
        warnings.warn("action_noise does nothing with demonstrations; set it in the task that you record", stacklevel=2)
    if config.memory and given.names("sequence_length") and config.sequence_length > config.horizon:
        warnings.warn(f"sequence_length is cut to the rollout's {config.horizon} steps; raise --horizon", stacklevel=2)


def _default_folder(config: TrainingConfig, domain: Domain) -> Path:
    own, dagger = runs_folder(domain.name) / config.trainer, runs_folder(domain.name) / "dagger"
    if not isinstance(config, ImitationConfig):
        return own
    may_be_either = not (config.names("dagger") or config.demonstrations)
    only_dagger_to_resume = may_be_either and config.resume and dagger.exists() and not own.exists()
    return dagger if config.dagger or only_dagger_to_resume else own


def _completed(config: Config, domain: Domain) -> Config:
    if config.features is not None:
        domain.features_named(config.features)
    teacher = {"expert": domain.baseline} if isinstance(config, ImitationConfig) and domain.baseline else {}
    defaults = {"features": domain.first_features, **teacher, **domain.tuned_settings(config)}
    return config.with_defaults(defaults).changed(**DomainRef.to(domain).settings())


def _resumed(draft: _Draft[Config], params: Path) -> _Draft[Config]:
    """The run's own settings. A command may repeat them, but not contradict them."""
    config, out = draft.config, params.parent
    stored = type(config)(**config.read_params(params))
    trained_on = _reference(stored).resolve(draft.make_env if stored.env_id else None)
    asked = trained_on.aligned(draft.domain)
    if draft.is_domain_chosen and asked.configured().description() != trained_on.configured().description():
        raise InputError(
            f"{out} was trained on {trained_on.name} as its {PARAMS} defines it, which {draft.domain.name} now is not"
        )
    if isinstance(config, FinetuneConfig) and isinstance(stored, FinetuneConfig) and config.init and stored.init:
        # --init may name the folder of all the seeds, or a file in the run.
        given, used = config.init.resolve(), stored.init.resolve()
        if given != used and given != used.parent and given.parent != used:
            raise InputError(
                f"{out} was started with init {stored.init}, not {config.init}; to change it, start a new run"
            )
    changes = {
        name: value
        for name, value in config.given().items()
        if value is not None and name not in (*_DOMAIN_SETTINGS, "init")
    }
    # The dataset may have moved. The checkpoint knows it by its content.
    may_move = {"demonstrations"} if isinstance(stored, ImitationConfig) and stored.demonstrations else set()
    for name, before in stored.given().items():
        if name not in config.MAY_CHANGE_ON_RESUME | may_move and changes.get(name, before) != before:
            raise InputError(
                f"{out} was started with {name} {before}, not {changes[name]}; to change it, start a new run"
            )
    return draft.on(trained_on, stored.changed(**changes))


def _with_clone(draft: _Draft[FinetuneConfig], seed: int | None) -> _Draft[FinetuneConfig]:
    """With the run to fine-tune, its network, and its domain unless another was asked for."""
    config = draft.config
    init = config.init or _dagger_run(config, draft.domain)
    # Of several clones, each seed takes its own. A folder that is also one run serves a single seed itself.
    if (seed is not None or not (init / BEST).exists()) and seed_run(init, config.seed).exists():
        init = seed_run(init, config.seed)
    clone = read_policy(init)
    network = clone.architecture.model_dump(exclude={"is_custom"})
    for name, value in network.items():
        if (asked := config.given().get(name)) not in (None, value):
            raise InputError(f"{name} comes from {init}, which has {value}, not {asked}")
    is_named = bool(_reference(config).settings())
    domain = draft.domain if is_named else DomainRef.to(clone.trained_on).resolve(draft.make_env)
    return draft.on(clone.trained_on.aligned(domain), config.changed(**network, init=init))


def _dagger_run(config: TrainingConfig, domain: Domain) -> Path:
    run = runs_folder(domain.name) / "dagger"
    if (run / BEST).exists() or seed_runs(run):
        return run
    if not domain.experts:
        raise InputError(f"there is no DAgger run at {run}; name the run to start from with --init")
    make_one = command_line("bc", "--dagger", "--task", config.task)
    raise InputError(f"there is no DAgger run at {run}; make one with `{make_one}`, or name a run with --init")
