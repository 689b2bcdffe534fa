"""The Gymnasium ids of named tasks. `import taxi_il` registers them, so this module imports no domain."""

from collections.abc import Mapping

import gymnasium

ONE_AGENT_TASKS = {
    "cartpole": 500,
    "deliver3": 150,
    "deliver5": 200,
    "fuel3": 200,
    "general": 250,
    "pickup3": 50,
    "pickup8": 150,
    "pixels3": 50,
    "search3": 100,
    "windy3": 100,
}
"""Among our own named tasks, with their step limits. A test checks them against the domains."""


def gym_id(task: str) -> str:
    return f"taxi_il/{task}-v0"


def register_ids(step_limits: Mapping[str, int]) -> None:
    for task, step_limit in step_limits.items():
        gymnasium.registry.pop(gym_id(task), None)  # a domain that is registered again may have a new limit
        gymnasium.register(
            gym_id(task),
            entry_point="taxi_il.environments:make_bare_env",
            vector_entry_point="taxi_il.environments:make_vector_env",
            max_episode_steps=step_limit,
            kwargs={"task": task},
        )
