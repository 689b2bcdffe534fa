import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from torch.distributions import Categorical, Normal, kl_divergence

from agents import BCAgent, PpoConfig, load_agent, train
from agents.experiment.planning import plan_experiments
from taxi_il import InputError, eval_agent
from taxi_il.core.policy import RandomPolicy
from taxi_il.domains.registry import domain_of
from taxi_il.training.run_folder import read_metrics
from tests.support.toy_envs import Linear, Quiz, finetune, imitation, learner_for, ppo

UNSCALED_RUN = Path(__file__).parents[3] / "data/formats/unscaled_box_ppo_v1"
CUE = spaces.Discrete(2)
BOXES = [
    spaces.Box(100, 200, (1,)),
    spaces.Box(-1e-6, 3e-6, ()),
    spaces.Box(-1e12, 1e15, (2, 2), np.float64),
    spaces.Box(np.float32([-7, 0]), np.float32([-5, 1000])),
    spaces.Box(10, 250, (2,), np.uint8),
]
DIGITS = spaces.MultiDiscrete([[2, 3], [4, 2]], np.int16, start=[[1, 1], [0, -2]])
MIXED = spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(100, 200, (1,))])
ANSWERS = [
    (DIGITS, [np.int16([[1, 3], [2, -1]]), np.int16([[2, 1], [3, -2]])]),
    (spaces.MultiBinary(3), [np.int8([1, 0, 1]), np.int8([0, 0, 1])]),
    (MIXED, [(5, np.float32([130])), (7, np.float32([170]))]),
    (
        spaces.Dict({"on": spaces.MultiBinary([1, 2]), "gear": spaces.Tuple([CUE, spaces.Box(3, 6, (), int)])}),
        [{"gear": (0, np.array(4)), "on": np.int8([[0, 1]])}, {"gear": (1, np.array(6)), "on": np.int8([[1, 1]])}],
    ),
]


def quiz(space, answers):
    """The reward is minus the distance to the cue's answer, with each entry measured by its range."""
    flat = spaces.flatten_space(space)

    def score(cue, action):
        error = spaces.flatten(space, action).astype(float) - spaces.flatten(space, answers[cue])
        return -abs(error / (flat.high - flat.low)).sum()

    return partial(Quiz, CUE, space, score)


def between(box, share):
    return np.asarray(box.low + share * (box.high - box.low), box.dtype)


def first_actions(tmp_path, space):
    """Those of an untrained PPO policy, and those of the random one."""
    learner = learner_for(ppo(tmp_path, num_envs=1, horizon=300), partial(Quiz, actions=space))
    learner.collect()
    env = Quiz(actions=space)
    eval_agent(env, RandomPolicy(domain_of(env).codec), 100)
    return np.array(learner.env.envs[0].received, float), np.array(env.received, float)


@pytest.mark.parametrize("box", BOXES, ids=str)
def test_ppo_and_random_play_spread_over_a_box(tmp_path, box):
    of_ppo, of_random = ((actions - box.low) / (box.high - box.low) for actions in first_actions(tmp_path, box))
    assert np.quantile(of_ppo, [0.31, 0.5, 0.69]) == pytest.approx([0.25, 0.5, 0.75], abs=0.13)
    assert np.quantile(of_random, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.08)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "centre", "scale"),
    [
        (100, np.inf, np.float32, 200, 100),
        (-np.inf, 0, np.float64, -1, 1),
        (-1000, np.inf, np.float16, 0, 1),
        (-np.inf, np.inf, np.float32, 0, 1),
        (50, np.inf, np.int64, 100, 50),
    ],
)
def test_a_box_that_lacks_a_bound_is_played_inside_the_other(tmp_path, low, high, dtype, centre, scale):
    for actions in first_actions(tmp_path, spaces.Box(low, high, (1,), dtype)):
        assert np.quantile((actions - centre) / scale, [0.31, 0.69]) == pytest.approx([-0.5, 0.5], abs=0.25)


def test_random_play_gives_each_integer_its_share(tmp_path):
    _, actions = first_actions(tmp_path, spaces.Box(0, 2, (4,), int))
    assert np.bincount(actions.astype(int).ravel()) / actions.size == pytest.approx([1 / 3] * 3, abs=0.05)


def test_a_box_too_narrow_for_float32_is_named():
    with pytest.warns(UserWarning, match="RescaleAction"):
        domain_of(Quiz(actions=spaces.Box(1e9, 1e9 + 1, (1,), np.float64)))


@pytest.mark.parametrize(
    ("space", "answers"), [*ANSWERS, *((box, [between(box, 0.25), between(box, 0.75)]) for box in BOXES[:3])]
)
@pytest.mark.parametrize("trainer", ["ppo", "dagger"])
def test_the_answer_is_learned_and_played_after_loading(tmp_path, space, answers, trainer):
    make_env, sizes = quiz(space, answers), {"horizon": 30, "batch_size": 60, "anneal_learning_rate": True}
    if trainer == "ppo":
        # Long enough for the Gaussian to narrow: while it is wide, clipping favours a mean nearer to the bound.
        steps = {"n_timesteps": 4800 if isinstance(space, spaces.Box) else 1200, "learning_rate": 0.02}
        config = ppo(tmp_path, n_epochs=3, gamma=0.0, normalize_advantages=True, **sizes | steps)
        agent = load_agent(train(config, make_env=make_env))
    else:
        config = imitation(tmp_path, n_timesteps=120, dagger=True, updates_per_iteration=30, **sizes)
        agent = load_agent(train(config, make_env=make_env, expert=answers.__getitem__))
    tolerance = 0.1 * np.prod(space.shape) if isinstance(space, spaces.Box) else 0.35 if trainer == "ppo" else 0.1
    for cue in (0, 1):
        assert space.contains(agent(cue))
        assert make_env().score(cue, agent(cue)) > -tolerance


@pytest.mark.parametrize(("space", "answers"), ANSWERS)
def test_your_own_loop_clones_actions_as_the_environment_has_them(space, answers):
    torch.manual_seed(0)
    agent = BCAgent(Quiz(CUE, space))
    for _ in range(30):
        agent.learner_step(np.eye(2), answers)
    assert quiz(space, answers)().score(1, agent(1)) > -0.1
    assert data_equivalence(agent.codec.to_env(agent.codec.from_env(answers[0])), answers[0])


def test_a_clone_with_memory_is_fine_tuned_near_itself(tmp_path):
    space, answers = ANSWERS[2]
    clone = train(imitation(tmp_path / "bc", memory=4), make_env=quiz(space, answers), expert=answers.__getitem__)
    run = train(finetune(tmp_path / "ppo", clone, kl_anchor=1.0), make_env=quiz(space, answers))
    assert space.contains(load_agent(run)(0))


def test_a_mixed_distribution_is_the_product_of_its_parts():
    space = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (1,)), spaces.MultiDiscrete([2, 3])])
    outputs = torch.randn(2, 9, generator=torch.Generator().manual_seed(0))
    agents = [BCAgent(Quiz(CUE, space), network=Linear(2, row.tolist())) for row in outputs]
    own, other = (agent.model.distribution(torch.zeros(1, 2)) for agent in agents)
    parts, others = (
        [Categorical(logits=row[:3]), Normal(row[3], 1), Categorical(logits=row[4:6]), Categorical(logits=row[6:])]
        for row in outputs
    )
    row = torch.from_numpy(agents[0].codec.from_env((2, [0.5], [1, 0])))[None]
    log_probs = [part.log_prob(torch.tensor(value)) for part, value in zip(parts, (2, 0.5, 1, 0), strict=True)]
    assert own.log_prob(row).item() == pytest.approx(sum(log_probs).item())
    assert own.entropy().item() == pytest.approx(sum(part.entropy() for part in parts).item())
    assert own.kl_to(other).item() == pytest.approx(sum(map(kl_divergence, parts, others)).item(), rel=1e-5)


@pytest.mark.parametrize(
    ("space", "mask", "is_legal"),
    [
        (spaces.MultiDiscrete([3, 2]), np.int8([0, 0, 1, 1, 0]), lambda action: action.tolist() == [2, 0]),
        (MIXED, (np.int8([0, 1, 0]), None), lambda action: action[0] == 6),
    ],
)
def test_a_mask_holds_for_each_choice(tmp_path, space, mask, is_legal):
    def make_env():
        env = Quiz(CUE, space, lambda cue, action: is_legal(action))
        env.action_masks = lambda: mask
        return env

    run = train(ppo(tmp_path), make_env=make_env)
    assert read_metrics(run)[-1]["train_return"] == read_metrics(run)[-1]["eval_return"] == 3
    assert eval_agent(make_env(), RandomPolicy(load_agent(run).codec), 5) == [3] * 5


@pytest.mark.parametrize("answer", [(4, [150]), (5.5, [150]), (5,), 5, (5, [1, 2]), (5, [np.nan]), ("a", [150])])
def test_an_experts_action_outside_the_space_is_refused(answer):
    with pytest.raises(InputError, match="not in the action space"):
        eval_agent(Quiz(CUE, MIXED), lambda obs: answer, 1)


@pytest.mark.parametrize("best", [6500, 5200])
def test_a_short_run_with_the_defaults_plays_the_best_action_and_not_the_bound_beside_it(tmp_path, best):
    make_env = partial(Quiz, spaces.Discrete(1), spaces.Box(5000, 7000, (1,)), lambda obs, act: -abs(act[0] - best))
    run = train(PpoConfig(out=tmp_path, n_timesteps=16_000, device="cpu"), make_env=make_env)
    assert load_agent(run)(0) == pytest.approx([best], abs=50)


def test_the_default_budget_learns_the_noise_at_the_rate_of_the_weights(tmp_path):
    assert plan_experiments(PpoConfig(env_id="Pendulum-v1", out=tmp_path))[0].config.log_std_gain == 1


def test_your_own_network_gives_means_in_the_environments_units():
    assert BCAgent(Quiz(CUE, BOXES[0]), network=Linear(2, [120.0]))(0) == [120]


def test_a_run_stored_without_a_scale_plays_and_resumes_as_it_did(tmp_path):
    box = spaces.Box(np.float32([-3, -50]), np.float32([5, 200]))
    make_env = partial(Quiz, actions=box, score=lambda obs, action: -abs(action - 2).sum())
    for env in (None, make_env()):
        assert load_agent(UNSCALED_RUN, env)(np.float32([1, -0.5])) == pytest.approx([0.171589, 0.0502695], rel=1e-4)
    run = train(PpoConfig(out=shutil.copytree(UNSCALED_RUN, tmp_path / "run"), resume=True), make_env=make_env)
    assert read_metrics(run)[-1]["eval_return"] == pytest.approx(-11.27535, rel=1e-4)
    assert abs(load_agent(run)(np.zeros(2))).max() < 1
