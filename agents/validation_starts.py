"""Plays a stored run's validation starts again, for its learning curve."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from agents.lineup import is_affordable
from experts.expert import NoOptimum
from taxi_il.domains.registry import defined_domain
from taxi_il.evaluation.episodes import Episodes, evaluate
from taxi_il.hardware import CPU
from taxi_il.training.seeds import Purpose, seed_for


def validation_baselines(params: Mapping[str, Any]) -> dict[str, Episodes]:
    """How the experts, and then the optimum if there is one, play the validation starts of a run with these params.

    Empty where the params do not say which starts those were.
    """
    if not (params.get("task_definition") and params.keys() >= {"seed", "eval_episodes"}):
        return {}
    definition = json.dumps(params["task_definition"])
    return _baselines(params.get("task", "task"), definition, params["seed"], params["eval_episodes"])


@lru_cache(maxsize=32)
def _baselines(task: str, definition: str, seed: int, num_episodes: int) -> dict[str, Episodes]:
    domain, played = defined_domain(task, json.loads(definition)), {}
    for name in domain.compared_experts():
        with suppress(NoOptimum):
            expert = domain.expert(name, CPU)
            if is_affordable(expert):
                played[name] = evaluate(expert, domain, num_episodes, seed_for(Purpose.VALIDATION, seed))
    return {name: replace(episodes, steps=episodes.charged_steps(domain)) for name, episodes in played.items()}
