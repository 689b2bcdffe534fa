"""What a `params.json` means once a user may have edited it, for a new run and for a resume."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from agents.networks.actor_critic import Architecture
from taxi_il.core.domain import ENV_TASK_NAME, Domain
from taxi_il.domains.reference import DomainRef
from taxi_il.domains.registry import DOMAINS, defined_domain, load_domain, named_tasks
from taxi_il.training.checkpoints import load_plain_data
from taxi_il.training.config import TrainingConfig, read_params_file
from taxi_il.training.locations import LAST
from taxi_il.training.run_folder import has_checkpoint
from taxi_il.utils.errors import InputError, unknown

Config = TypeVar("Config", bound=TrainingConfig)

TASK_SETTINGS = ("task", "task_definition", "task_definition_of")
DOMAIN_SETTINGS = (*TASK_SETTINGS, "env_id")
_BUILT_INTO_A_CHECKPOINT = {"seed", "num_envs", "horizon", "backend", *Architecture.model_fields}


def with_one_task(config: Config, source: object) -> Config:
    """Where `task` and `task_definition` disagree, the one that was edited wins. `source` is where they are from."""
    if config.env_id and (config.names("task") or config.task_definition):
        raise InputError(f"{source} names both a task and an env_id; delete task and task_definition, or env_id")
    if not (definition := config.task_definition):
        return config
    written_for = config.task_definition_of
    if not config.names("task"):
        return config.changed(task=written_for or _named_task_like(definition) or ENV_TASK_NAME)
    name = config.task.strip().lower()
    if written_for and name != written_for.strip().lower():
        if name not in named_tasks() and not _is_file(config.task):
            raise InputError(
                f"{source}: {unknown('task', config.task, named_tasks())} "
                f"(task_definition holds {written_for}; to rename that, change task_definition_of too)"
            )
        return config.without("task_definition")
    if not written_for and _is_file(config.task):
        return config.without("task_definition")
    if name not in named_tasks():
        return config.changed(task=written_for or config.task)
    if not (edits := changed_keys(load_domain(name), defined_domain(name, definition))):
        return config.changed(task=name)
    if not written_for and _named_task_like(definition):
        return config.without("task_definition")
    # A task file may share a named task's name, so this need not be a mistake.
    warnings.warn(
        f"{source}: its task_definition, which is what is played, differs from the named task {name} in "
        f"{', '.join(edits)}; delete task_definition to play that task",
        stacklevel=2,
    )
    return config


def changed_keys(before: Domain, now: Domain) -> list[str]:
    """Those of a task's file, or for an outside environment its spaces."""
    old, new = (domain.description().get("definition") or domain.description() for domain in (before, now))
    return [key for key in old | new if old.get(key) != new.get(key)]


def settings_of_run(kind: type[Config], params: Path) -> Config:
    """For a resume: the file's settings, held against those that the last checkpoint was trained with."""
    config, last = kind(**kind.read_params(params)), params.with_name(LAST)
    if not has_checkpoint(params.parent):
        return with_one_task(config, params)
    trained_with = _trained_with(kind, last)
    if edit := _edit_of_domain(config, trained_with):
        raise InputError(
            f"{params} has another {edit} than {LAST} was trained with; change it back, or start a new run"
        )
    in_file, free = read_params_file(params), {*DOMAIN_SETTINGS, *kind.MAY_CHANGE_ON_RESUME, "demonstrations", "init"}
    for name, before in trained_with.given().items():
        if name in in_file and name not in free and getattr(config, name) != before:
            edit = f"{params} has {name} {getattr(config, name)}, but {LAST} was trained with {before}"
            if name in _BUILT_INTO_A_CHECKPOINT:
                raise InputError(f"{edit}; change it back, or start a new run")
            warnings.warn(f"{edit}; the rest of the run uses the new value", stacklevel=2)
    lost = {
        name: value for name, value in trained_with.given().items() if name not in in_file or name in DOMAIN_SETTINGS
    }
    return config.without(*DOMAIN_SETTINGS, **lost)


def _trained_with(kind: type[Config], last: Path) -> Config:
    """A checkpoint without a copy of the settings still describes its network and its domain."""
    saved = load_plain_data(last)
    if settings := saved.get("params"):
        if settings["trainer"] != kind.trainer:
            raise InputError(f"{last} does not fit this run: it is from {settings['trainer']}, not {kind.trainer}")
    elif blueprint := saved.get("blueprint"):
        settings = blueprint["architecture"] | DomainRef.described(blueprint["domain"]).settings()
    else:
        raise InputError(f"{last} holds a bare module's weights, without the state that a resume needs")
    # A part of the network that the file does not name was at its plain default, whatever is tuned.
    settings = Architecture(features=settings["features"]).model_dump() | settings
    return kind(**{name: value for name, value in settings.items() if name in kind.model_fields})


def _edit_of_domain(config: TrainingConfig, before: TrainingConfig) -> str | None:
    if config.env_id or before.env_id:
        return "env_id" if config.names("env_id") and config.env_id != before.env_id else None
    if config.names("task") and config.task.strip().lower() != before.task.strip().lower():
        return "task"
    if config.task_definition and before.task_definition and config.task_definition != before.task_definition:
        edits = changed_keys(*(defined_domain(own.task, own.task_definition or {}) for own in (before, config)))
        return f"{', '.join(edits)} in its task_definition" if edits else None
    return None


def _is_file(task: str) -> bool:
    """A task that was read from a file is stored under the file's name without its suffix."""
    suffixes = (".toml", ".py", *(suffix for domain in DOMAINS.values() for suffix in domain.file_suffixes))
    return task.strip().lower().endswith(suffixes) or ".py:" in task


def _named_task_like(definition: Mapping[str, Any]) -> str | None:
    defined = defined_domain(ENV_TASK_NAME, definition)
    with warnings.catch_warnings(action="ignore"):  # about tasks that nobody asked for
        return next((name for name in defined.tasks if not changed_keys(defined, load_domain(name))), None)
