from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from agents import export_policy, load_agent, train
from agents.export.nesting import named_leaves
from scripts.export import main
from taxi_il import make_batch, make_env
from taxi_il.domains.registry import load_domain
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import CPU
from tests.support.toy_envs import Linear, Masked, Quiz, ppo

pytest.importorskip("onnxscript", reason="the export extra is not installed")
Session = pytest.importorskip("onnxruntime", reason="the export extra is not installed").InferenceSession
pytestmark = pytest.mark.filterwarnings("ignore:.* does nothing with")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(make, sample=False, **settings):
    run = train(ppo("run", **settings), make_env=make)
    export_policy(run, "policy.onnx", make_env=make, episodes=2, sample=sample)
    return load_agent(run), Session("policy.onnx")


def outputs(session, inputs):
    return dict(zip((own.name for own in session.get_outputs()), session.run(None, inputs), strict=True))


def test_a_kitchens_file_plays_its_environment_from_observations(capsys):
    main(["cramped_room", "--out", "new/cook.onnx", "--episodes", "1"])
    assert "agreed with the policy on 1,600 decisions" in capsys.readouterr().out
    assert b"agents/" not in Path("new/cook.onnx").read_bytes(), "it should hold no stack traces"
    session, env, agent = Session("new/cook.onnx"), make_env("cramped_room"), load_agent("cramped_room")
    assert not session.get_modelmeta().custom_metadata_map["must_supply"]
    obs, _ = env.reset(seed=0)
    for _ in range(60):
        actions = dict(zip(obs, session.run(None, {"observation": np.stack([*obs.values()])})[0], strict=True))
        assert actions == agent(obs)
        obs, *_ = env.step(actions)


@pytest.mark.parametrize("task", ["counter_circuit", "forced_coordination"])
def test_a_kitchens_features_are_the_same_in_tensors(task):
    domain, batch = load_domain(task), make_batch(task, num_envs=64, device="cpu", seed=0)
    read, random = domain.features["kitchen"].preprocessor(domain, CPU), torch.Generator().manual_seed(0)
    batch.reset()
    for _ in range(300):
        obs = batch.step(torch.randint(6, (64, 2), generator=random)).obs
    assert torch.equal(read.from_observation(obs), read(obs).bool())


def test_nested_spaces_the_normaliser_and_the_memory_are_in_the_file():
    seen = spaces.Dict(place=spaces.Box(5, 90, (2, 2)), kinds=spaces.Tuple([spaces.Discrete(3, start=-1)]))
    done = spaces.Dict(push=spaces.Box(-0.1, 2, (2,)), gears=spaces.MultiDiscrete([2, 3], start=[1, 4]))
    agent, session = exported(partial(Quiz, seen, done), memory=4, normalize_observations=True)
    memory = np.zeros((5, 4), np.float32)
    for obs in (seen.sample() for _ in range(4)):
        inputs = {name: np.stack([part] * 5) for name, part in named_leaves("observation", obs).items()}
        got, expected = outputs(session, inputs | {"memory": memory}), agent(obs)
        memory = got["next_memory"]
        assert got["action.gears"][-1].tolist() == expected["gears"].tolist()
        assert got["action.push"][-1] == pytest.approx(expected["push"], abs=1e-5)
    assert memory.any()


def test_a_sampling_file_draws_from_its_noise_among_the_legal_actions():
    _, session = exported(partial(Masked, "info"), sample=True)
    noise = np.random.default_rng(0).standard_normal((4000, 3), np.float32)
    inputs = {"observation": np.ones((4000, 1), np.float32), "action_mask": np.int8([[0, 1, 1]] * 4000), "noise": noise}
    got = outputs(session, inputs)
    assert 0 not in got["action"]
    assert np.bincount(got["action"]) / 4000 == pytest.approx(np.exp(got["log_probs"][0]), abs=0.03)


def test_a_fleets_file_starts_from_features_and_says_what_to_supply(capsys):
    main(["fleet2", "--out", "fleet.onnx", "--episodes", "1"])
    session, env, agent = Session("fleet.onnx"), make_env("fleet2"), load_agent("fleet2")
    needs = session.get_modelmeta().custom_metadata_map["must_supply"]
    assert "fleet features" in needs and "shield" in needs
    assert needs in " ".join(capsys.readouterr().out.split())
    obs, _ = env.reset(seed=0)
    rows = torch.from_numpy(agent.codec.encode(obs)[None])
    features = agent.preprocess(rows)
    choices = torch.from_numpy(session.run(None, {"features": features.numpy()})[0])
    assert agent.shield.actions(rows, features, choices)[0].tolist() == [*agent(obs).values()]


class Fickle(nn.Linear):
    def forward(self, features):
        return super().forward(features) * (-1 if torch.compiler.is_exporting() else 1)


class Branching(nn.Linear):
    def forward(self, features):
        return super().forward(features if features.sum() > 0 else -features)


@pytest.mark.parametrize(("actor", "message"), [(Fickle, "disagree on the action"), (Branching, "cannot export")])
def test_a_file_that_would_not_play_as_the_policy_is_never_written(actor, message):
    network = Linear(2)
    network.actor = actor(2, 2)
    run = train(ppo("run"), make_env=Quiz, network=network)
    Path("policy.onnx").write_text("old")
    with pytest.raises(InputError, match=f"policy.onnx was not written: .*{message}"):
        export_policy(run, "policy.onnx", make_env=Quiz, network=network)
    assert Path("policy.onnx").read_text() == "old"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out a.onnx", "name one run"),
        ("cartpole", "out: is missing"),
        ("cartpole --out best.safetensors", "should end in .onnx"),
        ("nowhere --out a.onnx", "no policy at nowhere"),
        ("cartpole --out a.onnx --task pickup3", "does not fit pickup3"),
    ],
)
def test_bad_input_gets_a_message_and_no_file(words, message):
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        main(words.split())
    assert list(Path().iterdir()) == []


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr("agents.export.onnx_file.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"taxi-il\[export\]"):
        export_policy("cartpole", "policy.onnx")
