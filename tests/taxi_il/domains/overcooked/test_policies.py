"""The shipped policies, and evaluating with noise and in pairs."""

import json

import pytest
import torch

from agents import ImitationConfig, PpoConfig, load_agent, train
from agents.experiment.planning import plan_experiments
from agents.training import build_learner
from scripts import evaluate as command
from taxi_il import InputError, eval_agent, overcooked_v0
from taxi_il.core.policy import FunctionPolicy
from taxi_il.domains.registry import load_domain
from taxi_il.evaluation.episodes import evaluate
from taxi_il.evaluation.partners import Beside, Partner, Pool
from taxi_il.training.cluster import Cluster
from taxi_il.utils.hardware import CPU

LEAST = {
    "cramped_room": 260,
    "asymmetric_advantages": 460,
    "coordination_ring": 300,
    "forced_coordination": 280,
    "counter_circuit_o_1order": 240,
    "asymmetric_advantages_tomato": 0.8 * 1014,
    "bonus_order_test": 0.8 * 660,
}
TINY = {"num_envs": 4, "horizon": 8, "n_timesteps": 32, "eval_episodes": 1, "batch_size": 16, "device": "cpu"}


@pytest.mark.parametrize("name", LEAST)
def test_a_shipped_policy_scores_well_and_has_not_memorised_a_schedule(name):
    agent = load_agent(name)
    assert evaluate(agent, agent.domain, 1, seed=0).returns[0] >= LEAST[name]
    assert evaluate(agent, agent.domain.with_action_noise(0.05), 50, seed=0).returns.mean() >= 0.75 * LEAST[name]


def test_a_policy_is_refused_on_another_grid_and_warns_of_other_pots():
    with pytest.raises(InputError, match="differs in its grid"):
        load_agent("coordination_ring", env="forced_coordination")
    with pytest.warns(UserWarning, match="old_dynamics is false here"):
        load_agent("cramped_room", env=overcooked_v0.parallel_env("cramped_room", old_dynamics=False))


def test_a_team_seats_each_policy_in_its_own_place():
    domain = load_domain("cramped_room")
    north, east = (FunctionPolicy(domain.codec, lambda obs, own=own: dict.fromkeys(obs, own)) for own in (0, 2))
    team = Beside("east", east, Pool([Partner("north", north)], domain))
    assert team.act(domain.training_batch(2, CPU, 0).reset()).tolist() == [[2, 0], [0, 2]]


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_command_adds_noise_and_a_cross_play_table(tmp_path, capsys):
    flags = ["--cross-play", "--action-noise", "0.05", "--episodes", "3", "--report", str(tmp_path), "--device", "cpu"]
    command.main(["cramped_room", *flags])
    printed, table = capsys.readouterr().out, json.loads((tmp_path / "comparison.json").read_text())
    pairs = {(row["player_0"], row["player_1"]): row["mean_return"]["value"] for row in table["cross_play"]}
    alone = {row["name"]: row["mean_return"]["value"] for row in table["policies"]}
    assert list(pairs) == [(first, second) for first in alone for second in alone]
    assert 200 < pairs["cramped_room", "cramped_room"] == alone["cramped_room"] < 260
    assert "replaced by a random one 5% of the time" in printed
    assert "with 2" in printed
    assert "with 2" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--cross-play"], "a team of two"), (["--action-noise", "0.1"], "has no action_noise")]
)
def test_the_command_refuses_them_where_they_mean_nothing(flags, cause):
    with pytest.raises(SystemExit, match=cause):
        command.main(["random", "--task", "cartpole", *flags])


def test_noise_is_in_training_and_not_in_the_stored_task(tmp_path):
    config = PpoConfig(task="cramped_room", action_noise=1, out=tmp_path, **TINY | {"num_envs": 64})
    learner = build_learner(plan_experiments(config)[0], CPU, Cluster())
    before = learner.env.latest.obs.clone()
    assert not torch.equal(learner.env.step(torch.full((64, 2), 4)).obs, before)
    assert learner.model.blueprint["domain"]["definition"]["action_noise"] == 0


@pytest.mark.parametrize(("row", "trains_with"), [("O1  D", ImitationConfig), ("O123D", PpoConfig)])
def test_a_users_layout_goes_through_training_and_the_report(row, trains_with, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.layout").write_text(repr({"grid": f"XXPXX\n{row}\nXXSXX", "horizon": 40, "cook_time": 2}))
    run = train(trains_with(task="mine.layout", **TINY))
    (tmp_path / "mine.layout").unlink()
    command.main([str(run), "--episodes", "2", "--report", "--device", "cpu"])
    assert "<h1>mine</h1>" in (tmp_path / "report" / "report.html").read_text()
    assert load_agent(run).domain.settings.grid[1] == row


@pytest.mark.parametrize(("own", "given", "used"), [(0, None, 0.05), (0.5, None, 0.5), (0.5, 0, 0), (0, 0.2, 0.2)])
def test_a_flag_beats_the_tasks_noise_and_that_beats_the_default(own, given, used, tmp_path):
    (tmp_path / "mine.toml").write_text(f'domain = "overcooked"\nlayout = "cramped_room"\naction_noise = {own}')
    config = PpoConfig(
        task=str(tmp_path / "mine.toml"), action_noise=given, out=tmp_path / "run", **TINY | {"num_envs": 999}
    )
    batch = build_learner(plan_experiments(config)[0], CPU, Cluster()).env
    batch.step(torch.full((999, 2), 4))
    assert (batch.worlds.numpy()["actions"][:, :2] != 4).mean() == pytest.approx(used * 5 / 6, abs=0.03)


def test_an_observation_with_its_axes_in_another_order_is_refused():
    obs = overcooked_v0.parallel_env("cramped_room").reset()[0]["player_0"]
    with pytest.raises(InputError, match=r"shaped \(5, 4, 26\), not \(4, 5, 26\)"):
        load_agent("cramped_room")(obs.transpose(1, 0, 2))


def test_eval_agent_plays_a_long_kitchen_to_its_own_horizon():
    assert eval_agent(overcooked_v0.parallel_env("cramped_room", horizon=1200), load_agent("cramped_room"), 1) == [780]
