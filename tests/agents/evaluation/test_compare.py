import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from agents import BfsAgent, compare, load_agent
from scripts.evaluate import main
from taxi_il import InputError, multi_taxi_v0, save_model, single_taxi_v0
from tests.support.watched import EASY, SLOW_FOR_BFS, Countdown, tiny_run, write_starts, write_task


@pytest.fixture(autouse=True)
def corridor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {"task": write_task(Path("corridor.toml")), "starts": write_starts(Path("starts.json"), EASY, SLOW_FOR_BFS)}


def rows(comparison):
    return {row.pop("name"): row for row in comparison.as_json()["policies"]}


def test_it_gives_the_commands_table_and_json(capsys):
    main(["pickup3", "Optimal", "--episodes", "20", "--seed", "3", "--json", "table.json"])
    comparison = compare(["pickup3", "Optimal"], episodes=20, seed=3)
    assert capsys.readouterr().out == f"{comparison}\n"
    assert json.loads(Path("table.json").read_text()) == comparison.as_json()


def test_a_function_an_agent_and_a_name_score_alike():
    agent, space = load_agent("pickup3"), single_taxi_v0.gym_env(num_passengers=3, pickup_only=True).observation_space

    def predict(obs):
        assert obs in space
        return np.array(agent(obs))  # as Stable-Baselines3 answers

    found = rows(compare({"theirs": predict, "agent": agent, "ours": "pickup3"}, task="pickup3", episodes=10))
    assert list(found) == ["bfs", "theirs", "agent", "ours"]
    assert found["theirs"] | {"features": "symbolic"} == found["agent"] == found["ours"]


def test_a_list_labels_its_functions_and_a_fleets_function_gets_dicts(corridor):
    found = rows(compare([lambda obs: 0, lambda obs: 1, BfsAgent(corridor["task"])], **corridor))
    steps = {name: row["mean_steps"]["value"] for name, row in found.items()}
    assert steps == {"bfs": 8, "<lambda>": 20, "<lambda> 2": 20, "BfsAgent": 8}
    names, seen = multi_taxi_v0.parallel_env(num_taxis=2).possible_agents, set()
    fleet = write_task(Path("fleet.toml"), num_taxis=2)
    compare(lambda obs: seen.add(tuple(obs)) or dict.fromkeys(obs, 0), fleet, episodes=1)
    assert seen == {tuple(names)}


def test_it_plays_environments_of_your_own():
    (row,) = rows(compare({"mine": lambda obs: 0}, make_env=Countdown, episodes=8)).values()
    assert 1 < row["mean_return"]["value"] == row["mean_steps"]["value"] < 100


def test_bad_arguments_get_one_line(corridor):
    broken = load_agent("pickup3")
    next(broken.model.parameters()).data.fill_(np.nan)
    for policies, settings, message in [
        ({"model": object()}, {}, "model should be a function"),
        ({"far": lambda obs: 99}, {}, "returned 99"),
        ({"other": load_agent("pickup3")}, corridor, "other is set up for pickup3, but corridor differs in its map"),
        (["bfs"], {"episodes": 0}, "episodes: should be greater"),
        ([save_model(broken.model, ".", "broken")], {}, "broken.safetensors: a weight is NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(policies, **settings)


def test_a_start_file_for_a_missing_task_does_not_fall_back_on_the_runs():
    Path("starts.json").write_text(json.dumps({"task": "city.toml", "starts": [EASY]}))
    with pytest.raises(InputError, match=r"starts\.json: cannot read city\.toml"):
        compare(["pickup3"], starts="starts.json")


def test_a_start_file_may_write_whole_numbers_with_a_point(corridor):
    write_starts(Path("starts.json"), SLOW_FOR_BFS | {"taxis": [[0.0, 1.0]]})
    assert rows(compare("bfs", **corridor))["bfs"]["mean_steps"]["value"] == 10


def edit_params(run, *dropped, **changes):
    params = json.loads(Path(run, "params.json").read_text()) | changes
    Path(run, "params.json").write_text(json.dumps({name: params[name] for name in params if name not in dropped}))


def test_only_finished_seeds_with_the_same_settings_are_averaged(corridor):
    tiny_run(task=corridor["task"], features="flat", seeds=(0, 1), out="a")
    for copy in ("a/seed2", "a/seed3", "a/seed4"):
        shutil.copytree("a/seed0", copy)
    edit_params("a/seed1", "seed", "memory", threads=7)
    assert list(rows(compare(["a"], **corridor)))[-1] == "a (mean of 5 seeds)"

    edit_params("a/seed2", learning_rate=0.5)
    metrics = Path("a/seed3/metrics.jsonl")
    metrics.write_text("".join(metrics.read_text().splitlines(keepends=True)[:2]))
    Path("a/seed4/params.json").unlink()
    shutil.copytree("a/seed0", "a", dirs_exist_ok=True)
    comparison = compare(["a"], **corridor)
    seeds = ["a/seed0", "a/seed1", "a/seed0+seed1 (mean of 2 seeds)", "a/seed2", "a/seed3", "a/seed4"]
    assert list(rows(comparison)) == ["bfs", "a", *seeds]
    for note in (
        "a holds a run of its own",
        "a/seed2 is not averaged with a/seed0+seed1: they differ in learning_rate.",
        "a/seed3 is unfinished, at step 32 of 64.",
        "a/seed4 is not averaged with the other seeds: cannot read",
    ):
        assert note in str(comparison)


def test_a_policy_labelled_as_the_baseline_does_not_take_its_place():
    rows = compare({"bfs": lambda obs: 0, "optimal": "random"}, task="pickup3", episodes=20).as_json()["policies"]
    assert {row["name"]: row["solved"]["value"] for row in rows} == {"bfs": 1, "bfs (yours)": 0, "optimal (yours)": 0}
