"""The settings of a run that is resumed. Its `params.json` may have been edited since it stopped."""

import warnings
from pathlib import Path

from agents.config import FinetuneConfig, ImitationConfig
from agents.experiment.config_file import with_one_task
from agents.experiment.plan import DOMAIN_SETTINGS, Plan, reference_in, stored_domain
from agents.networks.actor_critic import Architecture
from taxi_il.core.transfer import changed_keys
from taxi_il.domains.registry import defined_domain
from taxi_il.training.checkpoints import load_plain_data
from taxi_il.training.config import TrainingConfig, read_params_file
from taxi_il.training.locations import LAST, PARAMS
from taxi_il.training.run_folder import has_checkpoint
from taxi_il.utils.errors import InputError

_BUILT_INTO_A_CHECKPOINT = {"seed", "num_envs", "horizon", "backend", *Architecture.model_fields}


def take_from_stored_run(plan: Plan, params: Path) -> None:
    """The run's own settings. A command may repeat them, but not contradict them."""
    config, out = plan.config, params.parent
    stored = _stored_settings(type(config), params)
    if lacking := [part for part in stored.python_arguments if part not in ("make_env", *plan.own_parts)]:
        raise InputError(f"{out} was trained with its own {lacking[0]}; pass it again, as train(..., {lacking[0]}=)")
    if has_checkpoint(out) and not (stored.was_set("seed") or config.was_set("seed")):
        raise InputError(f"{params} has no seed; give the one that the run was started with as --seed")
    make_env = plan.make_env if stored.env_id else None
    trained_on = stored_domain(reference_in(stored), make_env, params, stored.python_arguments)
    played, asked = trained_on.configured(), trained_on.transfer.aligned(plan.domain).configured()
    if plan.is_domain_chosen and asked.description() != played.description():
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
    settled = (*DOMAIN_SETTINGS, "init", "python_arguments", *["backend"] * (len(trained_on.traits.backends) == 1))
    changes = {name: value for name, value in config.given().items() if value is not None and name not in settled}
    # The dataset may have moved. The checkpoint knows it by its content.
    may_move = {"demonstrations"} if isinstance(stored, ImitationConfig) and stored.demonstrations else set()
    for name, before in stored.given().items():
        if name not in config.MAY_CHANGE_ON_RESUME | may_move and changes.get(name, before) != before:
            raise InputError(
                f"{out} was started with {name} {before}, not {changes[name]}; to change it, start a new run"
            )
    plan.take(stored.changed(**changes), params, trained_on)


def _stored_settings(kind: type[TrainingConfig], params: Path) -> TrainingConfig:
    """The file's settings, held against those that the last checkpoint was trained with."""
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


def _trained_with(kind: type[TrainingConfig], last: Path) -> TrainingConfig:
    if not (settings := load_plain_data(last).get("params")):
        raise InputError(f"{last} holds a policy alone, without the state that a resume needs")
    if settings.get("trainer", kind.trainer) != kind.trainer:
        raise InputError(f"{last} does not fit this run: it is from {settings['trainer']}, not {kind.trainer}")
    return kind(**{name: value for name, value in settings.items() if name in kind.model_fields})


def _edit_of_domain(config: TrainingConfig, before: TrainingConfig) -> str | None:
    if config.env_id or before.env_id:
        return "env_id" if config.was_set("env_id") and config.env_id != before.env_id else None
    if config.was_set("task") and config.task.strip().lower() != before.task.strip().lower():
        return "task"
    if config.task_definition and before.task_definition and config.task_definition != before.task_definition:
        edits = changed_keys(*(defined_domain(own.task, own.task_definition or {}) for own in (before, config)))
        return f"{', '.join(edits)} in its task_definition" if edits else None
    return None
