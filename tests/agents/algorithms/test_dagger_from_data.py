"""DAgger that starts from demonstrations, and the count of the labels that a run has used."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from agents import ImitationConfig, train
from agents.algorithms.dataset_samples import DatasetSamples
from buffers.memories import History
from experts.registry import baseline_of, make_expert
from taxi_il import make_batch
from taxi_il.domains.registry import load_domain
from taxi_il.training.cluster import Cluster
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError
from tests.support.runs import Killed, after_iteration, assert_same_run, kill, tiny, write_task
from tests.support.toy_envs import Counter, Flash, Relay, imitation, iterate, learner_for

FORMATS = Path(__file__).parents[2] / "data/formats"


def shown(path, task, seed=0):
    """Two worlds of the task's first expert, for ten steps."""
    batch, domain, frames = make_batch(task, num_envs=2, seed=seed), load_domain(task), []
    expert = make_expert(domain, baseline_of(domain), torch.device("cpu"))
    batch.reset()
    for _ in range(10):
        obs, actions = batch.latest.obs.clone(), expert.act(expert.view(batch.latest)).clone()
        frames.append((obs, actions, batch.step(actions).ended.clone()))
    np.savez(path, **dict(zip(["obs", "actions", "ended"], map(torch.stack, zip(*frames, strict=True)), strict=True)))
    return path


def test_the_first_policy_learns_from_the_data_and_then_drives_for_another_expert(tmp_path):
    np.savez(tmp_path / "ones.npz", obs=np.arange(30) % 3, acts=np.ones(30))
    settings = {"beta_decay": 0.0, "updates_per_iteration": 60, "buffer_capacity": 24}
    config = imitation(tmp_path / "run", dagger=True, demonstrations=tmp_path / "ones.npz", **settings)
    learner = learner_for(config, Counter, expert=lambda obs: 0)
    metrics = learner.iterate(0, 4)
    assert learner.rollout.actions.flatten().tolist() == [1] * 12
    assert (metrics["beta"], metrics["labels"], metrics["expert_labels"]) == (0, 42, 42)
    assert learner.buffer.state_dict()["columns"]["1"].nonzero()[:, 1].tolist() == [1] * 30 + [0] * 12
    assert [(row["labels"], row["expert_labels"]) for row in map(learner.iterate, (1, 2), (4, 4))] == [
        (54, 54),
        (54, 66),
    ]


def test_without_dagger_an_expert_would_never_be_asked(tmp_path):
    np.savez(tmp_path / "ones.npz", obs=[0], acts=[1])
    with pytest.raises(InputError, match="set dagger=True"):
        train(ImitationConfig(demonstrations=tmp_path / "ones.npz", out=tmp_path), make_env=Counter, expert=lambda _: 0)


@pytest.mark.parametrize(
    ("task", "agents", "settings"),
    [
        (None, 1, {}),
        (None, 1, {"memory": 4, "sequence_length": 3}),
        (None, 1, {"expert": "optimal", "regret_coef": 1.0}),
        ("fleet2", 2, {"features": "fleet", "normalize_observations": False, "memory": 4, "sequence_length": 4}),
        ("hanabi_small", 1, {"memory": 4, "sequence_length": 4}),
    ],
    ids=["plain", "memory", "regrets", "shield", "turns"],
)
def test_it_resumes_exactly_but_not_on_other_data(tmp_path, task, agents, settings):
    task = task or write_task(tmp_path)
    data, out = shown(tmp_path / "data.npz", task), tmp_path / "run"
    settings = {
        "task": task,
        "demonstrations": data,
        "expert": baseline_of(load_domain(task)),
        "eval_episodes": 1,
    } | settings
    settings["n_timesteps"] = 128
    unbroken = train(tiny("dagger", **settings, out=tmp_path / "unbroken"))
    assert [row["expert_labels"] for row in read_metrics(unbroken)[1:]] == [agents * n for n in (52, 84, 116, 148)]
    with after_iteration(3, kill), pytest.raises(Killed):
        train(tiny("dagger", **settings, out=out))
    moved = data.rename(tmp_path / "moved.npz")
    assert_same_run(train(ImitationConfig(out=out, demonstrations=moved, resume=True, device="cpu")), unbroken)
    shown(moved, task, seed=1)
    with pytest.raises(InputError, match="have changed since this run began"):
        train(ImitationConfig(out=out, resume=True, device="cpu"))


def test_data_without_regrets_teaches_by_its_labels_alone(tmp_path):
    task = write_task(tmp_path)
    settings = {"task": task, "demonstrations": shown(tmp_path / "data.npz", task), "expert": "optimal"}
    learners = [learner_for(tiny("dagger", **settings, regret_coef=coef, out=tmp_path / "run")) for coef in (0, 1)]
    without, with_regrets = (one.cloning.step(*one.buffer.state_dict()["columns"].values()) for one in learners)
    assert with_regrets == pytest.approx(without)


def test_a_cut_episode_goes_on_from_the_memory_of_its_earlier_steps(tmp_path):
    np.savez(tmp_path / "data.npz", obs=[1, 0, 0], acts=[0, 0, 1], dones=[0, 0, 1])
    config = imitation(tmp_path / "run", dagger=True, demonstrations=tmp_path / "data.npz", memory=4, sequence_length=2)
    learner = learner_for(config, Flash, expert=lambda obs: 0)
    memory, begins, acts, counts, features, _ = learner.buffer.state_dict()["columns"].values()
    assert (features.flatten().tolist(), counts.flatten().tolist()) == ([1, 0, 0, 0], [True, True, True, False])
    history = History(memory[:1], begins[:1].T, acts[:1].transpose(0, 1))
    after = learner.model.distribution_and_memory(features[:1].transpose(0, 1), None, history)[1][-1]
    assert not memory[0].any() and memory[1].any() and torch.allclose(memory[1:], after)


def test_processes_share_the_data(tmp_path):
    np.savez(tmp_path / "data.npz", obs=np.arange(5), acts=np.ones(5))
    config = imitation(tmp_path / "run", dagger=True, demonstrations=tmp_path / "data.npz")
    agent = learner_for(config, Counter, expert=lambda obs: 0).agent
    shares = [DatasetSamples(agent, config, Cluster(rank, 2)).share(Cluster(rank, 2), None) for rank in (0, 1)]
    assert [features.flatten().tolist() for features, _ in shares] == [[0, 2, 4], [1, 3]]


def test_only_agents_in_the_episode_count_as_asked(tmp_path):
    config = imitation(tmp_path, horizon=4, buffer_capacity=12)
    metrics = iterate(learner_for(config, Relay, expert=lambda obs: dict.fromkeys(obs, 0)), 3)
    assert (metrics["labels"], metrics["expert_labels"]) == (12, 3 * 2 * (2 + 4))


@pytest.mark.parametrize(("name", "agents"), [("dagger_v1", 1), ("hanabi_small_dagger_v1", 1), ("fleet2_dagger_v1", 2)])
def test_a_run_stored_without_the_count_counts_from_its_start(tmp_path, name, agents):
    run = train(ImitationConfig(out=shutil.copytree(FORMATS / name, tmp_path / name), resume=True, device="cpu"))
    assert [row["expert_labels"] for row in read_metrics(run)[4:]] == [agents * steps for steps in (128, 160, 192)]
