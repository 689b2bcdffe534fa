"""The rule-based Hanabi player."""

import numpy as np
import pytest
import torch

from experts.registry import make_expert
from taxi_il import eval_agent, hanabi_v0
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.hanabi.domain import Hanabi
from taxi_il.domains.hanabi.rules import FINISHED
from taxi_il.evaluation.episodes import evaluate
from tests.support.hanabi import (
    B3,
    B4,
    B5,
    DISCARD,
    G2,
    G3,
    G4,
    HINT_COLOUR,
    HINT_RANK,
    PLAY,
    R1,
    R3,
    W2,
    W3,
    W4,
    Y2,
    Y3,
    Y4,
    dealt,
)

CPU = torch.device("cpu")
NOTHING_TO_PLAY = [Y2, G2, W2, Y4, G4]
GAMES = [
    ({}, 21.5),
    ({"players": 3}, 20.5),
    ({"players": 4}, 20),
    ({"players": 5}, 18.5),
    ({"max_life_tokens": 1}, 21.5),
    (Hanabi.tasks["hanabi_small"], 6.8),
]


def choices(game):
    rows = torch.from_numpy(game.world.rows)[None]
    best = make_expert(game.domain, "rule_based", CPU).best_actions(rows)
    return np.flatnonzero(best[0, game.world.record.turn]).tolist()


@pytest.mark.parametrize(("settings", "least"), GAMES, ids=str)
def test_it_scores_well_and_never_loses_its_last_life(settings, least):
    domain = Hanabi(**settings)
    episodes = evaluate(make_expert(domain, "rule_based", CPU), domain, 300, seed=0)
    assert episodes.returns.mean() > least
    assert (episodes.outcomes == FINISHED).all()


@pytest.mark.parametrize(
    "settings",
    [*(settings for settings, _ in GAMES), {"players": 5, "hand_size": 8}, {"max_information_tokens": 0}],
    ids=str,
)
def test_it_always_marks_an_action_and_only_legal_ones(settings):
    domain = Hanabi(**settings)
    batch, teacher, random = (
        domain.training_batch(32, CPU, 0),
        make_expert(domain, "rule_based", CPU),
        RandomPolicy(domain.codec),
    )
    batch.reset()
    for move in range(150):
        obs, legal, acts = batch.latest.obs, batch.latest.action_mask, batch.latest.alive
        best = teacher.best_actions(obs)
        assert best.any(-1).all()
        assert not (best & ~legal)[acts].any()
        batch.step((teacher if move % 3 else random).act(obs))


def test_a_colour_hint_gets_the_newest_card_of_that_colour_played():
    game = dealt(NOTHING_TO_PLAY, [R3, B3, R1, W3, G3])
    assert HINT_COLOUR in choices(game)
    game.step(HINT_COLOUR)
    assert choices(game) == [PLAY + 2]


def test_it_hints_the_rank_where_the_colour_would_mislead():
    assert choices(dealt(NOTHING_TO_PLAY, [R1, B3, R3, W3, G3])) == [HINT_RANK]


def test_it_saves_a_last_copy_and_otherwise_discards_its_oldest_unhinted_card():
    opening = [HINT_RANK + 3, HINT_RANK + 1]
    assert choices(dealt(NOTHING_TO_PLAY, [B5, Y3, B4, W4, G3], moves=opening)) == [HINT_RANK + 4]
    assert choices(dealt(NOTHING_TO_PLAY, [B3, Y3, B4, W4, B5], moves=opening)) == [DISCARD + 3]


def test_it_plays_the_environment():
    game = hanabi_v0.env()
    game.reset(seed=0)
    assert np.mean(eval_agent(game, make_expert(game.domain, "rule_based", CPU), num_episodes=5)) > 18
