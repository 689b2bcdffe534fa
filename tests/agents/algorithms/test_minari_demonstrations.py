"""Datasets that Minari itself wrote."""

import io
import json
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from PIL import Image

from agents import ImitationConfig, load_agent, train
from taxi_il.demonstrations import Demonstrations
from taxi_il.domains.reference import DomainRef
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError
from tests.support.toy_envs import Quiz

minari = pytest.importorskip("minari", reason="needs the minari extra")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    monkeypatch.chdir(tmp_path)


def columns(items):
    if isinstance(items[0], dict):
        return {key: columns([item[key] for item in items]) for key in items[0]}
    return tuple(map(columns, zip(*items, strict=True))) if isinstance(items[0], tuple) else np.array(items)


def create(env, policy, episodes=2, **keywords):
    """Returns the dataset's `data` folder, and each step's observation and action."""
    buffers, steps = [], []
    for seed in range(episodes):
        seen, actions = [env.reset(seed=seed)[0]], []
        for _ in range(3):
            actions.append(policy(seen[-1]))
            seen.append(env.step(actions[-1])[0])
        ends = {"rewards": [0.0] * 3, "terminations": [False] * 3, "truncations": [False, False, True]}
        buffers.append(
            minari.data_collector.EpisodeBuffer(observations=columns(seen), actions=columns(actions), **ends)
        )
        steps += zip(seen, actions, strict=False)
    dataset = minari.create_dataset_from_buffers("team/shown-v0", buffers, env=env, **keywords)
    return dataset.storage.data_path, steps


def leaning(obs):
    return int(obs[2] > 0)


def edit(data, change):
    metadata = json.loads((data / "metadata.json").read_text())
    metadata["env_spec"] = json.loads(metadata["env_spec"])
    change(metadata)
    (data / "metadata.json").write_text(json.dumps(metadata | {"env_spec": json.dumps(metadata["env_spec"])}))


@pytest.mark.parametrize("path", ["team/shown-v0", "datasets/team/shown-v0", "datasets/team/shown-v0/data"])
def test_a_dataset_of_a_plain_id_names_its_own_environment(path):
    create(gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1")), leaning, episodes=20)
    run = train(ImitationConfig(demonstrations=path, n_timesteps=1, eval_episodes=1, device="cpu"))
    assert (str(run), read_metrics(run)[-1]["expert_labels"]) == ("checkpoints/CartPole-v1/bc", 54)
    agent = load_agent(run / "last.safetensors")
    assert [agent(np.float32([0, 0, angle, 0])) for angle in (-0.04, 0.04)] == [0, 1]


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.parametrize("jpeg", [True, False])
def test_nested_observations_images_and_continuous_actions_are_read(data_format, jpeg):
    if data_format == "arrow":
        pytest.importorskip("pyarrow")
    image = spaces.Box(0, 255, (32, 40, 3), np.uint8)
    space = spaces.Dict({"image": image, "rest": spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))])})
    env = Quiz(space, spaces.Box(-2, 2, (2,)))
    data, shown = create(env, lambda obs: obs["rest"][1], data_format=data_format, jpeg_encoding=jpeg)
    domain = DomainRef().resolve(lambda: env)
    steps = Demonstrations.open(data).steps_for(domain)

    images = np.concatenate([episode.observations["image"][:-1] for episode in minari.MinariDataset(data)])
    assert np.array_equal(images, [obs["image"] for obs, _ in shown]) != jpeg
    expected = [domain.codec.encode(obs | {"image": image}) for (obs, _), image in zip(shown, images, strict=True)]
    assert torch.equal(steps.obs, torch.from_numpy(np.array(expected)))
    assert np.allclose([domain.codec.to_env(label) for label in steps.labels[:, 0].numpy()], [act for _, act in shown])
    assert steps.episode_lengths == [3, 3]


def test_an_image_is_decoded_only_as_jpeg():
    import h5py

    env, png = Quiz(spaces.Box(0, 255, (32, 32), np.uint8)), io.BytesIO()
    data, _ = create(env, lambda obs: 0)
    Image.new("L", (32, 32)).save(png, "PNG")
    with h5py.File(data / "main_data.hdf5", "a") as file:
        del file["episode_0/observations"]
        file["episode_0/observations"] = np.tile(np.frombuffer(png.getvalue(), np.uint8), (4, 1))
    with pytest.raises(InputError, match="cannot identify image"):
        Demonstrations.open(data).steps_for(DomainRef().resolve(lambda: env))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"id": "planted:Env-v0"}, "planted:Env-v0, which is not a registered Gymnasium id"),
        ({"id": "planted:parallel_env"}, "which is not a registered Gymnasium id"),
        ({"entry_point": "planted:Env"}, "with the entry point planted:Env"),
        ({"additional_wrappers": [{"name": "Flip", "entry_point": "planted:Flip", "kwargs": {}}]}, "wrappers Flip"),
        ({"kwargs": {"sutton_barto_reward": True}}, "with sutton_barto_reward=True.*--env-id CartPole-v1"),
        ({"max_episode_steps": 7}, "with max_episode_steps=7"),
    ],
)
def test_an_environment_that_is_not_the_plain_id_is_never_made_and_never_passed_over(
    tmp_path, monkeypatch, spec, message
):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    data, _ = create(gymnasium.make("CartPole-v1"), leaning)
    # Without its spaces, Minari would make the environment to learn them.
    edit(data, lambda metadata: (metadata["env_spec"].update(spec), metadata.pop("observation_space")))
    with pytest.raises(InputError, match=message):
        train(ImitationConfig(demonstrations=data))
    with pytest.warns(UserWarning, match="was recorded with .*, unlike the CartPole-v1 of this run"):
        steps = Demonstrations.open(data).steps_for(DomainRef(env_id="CartPole-v1").resolve())
    assert steps.obs.shape == (6, 1, 4)
    assert "planted" not in sys.modules


@pytest.mark.filterwarnings("error:.*was recorded with")
def test_the_same_keywords_or_one_of_our_tasks_get_no_warning():
    def make_env():
        return gymnasium.make("CartPole-v1", sutton_barto_reward=True)

    dataset = Demonstrations.open(create(make_env(), leaning)[0])
    ours = dataset.steps_for(DomainRef("cartpole").resolve())
    assert torch.equal(dataset.steps_for(DomainRef().resolve(make_env)).obs, ours.obs)


def test_a_dataset_of_another_environment_is_refused_with_both_shapes():
    data, _ = create(gymnasium.make("CartPole-v1"), leaning)
    with pytest.raises(
        InputError, match=r"fit Acrobot-v1: observations is shaped \(6, 4\), but should be \(steps, 6\)"
    ):
        train(ImitationConfig(demonstrations=data, env_id="Acrobot-v1"))
