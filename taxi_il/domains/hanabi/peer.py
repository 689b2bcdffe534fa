"""OpenSpiel's Hanabi stepped from Python, for the benchmark."""

import random

from taxi_il.core.parts import Workload
from taxi_il.domains.hanabi.settings import GameSettings
from taxi_il.utils.errors import InputError

_STEPS_PER_CALL = 1000


def open_spiel_play(settings: GameSettings) -> Workload:
    """OpenSpiel's usual loop of random legal moves. A step includes its deals, and one player's observation."""
    try:
        import pyspiel
    except ImportError:
        raise InputError("OpenSpiel is not installed; pip install open-spiel") from None
    game, chance = pyspiel.load_game("hanabi", settings.model_dump(exclude={"step_limit"})), random.Random(0)

    def run() -> None:
        state = game.new_initial_state()
        for _ in range(_STEPS_PER_CALL):
            if state.is_terminal():
                state = game.new_initial_state()
            while state.is_chance_node():
                cards, odds = zip(*state.chance_outcomes(), strict=True)
                state.apply_action(chance.choices(cards, odds)[0])
            state.observation_tensor()
            state.apply_action(chance.choice(state.legal_actions()))

    return Workload(run, _STEPS_PER_CALL)
