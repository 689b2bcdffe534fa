"""What a person is offered in a seat: keys, and a picture."""

import numpy as np
import pytest
import torch

from taxi_il.domains.cartpole.domain import CartPole
from taxi_il.domains.hanabi.domain import Hanabi
from taxi_il.domains.registry import load_domain
from taxi_il.play.keys import keys_for
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU


def started(domain):
    batch = domain.evaluation_batch(range(1), CPU, 0)
    batch.reset()
    return batch


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["south", "north", "East", "west", "pickup", "standby"], "down up right left p ."),
        (["0", "1", "2"], "0 1 2"),
        (["jump", "pickup0", "pickup1", "up", "north"], "2 0 1 up 3"),
    ],
)
def test_keys_follow_from_names(names, keys):
    assert keys_for(names) == {key: action for action, key in enumerate(keys.split())}


def test_the_largest_game_has_a_key_for_each_action_and_more_are_refused():
    names = Hanabi(players=5, hand_size=8).action_names
    assert list(keys_for(names).values()) == list(range(56)) and len(set(names)) == 56
    with pytest.raises(InputError, match="73 actions are too many"):
        keys_for(["move"] * 73)


@pytest.mark.parametrize("names", [("left",), "lr", (0, 1)])
def test_a_domain_gives_one_name_for_each_action(names):
    with pytest.raises(InputError, match="`action_names` should be 2 strings"):
        type("Misnamed", (CartPole,), {"action_names": names})()


def test_actions_without_names_go_by_number():
    assert type("Unnamed", (CartPole,), {"action_names": ()})().action_names == ("0", "1")


def test_hanabis_names_say_what_the_moves_do():
    game = Hanabi(players=3)
    for action in started(game).latest.action_mask[0, 0].nonzero()[:, 0].tolist():
        batch = started(game)
        batch.step(torch.tensor([[action, 0, 0]]))
        told = game.draw_text(batch.worlds.numpy().view(np.recarray)[0]).splitlines()[-1]
        verb, value, *_, last = game.action_names[action].split()
        hint = f"player_0 hints {value.rstrip('s')} to player_{last[1:]}"
        assert told == hint if verb == "hint" else f"{verb}s" in told


def test_a_hanabi_player_sees_the_others_cards_and_not_their_own():
    game = load_domain("hanabi")
    batch = started(game)
    before = [game.picture_for(seat, batch) for seat in range(2)]
    worlds = batch.worlds.numpy()
    worlds["hands"][0, 0] = (worlds["hands"][0, 0] + 1) % 25
    batch.worlds.store(worlds)
    assert [game.picture_for(seat, batch) == before[seat] for seat in range(2)] == [True, False]


def test_a_lone_taxi_keeps_to_its_view():
    whole, limited = (task.picture_for(0, started(task)) for task in map(load_domain, ("pickup3", "search3")))
    assert whole.size == limited.size and whole != limited


def test_each_robot_is_shown_which_it_is():
    fleet = load_domain("random64")
    batch = started(fleet)
    assert fleet.picture_for(0, batch) != fleet.picture_for(1, batch)
