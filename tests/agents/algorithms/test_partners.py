"""Training one seat while partners play the others."""

import json
import shutil
from unittest.mock import patch

import pytest
import torch

from agents import PpoConfig, compare, load_agent, train
from agents.agent import Agent
from agents.algorithms.partnered import PartneredBatch
from agents.algorithms.ppo import PpoLearner
from agents.experiment.planning import plan_experiments
from agents.networks.actor_critic import Architecture
from scripts import ppo_finetune
from taxi_il import InputError
from taxi_il.core.policy import FunctionPolicy
from taxi_il.domains.registry import DOMAINS, load_domain
from taxi_il.evaluation.partners import Partner, Pool
from taxi_il.training.checkpoints import load_checkpoint
from taxi_il.training.locations import LAST, PARAMS
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import Interrupted
from taxi_il.utils.hardware import CPU
from tests.support import toy_domains, toy_envs
from tests.support.runs import after_iteration, assert_same_run, flags_of, press_ctrl_c, same_tensors, tiny, weights

NORTH, SOUTH, EAST, WEST, STAY = range(5)


def always(action):
    return lambda obs: dict.fromkeys(obs, action)


@pytest.fixture
def kitchen(tmp_path):
    (tmp_path / "short.toml").write_text('domain = "overcooked"\nlayout = "cramped_room"\nhorizon = 6\n')
    return str(tmp_path / "short.toml")


def batch_with(partners, domain, num_envs=64, one_row=False, learner=None):
    inner = domain.training_batch(num_envs, CPU, 0)
    batch = PartneredBatch(inner, Pool(partners, domain), learner, one_row, seed=0)
    batch.reset()
    return batch, inner


def trained_learner(config, **arguments):
    with patch.object(PpoLearner, "learn", autospec=True, side_effect=PpoLearner.learn) as learn:
        train(config, **arguments)
    return learn.call_args.args[0]


def test_each_episode_draws_a_partner_and_a_seat_and_keeps_them(kitchen):
    domain = load_domain(kitchen)
    batch, inner = batch_with([Partner("", FunctionPolicy(domain.codec, always(own))) for own in (EAST, WEST)], domain)
    played = []
    for _ in range(12):
        is_learners = batch.latest.alive.clone()
        batch.step(torch.full((64, 2), NORTH))
        assert torch.equal(inner.actions == NORTH, is_learners)
        played.append(inner.actions.clone())
    first, second = torch.stack(played).split(6)
    assert (first == first[0]).all() and (second == second[0]).all()
    assert {*map(tuple, first[0].tolist())} == {(NORTH, EAST), (NORTH, WEST), (EAST, NORTH), (WEST, NORTH)}
    assert 0.6 < (first[0] != second[0]).any(-1).float().mean() < 0.9


def test_one_row_is_the_learners_own_and_the_last_is_of_the_seat_that_it_had(kitchen):
    domain = load_domain(kitchen)
    partners = [Partner("", load_agent("cramped_room", domain))]
    steps = []
    for one_row in (False, True):
        batch, _ = batch_with(partners, domain, one_row=one_row)
        seats = batch.latest.alive.clone()
        for _ in range(6):
            batch.step(torch.full(seats.shape, EAST))
        steps.append((batch.latest, seats))
    (whole, old_seats), (own, _) = steps
    assert own.ended.all() and own.alive.all() and not torch.equal(whole.alive, old_seats)
    assert torch.equal(own.obs[:, 0], whole.obs[whole.alive])
    assert torch.equal(own.final_obs[:, 0], whole.final_obs[old_seats])


@pytest.mark.parametrize(("flaw", "stays", "obeys"), [({"hesitation": 0.8}, 0.4, 0.6), ({"slip": 0.6}, 0.05, 0.75)])
def test_a_flawed_partner_stands_still_or_slips(kitchen, flaw, stays, obeys):
    domain = load_domain(kitchen)
    batch, inner = batch_with([Partner("", FunctionPolicy(domain.codec, always(EAST)), **flaw)], domain, 1000)
    step = batch.step(torch.full((1000, 2), NORTH))
    assert (inner.actions[step.alive] == NORTH).all()
    shares = [(inner.actions[~step.alive] == action).float().mean() for action in (STAY, EAST)]
    assert shares == pytest.approx([stays, obeys], abs=0.04)


@pytest.mark.parametrize("is_in_a_function", [False, True])
def test_a_partner_remembers_each_worlds_episode_and_no_earlier_one(kitchen, is_in_a_function):
    domain = load_domain(kitchen)
    torch.manual_seed(0)
    agent = Agent(domain, Architecture(features="kitchen", width=8, memory=8), CPU)
    torch.nn.init.normal_(agent.model.actor_core.head.weight)
    policy = FunctionPolicy(domain.codec, lambda obs: agent(obs)) if is_in_a_function else agent
    batch, inner = batch_with([Partner("", policy), Partner("", FunctionPolicy(domain.codec, always(STAY)))], domain, 8)
    alone, actions = agent.twin(), set()
    for _ in range(18):
        expected, is_its = alone.act(inner.latest.obs), ~batch.latest.alive & (batch._seating.policy == 0)[:, None]
        alone.reset(batch.step(torch.full((8, 2), STAY)).ended)
        assert torch.equal(inner.actions[is_its], expected[is_its])
        actions.update(expected[is_its].tolist())
    assert len(actions) > 1


def test_the_learner_adapts_to_its_partner_and_validation_plays_with_it(tmp_path):
    def to_the_left_end(obs):
        return {player: 0 if own[0] > 3 else 1 if own[0] == 3 else 2 for player, own in obs.items()}

    settings = {"task": "balance_beam", "num_envs": 32, "horizon": 4, "batch_size": 64, "n_timesteps": 3000}
    run = train(PpoConfig(**settings, eval_episodes=100, threads=1, out=tmp_path), partners=to_the_left_end)
    rows = [row["eval_return"] for row in read_metrics(run) if "eval_return" in row]
    beside = compare([run, "random"], partner=to_the_left_end, episodes=300).rows()
    assert beside[0].mean_return.low > beside[1].mean_return.high
    assert max(rows) == pytest.approx(beside[0].mean_return.value, abs=0.25)


def test_only_the_learners_steps_train_it_and_only_its_rewards_count_outside_a_team(tmp_path):
    def run_with(action):
        config = tiny("ppo", seat="late", out=tmp_path / str(action))
        return train(config, make_env=toy_envs.Relay, partners=[always(action)])

    one, other = run_with(0), run_with(1)  # the partner earns differently, and changes nothing else
    assert_same_run(one, other)
    assert weights(one)["moments.count"] == 192
    assert max(row.get("eval_return", 0) for row in read_metrics(one)) <= 4


def test_in_turns_a_move_is_credited_with_what_the_partners_turn_pays(tmp_path):
    config = tiny("ppo", task="relay", seat=0, gae_lambda=0.0, scale_rewards=False, n_timesteps=32, out=tmp_path)
    with patch.dict(DOMAINS, relay=toy_domains.Relay):
        learner = trained_learner(config, partners="random")
    rollout = learner.rollout
    assert rollout.alive[:-1:2].all() and not rollout.alive[1::2].any()
    assert rollout.rewards[1::2].any()
    assert torch.allclose(learner.returns[::2], 0.9 * rollout.rewards[1::2], atol=1e-5)


def test_a_run_resumes_exactly_after_its_partners_are_gone(kitchen, tmp_path):
    partner = train(tiny("ppo", task=kitchen, memory=4, sample=True, n_timesteps=32, out=tmp_path / "partner"))
    before = weights(partner)

    def flags(name):
        config = tiny("ppo_finetune", task=kitchen, init="cramped_room", out=tmp_path / name)
        return flags_of(config.changed(partners=["varied", partner, "random"]))

    ppo_finetune.main(flags("whole"))
    with after_iteration(4, press_ctrl_c), pytest.raises(SystemExit):
        ppo_finetune.main(flags("broken"))
    shutil.rmtree(partner)
    with patch("agents.training.varied_networks", side_effect=AssertionError):
        ppo_finetune.main(["--out", str(tmp_path / "broken"), "--resume"])
    assert_same_run(tmp_path / "broken", tmp_path / "whole")
    kept = load_checkpoint(tmp_path / "broken" / LAST)["partners"]
    assert same_tensors(kept[str(partner)][str(partner)]["model"], before)
    start = kept["varied"].pop("the starting policy")["model"]
    assert torch.equal(start["actor.head.weight"], load_agent("cramped_room").model.actor.head.weight)
    assert list(kept["varied"]) == [f"seed {number}{age}" for number in (1, 2, 3) for age in (", early", "")]
    assert len({float(own["model"]["actor.head.weight"].sum()) for own in kept["varied"].values()}) == 6
    assert load_agent(tmp_path / "whole").sample


def test_the_learners_copy_follows_its_weights():
    agent = load_agent("cramped_room")
    mirror = agent.mirror()
    agent.model.load_state_dict({name: own + 1 for name, own in agent.model.state_dict().items()})
    assert mirror.model.actor is not agent.model.actor
    assert same_tensors(mirror.model.state_dict(), agent.model.state_dict())


def test_a_resume_asks_for_the_partners_that_no_file_can_hold(tmp_path):
    config, partners = tiny("ppo", task="balance_beam", out=tmp_path), [always(1), "random"]
    with after_iteration(2, press_ctrl_c), pytest.raises(Interrupted):
        train(config, partners=partners)
    assert json.loads((tmp_path / PARAMS).read_text())["partners"] == ["random"]
    with pytest.raises(InputError, match=r"pass it again, as train\(..., partners=\)"):
        train(config.changed(resume=True))
    assert read_metrics(train(config.changed(resume=True), partners=partners))[-1]["steps"] == 192


def test_a_fleet_with_partners_gets_features_without_a_shield():
    assert (
        plan_experiments(PpoConfig(task="fleet2", partners=["bfs"], print_config=True))[0].config.features == "routes"
    )


class Stateful:
    def reset(self):
        pass

    def __call__(self, obs):
        return dict.fromkeys(obs, 0)


@pytest.mark.parametrize(
    ("trainer", "settings", "partners", "reason"),
    [
        ("ppo", {"task": "cartpole"}, "random", "has one agent"),
        ("ppo", {"task": "balance_beam", "seat": 0}, (), "--seat needs --partners"),
        ("ppo", {"task": "balance_beam", "seat": 2}, "random", "should be 'player_0' or 'player_1'"),
        ("ppo", {"task": "balance_beam"}, ["varied", "nowhere"], "partners: no policy at nowhere"),
        ("ppo", {"task": "balance_beam"}, "cramped_room", "does not fit balance_beam"),
        ("ppo", {"task": "balance_beam"}, [3], "partners.0: should be a valid string"),
        ("ppo", {"task": "balance_beam"}, Stateful(), "has one memory"),
        ("ppo", {"task": "fleet2"}, "fleet2", "fleet2 cannot play beside others: a shield"),
        ("ppo_finetune", {"init": "fleet2"}, "bfs", "cannot train beside partners: a shield"),
        ("bc", {"task": "balance_beam"}, "random", "only a PpoConfig"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, trainer, settings, partners, reason):
    with pytest.raises(InputError, match=reason):
        train(tiny(trainer, **settings, out=tmp_path / "run"), partners=partners)
    assert not (tmp_path / "run").exists()
