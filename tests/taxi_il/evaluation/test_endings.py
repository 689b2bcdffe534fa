"""Episodes that do not simply end: a crash on the way, a cut of ours, and NaN."""

import csv
import json
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from pettingzoo.utils import parallel_to_aec

from agents import BfsAgent, compare
from scripts import evaluate, watch
from taxi_il import InputError, eval_agent, multi_taxi_v0
from tests.support.watched import Countdown, Pair, write_starts, write_task

SOUTH, EAST, WEST, PICKUP = 0, 2, 3, 4


@pytest.fixture
def crash(tmp_path, monkeypatch):
    """Taxis 0 and 1 meet at step 2, while taxi 2 drives into a wall until the limit of 20."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(BfsAgent, "act", lambda self, obs: obs.new_tensor([[EAST, WEST, SOUTH]] * len(obs)).long())
    road = ["+-----------+", "| : : : : : |", "+-----------+"]
    fleet = {"num_taxis": 3, "num_passengers": 1, "can_collide": True, "can_see_other_taxi_info": True}
    start = {"taxis": [[0, 0], [0, 4], [0, 5]], "passengers": [[0, 3]]}
    task = write_task(Path("task.toml"), domain_map=road, **fleet)
    return ["bfs", "--task", task, "--starts", write_starts(Path("starts.json"), start)]


def test_a_crash_is_reported_at_its_own_step(crash, capsys):
    evaluate.main([*crash, "--report", "."])
    table = capsys.readouterr().out
    assert table.startswith("task: 1 episode from the same start\n")
    assert "1 collision (at step 2)" in table
    assert "<b>bfs</b>: collision at step 2, ended after 20 steps" in Path("report.html").read_text()
    assert json.loads(Path("comparison.json").read_text())["policies"][0]["failure_steps"] == {"collision": 2}
    assert next(csv.DictReader(Path("comparison.csv").read_text().splitlines()))["collision_step"] == "2.0"


def test_a_crash_that_the_others_make_up_for_gets_a_note(crash):
    moves = iter([SOUTH, SOUTH, WEST, WEST, PICKUP])
    comparison = compare(
        {"mine": lambda obs: {"taxi_0": EAST, "taxi_1": WEST, "taxi_2": next(moves)}}, "task.toml", starts="starts.json"
    )
    assert "For mine, 1 solved episode lost an agent: collision." in str(comparison)


@pytest.mark.parametrize("backend", ["simulator", "multi_taxi"])
def test_watching_shows_a_crash_from_its_step_on(crash, capsys, backend):
    if backend == "multi_taxi":
        pytest.importorskip("multi_taxi", reason="multi-taxi is not installed")
    watch.main([*crash, "--backend", backend])
    captions = [line for line in capsys.readouterr().out.splitlines() if line.startswith("step ")]
    assert [line.endswith("collision at step 2") for line in captions] == [False] * 2 + [True] * 19


class Endless(Countdown):
    reward = 1.0

    def step(self, action):
        return np.float32([0]), self.reward, False, False, {}


def test_eval_agent_plays_to_an_end_that_the_environment_does_not_declare():
    class Long(Countdown):
        def reset(self, *, seed=None, options=None):
            self.left = 1100
            return np.float32([0]), {}

    assert eval_agent(Long(), lambda obs: 0, 2) == [1100, 1100]


def test_a_cut_of_ours_is_reported(monkeypatch):
    monkeypatch.setattr("taxi_il.envs.external.host_batch.STEP_LIMIT", 1500)
    with pytest.warns(UserWarning, match="2 of 2 episodes were cut after 1,000 steps"):
        assert eval_agent(Endless(), lambda obs: 0, 2) == [1000, 1000]
    with warnings.catch_warnings(action="error"):
        assert eval_agent(gymnasium.wrappers.TimeLimit(Endless(), 5), lambda obs: 0, 1, step_limit=5) == [5]
    monkeypatch.setattr("taxi_il.envs.external.host_batch.STEP_LIMIT", 7)
    notes = compare(["random"], make_env=Endless, episodes=1).as_json()["notes"]
    assert notes == ["For random, the episode was cut after 7 steps, before the environment's own end."]


@pytest.mark.parametrize("reward", [np.nan, np.inf])
def test_a_return_that_is_no_number_gets_one_line(monkeypatch, reward):
    monkeypatch.setattr(Endless, "reward", reward)
    with pytest.raises(InputError, match=r"^evaluating random: .*look for NaN"):
        compare(["random"], make_env=Endless, episodes=2)


def test_an_action_that_is_nan_gets_one_line():
    with pytest.raises(InputError, match=r"(?i)nan"):
        compare(lambda obs: [np.nan], env_id="Pendulum-v1", episodes=1)


@pytest.mark.parametrize(
    "convert", [lambda **options: parallel_to_aec(multi_taxi_v0.parallel_env(**options)), multi_taxi_v0.env]
)
def test_eval_agent_plays_an_aec_environment_like_its_parallel_one(convert):
    options = {"num_taxis": 2, "num_passengers": 2, "pickup_only": True, "step_limit": 50}
    envs = convert(**options), multi_taxi_v0.parallel_env(**options)
    for env in envs:
        env.reset(seed=0)
    assert eval_agent(envs[0], BfsAgent(envs[0]), 2) == eval_agent(envs[1], BfsAgent(envs[1]), 2)


def test_eval_agent_plays_an_external_aec_environment():
    returns = eval_agent(parallel_to_aec(Pair()), lambda obs: dict.fromkeys(obs, 0), 3)
    assert set(returns) <= {2, 200}
