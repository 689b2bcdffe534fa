"""What the recorded episodes do not cover: starts, noise, other numbers of cooks, features and drawing."""

from collections import Counter

import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test, parallel_seed_test

from taxi_il import InputError, overcooked_v0
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.overcooked.observation import as_the_other_sees
from taxi_il.domains.registry import load_domain
from taxi_il.utils.hardware import CPU

NINE = {"grid": ["XXPXX", "O123D", "X456X", "X789X", "XXSXX"]}
ALONE = {"grid": ["XPX", "O1D", "XSX"]}
STAY = 4


def snapshots(env, count):
    batch = env.domain.training_batch(count, CPU, seed=0)
    batch.reset()
    return [env.domain.snapshot(world) for world in batch.worlds.numpy()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [ALONE, "counter_circuit", NINE])
def test_it_passes_pettingzoos_checks(layout):
    def make():
        return overcooked_v0.parallel_env(layout, 30, random_start_items=0.5, action_noise=0.1)

    parallel_api_test(make(), 40)
    parallel_seed_test(make, 40)


def test_the_other_players_planes_hold_all_the_others():
    obs, _ = overcooked_v0.parallel_env(NINE).reset()
    assert np.argwhere(obs["player_4"][..., 0]).tolist() == [[2, 2]]
    assert obs["player_4"][..., 1].sum() == obs["player_4"][..., 6].sum() == 8
    assert not overcooked_v0.parallel_env(ALONE).reset()[0]["player_0"][..., [1, 6, 7, 8, 9]].any()


def test_random_positions_are_uniform_over_distinct_floor_cells():
    starts = snapshots(overcooked_v0.parallel_env("forced_coordination", random_start_positions=True), 3000)
    counts = Counter(tuple(tuple(player[:2]) for player in start["players"]) for start in starts)
    assert len(counts) == 6 * 5
    assert 60 < min(counts.values()) <= max(counts.values()) < 140


def test_random_items_have_the_stated_odds():
    starts = snapshots(overcooked_v0.parallel_env("cramped_room", random_start_items=0.5), 4000)
    soups = [item for start in starts for _, _, item in start["objects"]]
    held = [player[3] for start in starts for player in start["players"]]
    kinds = Counter("soup" if isinstance(item, list) else item for item in held)
    shares = [len(soups) / 4000, np.mean([tick == 0 for *_, tick in soups])]
    shares += [kinds[kind] / 8000 for kind in (None, "dish", "onion", "soup")]
    assert shares == pytest.approx([0.5, 0.5, 0.5, 0.1, 0.3, 0.1], abs=0.03)
    assert {tuple(soup[:2]) for soup in soups} == {(1, 0), (1, 1), (1, 2), (2, 0), (2, 1), (3, 0)}
    assert {item[2] for item in held if isinstance(item, list)} == {20}


def test_noise_replaces_each_cooks_action_on_its_own():
    batch = load_domain("cramped_room").with_action_noise(0.3).training_batch(4000, CPU, seed=0)
    batch.reset()
    batch.step(torch.full((4000, 2), STAY))
    played = batch.worlds.numpy()["actions"][:, :2]
    assert np.bincount(played.ravel()) / 8000 == pytest.approx([0.05] * 4 + [0.75, 0.05], abs=0.015)
    assert (played != STAY).all(-1).mean() == pytest.approx(0.25**2, abs=0.015)


def test_a_given_start_holds_for_one_reset_and_a_bad_one_changes_nothing():
    env = overcooked_v0.parallel_env("cramped_room")
    start = {"players": [[2, 1, 0, "dish"], [3, 2, 1, [3, 0, 20]]], "objects": [[2, 0, [3, 0, 20]]]}
    env.reset(options={"start": start})
    for bad, cause in (
        ([[2, 0, "onion"]], "expected a soup"),
        ([[0, 0, [3, 0, 2]]], "must be ready"),
        ([[9, 0, "dish"]], "outside"),
    ):
        with pytest.raises(InputError, match=f"start: the object at .*{cause}"):
            env.reset(options={"start": start | {"objects": bad}})
    _, reward, _, _, info = env.step({"player_0": 5, "player_1": 5})
    assert reward == {"player_0": 20, "player_1": 20}
    assert list(info.values()) == [{"sparse_reward": 0, "shaped_reward": 5}, {"sparse_reward": 20, "shaped_reward": 0}]
    env.reset()
    assert env.snapshot() == {"players": [[1, 2, 0, None], [3, 1, 0, None]], "objects": []}


def test_a_start_states_clock_shortens_the_episode():
    cook = {"position": [1, 1], "orientation": [0, 1], "held_object": None}
    env = overcooked_v0.parallel_env(ALONE, horizon=10, start_state={"players": [cook], "timestep": 8})
    env.reset()
    assert [env.step({"player_0": STAY})[3]["player_0"] for _ in range(2)] == [False, True]


def test_a_long_cook_time_and_a_large_grid_are_observed_whole():
    rows = ["XP" + "X" * 28, "O1" + " " * 27 + "S", *["X" + " " * 28 + "X"] * 4, "XD" + "X" * 28]
    env = overcooked_v0.parallel_env({"grid": rows, "cook_time": 300})
    obs, _ = env.reset(options={"start": {"players": [[28, 5, 2, "dish"]], "objects": [[1, 0, [1, 0, 1]]]}})
    assert env.observation_space("player_0").contains(obs["player_0"])
    assert (obs["player_0"][1, 0, 20], obs["player_0"][28, 5, 22]) == (299, 1)


def test_features_tell_apart_what_the_observation_does_but_for_soups_in_detail():
    domain = load_domain("forced_coordination")
    batch, policy, seen = domain.training_batch(64, CPU, seed=0), RandomPolicy(domain.codec), []
    batch.reset()
    for _ in range(100):
        seen.append(batch.step(policy.act(batch.latest.obs)).obs.clone())
    obs = torch.cat(seen)
    assert torch.equal(as_the_other_sees(obs), obs.flip(1))
    obs = obs[~obs.unflatten(-1, (-1, 26))[..., 18].flatten(1).any(-1)]
    features = domain.features["kitchen"].preprocessor(domain, CPU)(obs)
    assert len(features.flatten(0, 1).unique(dim=0)) == len(obs.flatten(0, 1).unique(dim=0)) > 1000


def test_a_kitchen_is_drawn_with_its_cooks_items_and_pots():
    start = {"players": [[2, 1, 0, "dish"], [3, 2, 3, None]], "objects": [[0, 2, "onion"], [2, 0, [2, 1, 5]]]}
    text, picture = (overcooked_v0.parallel_env("bonus_order_test", render_mode=mode) for mode in ("ansi", "rgb_array"))
    text.reset(options={"start": start})
    assert text.render().splitlines() == [
        "## ## P3 ## ##",
        "O     0^    T ",
        "#o       1< ##",
        "## D  ## S  ##",
        "cook 0 holds dish",
        "cook 1 holds nothing",
        "pot (2, 0) soup oot, 15 to go",
    ]
    picture.reset()
    before = picture.render()
    picture.reset(options={"start": start})
    changed = np.argwhere((picture.render() != before).any(-1))
    assert {(1, 2), (3, 1), (2, 1), (3, 2), (0, 2), (2, 0)} == {((x - 6) // 52, (y - 6) // 52) for y, x in changed}
