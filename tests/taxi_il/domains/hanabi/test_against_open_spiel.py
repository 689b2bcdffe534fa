"""Every observation bit, legal move and score, beside OpenSpiel's Hanabi on the same deck."""

import random

import numpy as np
import pytest

from taxi_il import hanabi_v0

pyspiel = pytest.importorskip("pyspiel", reason="the package open-spiel is not installed")

GAMES = [
    {},
    {"players": 3},
    {"players": 4},
    {"players": 5},
    {"colors": 2, "hand_size": 2, "max_information_tokens": 3, "max_life_tokens": 1},
    {"players": 3, "colors": 4, "ranks": 3, "hand_size": 3, "max_information_tokens": 1, "max_life_tokens": 5},
    {"players": 5, "hand_size": 8, "max_information_tokens": 70},
    {"colors": 3, "ranks": 2, "hand_size": 6},
    {"colors": 1, "ranks": 1, "hand_size": 1},
    {"colors": 2, "ranks": 4, "hand_size": 1, "max_information_tokens": 0},
]


def careful_move(game, legal, chance):
    """Looks at its own cards, so that games reach the deck's end or a perfect score."""
    world, settings = game.world.record, game.domain.settings
    hand = world.hands[world.turn, : settings.hand_size].tolist()
    ahead = [card % settings.ranks - world.fireworks[card // settings.ranks] for card in hand]
    plays = [settings.hand_size + slot for slot, gap in enumerate(ahead) if gap == 0]
    harmless = [action for action in legal if action >= 2 * settings.hand_size]
    harmless += [slot for slot, gap in enumerate(ahead) if gap < 0 and slot in legal]
    discards = [action for action in legal if action < settings.hand_size]
    return chance.choice(plays or harmless or discards or legal)


def play_both(settings, chance, carelessness):
    """Returns the world at the end."""
    game, theirs = hanabi_v0.env(**settings), pyspiel.load_game("hanabi", settings).new_initial_state()
    deck = chance.sample(game.domain.settings.deck, len(game.domain.settings.deck))
    game.reset(options={"deck": deck})
    cards, score = iter(deck), 0
    while True:
        while theirs.is_chance_node():
            theirs.apply_action(next(cards))
        assert score == theirs.returns()[0]
        for player, name in enumerate(game.possible_agents):
            seen = game.observe(name)
            assert seen["observation"].tolist() == theirs.observation_tensor(player)
            assert np.flatnonzero(seen["action_mask"]).tolist() == sorted(theirs.legal_actions(player))
            assert game.terminations[name] == theirs.is_terminal()
        if theirs.is_terminal():
            return game.world.record
        assert game.agent_selection == f"player_{theirs.current_player()}"
        legal = theirs.legal_actions()
        action = chance.choice(legal) if chance.random() < carelessness else careful_move(game, legal, chance)
        game.step(action)
        theirs.apply_action(action)
        assert len(set(game.rewards.values())) == 1
        score += game.rewards["player_0"]


@pytest.mark.parametrize("settings", GAMES, ids=str)
def test_whole_games_are_the_same(settings):
    chance, game = random.Random(0), pyspiel.load_game("hanabi", settings)
    ends = [play_both(settings, chance, carelessness) for carelessness in (0, 0.1, 0.3, 1) * 8]
    assert hanabi_v0.env(**settings).action_space("player_0").n == game.num_distinct_actions()
    if settings.keys() <= {"players"}:
        assert any(end.score == 25 for end in ends)
        assert any(end.turns_left == 0 and 0 < end.score < 25 for end in ends)
        assert any(end.lives == 0 and end.fireworks.any() for end in ends)
