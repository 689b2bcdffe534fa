"""The Gymnasium ids of named tasks. `import taxi_il` registers them, so this module imports no domain."""

from collections.abc import Iterable

import gymnasium

ONE_AGENT_TASKS = (
    "cartpole",
    "deliver3",
    "deliver5",
    "fuel3",
    "general",
    "pickup3",
    "pickup8",
    "pixels3",
    "search3",
    "windy3",
)
"""Among our own named tasks. A test checks the list against the domains."""


def gym_id(task: str) -> str:
    return f"taxi_il/{task}-v0"


def register_ids(tasks: Iterable[str]) -> None:
    for task in tasks:
        if gym_id(task) not in gymnasium.registry:
            gymnasium.register(
                gym_id(task),
                entry_point="taxi_il.environments:make_env",
                vector_entry_point="taxi_il.environments:make_vector_env",
                kwargs={"task": task},
            )
