"""The domains that are known, and the way to one from a task's name, a file, an environment or a checkpoint."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, TypeVar

import gymnasium
import numpy as np
import torch

from taxi_il.core.batch import BatchEnv
from taxi_il.core.domain import Domain
from taxi_il.domains.balance_beam.domain import BalanceBeam
from taxi_il.domains.cartpole.domain import CartPole
from taxi_il.domains.compiled import CompiledDomain
from taxi_il.domains.external.domain import ExternalDomain
from taxi_il.domains.external.probing import space_codec
from taxi_il.domains.gym_ids import gym_id, register_ids
from taxi_il.domains.hanabi.domain import Hanabi
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.overcooked.domain import Overcooked
from taxi_il.domains.simulated import SimulatedDomain
from taxi_il.domains.taxi.domain import TaxiDomain
from taxi_il.domains.trial import try_out
from taxi_il.utils.errors import InputError, parse_toml, read_text, unknown, validating
from taxi_il.utils.hardware import resolve_device

Kind = TypeVar("Kind", bound=type[CompiledDomain])

_UNNAMED_KIND = TaxiDomain.kind
"""Of a task file or a stored task that has no `domain` key."""
_NEUTRAL_WRAPPERS = {
    "AssertOutOfBoundsParallelWrapper",
    "AssertOutOfBoundsWrapper",
    "OrderEnforcing",
    "OrderEnforcingParallelWrapper",
    "OrderEnforcingWrapper",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "parallel_to_aec_wrapper",
    "turn_based_aec_to_parallel_wrapper",
}
"""Those of Gymnasium and PettingZoo that leave a task as it is."""

_BUILT_IN: tuple[type[SimulatedDomain], ...] = (TaxiDomain, CartPole, BalanceBeam, Hanabi, Overcooked, Mapf)
DOMAINS = {domain.kind: domain for domain in _BUILT_IN}
_OUR_KINDS = {*DOMAINS, ExternalDomain.kind}
_tasks_of_file: dict[Path, list[str]] = {}


def register_domain(domain: Kind) -> Kind:
    """Make a `CompiledDomain` subclass and its tasks known by name, after a short trial. It can decorate the class."""
    if not (
        isinstance(domain, type)
        and issubclass(domain, CompiledDomain)
        and isinstance(getattr(domain, "kind", None), str)
    ):
        raise InputError(f"expected a subclass of CompiledDomain that sets `kind`, not {domain!r}")
    if domain.kind in _OUR_KINDS and domain not in _BUILT_IN:
        raise InputError(f"{domain.kind} is one of taxi-il's own domains; give {domain.__name__} another `kind`")
    for name in (domain.kind, *domain.tasks):
        if name != name.strip().lower() or not name.replace("-", "_").isidentifier():
            raise InputError(f"{name!r} cannot name a domain or a task; use lower-case letters, digits, _ and -")
    for name, owner in named_tasks().items():
        if name in domain.tasks and owner.kind != domain.kind:
            raise InputError(f"the task name {name!r} is taken by the domain {owner.kind}")
    tasks = [domain.from_definition(name, keys) for name, keys in domain.tasks.items()]
    for task in tasks:
        try_out(task)
    DOMAINS[domain.kind] = domain
    register_ids({task.name: task.settings.step_limit for task in tasks if task.num_players == 1})
    return domain


def named_tasks() -> dict[str, type[SimulatedDomain]]:
    return {name: domain for domain in DOMAINS.values() for name in domain.tasks}


def load_domain(task: str | Path) -> SimulatedDomain:
    """A named task, the task in a file, or a task that a Python file registers: FILE.py, or FILE.py:TASK."""
    source, marker, wanted = str(task).partition(".py:")
    if marker or source.lower().endswith(".py"):
        return _task_in_source(Path(f"{source}.py" if marker else source), wanted)
    name, path, known = str(task).strip().lower(), Path(task), named_tasks()
    if name in known:
        return known[name].from_definition(name, known[name].tasks[name])
    if not path.suffix and not path.is_file():
        if str(task) in gymnasium.registry:
            raise InputError(f"{task} is a Gymnasium id and not a task; give it as --env-id, or from Python as env_id=")
        raise InputError(f"{unknown('task', str(task), known)} (or give the path of a TOML or layout file)")
    if reader := next((own for own in DOMAINS.values() if path.suffix.lower() in own.file_suffixes), None):
        return reader.from_file(path)
    text, keys = read_text(path), {}
    with suppress(InputError):  # the domain that reads the file says what is wrong with it
        keys = parse_toml(text)
    with validating(path):
        domain = _domain_for(keys)
        if "domain" not in keys and (meant := _domain_with_own_key(keys)):
            raise InputError(f'its keys are those of another domain; add the line domain = "{meant}"')
    return domain.from_file(path)


def defined_domain(name: str, definition: Mapping[str, Any]) -> SimulatedDomain:
    return _domain_for(definition).from_definition(name, definition)


def domain_with_id(env_id: str) -> Domain:
    """An id of ours stands for its task, with the simulator and the experts. Any other is an external environment's."""
    tasks = {gym_id(name): name for name in named_tasks()}
    task = tasks.get(env_id.removeprefix("taxi_il:"))
    return load_domain(task) if task else ExternalDomain.from_id(env_id)


def described_domain(description: Mapping[str, Any]) -> Domain:
    """The domain that a checkpoint describes. It never runs code that the checkpoint names."""
    if "task" in description:
        return defined_domain(description["task"], description["definition"])
    return ExternalDomain.from_id(description["env_id"], description["spaces"])


def task_of_env(env: Any) -> SimulatedDomain | None:
    """The task that a bare environment plays, if it is one of a known domain's."""
    return next(filter(None, (kind.of_env(env) for kind in DOMAINS.values())), None)


def domain_of(source: Any) -> Domain:
    """The domain of an environment, or of a task's name or file.

    One of our environments inside a wrapper that may change it counts as an external one, since the simulator cannot
    run the wrapper.
    """
    if isinstance(source, Domain):
        return source
    if isinstance(source, str | Path):
        return load_domain(source)
    if not hasattr(source, "unwrapped"):
        raise InputError(f"expected an environment or a task's name, not {source!r}")
    name = type(source.unwrapped).__name__
    if domain := task_of_env(source.unwrapped):
        layer, limits = source, []
        while layer is not source.unwrapped:
            if isinstance(layer, gymnasium.wrappers.TimeLimit):
                limits.append(layer._max_episode_steps)
            elif type(layer).__name__ not in _NEUTRAL_WRAPPERS | domain.neutral_wrappers:
                name = f"{type(layer).__name__}({name})"
                break
            layer = layer.aec_env if "aec_env" in vars(layer) else layer.env
        else:
            if not limits:
                return domain
            if domain.step_limit and not getattr(getattr(layer, "world", None), "leaves_limit_to_wrapper", False):
                limits.append(domain.step_limit)
            return domain.limited_to(min(limits))
    return ExternalDomain(name, lambda: source, codec=space_codec(source))


def make_batch(task: str | Path, num_envs: int = 4096, device: str | torch.device = "cpu", seed: int = 0) -> BatchEnv:
    """A batch of worlds of a named task or a task file, on the compiled simulator."""
    check_integer("num_envs", num_envs, least=1)
    check_integer("seed", seed, least=0)
    return load_domain(task).observed_batch(num_envs, resolve_device(device), seed)


def check_integer(name: str, value: object, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")


def _domain_for(definition: Mapping[str, Any]) -> type[SimulatedDomain]:
    kind = str(definition.get("domain", _UNNAMED_KIND)).strip().lower()
    if kind not in DOMAINS:
        raise InputError(
            f"{unknown('domain', kind, DOMAINS)} (for one of your own, give --task FILE.py, or import its file first)"
        )
    return DOMAINS[kind]


def _domain_with_own_key(keys: Mapping[str, Any]) -> str | None:
    """Among ours, whose settings share no name with a taxi task's but for the step limit."""
    own_keys = keys.keys() - CompiledDomain.Settings.model_fields.keys()
    compiled = (own for own in _BUILT_IN if issubclass(own, CompiledDomain))
    return next((own.kind for own in compiled if own_keys & {*own.Settings.model_fields, *own.other_keys}), None)


def _task_in_source(path: Path, wanted: str) -> SimulatedDomain:
    """Runs the file, once. Without `wanted`, it gives the first task that the file registers."""
    if path.resolve() not in _tasks_of_file:
        before, name = list(DOMAINS.values()), f"taxi_il_task_{path.stem}"
        spec = spec_from_file_location(name, path.resolve())
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        read_text(path)  # for its message, if there is no such file
        sys.path.append(str(path.resolve().parent))  # for the modules beside it
        with validating(path):
            spec.loader.exec_module(sys.modules[name])
        _tasks_of_file[path.resolve()] = [task for own in DOMAINS.values() if own not in before for task in own.tasks]
    if not (names := _tasks_of_file[path.resolve()]):
        raise InputError(f"{path} registers no task; it should call register_domain on a class that lists its `tasks`")
    if not wanted or wanted.lower() in names:
        return load_domain(wanted or names[0])
    if wanted.lower().endswith(".toml"):
        return load_domain(wanted)
    raise InputError(f"{path}: {unknown('task', wanted, names)}")
