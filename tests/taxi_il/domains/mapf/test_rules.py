from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from taxi_il import mapf_v0
from taxi_il.domains.mapf.domain import Mapf
from taxi_il.domains.mapf.rules import DOWN, LEFT, RIGHT, UP, WAIT
from taxi_il.utils.hardware import CPU
from tests.support.robots import metrics_of, play, recorded_episodes, started

STEPS = {WAIT: (0, 0), UP: (-1, 0), DOWN: (1, 0), LEFT: (0, -1), RIGHT: (0, 1)}


def places_and_goals(obs):
    """[worlds, robots, 2] each."""
    return obs[..., :2].numpy().copy(), obs[..., 2:4].numpy().copy()


def first_places_and_goals(rows, worlds=2000, **keys):
    return places_and_goals(Mapf(maps=[rows], **keys).observed_batch(worlds, CPU, seed=0).reset())


def assert_uniform(places, expected):
    counts = Counter(map(tuple, places.reshape(-1, 2).tolist()))
    assert set(counts) == set(expected)
    assert chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize("on_target", ["restart", "nothing"])
def test_every_episode_recorded_from_pogema_replays_exactly(on_target):
    episodes = [episode for episode in recorded_episodes() if episode["on_target"] == on_target]
    assert len(episodes) > 50
    for episode in episodes:
        env = started(episode["map"], **episode["start"], on_target=on_target, step_limit=episode["step_limit"])
        for step in episode["steps"]:
            assert play(env, *step["actions"]) == step["rewards"]
            assert env.snapshot()["agents"] == step["agents"]
        assert not env.agents
        ours, theirs = metrics_of(env), episode["metrics"]
        assert env.world.terminated.all() == theirs.get("CSR", False)
        if on_target == "restart":
            assert ours["throughput"] == theirs["avg_throughput"]
        else:
            assert ours["sum_of_costs"] == theirs["SoC"]


def moved_plainly(free, places, actions):
    wanted = [(row + STEPS[own][0], col + STEPS[own][1]) for (row, col), own in zip(places, actions, strict=True)]
    moves = list(zip(places, wanted, strict=True))
    wanted = [here if there not in free or (there, here) in moves else there for here, there in moves]
    while contested := [cell for cell, count in Counter(wanted).items() if count > 1]:
        rivals = [robot for robot, cell in enumerate(wanted) if cell == contested[0]]
        for loser in sorted(rivals, key=lambda robot: places[robot] != contested[0])[1:]:
            wanted[loser] = places[loser]
    return wanted


@pytest.mark.parametrize("robots", [2, 9, 18, 26])
def test_random_moves_in_a_crowd_follow_a_plain_reading_of_the_rules(robots):
    rows, chance = ["......", ".#..#.", "......", "..#...", ".....#"], np.random.default_rng(robots)
    free = {(row, col) for row in range(5) for col in range(6) if rows[row][col] == "."}
    batch = Mapf(maps=[rows], num_agents=robots).observed_batch(16, CPU, seed=robots)
    before, moves = places_and_goals(batch.reset())[0], 0
    for _ in range(60):
        actions = chance.choice(5, (16, robots), p=[0.04, *[0.24] * 4])
        after = places_and_goals(batch.step(torch.from_numpy(actions)).obs)[0]
        for old, own, new in zip(before.tolist(), actions, after.tolist(), strict=True):
            assert list(map(tuple, new)) == moved_plainly(free, list(map(tuple, old)), own)
        before, moves = after, moves + (after != before).sum()
    assert moves


@pytest.mark.parametrize(
    ("before", "actions", "after"),
    [
        ([[0, 0], [0, 1]], [RIGHT, LEFT], [[0, 0], [0, 1]]),
        ([[0, 0], [0, 1]], [RIGHT, RIGHT], [[0, 1], [0, 2]]),
        ([[0, 2], [0, 0]], [LEFT, RIGHT], [[0, 1], [0, 0]]),
        ([[0, 0], [0, 1], [0, 2]], [RIGHT, RIGHT, RIGHT], [[0, 0], [0, 1], [0, 2]]),
        ([[0, 0], [0, 1], [1, 1], [1, 0]], [RIGHT, DOWN, LEFT, UP], [[0, 1], [1, 1], [1, 0], [0, 0]]),
    ],
    ids=["swap", "follow", "lowest number", "queue at the edge", "ring"],
)
def test_a_meeting(before, actions, after):
    env = started(["...", "..."], before, [[1, 2]] * len(before))
    play(env, *actions)
    assert env.snapshot()["agents"] == after


def test_a_robot_walled_in_on_its_own_goal_never_scores():
    env = started([".#.."], [[0, 0]], [[[0, 0]]], step_limit=4)
    assert [play(env, action) for action in (WAIT, RIGHT, WAIT, LEFT)] == [[0]] * 4


def test_a_robot_with_one_goal_cell_in_reach_scores_once():
    env = started(["@$#.."], [[0, 0]], [[[0, 1]]])
    assert [play(env, action)[0] for action in (RIGHT, WAIT, LEFT, RIGHT, WAIT)] == [1, 0, 0, 0, 0]


def test_starts_are_uniform_over_the_start_cells_that_can_reach_another_goal():
    places, goals = first_places_and_goals([".#@@#@$!", "####.#.."], num_agents=2)
    assert_uniform(places, [(0, 5), (1, 6), (1, 7)])
    assert (places[:, 0] != places[:, 1]).any(-1).all()
    assert_uniform(goals[(places == (1, 6)).all(-1)], [(0, 6), (1, 7)])


def test_one_shot_goals_are_distinct_and_in_reach_even_where_goal_cells_are_few():
    places, goals = first_places_and_goals(["@@@$#@.."], 200, num_agents=3, on_target="nothing")
    assert (np.sort(goals[..., 1]) == [3, 6, 7]).all()
    assert ((places[..., 1] < 4) == (goals[..., 1] < 4)).all()


def test_a_robot_meets_the_same_goals_whatever_the_others_do():
    def goals_of_the_upper_robot(other_moves):
        env, seen = started(["....", "####", "...."], [[2, 0], [0, 0]], [[2, 1], [0, 1]]), []
        for _ in range(40):
            now = env.snapshot()
            moves = [RIGHT if goal[1] > at[1] else LEFT for at, goal in zip(now["agents"], now["goals"], strict=True)]
            play(env, moves[0] if other_moves else WAIT, moves[1])
            seen.append(now["goals"][1][1])
        return seen

    assert goals_of_the_upper_robot(True) == goals_of_the_upper_robot(False)
    assert set(goals_of_the_upper_robot(True)) == {0, 1, 2, 3}


def test_lifelong_metrics_count_goals_and_the_longest_wait_for_one():
    env = started(["....."], [[0, 0]], [[[0, 1], [0, 3], [0, 0]]], step_limit=5)
    assert [play(env, action)[0] for action in (RIGHT, RIGHT, WAIT, RIGHT, LEFT)] == [1, 0, 0, 1, 0]
    assert metrics_of(env) == {"throughput": 2 / 5, "longest_trip": 3}


def test_a_one_shot_cost_counts_from_the_last_arrival():
    env = started(["....", "...."], [[0, 0], [1, 0]], [[0, 1], [1, 3]], on_target="nothing")
    rewards = [play(env, *both) for both in ((RIGHT, RIGHT), (RIGHT, RIGHT), (LEFT, WAIT), (WAIT, RIGHT))]
    assert rewards == [[0, 0]] * 3 + [[1, 1]]
    assert metrics_of(env) == {"sum_of_costs": 3 + 4, "cost_over_bound": 7 / 4}


def test_a_fleet_can_fill_every_cell():
    env = mapf_v0.parallel_env(["." * 20] * 20, 400, "nothing")
    env.reset(seed=0)
    assert [len(set(map(tuple, own))) for own in env.snapshot().values()] == [400, 400]
