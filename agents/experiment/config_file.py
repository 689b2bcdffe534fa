"""The settings of `--config`, which a user may have edited, and the domain that they and the flags name."""

import warnings
from collections.abc import Mapping
from typing import Any

from agents.experiment.plan import DOMAIN_SETTINGS, TASK_SETTINGS, Plan, reference_in, stored_domain
from taxi_il.core.domain import ENV_TASK_NAME
from taxi_il.core.transfer import changed_keys
from taxi_il.domains.registry import DOMAINS, defined_domain, load_domain, named_tasks
from taxi_il.training.config import TrainingConfig
from taxi_il.utils.errors import InputError, unknown


def read_config_file(plan: Plan) -> None:
    """Its settings go under the flags."""
    flags = plan.config
    if flags.config:
        from_file = type(flags)(**flags.read_params(flags.config))
        if flags.was_set("expert", "demonstrations", "features") or plan.own_parts:
            from_file = from_file.without("frozen")  # which suited the file's teacher and network
        if reference_in(flags).settings():
            plan.take(from_file.without(*DOMAIN_SETTINGS, **flags.given()), flags.config)
        else:
            plan.take(from_file.changed(**flags.without(*DOMAIN_SETTINGS).given()), flags.config)
    for part in plan.config.python_arguments:
        if part != "make_env" and part not in plan.own_parts and not flags.resume:
            warnings.warn(f"these settings are of a run with its own {part}, and this run has none", stacklevel=2)


def find_domain(plan: Plan, flags: TrainingConfig) -> None:
    source = flags.config or "the config"
    plan.config = plan.config.without(*TASK_SETTINGS) if plan.make_env else with_one_task(plan.config, source)
    reference, python_arguments = reference_in(plan.config), plan.config.python_arguments
    is_stored = not reference_in(flags).settings() if flags.config else python_arguments
    plan.domain = (
        stored_domain(reference, plan.make_env, source, python_arguments)
        if is_stored
        else reference.resolve(plan.make_env)
    )
    plan.is_domain_chosen = bool(plan.make_env or reference.settings())


def with_one_task(config: TrainingConfig, source: object) -> TrainingConfig:
    """Where `task` and `task_definition` disagree, the one that was edited wins. `source` is where they are from."""
    if config.env_id and (config.was_set("task") or config.task_definition):
        raise InputError(f"{source} names both a task and an env_id; delete task and task_definition, or env_id")
    if not (definition := config.task_definition):
        return config
    written_for = config.task_definition_of
    if not config.was_set("task"):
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


def _is_file(task: str) -> bool:
    """A task that was read from a file is stored under the file's name without its suffix."""
    suffixes = (".toml", ".py", *(suffix for domain in DOMAINS.values() for suffix in domain.file_suffixes))
    return task.strip().lower().endswith(suffixes) or ".py:" in task


def _named_task_like(definition: Mapping[str, Any]) -> str | None:
    defined = defined_domain(ENV_TASK_NAME, definition)
    with warnings.catch_warnings(action="ignore"):  # about tasks that nobody asked for
        return next((name for name in defined.tasks if not changed_keys(defined, load_domain(name))), None)
