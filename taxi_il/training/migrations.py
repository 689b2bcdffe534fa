"""Brings what earlier releases stored up to date, once, as it is loaded. No other file knows the old formats.

Checkpoints and `params.json` are at version 2. Both versions gained keys without a new number, so here alone a file is
recognised by what it lacks. Task files and demonstrations are at version 1.
"""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

FORMAT_VERSION = 2

_IN_EVERY_RUNS_FILE = {"task_definition", "n_timesteps", "num_envs", "learning_rate", "eval_every", "tensorboard"}
_OF_ONE_TRAINER = {
    "regret_coef": "updates_per_iteration",
    "holdout": "updates_per_iteration",
    "choice_threshold": "n_epochs",
}
"""Each with a setting that only that trainer has."""


def upgrade_params(params: dict[str, Any]) -> dict[str, Any]:
    """A run did without the settings that came after it, whatever their defaults are. A partial file gains none."""
    if params.keys() >= _IN_EVERY_RUNS_FILE:
        params = {"shield_horizon": 0} | ({"frozen": []} if "updates_per_iteration" in params else {}) | params
    if params.get("format_version", FORMAT_VERSION) == FORMAT_VERSION:
        return params
    if params.get("env_id") and params.get("task") == "pickup3" and params.get("task_definition", {}) is None:
        # The default task and backend were listed beside the environment that was played instead.
        params = {name: value for name, value in params.items() if name not in ("task", "backend")}
    lacking: dict[str, Any] = {"holdout": 0.0, "sample": False, "log_std_gain": 1.0}
    if not params.keys() & (together := {"optimizer": "adam", "regret_coef": 0.0, "choice_threshold": 0.0}).keys():
        lacking |= together
    added = {
        name: params.get(name, value)
        for name, value in lacking.items()
        if params.keys() >= {*_IN_EVERY_RUNS_FILE, _OF_ONE_TRAINER.get(name, "num_envs")}
    }
    return params | added | {"format_version": FORMAT_VERSION}


def upgrade_checkpoint(saved: dict[str, Any]) -> dict[str, Any]:
    """In place. Its tensors may be placeholders."""
    if saved.get("format_version", FORMAT_VERSION) == FORMAT_VERSION or not (blueprint := saved.get("blueprint")):
        return saved
    saved["format_version"] = FORMAT_VERSION
    blueprint.setdefault("sample", False)
    if progress := saved.get("progress"):
        architecture, domain = blueprint["architecture"], blueprint["domain"]
        # Without a copy of the settings, it still describes its network and its domain.
        named = {
            "task": domain.get("task"),
            "task_definition": domain.get("definition"),
            "env_id": domain.get("env_id"),
        }
        described = architecture | {name: value for name, value in named.items() if value is not None}
        saved["params"] = upgrade_params(saved["params"]) if "params" in saved else described
        saved.setdefault("best_model", saved["model"] if progress["best_steps"] == progress["steps"] else None)
        best = {"steps": progress["best_steps"], "eval_return": progress.pop("best_return", None)}
        saved.setdefault("selection", {"kept": best, "top": best, "top_scores": None})
        saved.setdefault("unevaluated", None)
        saved["clone"] = {"checksum": saved.pop("clone_checksum", None), "params": None}
        for learner in saved["learners"].values():
            if buffer := learner.get("buffer"):
                is_one_label_a_sample = not architecture.get("memory") and architecture["features"] != "fleet"
                learner.setdefault("labels_asked", buffer["pushed"] if is_one_label_a_sample else None)
                learner["buffer_may_lack_masks"] = len(buffer["columns"]) == 2
    _add_action_scales(saved)
    return saved


def add_masks(columns: dict[str, Any], read_masks: Callable[[Any], Any], num_actions: int) -> None:
    """To a replay buffer of features and labels. This needs the live network, to read the masks in the features."""
    features = columns["0"]
    masks = read_masks(features)
    columns["2"] = features.new_ones(len(features), num_actions).bool() if masks is None else masks


def _add_action_scales(state: dict[str, Any]) -> None:
    """A network that was stored without them gives `Box` actions in the environment's own units."""
    if hasattr(log_std := state.get("log_std", {}), "shape") and "head.centre" not in state:
        state["head.centre"], state["head.scale"] = log_std.new_zeros(len(log_std)), log_std.new_ones(len(log_std))
    for part in state.values():
        if isinstance(part, dict):
            _add_action_scales(part)


def without_view(definition: Mapping[str, Any]) -> dict[str, Any]:
    """A taxi task as it played while `field_of_view` had no effect."""
    kept = {key: value for key, value in definition.items() if key != "field_of_view"}
    if isinstance(kept.get("mix"), list):
        kept["mix"] = [without_view(entry) if isinstance(entry, dict) else entry for entry in kept["mix"]]
    return kept


def without_negative_views(table: Mapping[str, Any], inherited_kind: Any = "symbolic") -> dict[str, Any]:
    """Stored task files may hold a negative `field_of_view` for a taxi without images. It stands for no view."""

    def migrated(view: Any, kind: Any) -> Any:
        if isinstance(view, list):
            kinds = kind if isinstance(kind, list) and len(kind) == len(view) else [kind] * len(view)
            return [migrated(*own) for own in zip(view, kinds, strict=True)]
        is_symbolic = all(str(own).lower() == "symbolic" for own in (kind if isinstance(kind, list) else [kind]))
        return None if is_symbolic and type(view) is int and view < 0 else view

    kept, kind = dict(table), table.get("observation_type", inherited_kind)
    if "field_of_view" in kept:
        kept["field_of_view"] = migrated(kept["field_of_view"], kind)
    if isinstance(kept.get("mix"), list):
        kept["mix"] = [without_negative_views(own, kind) if isinstance(own, dict) else own for own in kept["mix"]]
    return kept


def upgrade_env_spec(spec: dict[str, Any]) -> dict[str, Any]:
    """For a stored `EnvSpec`, as JSON. With the entry point `make_env`, a task's step limit holds but is not listed."""
    if spec.get("entry_point") != "taxi_il.environments:make_env" or spec["id"] not in gymnasium.registry:
        return spec
    own = gymnasium.spec(spec["id"])
    limit = min(filter(None, (spec.get("max_episode_steps"), own.max_episode_steps)), default=None)
    return spec | {"entry_point": own.entry_point, "max_episode_steps": limit}
