"""Overcooked-AI's own rules, as the PyPI package `overcooked` has them, for the benchmark."""

import random
from typing import Any

from taxi_il.core.parts import Workload
from taxi_il.domains.overcooked.settings import KitchenSettings
from taxi_il.utils.errors import InputError

_OURS_ALONE = {"grid", "step_limit", "random_start_positions", "random_start_items", "action_noise", "start_state"}


def real_kitchen(settings: KitchenSettings) -> Any:
    """Its `OvercookedGridworld`. Values and times are global there, so only the latest one built is right."""
    try:
        from overcooked import OvercookedGridworld
    except ImportError:
        raise InputError("Overcooked-AI is not installed; pip install overcooked") from None
    keys = settings.model_dump(mode="json", exclude=_OURS_ALONE, exclude_none=True)
    return OvercookedGridworld.from_grid(list(settings.grid), keys)


def real_play(settings: KitchenSettings) -> Workload:
    """Random actions for one episode. A step is the transition and both observations, without the environment class."""
    kitchen = real_kitchen(settings)
    if kitchen.num_players != 2:
        raise InputError("Overcooked-AI has observations for two players alone")
    from overcooked import Action

    chance, horizon = random.Random(0), settings.step_limit
    plan = [chance.choices(Action.INDEX_TO_ACTION, k=2) for _ in range(horizon)]

    def run() -> None:
        state = kitchen.get_standard_start_state()
        for actions in plan:
            state, _ = kitchen.get_state_transition(state, actions)
            kitchen.lossless_state_encoding(state, horizon)

    return Workload(run, horizon)
