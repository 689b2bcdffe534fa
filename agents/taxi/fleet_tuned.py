"""Defaults for `fleet` features. They follow from a task's size, so named tasks and users' own get the same."""

from typing import Any

from taxi_il.domains.taxi.features.fleet import MAX_CANDIDATES
from taxi_il.domains.taxi.world.tasks import Task

_USUAL_TOKENS = 32
"""Pairs of a taxi and a passenger whom it weighs, as in `fleet4`."""


def fleet_defaults(trainer: str, task: Task) -> dict[str, Any]:
    passengers = max(options.num_passengers for options in task.variants)
    # A larger world costs more, but also holds more choices to learn from.
    size = max(task.options.num_taxis * min(passengers, MAX_CANDIDATES) / _USUAL_TOKENS, 0.25)
    batch_size = 16 * min(max(round(16 / size), 2), 32)
    steps = int(round((300_000 if trainer == "bc" else 200_000) / size**0.5, -4))
    shared = {
        "features": "fleet",
        "width": 48,
        "depth": 3,
        "clip_grad_norm": 1.0,
        "n_timesteps": steps,
        "eval_episodes": min(round(1000 / size**1.5), 4000),
    }
    if trainer == "bc":
        rollouts = {"num_envs": 2 * batch_size, "horizon": 8, "updates_per_iteration": 24}
        learning = {"batch_size": batch_size, "buffer_capacity": 120 * batch_size, "learning_rate": 4e-3}
        return shared | rollouts | learning | {"expert": "planner"}
    ppo = {"num_envs": batch_size, "horizon": 16, "batch_size": 2 * batch_size, "n_epochs": 1, "gae_lambda": 0.9}
    # A clone is close to its teacher already, and larger steps lose more than they find.
    pace = {"learning_rate": 5e-5, "critic_warmup": 12} if trainer == "ppo_finetune" else {"learning_rate": 2e-3}
    return shared | ppo | pace
