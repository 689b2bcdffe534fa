"""Plays a stored run's validation starts again, for its learning curve."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from agents.evaluation.lineup import is_affordable
from agents.loading import load_agent
from experts.expert import NoOptimum
from experts.registry import compared_experts, make_expert
from taxi_il.core.domain import SIMULATOR
from taxi_il.domains.reference import DomainRef
from taxi_il.domains.registry import defined_domain
from taxi_il.evaluation.episodes import evaluate
from taxi_il.evaluation.stored_runs import StoredRun, has_partners
from taxi_il.training.clones import checksum_of_clone, checksum_of_policy
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU


def validation_baselines(params: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """The mean metrics of the experts, and then of any optimum, on the validation starts of a run with these params.

    Empty where the params do not say which starts those were, and for a run that played them with partners.
    """
    if has_partners(params) or not (params.get("task_definition") and params.keys() >= {"seed", "eval_episodes"}):
        return {}
    definition = json.dumps(params["task_definition"])
    return _baselines(params.get("task", "task"), definition, params["seed"], params["eval_episodes"])


def is_clone_unchanged(run: StoredRun) -> bool | None:
    """Whether a fine-tuned run's `init` still holds the policy that it started from. None if that cannot be told."""
    with suppress(InputError):
        if (recorded := checksum_of_clone(run.folder)) is not None:
            return recorded == checksum_of_policy(run.params["init"])
        return _clone_plays_as_it_did(run)
    return None


def _clone_plays_as_it_did(run: StoredRun) -> bool | None:
    """For a run without a checksum. Its first row is its clone's score, on starts that can be played again."""
    params, first = run.params, run.rows[0]
    if (
        has_partners(params)
        or first["steps"]
        or "eval_return" not in first
        or not params.keys() >= {"seed", "eval_episodes"}
    ):
        return None
    reference = DomainRef(params.get("task"), params.get("task_definition"), params.get("env_id"))
    domain = reference.resolve().configured(params.get("backend", SIMULATOR))
    starts, title = seed_for(Purpose.VALIDATION, params["seed"]), f"Evaluating {params['init']} for the curves"
    returns = evaluate(load_agent(params["init"], domain), domain, params["eval_episodes"], starts, CPU, title).returns
    # Rounding differs between processors, and may decide a few near ties the other way.
    tolerance = 1e-6 + 0.1 * returns.std() / math.sqrt(len(returns))
    return bool(abs(returns.mean() - first["eval_return"]) <= tolerance)


@lru_cache(maxsize=32)
def _baselines(task: str, definition: str, seed: int, num_episodes: int) -> dict[str, dict[str, float]]:
    domain, played = defined_domain(task, json.loads(definition)), {}
    for name in compared_experts(domain):
        with suppress(NoOptimum):
            expert = make_expert(domain, name, CPU)
            if is_affordable(expert):
                starts, title = seed_for(Purpose.VALIDATION, seed), f"Evaluating {name} for the curves"
                played[name] = evaluate(expert, domain, num_episodes, starts, CPU, title).means(domain)
    return played
