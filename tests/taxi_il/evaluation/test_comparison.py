import itertools
import json
from dataclasses import replace

import pytest
import torch
from scipy import stats

from agents.evaluation.lineup import line_up
from taxi_il.core.policy import FunctionPolicy, Policy
from taxi_il.evaluation.comparison import NamedPolicy
from taxi_il.evaluation.config import PlayConfig
from taxi_il.evaluation.episodes import batches
from taxi_il.training.seeds import Purpose, seed_for
from tests.support.watched import EASY, SLOW_FOR_BFS, write_starts, write_task

EAST, WEST = 2, 3


def corridor(folder, starts, policies=("bfs", "optimal"), **options):
    task, starts = write_task(folder / "task.toml", **options), write_starts(folder / "starts.json", *starts)
    return line_up(PlayConfig(policies=policies, task=task, starts=starts, device="cpu"))


def with_constant(lineup, action):
    return replace(lineup, policies=[NamedPolicy("constant", FunctionPolicy(lineup.domain.codec, lambda obs: action))])


def test_scores_match_a_count_by_hand(tmp_path):
    comparison = corridor(tmp_path, [EASY, SLOW_FOR_BFS]).compare(None)
    bfs, optimal = comparison.rows()
    assert (bfs.mean_steps.value, bfs.mean_return.value, bfs.solved.value) == (8, 292, 1)
    assert (bfs.gap.value, bfs.played_optimally.value) == pytest.approx((8 / 7 - 1, 0.5))
    assert (optimal.gap.value, optimal.steps_vs_expert.value, optimal.return_vs_expert.value) == (0, -1, 1)
    assert comparison.worst_episodes("bfs", 2) == [1, 0]


def test_differences_from_the_expert_are_paired_by_start():
    comparison = line_up(PlayConfig(policies=("optimal",), task="pickup3", device="cpu")).compare(200)
    paired = stats.ttest_rel(comparison.episodes["optimal"].steps, comparison.episodes["bfs"].steps)
    bfs, optimal = comparison.rows()
    assert optimal.steps_vs_expert[1:] == pytest.approx(tuple(paired.confidence_interval()))
    assert optimal.steps_vs_expert.high < 0 < optimal.mean_steps.high - bfs.mean_steps.low


def test_unsolvable_starts_are_reported_and_kept_out_of_the_gap(tmp_path):
    with pytest.warns(UserWarning, match="no F station"):
        comparison = corridor(tmp_path, [SLOW_FOR_BFS, EASY], max_fuel=7).compare(None)
    optimal = comparison.rows()[1]
    assert (optimal.solved.value, optimal.gap.value, optimal.played_optimally.value) == (0.5, 0, 1)
    assert "1 of the starts cannot be solved" in str(comparison)
    assert comparison.worst_episodes("bfs", 1) == [1]
    saved = json.loads(json.dumps(comparison.as_json(), allow_nan=False))
    assert (saved["unsolvable_starts"], saved["mean_optimal_steps"]) == (1, 6)


@pytest.mark.parametrize(
    ("cause", "options", "taxis", "action"),
    [
        ("out_of_time", {}, [[0, 0]], EAST),
        ("out_of_fuel", {"max_fuel": 9, "domain_map": ["+-------+", "|F: : : |", "+-------+"]}, [[0, 0]], EAST),
        ("collision", {"num_taxis": 2, "can_collide": True}, [[0, 0], [0, 2]], {"taxi_0": EAST, "taxi_1": WEST}),
    ],
)
def test_a_failure_has_its_cause_and_costs_the_step_limit(tmp_path, cause, options, taxis, action):
    lineup = corridor(tmp_path, [EASY | {"taxis": taxis}], ("bfs",), **options)
    comparison = with_constant(replace(lineup, optimal=None), action).compare(None)
    score = comparison.rows()[-1]
    assert {name: count for name, count in score.failures.items() if count} == {cause: 1}
    assert (score.solved.value, score.mean_steps.value) == (0, 20)
    assert f"1 {cause.replace('_', ' ')}" in str(comparison)


def test_a_task_with_no_optimum_gets_a_note_and_losses_against_the_bound_or_else_the_expert(tmp_path):
    lineup = corridor(tmp_path, [SLOW_FOR_BFS, EASY], ("bfs",), reward_table={"STEP": -2})
    comparison = with_constant(lineup, EAST).compare(None)
    assert "no exact optimum for task: with a custom reward_table" in str(comparison)
    assert all(score.gap is None for score in comparison.rows())
    assert comparison.losses("constant").tolist() == [12, 14]
    assert replace(comparison, bound_steps=None).losses("constant").tolist() == [10, 14]


def test_under_wind_no_episode_is_called_optimal():
    score = line_up(PlayConfig(policies=("bfs",), task="windy3", device="cpu")).compare(4).rows()[0]
    assert score.gap is not None
    assert score.played_optimally is None


def test_seeds_get_a_row_for_their_mean(tmp_path):
    lineup = corridor(tmp_path, [SLOW_FOR_BFS] * 2)
    seeds = [NamedPolicy(f"seed{seed}", named.policy, group="both") for seed, named in enumerate(lineup.policies)]
    mean = replace(lineup, policies=seeds).compare(None).rows()[-1]
    assert (mean.name, mean.seeds) == ("both (mean of 2 seeds)", 2)
    assert mean.mean_steps == pytest.approx((9, *stats.ttest_1samp([8, 10], 0).confidence_interval()))


def test_reported_starts_are_not_those_of_validation_or_training():
    lineup = line_up(PlayConfig(policies=("bfs",), task="pickup3", seed=5, device="cpu"))

    def starts(seed):
        obs = torch.cat([batch.reset() for batch in batches(lineup.domain, 100, seed)])
        return {tuple(row) for row in obs[:, 0].tolist()}

    others = starts(seed_for(Purpose.VALIDATION, 5)) | starts(seed_for(Purpose.TRAINING, 5))
    assert starts(lineup.seed).isdisjoint(others)


def test_colliding_fleets_get_a_lower_bound_that_is_never_called_the_optimum():
    comparison = line_up(PlayConfig(policies=("planner",), task="fleet4", device="cpu")).compare(100)
    bfs, planner = comparison.rows()
    assert 0 <= planner.gap_to_bound.value < 0.05 < 0.25 < bfs.gap_to_bound.value
    assert (planner.gap, planner.played_optimally, comparison.as_json()["mean_optimal_steps"]) == (None, None, None)
    bound = comparison.as_json()["mean_bound_steps"]
    assert planner.mean_steps.value / bound - 1 == pytest.approx(planner.gap_to_bound.value)
    assert all(part in str(comparison) for part in ("gap to bound", f"The lower bound is {bound:.2f}"))


def test_a_bound_that_would_be_untrue_or_slow_is_left_out_with_the_reason(tmp_path):
    fleet = {"num_taxis": 2, "can_collide": True, "can_see_other_taxi_info": True, "pickup_only": False}
    slow = {"no_intermediate_dropoff": True, "num_passengers": 12, "domain_map": "DEFAULT_MAP", "step_limit": 1}
    for changes, reason in (
        ({}, "no lower bound for task: an intermediate drop-off"),
        (slow, "--episodes 123 or fewer"),
    ):
        task = write_task(tmp_path / "task.toml", **fleet | changes)
        comparison = line_up(PlayConfig(policies=("bfs",), task=task, device="cpu")).compare(200)
        assert comparison.rows()[0].gap_to_bound is None
        assert reason in str(comparison)


def test_a_deadlock_is_told_from_being_slow_and_steps_when_solved_leave_both_out(tmp_path):
    lineup = corridor(tmp_path, [EASY, SLOW_FOR_BFS], step_limit=20)
    bfs = lineup.policies[0].policy

    class Dawdler(Policy):
        """Waits twice, by driving into a wall, after each of the expert's steps."""

        codec, steps = bfs.codec, itertools.count()

        def act(self, obs):
            return bfs.act(obs) * (next(self.steps) % 3 == 0)

    slow = replace(lineup, policies=[NamedPolicy("slow", Dawdler())]).compare(None)
    stuck = with_constant(lineup, WEST).compare(None)
    assert [(row.failures["out_of_time"], row.deadlocks) for row in (slow.rows()[1], stuck.rows()[1])] == [
        (1, 0),
        (2, 2),
    ]
    assert (slow.rows()[1].steps_when_solved.value, slow.rows()[1].mean_steps.value) == (16, 18)
    assert "2 out of time (2 deadlocked)" in str(stuck)


def test_a_start_file_names_its_task_in_any_case_or_by_its_file(tmp_path):
    def task_of(named):
        (tmp_path / "starts.json").write_text(json.dumps({"task": named, "starts": [EASY]}))
        return line_up(PlayConfig(policies=("random",), starts=tmp_path / "starts.json", device="cpu")).domain.name

    write_task(tmp_path / "mine.toml")
    assert (task_of("Windy3"), task_of("mine.toml")) == ("windy3", "mine")
    with pytest.raises(ValueError, match="unknown task 'nonsense'"):
        task_of("nonsense")
