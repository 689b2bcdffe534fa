import copy
import pickle

import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test, parallel_seed_test

from taxi_il import InputError, make_batch, make_env, mapf_v0
from taxi_il.domains.mapf.rules import AGE, FREE, LEFT, RIGHT, ROBOT, STEP, VIEW, WAIT, WALL
from tests.support.robots import play, started

ROOM = ["....#.", ".#..#.", "....##"]


def history(env, steps=12):
    chance, seen = np.random.default_rng(0), []
    for _ in range(steps):
        seen.append((play(env, *chance.integers(5, size=len(env.agents))), env.snapshot()))
    return seen


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("on_target", ["restart", "nothing"])
@pytest.mark.parametrize("robots", [1, 5])
def test_it_passes_pettingzoos_checks(on_target, robots):
    parallel_api_test(mapf_v0.parallel_env(ROOM, robots, on_target, 20), 50)
    parallel_seed_test(lambda: mapf_v0.parallel_env(ROOM, robots, on_target, 20))


def test_a_seed_fixes_the_episode_even_after_a_given_start():
    def after_reset(env, seed):
        env.reset(seed=seed)
        return history(env, 60)

    used, fresh = started(ROOM, [[0, 0], [0, 1]], [[[2, 0]] * 9] * 2), mapf_v0.parallel_env(ROOM, 2)
    play(used, WAIT, WAIT)
    assert after_reset(used, 1) == after_reset(fresh, 1) != after_reset(fresh, 2)


def test_a_robot_sees_its_own_state_and_five_cells_each_way():
    env = started(ROOM, [[0, 1], [2, 3]], [[2, 0], [0, 0]])
    obs = env.step({"agent_0": RIGHT, "agent_1": WAIT})[0]["agent_0"]
    assert (obs[:4].tolist(), obs[AGE], obs[STEP]) == ([0, 2, 2, 0], 1, 1)
    view = np.full((11, 11), WALL)
    view[5:8, 3:9] = np.where(np.array(list(map(list, ROOM))) == "#", WALL, FREE)
    view[5, 5] = view[7, 6] = ROBOT
    np.testing.assert_array_equal(obs[VIEW:].reshape(11, 11), view)


def test_an_observation_grows_with_neither_the_map_nor_the_fleet():
    small, large = mapf_v0.parallel_env(ROOM, 1), mapf_v0.parallel_env(["." * 50] * 50, 400)
    space = small.observation_space("agent_0")
    assert space == large.observation_space("agent_399")
    assert all(map(space.contains, large.reset(seed=0)[0].values()))


def test_an_observation_stays_as_it_was_given():
    env = mapf_v0.parallel_env(ROOM, 1)
    given = [env.reset(seed=0)[0], *(env.step({"agent_0": WAIT})[0] for _ in range(2))]
    assert [obs["agent_0"][STEP] for obs in given] == [0, 1, 2]


def test_given_goals_come_in_order_and_then_others_are_drawn():
    env, goals = started(["..."], [[0, 0]], [[[0, 1], [0, 0], [0, 1], [0, 2]]]), []
    for action in (RIGHT, LEFT, RIGHT, RIGHT):
        assert play(env, action) == [1]
        goals.append(env.snapshot()["goals"][0][1])
    assert goals[:3] == [0, 1, 2] and goals[3] != 2


@pytest.mark.parametrize("form", [list, np.array])
def test_a_snapshot_serves_as_a_start(form):
    env, other = mapf_v0.parallel_env(ROOM, 4), mapf_v0.parallel_env(ROOM, 4)
    env.reset(seed=0)
    snapshot = history(env)[-1][1]
    other.reset(options={"start": {key: form(places) for key, places in snapshot.items()}})
    assert other.unwrapped.snapshot() == snapshot


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_carries_on_as_the_original_does(clone):
    env = started(["..."], [[0, 0]], [[[0, 1], [0, 2], [0, 1], [0, 0], [0, 1]]])
    play(env, RIGHT)
    twin = clone(env)
    assert history(twin, 80) == history(env, 80)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"agents": [[0, 0]], "goals": [[0, 1]]}, "it has 1 agents and goals for 1, not 2"),
        ({"agents": [[0, 0], [1, 1]]}, r"agent_1 is at \[1, 1\], which is not a free cell"),
        ({"agents": [[0, 0], [-1, 0]]}, r"agent_1 is at \[-1, 0\], which is not a free cell"),
        ({"agents": [[0, 0], [0, 0]]}, r"several robots stand on \[0, 0\]"),
        ({"goals": [[2, 0], [3, 0]]}, r"agent_1's goal is at \[3, 0\]"),
        ({"goals": [[[2, 0], [0, 5]], [[2, 1]]]}, r"agent_0 cannot reach its goal \[0, 5\]"),
        ({"goals": [[2, 0], [2, 0]]}, r"several robots have the goal \[2, 0\]"),
        ({"goals": [[2, 0], []]}, "goals.1: "),
        ({"goal": []}, "unknown key 'goal'; did you mean 'goals'"),
    ],
)
def test_a_bad_start_is_refused_and_the_episode_goes_on(start, message):
    good = {"agents": [[0, 0], [0, 1]], "goals": [[2, 0], [2, 1]]}
    env = started(ROOM, **good, on_target="nothing")
    with pytest.raises(InputError, match=f"start: {message}"):
        env.reset(options={"start": good | start})
    play(env, WAIT, WAIT)
    assert env.snapshot() == good


def test_calls_out_of_order_are_refused():
    env = mapf_v0.parallel_env(ROOM, 1, step_limit=1)
    with pytest.raises(InputError, match=r"call reset\(\) before snapshot"):
        env.snapshot()
    with pytest.raises(InputError, match="no episode is running"):
        env.step({"agent_0": WAIT})
    env.reset()
    assert env.step({"agent_0": WAIT})[2:4] == ({"agent_0": False}, {"agent_0": True})
    with pytest.raises(InputError, match="no episode is running"):
        env.step({"agent_0": WAIT})


def test_a_batch_plays_as_the_environment_does_and_restarts():
    batch, env = make_batch("random64_once", 3, seed=4), make_env("random64_once")
    np.testing.assert_array_equal(batch.reset()[0], list(env.reset(seed=4)[0].values()))
    for actions in np.random.default_rng(0).integers(5, size=(128, 3, 64)):
        step, obs = batch.step(torch.from_numpy(actions)), env.step(dict(zip(env.agents, actions[0], strict=True)))[0]
    np.testing.assert_array_equal(step.final_obs[0], list(obs.values()))
    np.testing.assert_array_equal(step.obs[0], list(env.reset()[0].values()))
    assert step.truncated.all()
