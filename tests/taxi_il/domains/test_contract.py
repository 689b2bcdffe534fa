"""What every registered domain must do. tests/taxi_il/sim/test_cuda_without_gpu.py holds the CUDA half."""

import copy
import json

import pytest
import torch
from gymnasium.utils.env_checker import check_env
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.test import api_test, parallel_api_test
from PIL import Image

from agents import FinetuneConfig, ImitationConfig, PpoConfig, load_agent, train
from agents.agent import Agent
from agents.networks.actor_critic import Architecture
from experts.registry import baseline_of, experts_of, make_expert
from scripts import benchmark, evaluate, watch
from taxi_il import CompiledDomain, eval_agent
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.registry import described_domain, domain_of, load_domain
from taxi_il.domains.trial import try_out
from taxi_il.sim.threads import WORLDS_PER_THREAD
from taxi_il.utils.errors import Interrupted
from taxi_il.utils.hardware import CPU, cpu_threads
from tests.support.kernel_tour import BUSY_FLEET, contract_domains
from tests.support.runs import after_iteration, assert_same_run, press_ctrl_c

DOMAINS = contract_domains()
SMALL = {"num_envs": 4, "horizon": 8, "n_timesteps": 128, "eval_every": 64, "eval_episodes": 4, "batch_size": 16}
SMALL |= {"device": "cpu", "threads": 1}


@pytest.fixture(params=DOMAINS)
def domain(request):
    return DOMAINS[request.param]


@pytest.fixture
def task(domain):
    return next(iter(domain.tasks))


def play_at_random(batch, policy, steps):
    """The actions taken, and a copy of every step."""
    actions, results = [], []
    for _ in range(steps):
        actions.append(policy.act(batch.latest.obs))
        results.append(kept(batch.step(actions[-1])))
    return actions, results


def kept(step, worlds=slice(None)):
    tensors = step._replace(final_obs=step.final_obs * step.ended[:, None, None])
    return [tensor[worlds].clone() for tensor in (*tensors, step.shaped_reward, step.state) if tensor is not None]


def test_steps_have_the_declared_shapes_and_whoever_acts_has_a_legal_action(domain):
    batch, codec, policy = domain.training_batch(32, CPU, seed=0), domain.codec, RandomPolicy(domain.codec)
    expert = make_expert(domain, baseline_of(domain), CPU) if baseline_of(domain) else None
    seats, rows, episodes = (32, len(codec.agents)), domain.row_space(), 0
    batch.reset()
    for _ in range(70):
        step = batch.step(policy.act(batch.latest.obs))
        assert (step.obs.shape, step.obs.dtype) == ((*seats, codec.observation_size), codec.dtype)
        assert {tensor.shape for tensor in (step.reward, step.terminated, step.truncated, step.alive)} == {seats}
        assert rows.contains(step.obs[0].numpy().astype(rows.dtype))
        assert not (step.terminated & step.truncated).any()
        assert (step.terminated | step.truncated).any(-1)[step.ended].all()
        assert step.outcome.max() <= max(len(domain.scoring.outcomes), 1)
        assert (0 if step.state is None else step.state.shape[-1]) == domain.traits.state_size
        assert (step.alive.sum(-1) == 1).all() or not domain.traits.takes_turns
        legal = (
            torch.ones(*seats, codec.action_space.size, dtype=bool) if step.action_mask is None else step.action_mask
        )
        assert legal.any(-1)[step.alive].all()
        if expert:
            best = expert.best_actions(expert.view(step))[step.alive]
            assert best.any(-1).all()
            assert not (best & ~legal[step.alive]).any()
        episodes += step.ended.sum()
    assert episodes >= 32


@pytest.mark.parametrize("kind", [kind for kind, domain in DOMAINS.items() if isinstance(domain, CompiledDomain)])
def test_it_passes_the_trial_that_users_domains_get(kind):
    try_out(DOMAINS[kind])


def test_a_network_plays_legally_with_every_kind_of_features(domain):
    batch = domain.training_batch(32, CPU, seed=0)
    for features in domain.features:
        agent, obs = Agent(domain, Architecture(features=features, width=8), CPU), batch.reset()
        for _ in range(5):
            actions, masks = agent.act(obs), batch.latest.action_mask
            assert actions.shape == obs.shape[:2]
            assert masks is None or masks.gather(-1, actions[..., None])[batch.latest.alive].all()
            batch.step(actions)


def test_an_episode_depends_on_neither_the_batch_nor_the_threads(domain):
    last = slice(2 * WORLDS_PER_THREAD - 3, None)
    large, small = domain.training_batch(2 * WORLDS_PER_THREAD, CPU, 5), domain.training_batch(3, CPU, 5, last.start)
    policy = RandomPolicy(domain.codec)
    assert torch.equal(large.reset()[last], small.reset())
    assert len(large.latest.obs.unique(dim=0)) > 1
    with cpu_threads(2):
        for _ in range(25):
            actions = policy.act(large.latest.obs)
            torch.testing.assert_close(kept(large.step(actions), last), kept(small.step(actions[last])), rtol=0, atol=0)


def test_a_saved_batch_carries_on_as_the_original_does(domain):
    batch, other = domain.training_batch(8, CPU, seed=1), domain.training_batch(8, CPU, seed=2)
    batch.reset()
    play_at_random(batch, RandomPolicy(domain.codec), 7)
    other.load_state_dict(copy.deepcopy(batch.state_dict()))
    actions, expected = play_at_random(batch, RandomPolicy(domain.codec, 1), 30)
    torch.testing.assert_close([kept(other.step(own)) for own in actions], expected, rtol=0, atol=0)


def test_every_named_task_survives_a_checkpoints_description(domain):
    for task in map(load_domain, domain.tasks):
        stored = json.loads(json.dumps(task.description()))
        assert described_domain(stored).description() == task.description()


@pytest.mark.filterwarnings("ignore")
def test_its_environment_passes_its_librarys_checks_and_is_known_again(task):
    domain = load_domain(task)
    env = domain.environment()
    check = api_test if isinstance(env, AECEnv) else parallel_api_test if isinstance(env, ParallelEnv) else check_env
    if check is check_env and getattr(domain, "masks_actions", False):
        # Gymnasium's checker knows nothing of masks, and draws an action before it resets with this seed.
        sample = env.action_space.sample
        env.action_space.sample = lambda: sample(env.reset(seed=123)[0]["action_mask"])
    check(env)
    assert domain_of(env).definition() == domain.definition()
    assert len(eval_agent(copy.deepcopy(env), RandomPolicy(domain.codec), num_episodes=2)) == 2


def test_it_trains_resumes_reloads_and_is_shown(domain, task, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if domain.kind == "mapf":  # a named task has 64 robots, and would take over a minute
        task = "busy.toml"
        keys = {"domain": "mapf"} | BUSY_FLEET
        (tmp_path / task).write_text("\n".join(f"{key} = {value!r}" for key, value in keys.items()))
    if experts_of(domain):
        train(ImitationConfig(task=task, dagger=True, updates_per_iteration=2, **SMALL))
    kind = FinetuneConfig if experts_of(domain) else PpoConfig
    whole = train(kind(task=task, **SMALL))
    with after_iteration(3, press_ctrl_c), pytest.raises(Interrupted):
        train(kind(task=task, out="parts", **SMALL))
    assert_same_run(train(kind(out="parts", resume=True, device="cpu")), whole)

    agent = load_agent(whole)
    agent.reset()
    assert len(eval_agent(load_domain(task).environment(), agent, num_episodes=2)) == 2
    evaluate.main(["--task", task, "--episodes", "5", "--report", "--device", "cpu"])
    names = [row["name"] for row in json.loads((tmp_path / "report/comparison.json").read_text())["policies"]]
    assert {"random", str(whole), *filter(None, [baseline_of(domain)])} <= set(names)
    watch.main([str(whole), "--device", "cpu"])
    assert "step 1, return" in capsys.readouterr().out
    watch.main(["random", "--task", task, "--gif", "random.gif", "--device", "cpu"])
    assert Image.open("random.gif").n_frames > 1


def test_the_benchmark_has_a_row_for_it(task, tmp_path):
    flags = ["--num-envs", "8", "--seconds", "0.01", "--no-training", "--device", "cpu"]
    benchmark.main(["--task", task, *flags, "--json", str(tmp_path / "speed.json")])
    table = json.loads((tmp_path / "speed.json").read_text())
    assert table["task"] == task
    assert min(table["one_env"], table["batches"][0]["simulator"]) > 0
