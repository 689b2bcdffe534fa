"""Networks with memory, through the real learners."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from agents import FinetuneConfig, ImitationConfig, PpoConfig, load_agent, train
from agents.algorithms.ppo import PpoLearner
from buffers.memories import History
from experts.registry import baseline_of
from scripts import record, watch
from taxi_il import InputError, eval_agent, make_batch, register_domain
from taxi_il.domains import registry
from taxi_il.evaluation.episodes import evaluate
from taxi_il.training.cluster import Cluster
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import Interrupted
from tests.support.runs import after_iteration, assert_same_run, press_ctrl_c, tiny, write_task
from tests.support.toy_domains import Recall
from tests.support.toy_envs import Counter, Flash, Linear, Quiz, Relay, imitation, iterate, learner_for, ppo, weights

# Episodes straddle both the rollouts and the sequences.
QUICK = {"task": "recall", "num_envs": 32, "horizon": 10, "sequence_length": 5, "batch_size": 160, "width": 8}
QUICK |= {"learning_rate": 0.03, "eval_episodes": 100, "device": "cpu", "threads": 1}
CLONING = QUICK | {"n_timesteps": 1600, "updates_per_iteration": 12, "buffer_capacity": 640}


@pytest.fixture(scope="module")
def recall():
    yield register_domain(Recall)()
    del registry.DOMAINS["recall"]


@pytest.fixture(scope="module")
def clone(recall, tmp_path_factory):
    return train(ImitationConfig(**CLONING, memory=8, out=tmp_path_factory.mktemp("clone")))


def score(run, domain):
    return evaluate(load_agent(run), domain, 1000, seed=1).returns.mean()


def with_a_lively_memory(learner):
    """An untrained core adds nothing to the outputs, which would hide any mistake in its state."""
    with torch.no_grad():
        for core in (learner.model.actor_core, learner.model.critic_core):
            core.head.weight.normal_()
    return learner


@pytest.mark.parametrize(("memory", "best"), [(0, pytest.approx(0.5, abs=0.05)), (8, 1)])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (ImitationConfig, CLONING),
        (ImitationConfig, CLONING | {"dagger": True}),
        (PpoConfig, QUICK | {"n_timesteps": 6400}),
    ],
    ids=["bc", "dagger", "ppo"],
)
def test_only_a_network_with_memory_recalls_the_cue(recall, tmp_path, kind, settings, memory, best):
    assert score(train(kind(**settings, memory=memory, out=tmp_path)), recall) == best


def test_cloning_from_demonstrations_recalls_the_cue(recall, tmp_path):
    pytest.importorskip("minari", reason="needs the minari extra")
    record.main(["--task", "recall", "--episodes", "30", "--out", str(tmp_path / "shown"), "--device", "cpu"])
    run = train(ImitationConfig(**CLONING, memory=8, demonstrations=tmp_path / "shown", out=tmp_path / "run"))
    assert score(run, recall) == 1


@pytest.mark.parametrize("task", ["fleet2", "hanabi_small"])
def test_demonstrations_of_teams_are_cloned_with_memory(tmp_path, task):
    pytest.importorskip("minari", reason="needs the minari extra")
    record.main(["--task", task, "--episodes", "4", "--out", str(tmp_path / "shown"), "--device", "cpu"])
    settings = {"n_timesteps": 1, "updates_per_iteration": 2, "batch_size": 32, "eval_episodes": 2, "width": 8}
    run = train(ImitationConfig(**settings, memory=4, demonstrations=tmp_path / "shown", out=tmp_path / "run"))
    assert read_metrics(run)[-1]["loss"] > 0
    assert load_agent(run / "last.safetensors").model.actor_core.head.weight.any()


def test_fine_tuning_takes_the_clones_memory(recall, clone, tmp_path):
    run = train(FinetuneConfig(**QUICK | {"learning_rate": 1e-3}, n_timesteps=640, init=clone, out=tmp_path / "run"))
    assert score(run / "last.safetensors", recall) == 1
    with pytest.raises(InputError, match=r"memory comes from .* which has 8, not 0"):
        train(FinetuneConfig(init=clone, memory=0, out=tmp_path / "other"))


@pytest.mark.parametrize("own_network", [False, True])
def test_an_external_environment_is_learned_with_memory(tmp_path, own_network):
    def network():
        actor, critic = (nn.Sequential(nn.Linear(1, outputs), nn.Tanh()) for outputs in (2, 1))
        return nn.ModuleDict({"actor": actor, "critic": critic}) if own_network else None

    torch.manual_seed(0)
    settings = {"n_timesteps": 1440, "num_envs": 8, "horizon": 9, "batch_size": 72, "n_epochs": 2, "eval_episodes": 20}
    run = train(ppo(tmp_path, memory=8, learning_rate=0.03, **settings), make_env=Flash, network=network())
    assert eval_agent(Flash(), load_agent(run, network=network()), 20) == [1] * 20


def test_an_agent_remembers_from_call_to_call_until_it_is_reset(clone):
    agent = load_agent(clone)
    assert eval_agent(agent.domain.environment(), agent, 5) == [1] * 5
    assert agent(np.float32([0])) in (0, 1)  # an evaluation leaves it ready for a new episode
    for cue, answer in [(1, 1), (-1, 0), (1, 1)]:
        agent.reset()
        assert [agent(np.float32([seen])) for seen in (cue, 0, 0)][-1] == answer
    forgetful = []
    for cue in (1, -1):
        agent(np.float32([cue]))
        agent.reset()
        forgetful.append(agent(np.float32([0])))
    assert forgetful[0] == forgetful[1]


def test_in_a_batch_an_agent_forgets_the_worlds_that_ended(clone):
    agent, batch = load_agent(clone), make_batch("recall", 50)
    obs, paid, episodes = batch.reset(), 0, 0
    for _ in range(20):
        step = batch.step(agent.act(obs))
        agent.reset(step.ended)
        obs, paid, episodes = step.obs, paid + step.reward.sum(), episodes + step.ended.sum()
    assert paid == episodes > 200
    with pytest.raises(InputError, match=r"remembers 50 worlds, not 3; call agent\.reset"):
        agent.act(obs[:3])
    with pytest.raises(InputError, match="a flag for each of 50 worlds"):
        agent.reset(torch.tensor([0, 1]))


def test_watching_plays_with_memory(clone, capsys, monkeypatch):
    monkeypatch.setattr("taxi_il.reports.terminal.time.sleep", lambda seconds: None)
    watch.main([str(clone), "--episodes", "8", "--device", "cpu"])
    assert capsys.readouterr().out.count("return 1") == 8


STEERING = partial(Quiz, actions=spaces.Box(-1, 1, (1,)))
EVERY_KIND = [
    *(
        ({"task": "pickup3", "features": features}, None)
        for features in ("symbolic", "routes", "grid", "flat", "pixels")
    ),
    ({"task": "fleet2", "features": "fleet"}, None),
    ({"task": "fleet2", "features": "routes"}, None),
    ({"task": "hanabi_small"}, None),
    ({}, STEERING),
    ({}, partial(Relay, math.nan)),
]


@pytest.mark.parametrize(("settings", "make_env"), EVERY_KIND)
def test_ppo_replays_each_sequence_as_it_was_played(tmp_path, settings, make_env):
    config = ppo(tmp_path, memory=6, horizon=7, sequence_length=3, batch_size=100, **settings)
    learner = with_a_lively_memory(learner_for(config, make_env))
    for _ in range(3):
        learner.collect()
        learner.returns.copy_(learner.estimate()[1])
        (picks,) = learner._shuffled_minibatches()
        value_loss, _, _, approx_kl, _ = learner.losses(picks, trains_policy=True)[1].tolist()
        assert (value_loss, approx_kl) == pytest.approx((0, 0), abs=1e-6)
        assert set(picks.flatten().tolist()) == set(range(14))
    iterate(learner, 1)
    assert weights(learner.model).isfinite().all()


@pytest.mark.parametrize(("settings", "make_env"), EVERY_KIND)
def test_an_agent_in_play_has_the_memory_that_it_has_in_training(tmp_path, settings, make_env):
    learner = with_a_lively_memory(learner_for(ppo(tmp_path, memory=6, horizon=1, **settings), make_env))
    agent, latest = learner.agent, learner.env.latest
    for _ in range(12):
        agent.act(latest.obs)
        acting = latest.alive.clone()
        learner.collect()
        torch.testing.assert_close(agent._state.memory[acting], learner.rollout.memories.actor[-1][acting])
        agent.reset(latest.ended)


@pytest.mark.parametrize("task", ["pickup3", "fleet2", "hanabi_small"])
def test_dagger_trains_the_core_of_each_domains_network(tmp_path, task):
    expert = baseline_of(registry.load_domain(task))
    learner = learner_for(imitation(tmp_path, task=task, expert=expert, dagger=True, memory=4, sequence_length=3))
    before = weights(learner.model.actor_core.cell)
    assert iterate(learner, 3)["labels"] == 3 * 12
    assert weights(learner.model).isfinite().all()
    assert not torch.equal(weights(learner.model.actor_core.cell), before)


def test_a_player_never_remembers_what_another_saw(tmp_path):
    agent = learner_for(ppo(tmp_path, task="hanabi_small", memory=6)).agent
    env = agent.domain.environment()
    env.reset(seed=0)
    agent({"player_0": env.observe("player_0")})
    assert agent._state.memory[0].any(-1).tolist() == [True, False]
    with pytest.raises(InputError, match="say whose turn it is"):
        agent(env.observe("player_0"))


def test_a_player_who_is_not_asked_keeps_its_memory(tmp_path):
    agent = learner_for(ppo(tmp_path, task="balance_beam", memory=6)).agent
    obs, _ = agent.domain.environment().reset(seed=0)
    agent(obs)
    together = agent._state.memory
    agent.reset()
    for name in obs:
        agent({name: obs[name]})
    torch.testing.assert_close(agent._state.memory, together)


def test_a_time_limit_bootstraps_from_the_value_with_the_episodes_memory(tmp_path):
    config = ppo(tmp_path, memory=4, gamma=1.0, gae_lambda=0.0)
    learner = with_a_lively_memory(learner_for(config, partial(Counter, (0, 0), truncates=True)))
    learner.collect()
    advantages, values = learner.estimate()
    episode = History(torch.zeros(1, 1, 4), torch.zeros(3, 1, dtype=torch.bool), torch.ones(3, 1, 1, dtype=torch.bool))
    expected = learner.model.value(torch.arange(3.0).view(3, 1, 1), history=episode).flatten()
    torch.testing.assert_close(values[:, 0, 0], expected[:2].repeat(3))
    torch.testing.assert_close(advantages[:, 0, 0], expected.diff().repeat(3))


def test_a_run_with_memory_resumes_exactly(tmp_path):
    task = write_task(tmp_path)
    for trainer in ("bc", "dagger", "ppo", "ppo_finetune"):
        source = {"init": tmp_path / "dagger"} if trainer == "ppo_finetune" else {"task": task, "memory": 4}
        config = partial(tiny, trainer, sequence_length=4, **source)
        broken = tmp_path / f"broken_{trainer}"
        with after_iteration(4, press_ctrl_c), pytest.raises(Interrupted):
            train(config(out=broken))
        assert_same_run(train(config(out=broken, resume=True)), train(config(out=tmp_path / trainer)))


def test_a_resumed_external_environment_begins_its_new_episodes_with_a_blank_memory(tmp_path):
    stopped, resumed = (learner_for(ppo(tmp_path, memory=4, horizon=2), Counter) for _ in range(2))
    stopped.iterate(0, 2)
    resumed.load_state_dict(stopped.state_dict())
    for learner in (stopped, resumed):
        learner.collect()
    assert not stopped.rollout.memories.begins[0].any()
    assert resumed.rollout.memories.begins[0].all()


def test_memory_follows_the_chosen_device_and_not_the_default_one(tmp_path):
    config = ppo(tmp_path, memory=4)
    built = learner_for(config, Relay, Linear(3))
    with torch.device("meta"):
        metrics = iterate(PpoLearner(built.agent, built.env, config, Cluster()), 2)
        assert built.agent.act(built.env.latest.obs).device.type == "cpu"
    assert all(map(math.isfinite, metrics.values()))


def test_what_cannot_work_with_memory_is_refused(clone, tmp_path):
    with pytest.raises(InputError, match="an agent with memory cannot be the expert"):
        train(ImitationConfig(**CLONING, out=tmp_path / "pupil"), expert=load_agent(clone))
    run = train(ppo(tmp_path / "run", task="pickup3", features="routes", memory=4))
    with pytest.raises(InputError, match=r"with memory needs features .* pickup8's differ from pickup3's"):
        load_agent(run, env="pickup8")
