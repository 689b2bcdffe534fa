"""Scoring policies beside a partner."""

import json
from unittest.mock import patch

import pytest
import torch

from agents import compare, load_agent
from agents.agent import Agent
from agents.networks.actor_critic import Architecture
from scripts import evaluate as command
from taxi_il import InputError
from taxi_il.domains.registry import DOMAINS, load_domain
from taxi_il.utils.hardware import CPU
from tests.support import toy_domains, toy_envs


def stay(obs):
    return dict.fromkeys(obs, 0)


def test_the_command_seats_every_policy_in_both_seats(tmp_path, capsys):
    files = ["--table", str(tmp_path / "t.md"), "--report", str(tmp_path)]
    command.main(["balance_beam", "random", "--partner", "pal=balance_beam", "--episodes", "200", *files])
    table, printed = json.loads((tmp_path / "comparison.json").read_text()), capsys.readouterr().out
    trained, at_random = table["policies"]
    alone = compare("balance_beam", episodes=200).as_json()["policies"][0]
    assert table["partners"] == ["pal"] and "by_seat" not in alone
    assert trained["mean_return"] == alone["mean_return"]
    seats = at_random["by_seat"].values()
    assert sum(own["value"] for own in seats) / 2 == pytest.approx(at_random["mean_return"]["value"])
    assert all(own["low"] < own["value"] < own["high"] < alone["mean_return"]["low"] for own in seats)
    for text in (printed, *((tmp_path / name).read_text() for name in ("t.md", "report.html"))):
        assert "as player_1" in text and "every seat in turn, beside pal" in text


def test_outside_a_team_a_return_is_the_seats_own():
    def repeats_its_cue(obs):
        return {agent: int(cue) for agent, (cue, _) in obs.items()}

    (row,) = compare(repeats_its_cue, partner=stay, make_env=toy_envs.Relay, episodes=20).rows()
    assert {seat: own.value for seat, own in row.by_seat.items()} == {"early": 2, "late": 4}
    (row,) = compare(repeats_its_cue, partner=stay, seat="late", make_env=toy_envs.Relay, episodes=20).rows()
    assert row.mean_return == (4, 4, 4)


def test_a_network_with_memory_plays_beside_itself_as_it_does_alone():
    torch.manual_seed(0)
    agent = Agent(load_domain("balance_beam"), Architecture(features="flat", memory=8), CPU)
    torch.nn.init.normal_(agent.model.actor_core.head.weight)
    alone, beside = (compare({"it": agent}, partner=own, episodes=100).episodes["it"] for own in (None, agent))
    assert len(set(alone.steps)) > 1
    assert alone.returns.tolist() == beside.returns.tolist()


def test_an_expert_that_reads_the_hidden_state_still_does_beside_a_partner():
    with patch.dict(DOMAINS, relay=toy_domains.Relay):
        returns = compare("peeker", "relay", partner="random", seat=0, episodes=20).episodes["peeker"].returns
    assert set(returns) == {0, 11}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"policies": "fleet2", "partner": "bfs"}, "fleet2 cannot play beside others: a shield"),
        ({"policies": "bfs", "partner": "fleet2"}, "fleet2 cannot play beside others: a shield"),
        ({"policies": ["fleet2", "bfs"], "cross_play": True}, "fleet2 cannot play beside others: a shield"),
        ({"policies": "balance_beam", "partner": "random", "cross_play": True}, "not both"),
        ({"policies": "balance_beam", "seat": 0}, "--seat needs --partner"),
        ({"policies": "cartpole", "partner": "random"}, "has one agent"),
        ({"policies": "balance_beam", "partner": "nowhere"}, "partner: no policy at nowhere"),
    ],
)
def test_what_cannot_share_a_world_is_refused(arguments, reason):
    with pytest.raises(InputError, match=reason):
        compare(**arguments, episodes=2)


def test_a_function_cannot_defeat_a_shield():
    one, other = load_agent("fleet2"), load_agent("fleet2", sample=True)
    other.model.temperature.fill_(1000)
    with pytest.raises(InputError, match="mixes the actions of several networks, but a shield"):
        compare(lambda obs: one(obs) | {"taxi_1": other(obs)["taxi_1"]}, "fleet2", episodes=8)
    with pytest.raises(InputError, match="cannot play beside others: a shield"):
        compare("bfs", "fleet2", partner=lambda obs: one(obs), episodes=2)
    whole = compare({"whole": lambda obs: [other(obs), one(obs)][1], "one": one}, "fleet2", episodes=2).episodes
    assert whole["whole"].steps.tolist() == whole["one"].steps.tolist()
