"""A task with a `field_of_view` shows the view alone, on every route to a user's code."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence

from agents import compare, load_agent
from experts import BfsAgent, OptimalAgent
from taxi_il import InputError, eval_agent, make_batch, make_env, map_preprocess, single_taxi_v0
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.registry import load_domain
from taxi_il.utils.hardware import CPU

UNSEEN = [7, 12, 0]
"""A passenger outside the view, on the default map of 7 rows and 12 columns."""
FLEET = """
num_taxis = 3
num_passengers = 4
max_capacity = 1
max_fuel = [30, 40, 50]
field_of_view = [1, 2, 2]
can_see_other_taxi_info = [true, true, false]
domain_map = "SMALL_FUEL_MAP"
"""
MAPS = "num_passengers = 2\nfield_of_view = 1\nrandom_maps = {count = 3}\n"
pytestmark = pytest.mark.filterwarnings("ignore:.*the whole map")


@pytest.fixture
def task_file(tmp_path):
    def write(text):
        (tmp_path / "task.toml").write_text(text)
        return tmp_path / "task.toml"

    return write


def cropped(row):
    """A row of `pickup3`, as a taxi that sees two cells in each direction has it."""
    taxi, passengers = row[:2], np.reshape(row[2:], (3, 3))
    shown = [own.tolist() if np.abs(own[:2] - taxi).max() <= 2 else UNSEEN for own in passengers]
    return [*taxi, *np.ravel(shown)]


def test_each_route_gives_the_view_alone():
    whole = make_batch("pickup3", 20, seed=1).reset()[:, 0].tolist()
    expected, batch, handed = list(map(cropped, whole)), make_batch("search3", 20, seed=1), []
    assert expected != whole
    assert batch.reset()[:, 0].tolist() == expected
    assert batch.latest.state[:, 0].tolist() == whole
    assert gymnasium.make_vec("taxi_il/search3-v0", 20).reset(seed=1)[0].tolist() == expected
    for env in (make_env("search3"), gymnasium.make("taxi_il/search3-v0")):
        obs, _ = env.reset(seed=1)
        assert obs.tolist() == expected[0]
        assert obs in env.observation_space
    codec = load_domain("search3").codec
    assert codec.visible(batch.latest.state)[:, 0].tolist() == expected
    assert codec.for_teacher().decode(batch.latest.state[0].numpy()).tolist() == whole[0]
    for task in ("search3", "pickup3"):
        handed.append([])
        compare({"mine": lambda obs: handed[-1].append(obs.tolist()) or 0}, task=task, episodes=1)
    assert handed[0][:50] == list(map(cropped, handed[1])) != handed[1]


def test_an_ended_episodes_last_observation_is_a_view_too():
    batch = make_batch("search3", 8)
    batch.reset()
    for _ in range(100):
        step = batch.step(torch.zeros(8, 1, dtype=torch.int64))
    assert step.ended.all()
    assert step.final_obs[:, 0].tolist() == list(map(cropped, step.final_state[:, 0].tolist()))


@pytest.mark.parametrize("kind", ["symbolic", "mixed"])
def test_nothing_outside_the_view_changes_an_observation(task_file, kind):
    keys = f'num_taxis = 2\ncan_see_other_taxi_info = true\nfield_of_view = 1\nobservation_type = "{kind}"'
    env = make_env(task_file(keys))

    def seen(other, passenger, destination):
        start = {"taxis": [[0, 0], other], "passengers": [passenger], "destinations": [destination]}
        return env.reset(options={"start": start})[0]["taxi_0"]

    far, near = [[5, 5], [0, 2], [2, 0]], [[1, 1], [0, 1], [1, 0]]
    assert seen(*far) in env.observation_space("taxi_0")
    assert data_equivalence(seen(*far), seen([3, 3], [6, 6], [4, 4]), exact=True)
    for moved in range(3):
        assert not data_equivalence(seen(*far), seen(*far[:moved], near[moved], *far[moved + 1 :]))


@pytest.mark.parametrize(
    ("keys", "features"),
    [
        (FLEET, "grid"),
        (FLEET + "pickup_only = true", "grid"),
        (FLEET.replace("[1, 2, 2]", "1") + "dropoff_order = [1, 0]", "pixels"),
        (MAPS, "grid"),
        (MAPS, "pixels"),
    ],
    ids=["fleet", "pickups", "images", "maps", "images of maps"],
)
def test_a_network_reads_the_same_from_a_view_as_from_the_whole_map(task_file, keys, features):
    domain = load_domain(task_file(keys))
    batch, preprocess = domain.observed_batch(64, CPU, seed=0), domain.features[features].preprocessor(domain, CPU)
    expert, random = BfsAgent(domain), RandomPolicy(domain.codec)
    batch.reset()
    for time in range(30):
        step = batch.step((expert if time % 3 else random).act(batch.latest.state))
        assert not torch.equal(step.obs, step.state)
        assert torch.equal(preprocess(step.obs), preprocess(step.state))


def test_the_shipped_policy_plays_a_view_as_it_plays_the_whole_map():
    view, whole = make_env("search3"), single_taxi_v0.gym_env(**load_domain("search3").task.options.keywords())
    assert view.reset(seed=0)[0].tolist() == cropped(whole.reset(seed=0)[0].tolist())
    assert np.array_equal(*(map_preprocess(env, env.observe()) for env in (view, whole)))
    agent, (obs, _), rewards = load_agent("search3"), view.reset(seed=0), []
    while view.agents:
        obs, reward, *_ = view.step(agent(obs))
        rewards.append(reward)
    returns = []
    for env in (view, whole):
        env.seed(0)
        returns.append(eval_agent(env, load_agent("search3"), num_episodes=5))
    assert returns[0] == returns[1]
    assert returns[0][0] == sum(rewards) > 200


@pytest.mark.parametrize("keys", ["", 'observation_type = "mixed"', "random_maps = {count = 3}"])
def test_eval_agent_hands_a_function_what_the_environment_gave(task_file, keys):
    path = task_file(f"num_passengers = 3\nfield_of_view = 1\nstep_limit = 1\n{keys}")
    for env in (make_env(path), single_taxi_v0.gym_env(**load_domain(path).task.variants[0].keywords())):
        handed = []
        env.reset(seed=0)
        expected = env.reset()[0]
        env.reset(seed=0)
        eval_agent(env, lambda obs: handed.append(obs) or 0, num_episodes=1)  # noqa: B023
        assert data_equivalence(handed, [expected], exact=True)


@pytest.mark.parametrize("keys", ["", 'observation_type = "mixed"', "random_maps = {count = 3}"])
def test_a_teacher_reads_the_environments_state_and_never_guesses(task_file, keys):
    path = task_file(f"num_passengers = 3\npickup_only = true\nfield_of_view = 1\n{keys}")
    env, batch = make_env(path), make_batch(path, 1, seed=0)
    obs, _ = env.reset(seed=0)
    batch.reset()
    assert BfsAgent(env)(obs) == BfsAgent(path).act(batch.latest.state).item()
    assert min(eval_agent(env, BfsAgent(path), num_episodes=2)) > 200
    for expert in (BfsAgent(path), OptimalAgent(path), BfsAgent(env)):
        with pytest.raises(InputError, match="reads the whole map"):
            expert(obs)
