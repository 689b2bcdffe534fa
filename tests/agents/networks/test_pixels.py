"""The pixels network, and images on their way to it."""

from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from agents import ImitationConfig, PpoConfig, load_agent, train
from agents.experiment.planning import plan_experiments
from agents.networks.pixels import PixelNetwork
from agents.networks.shrinking import Shrink
from taxi_il import InputError, eval_agent, make_batch, map_preprocess
from taxi_il.domains.registry import domain_of
from tests.support.toy_envs import Linear, Quiz, Relay, finetune, imitation, iterate, learner_for, ppo, weights


def images(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


class Dot(gymnasium.Env):
    """One bright pixel somewhere on a grey image. Saying whether it is in the lower half pays 1."""

    observation_space, action_space = images(64, 64, 3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.image = np.full((64, 64, 3), 40, np.uint8)
        row, col = self.np_random.integers(2, size=2) * 40 + self.np_random.integers(4, size=2)
        self.image[row, col] = 255
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.answer(self.image)), True, False, {}

    @staticmethod
    def answer(image):
        return int(image[32:].max() == 255)


class Screens(Relay):
    """Each agent's cue is the brightness of its image, and so one of the two is all black."""

    def observation_space(self, agent):
        return images(32, 32, 1)

    def _observe(self):
        return {agent: np.full((32, 32, 1), 200 * cue, np.uint8) for agent, (cue, _) in super()._observe().items()}


@pytest.mark.parametrize(
    ("shape", "factor"), [((140, 226, 3), 4), ((44, 60, 3), 1), ((37, 21, 1), 2), ((64, 70, 12), 8)]
)
def test_shrinking_averages_squares_as_torch_does(shape, factor):
    batch = torch.randint(256, (3, *shape), dtype=torch.uint8)
    expected = nn.functional.avg_pool2d(batch.permute(0, 3, 1, 2) / 64, factor)
    rows, cols = expected.shape[2:]
    small = Shrink(factor, 4)(batch)
    torch.testing.assert_close(small, nn.functional.pad(expected, (0, -cols % 4, 0, -rows % 4)))
    assert Shrink(factor, 4)(batch.to("meta")).shape == small.shape


@pytest.mark.parametrize("shape", [(140, 226, 3), (44, 60, 3), (96, 96, 3), (1, 1, 1), (2, 4000, 1), (480, 640, 3)])
def test_the_network_takes_any_size_of_image_and_stays_small(shape):
    network = PixelNetwork(shape, 5, width=128, depth=2)
    assert network(torch.zeros(2, *shape, dtype=torch.uint8)).shape == (2, 5)
    assert sum(map(torch.numel, network.parameters())) < 300_000


def test_cloning_and_ppo_learn_from_a_single_pixel(tmp_path):
    settings = {"num_envs": 8, "horizon": 8, "batch_size": 32, "learning_rate": 3e-3, "eval_episodes": 16}
    cloning = imitation(tmp_path / "bc", n_timesteps=256, updates_per_iteration=25, **settings)
    clone = train(cloning, make_env=Dot, expert=Dot.answer)
    scratch = train(ppo(tmp_path / "ppo", n_timesteps=2000, n_epochs=3, **settings), make_env=Dot)
    for run in (clone, scratch):
        assert load_agent(run).architecture.features == "pixels"
        assert eval_agent(Dot(), load_agent(run), 30) == [1] * 30
    critic = learner_for(finetune(tmp_path / "tuned", clone), Dot).model.critic.network
    assert torch.equal(weights(critic[1]), weights(load_agent(clone).model.actor[1]))


@pytest.mark.parametrize("memory", [0, 4])
def test_images_are_stored_as_bytes(tmp_path, memory):
    learner = learner_for(imitation(tmp_path, dagger=True, memory=memory), Dot, expert=Dot.answer)
    iterate(learner, 1)
    stored = max(learner.buffer.sample(), key=torch.numel)
    assert stored.shape[-3:] == learner.rollout.features.shape[-3:] == (64, 64, 3)
    assert {rows.dtype for rows in (stored, learner.rollout.features, learner.rollout.obs)} == {torch.uint8}


@pytest.mark.parametrize(
    ("space", "channels_last"),
    [
        (images(40, 50, 3), lambda obs: obs),
        (images(40, 50), lambda obs: obs[..., None]),
        (images(4, 40, 50), lambda obs: obs.transpose(1, 2, 0)),
        (images(2, 40, 50, 3), lambda obs: np.concatenate(obs, -1)),
        (spaces.Dict({"action_mask": spaces.MultiBinary(2), "view": images(40, 50, 3)}), lambda obs: obs["view"]),
        (spaces.Tuple([spaces.Box(-1, 1, (2,)), images(40, 50, 3)]), lambda obs: obs[1]),
    ],
)
def test_pixels_features_are_the_image_with_its_channels_last(space, channels_last):
    env = Quiz(space)
    obs, _ = env.reset(seed=0)
    np.testing.assert_array_equal(map_preprocess(env, obs, "pixels"), channels_last(obs), strict=True)
    flat = map_preprocess(env, obs)
    np.testing.assert_array_equal(flat[: spaces.flatdim(space)], spaces.flatten(space, obs))
    assert len(flat) == spaces.flatdim(space) + 2 * isinstance(space, spaces.Dict)


@pytest.mark.parametrize(
    ("space", "settings", "has_own_network", "features"),
    [
        (images(96, 96, 3), {}, False, "pixels"),
        (images(96, 96, 3), {}, True, "flat"),
        (images(96, 96, 3), {"normalize_observations": True}, False, "flat"),
        (images(7, 7, 3), {}, False, "flat"),
        (images(7, 7, 3), {"features": "pixels"}, False, "pixels"),
        (spaces.Dict({"speed": spaces.Box(0, 1), "view": images(96, 96, 3)}), {}, False, "flat"),
    ],
)
def test_pixels_are_the_default_where_a_picture_is_all_there_is(tmp_path, space, settings, has_own_network, features):
    (experiment,) = plan_experiments(
        PpoConfig(out=tmp_path, **settings), partial(Quiz, space), ("network",) * has_own_network
    )
    assert (experiment.config.features, experiment.config.normalize_observations) == (features, features == "flat")


def test_a_flat_policy_still_reads_an_image_as_floats(tmp_path):
    make_env, network = partial(Quiz, images(32, 32, 1)), partial(Linear, 32 * 32)
    agent = load_agent(train(ppo(tmp_path), make_env=make_env, network=network()), network=network())
    assert eval_agent(make_env(), agent, 1) == [0]


def test_a_black_image_is_not_an_absent_agent(tmp_path):
    codec, black = domain_of(Screens()).codec, np.zeros((32, 32, 1), np.uint8)
    assert list(codec.decode(codec.encode({"late": black}))) == ["late"]
    config = imitation(tmp_path, n_timesteps=48, updates_per_iteration=10)
    run = train(config, make_env=Screens, expert=lambda obs: {name: int(image.any()) for name, image in obs.items()})
    assert eval_agent(Screens(), load_agent(run), 3) == [6] * 3


def test_car_racing_is_driven_from_its_images(tmp_path):
    pytest.importorskip("Box2D", reason="needs the box2d extra")
    learner = learner_for(PpoConfig(env_id="CarRacing-v3", out=tmp_path, num_envs=1, horizon=4, n_epochs=1))
    assert np.isfinite(iterate(learner, 1)["policy_loss"])
    assert (learner.rollout.features.shape[-3:], learner.rollout.features.dtype) == ((96, 96, 3), torch.uint8)


def test_the_real_packages_images_train_and_play(tmp_path):
    real = pytest.importorskip("multi_taxi", reason="the real multi-taxi is not installed")
    options = {"num_passengers": 1, "max_steps": 4, "field_of_view": 1}
    make_env = partial(real.single_taxi_v0.gym_env, observation_type=real.ObservationType.IMAGE, **options)
    agent = load_agent(train(ppo(tmp_path, backend="multi_taxi"), make_env=make_env))
    assert agent.preprocess.shape == (44, 60, 3)
    assert len(eval_agent(make_env(), agent, 2)) == 2


def test_a_batch_of_images_is_played_in_parts_as_it_would_be_whole(tmp_path, monkeypatch):
    agent = learner_for(ppo(tmp_path, task="pixels3", memory=4)).agent
    obs = make_batch("pickup3", 7).reset()
    whole = [agent.act(obs), agent.act(obs), agent._state.memory]
    agent.reset()
    monkeypatch.setattr("taxi_il.core.preprocessors._BYTES_AT_ONCE", 300_000)
    torch.testing.assert_close([agent.act(obs), agent.act(obs), agent._state.memory], whole)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (partial(ImitationConfig, buffer_capacity=100_000), r"^a replay buffer .* 9\.5 GB.*lower buffer_capacity"),
        (partial(ImitationConfig, buffer_capacity=40_000), r"^saving a replay buffer .*lower buffer_capacity"),
        (partial(PpoConfig, num_envs=1024, horizon=128), r"^a rollout .*lower num_envs or horizon"),
    ],
)
def test_images_that_would_not_fit_are_refused_at_once(tmp_path, monkeypatch, config, message):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=8 * 10**9))
    with pytest.raises(InputError, match=message):
        train(config(task="pixels3", out=tmp_path / "run", device="cpu"))
    assert not (tmp_path / "run").exists()


def test_pixels_without_an_image_are_refused(tmp_path):
    with pytest.raises(InputError, match="pixels features need one image"):
        train(ppo(tmp_path, env_id="CartPole-v1", features="pixels"))
