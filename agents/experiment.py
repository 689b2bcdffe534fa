"""Settles what a run is: its domain, its folder and every setting."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from agents import tuned
from agents.agent import read_blueprint
from agents.config import FinetuneConfig
from taxi_il.envs.domains import Domain, OutsideDomain, TaxiDomain, domain_of
from taxi_il.errors import InputError, validating
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.config import TrainingConfig
from taxi_il.training.locations import BEST, PARAMS, find_policy, runs_folder, seed_run
from taxi_il.training.run_folder import check_is_free
from taxi_il.world.tasks import Task, load_task, with_step_limit

Config = TypeVar("Config", bound=TrainingConfig)
Settings = dict[str, Any]
EnvFactory = Callable[[], Any]

_DOMAIN_SETTINGS = ("task", "task_definition", "env_id")
_NETWORK_SETTINGS = ("features", "width", "depth", "orthogonal_init", "normalize_observations")


@dataclass(frozen=True)
class Experiment(Generic[Config]):
    config: Config
    """With nothing left to a default."""
    domain: Domain
    out: Path


def plan_experiments(config: Config, make_env: EnvFactory | None = None) -> list[Experiment[Config]]:
    """One for each seed. All are checked before any is run."""
    named = config.given()
    if "task" in named and named.get("env_id"):
        raise InputError("give --task or --env-id, not both")
    from_file = type(config).read_params(config.config) if config.config else {}
    if "task" in named or "env_id" in named:
        from_file = {name: value for name, value in from_file.items() if name not in _DOMAIN_SETTINGS}
    if len(set(config.seeds)) < len(config.seeds):
        raise InputError("seeds: names a seed twice")
    return [_plan(type(config), from_file | named, seed, make_env) for seed in config.seeds or [None]]


def _plan(kind: type[Config], settings: Settings, seed: int | None, make_env: EnvFactory | None) -> Experiment[Config]:
    if seed is not None:
        settings = settings | {"seed": seed}
    if kind is FinetuneConfig and settings.get("init") and not settings.get("out"):
        settings = _with_clone(settings, seed)  # it names the task, and so the default folder
    out = Path(settings.get("out") or runs_folder(_domain(settings, make_env).name) / _run_name(kind, settings))
    out = out if seed is None else seed_run(out, seed)
    if settings.get("resume") and (out / PARAMS).exists():
        settings = _resumed(kind, settings, out, make_env)
    elif kind is FinetuneConfig:
        settings = _with_clone(settings, seed, make_env)
        if out.resolve() == find_policy(settings["init"]).parent.resolve():
            raise InputError(f"{out} is the run to start from; choose another --out")
    domain = _domain(settings, make_env)
    with validating():
        config = kind(**_completed(kind, settings, domain))
    check_is_free(out, config)
    return Experiment(config, domain, out)


def _run_name(kind: type[TrainingConfig], settings: Settings) -> str:
    return "dagger" if settings.get("dagger") else kind.trainer


def _domain(settings: Settings, make_env: EnvFactory | None) -> Domain:
    workers, backend = settings.get("workers", 0), settings.get("backend", "simulator")
    if make_env:
        if not callable(make_env):
            raise InputError("make_env should be a function that makes a new environment, such as `lambda: MyEnv()`")
        sample = domain_of(make_env())
        if isinstance(sample, TaxiDomain):
            return TaxiDomain(with_step_limit(sample.task), backend, workers)
        assert isinstance(sample, OutsideDomain)
        return OutsideDomain(settings.get("env_id") or sample.name, make_env, workers, sample.codec)
    if settings.get("env_id"):
        return OutsideDomain.from_id(settings["env_id"], workers)
    name, definition = settings.get("task", "pickup3"), settings.get("task_definition")
    return TaxiDomain(
        with_step_limit(Task.from_definition(name, definition)) if definition else load_task(name), backend, workers
    )


def _completed(kind: type[TrainingConfig], settings: Settings, domain: Domain) -> Settings:
    if not isinstance(domain, TaxiDomain):
        defaults = tuned.outside_defaults(kind.trainer, domain.name)
        return defaults | settings | {"env_id": domain.name, "features": settings.get("features") or "flat"}
    features = settings.get("features") or tuned.default_features(domain.task)
    defaults = tuned.task_defaults(kind.trainer, domain.task, features, settings.get("backend", "simulator"))
    return (
        defaults | settings | {"features": features, "task": domain.name, "task_definition": domain.task.definition()}
    )


def _resumed(kind: type[TrainingConfig], settings: Settings, out: Path, make_env: EnvFactory | None) -> Settings:
    """The run's own settings. A command may repeat them, but not contradict them."""
    stored = kind.read_params(out / PARAMS)
    if "task" in settings or "env_id" in settings:
        asked, trained_on = _domain(settings, make_env), _domain(stored, make_env)
        if asked.description() != trained_on.description():
            raise InputError(
                f"{out} was trained on {trained_on.name} as its {PARAMS} defines it, which {asked.name} is not"
            )
    changes = {name: value for name, value in settings.items() if name not in (*_DOMAIN_SETTINGS, "init")}
    for name, value in changes.items():
        if name in stored and name not in kind.MAY_CHANGE_ON_RESUME and value is not None and value != stored[name]:
            raise InputError(
                f"{out} was started with {name} {stored[name]}, not {value}; to change it, start a new run"
            )
    return stored | changes


def _with_clone(settings: Settings, seed: int | None, make_env: EnvFactory | None = None) -> Settings:
    """`settings` with the run to fine-tune, its network, and its domain unless another was asked for."""
    init = settings.get("init")
    if init is None:
        init = runs_folder(_domain(settings, make_env).name) / "dagger"
        if not ((init / BEST).exists() or (seed is not None and seed_run(init, seed).exists())):
            command = f"--dagger --task {settings.get('task', 'pickup3')}"
            raise InputError(
                f"there is no DAgger run at {init}; make one with `python scripts/bc.py {command}` "
                f"(installed: `taxi-il bc {command}`), or name a run with --init"
            )
    if seed is not None and seed_run(Path(init), seed).exists():
        init = seed_run(Path(init), seed)
    path = find_policy(init)
    saved = load_checkpoint(path)
    with validating(path):
        architecture, trained_on = read_blueprint(saved)
    network = architecture.model_dump(include=set(_NETWORK_SETTINGS))
    for name, value in network.items():
        if settings.get(name) not in (None, value):
            raise InputError(f"{name} comes from {init}, which has {value}, not {settings[name]}")
    if not any(settings.get(name) for name in _DOMAIN_SETTINGS):
        is_taxi = isinstance(trained_on, TaxiDomain)
        described = trained_on.description()
        network |= (
            {"task": trained_on.name, "task_definition": described["definition"]}
            if is_taxi
            else {"env_id": trained_on.name}
        )
    return settings | network | {"init": Path(init)}
