"""Every way of playing a policy says which rules it has never seen."""

import warnings

import pytest

from agents import compare, load_agent
from scripts import watch
from taxi_il import eval_agent, make_env

KITCHEN = 'domain = "overcooked"\nlayout = "{}"\nhorizon = 5\n'
ONIONS = 'start_all_orders = [{ingredients = ["onion", "onion", "onion"]}]\nstart_bonus_orders = []'
WIND = "num_passengers = 3\npickup_only = true\nstep_limit = 5\nstochastic_actions.north = {north = 0.5, south = 0.5}"


@pytest.mark.parametrize(
    ("policy", "task", "rule"),
    [
        ("cramped_room", KITCHEN.format("cramped_room") + "old_dynamics = false", "old_dynamics"),
        ("asymmetric_advantages_tomato", KITCHEN.format("asymmetric_advantages_tomato") + ONIONS, "start_all_orders"),
        ("pickup3", WIND, "stochastic_actions"),
    ],
)
def test_each_route_names_the_rule(tmp_path, policy, task, rule):
    (path := tmp_path / "task.toml").write_text(task)
    agent, said = load_agent(policy), f"was trained without .*{rule}"
    with pytest.warns(UserWarning, match=said):
        load_agent(policy, env=make_env(path))
    with pytest.warns(UserWarning, match=said):
        watch.main([policy, "--task", str(path), "--gif", str(tmp_path / "a.gif")])
    for player in (agent, lambda obs: agent(obs)):
        with pytest.warns(UserWarning, match=said):
            eval_agent(make_env(path), player, 1)
    table = compare({"name": policy, "agent": agent, "function": lambda obs: agent(obs)}, task=path, episodes=2)
    notes = [note for note in table.as_json()["notes"] if rule in note and "was trained without" in note]
    assert [note.split()[0] for note in notes] == ["name", "agent", "function"]
    assert all(note in str(table) for note in notes)


@pytest.mark.parametrize(("policy", "task"), [("general", "deliver5"), ("general", "pickup8"), ("fleet8", "fleet4")])
def test_other_maps_and_sizes_are_no_new_rules(policy, task):
    with warnings.catch_warnings(action="error"):
        assert load_agent(policy, env=task).domain.name == task
