"""Turns, rewards, drawing and bad input, in the environment and on the batch simulator."""

import sys

import numpy as np
import pytest
import torch
from pettingzoo.test import api_test

from taxi_il import InputError, hanabi_v0, make_batch
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.hanabi.domain import Hanabi
from tests.support.hanabi import (
    B1,
    B5,
    DISCARD,
    G1,
    G5,
    HINT_COLOUR,
    HINT_RANK,
    PLAY,
    R1,
    R2,
    R3,
    R5,
    W5,
    Y1,
    Y5,
    dealt,
    seen_by_all,
)

EASY = [R1, R3, G1, B5, W5], [R2, Y1, B1, G5, Y5]
SORTED_DECK = Hanabi().settings.deck


@pytest.mark.filterwarnings("ignore:Observation")
@pytest.mark.parametrize("players", [2, 5])
def test_it_passes_pettingzoos_checks(players):
    api_test(hanabi_v0.env(players=players), num_cycles=100)


def test_the_usual_settings_are_the_named_tasks():
    assert hanabi_v0.env().domain.name == hanabi_v0.env(hand_size=np.int64(5)).domain.name == "hanabi"
    assert hanabi_v0.env(**Hanabi.tasks["hanabi_small"]).domain.name == "hanabi_small"


def test_last_gives_a_player_what_was_scored_since_its_own_turn():
    game = dealt(*EASY, [G1 + 1] * 2 + [R5, R1, R1], players=3, moves=[PLAY, PLAY])
    assert (game.agent_selection, game.last()[1]) == ("player_2", 2)
    game.step(HINT_COLOUR)
    assert (game.agent_selection, game.last()[1]) == ("player_0", 2)
    game.step(DISCARD)
    assert (game.agent_selection, game.last()[1]) == ("player_1", 1)


def test_the_last_life_takes_the_score_back():
    game = dealt(*EASY, moves=[PLAY, PLAY, PLAY + 2, PLAY + 2])
    assert game.world.record.score == 2
    assert not any(game.terminations.values())
    game.step(PLAY + 2)
    assert game.rewards == {"player_0": -2, "player_1": -2}
    assert all(game.terminations.values())
    assert game.domain.scoring.name_of(int(game.world.simulator.latest.outcome)) == "out of lives"


def test_only_the_acting_players_action_counts():
    one, other = make_batch("hanabi", 32), make_batch("hanabi", 32)
    one.reset(), other.reset()
    policy, noise = RandomPolicy(one.codec), torch.Generator().manual_seed(0)
    for _ in range(40):
        actions, acts = policy.act(one.latest.obs), one.latest.alive.clone()
        assert (acts.sum(1) == 1).all()
        one.step(actions)
        other.step(actions.where(acts, torch.randint(20, actions.shape, generator=noise)))
        assert torch.equal(one.worlds.bytes, other.worlds.bytes)


@pytest.mark.parametrize("settings", [{}, {"players": 5, "hand_size": 8, "max_information_tokens": 1}], ids=str)
def test_unchecked_illegal_actions_leave_a_sound_game(settings):
    """As on a GPU."""
    domain, noise = Hanabi(**settings), torch.Generator().manual_seed(0)
    batch = domain.training_batch(64, torch.device("cpu"), seed=0)
    batch.reset()
    for _ in range(200):
        batch.actions.copy_(torch.randint(-9, domain.num_actions + 9, batch.actions.shape, generator=noise))
        batch.play_actions()
        worlds = batch.worlds.numpy()
        gone = np.array([int(discards).bit_count() for discards in worlds["discards"]]) + worlds["fireworks"].sum(1)
        assert (gone + worlds["hand_sizes"].sum(1) == worlds["dealt"]).all()
        assert 0 <= worlds["tokens"].min() <= worlds["tokens"].max() <= domain.settings.max_information_tokens
        assert batch.latest.obs.numpy().view(np.uint8).max() == 1
        assert (batch.latest.alive.sum(1) == 1).all()


def test_decks_are_shuffled_evenly():
    batch = make_batch("hanabi_small", 4000)
    batch.reset()
    decks = batch.worlds.numpy()["deck"][:, :20]
    full = Hanabi(**Hanabi.tasks["hanabi_small"]).settings.deck
    assert (np.sort(decks) == full).all()
    shares = (decks[..., None] == np.arange(10)).mean(0)
    assert np.abs(shares - np.bincount(full) / 20).max() < 0.025


def test_a_chosen_deck_lasts_one_game():
    game, fresh = dealt(*EASY), hanabi_v0.env()
    game.reset(seed=3), fresh.reset(seed=3)
    assert seen_by_all(game) == seen_by_all(fresh)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"players": 1}, "players: .* 2, not 1"),
        ({"players": 6}, "players: .* 5, not 6"),
        ({"players": "many"}, "players: .*integer, not 'many'"),
        ({"colors": 6}, "colors: .* 5, not 6"),
        ({"ranks": 0}, "ranks: .* 1, not 0"),
        ({"hand_size": 2.5}, "hand_size: .*integer, not 2.5"),
        ({"max_information_tokens": -1}, "max_information_tokens: .* 0, not -1"),
        ({"max_life_tokens": 0}, "max_life_tokens: .* 1, not 0"),
        ({"max_life_tokens": True}, "max_life_tokens: .*integer, not True"),
        ({"players": 3, "colors": 1}, "hand_size: 3 players with 5 cards each need more than the 10"),
        ({"colours": 3}, "did you mean 'colors'"),
    ],
)
def test_an_impossible_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        hanabi_v0.env(**settings)


@pytest.mark.parametrize(
    ("deck", "message"),
    [
        (SORTED_DECK[1:], "all 50 cards, not 49"),
        ([], "all 50 cards, not 0"),
        ([*SORTED_DECK[1:], B5], r"2 of card 24 \(B5\), but the game has 1"),
        ([*SORTED_DECK[1:], 25], "from 0 to 24, not 25"),
        ([*SORTED_DECK[1:], -1], "from 0 to 24, not -1"),
        ([*SORTED_DECK[1:], False], "integer .* not False"),
        (np.array(SORTED_DECK, float), "integer .* not 0.0"),
        ([SORTED_DECK], "integer .* not \\[0, 0"),
        ("R1R1", "list of 50 cards"),
        (7, "list of 50 cards"),
    ],
)
def test_an_impossible_deck_is_named_and_changes_nothing(deck, message):
    game = dealt(*EASY, moves=[PLAY])
    before = game.world.simulator.worlds.bytes.clone()
    with pytest.raises(InputError, match=f"deck: .*{message}"):
        game.reset(seed=1, options={"deck": deck})
    assert torch.equal(game.world.simulator.worlds.bytes, before)
    assert game.agent_selection == "player_1"


@pytest.mark.parametrize("action", [DISCARD, HINT_COLOUR + 3, HINT_RANK + 2, 20, -1, 5.0, None])
def test_an_impossible_action_is_named_and_changes_nothing(action):
    game = dealt(*EASY)
    with pytest.raises(InputError, match=f"player_0's action.* {action}"):
        game.step(action)
    game.step(PLAY)
    assert seen_by_all(game) == seen_by_all(dealt(*EASY, moves=[PLAY]))


def test_the_text_shows_the_table_the_hands_and_what_is_known():
    assert dealt(*EASY, moves=[PLAY, PLAY + 3, HINT_RANK], render_mode="ansi").render().splitlines() == [
        "score 1, hints 7, lives 2, deck 38",
        "fireworks  R1    Y-    G-    W-    B-",
        "discards   G5",
        "player_0   R3    G1    B5    W5    R1",
        "           RYGWB RYGWB RYGWB RYGWB RYGWB",
        "           12345 12345 12345 12345 12345",
        "player_1*  R2    Y1    B1    Y5    R1",
        "           RYGWB RYGWB RYGWB RYGWB RYGWB",
        "           2345  1     1     2345  1",
        "player_0 hints 1 to player_1",
    ]


@pytest.mark.parametrize("settings", [Hanabi.tasks["hanabi_small"], {"players": 5}], ids=str)
def test_each_move_changes_the_picture_but_not_its_size(settings):
    game, chance = hanabi_v0.env(**settings, render_mode="rgb_array"), np.random.default_rng(0)
    game.reset(seed=0)
    pictures = [game.render()]
    while not any(game.terminations.values()):
        game.step(chance.choice(np.flatnonzero(game.last()[0]["action_mask"])))
        pictures.append(game.render())
    assert len({picture.shape for picture in pictures}) == 1
    assert len({picture.tobytes() for picture in pictures}) == len(pictures)


def test_the_peer_runs_or_says_what_to_install(monkeypatch):
    peer = Hanabi().peer()
    peer.workload(1).run()
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    with pytest.raises(InputError, match="pip install open-spiel"):
        peer.workload(1)
