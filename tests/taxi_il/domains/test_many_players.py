"""Observations written one player at a time, experts with scratch memory, and the trial of a large world."""

import re
from unittest.mock import patch

import pytest
import torch

from agents import PpoConfig
from agents.experiment.presets import tuned_settings
from benchmarks import large_world
from experts import compiled_expert
from experts.registry import make_expert
from taxi_il import InputError, compiled, draw_below, record
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains import compiled_steps, registry
from taxi_il.domains.trial import try_out
from taxi_il.utils.hardware import CPU
from tests.support.toy_domains import Cards, CardsByWorld


@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize(("worlds", "players"), [(9, 3), (2, 10_000)])
def test_observing_each_player_gives_what_observing_the_world_does(worlds, players, restarts, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    batch, expected = (kind(players=players).simulator(worlds, CPU, 1, 0, restarts) for kind in (Cards, CardsByWorld))
    assert torch.equal(batch.reset(), expected.reset())
    policy, ends = RandomPolicy(batch.codec), 0
    for _ in range(7):
        actions = policy.act(batch.latest.obs)
        steps = batch.step(actions), expected.step(actions)
        torch.testing.assert_close(*([*step, step.state, step.final_state] for step in steps), rtol=0, atol=0)
        ends += steps[0].ended.sum()
    assert ends >= 2 * worlds


def rows_with(cards):
    rows = torch.ones(*torch.tensor(cards).shape, 6, dtype=torch.int64)
    rows[..., 0] = torch.tensor(cards)
    return rows


@pytest.mark.parametrize("bytes_at_once", [2**27, 30, 1])
def test_each_call_of_an_expert_has_its_own_zeroed_scratch(bytes_at_once, monkeypatch):
    monkeypatch.setattr(compiled_steps, "_SCRATCH_BYTES_AT_ONCE", bytes_at_once)
    namer, matching = (make_expert(Cards(), name, CPU) for name in ("namer", "matching"))
    cards = [[1, 1, 1], [2, 0, 0], [0, 1, 2]]
    for _ in range(2):
        assert namer.best_actions(rows_with(cards)).nonzero()[:, 2].view(3, 3).tolist() == cards
        assert matching.act(rows_with(cards)).tolist() == [[1, 2, 0], [2, 0, 1], [0, 1, 2]]


@compiled
def _count_equals(rules, rows, best, scratch):
    for player in range(rules.num_players):
        for other in range(rules.num_players):
            scratch.equals[player] += rows[player, 0] == rows[other, 0]
        best[player, 0] = True


@compiled
def _draw_a_card(rules, world, player, row):
    row[:] = draw_below(world, 1)


@compiled
def _look_past_the_last(rules, world, player, row):
    row[:] = world.owed[player + 1]


@compiled
def _skip_the_mask(rules, world, player, row):
    row[0] = row[1] = 0


@compiled
def _show_too_much(rules, world, player, row):
    row[:] = 1 + 2 * (player == 7)


@compiled
def _pay_past_the_last(rules, world, actions, out):
    for player in range(rules.num_players):
        out.reward[player + 1] = 1
    return False


def _slow_expert(size):
    scratch = record(equals=("i4", (size,)))
    return {"experts": {"slow": compiled_expert(_count_equals, scratch=scratch, whole_world=True)}}


@pytest.mark.parametrize(
    ("players", "changes", "message"),
    [
        (10_000, {"observe": _draw_a_card}, "in _draw_a_card: .*read-only"),
        (10_000, {"observe": _look_past_the_last}, "index 10000 is out of bounds"),
        (10_000, {"observe": _skip_the_mask}, "left entry 2 of player 0's row unwritten"),
        (10_000, {"observe": _show_too_much}, "observe wrote 3 in entry 0"),
        (10_000, {"advance": _pay_past_the_last} | _slow_expert(10_000), "_pay_past_the_last: index 10000 is out"),
        (3, {"observe": CardsByWorld.observe}, r"observe should take \(rules, world, player, row\)"),
        (3, _slow_expert(2), "in _count_equals: index 2 is out of bounds"),
        (3, {"experts": {"bare": compiled_expert(_count_equals)}}, r"bare should take \(rules, row, best\)"),
        (3, {"experts": {"odd": compiled_expert(_count_equals, scratch=16)}}, "scratch should be a record"),
    ],
)
def test_the_trial_finds_a_mistake_among_few_players_or_many(players, changes, message):
    with pytest.raises(InputError, match=message):
        try_out(type("Mistaken", (Cards,), changes)(players=players))


@pytest.mark.parametrize("kind", [Cards, CardsByWorld])
def test_a_sound_domain_of_ten_thousand_players_passes_its_trial(kind):
    domain = kind(players=10_000)
    try_out(domain)
    assert domain.simulator(1, CPU).reset()[0, :, 5].tolist() == [0, 1] * 5_000


def test_default_settings_shrink_with_the_players_but_a_domains_own_do_not():
    def counts(domain, config):
        tuned = tuned_settings(domain, config)
        return [tuned[name] for name in ("num_envs", "n_timesteps", "eval_episodes", "batch_size")]

    assert counts(Cards(players=16), PpoConfig()) == [256, 2_000_000, 1000, 1024]
    assert counts(Cards(players=64), PpoConfig()) == [64, 500_000, 250, 1024]
    assert counts(Cards(players=64), PpoConfig(agent_samples=False)) == [64, 500_000, 250, 256]
    assert counts(Cards(players=10_000), PpoConfig()) == [1, 3200, 1, 1024]
    own = type("Own", (Cards,), {"tuned": {"ppo": {"num_envs": 8}}})
    assert counts(own(players=10_000), PpoConfig()) == [8, 3200, 1, 1024]


def test_the_example_pays_what_its_observation_shows_and_the_benchmark_times_it(capsys):
    with patch.dict(registry.DOMAINS), patch.dict(registry._tasks_of_file):
        large_world.main(large_world.Config(steps=1))
        alone = registry.DOMAINS["crowd"](walkers=1, side=9)
    assert re.search(r"10,000 agents.*\nthreads 1: wall \d+.*\nthreads 2: wall \d+", capsys.readouterr().out)
    batch, greedy = alone.simulator(50, CPU), make_expert(alone, "greedy", CPU)
    obs = batch.reset().clone()
    assert torch.equal(batch.step(greedy.act(obs)).reward, obs[..., :4].amax(-1).float())
