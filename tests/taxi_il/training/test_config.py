import json
from pathlib import Path

import numpy as np
import pytest

from agents import FinetuneConfig, PpoConfig, load_agent, train
from agents.experiment.planning import _LIMITS, plan_experiments
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError
from tests.support.toy_envs import finetune, ppo


def test_numpy_scalars_and_paths_survive_params_json(tmp_path):
    config = FinetuneConfig(horizon=np.int64(7), gamma=np.float32(0.5), init=Path("a run/é"), out=tmp_path)
    path = tmp_path / "params.json"
    path.write_text(json.dumps(config.params(), allow_nan=False))
    assert FinetuneConfig(**FinetuneConfig.read_params(path), out=tmp_path).model_dump() == config.model_dump()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"horizon": 8, "gam', "cut short or is not JSON"),
        ("[1]", "should hold a JSON object"),
        ('{"format_version": 3, "novelty": 1}', "format version 3"),
        ('{"trainer": "bc"}', "for bc, not ppo"),
        ('{"horizn": 8}', "unknown key 'horizn'; did you mean 'horizon'"),
        ('{"self": 8}', "unknown key 'self'"),
        ('{"gamma": 2}', "gamma: should be less than or equal to 1"),
        ('{"clip_reward": Infinity}', "clip_reward: should be"),
        ('{"overwrite": true}', "give --overwrite instead"),
    ],
)
def test_a_bad_params_file_gets_a_message_that_names_it_and_the_fault(tmp_path, text, message):
    path = tmp_path / "params.json"
    path.write_text(text)
    with pytest.raises(InputError, match=f"params.json.*{message}"):
        PpoConfig.read_params(path)


def planned(**settings):
    return plan_experiments(PpoConfig(env_id="CartPole-v1", **settings))[0].config


@pytest.mark.parametrize(
    ("name", "cap"),
    [("width", 4096), ("depth", 16), ("memory", 4096), ("workers", 256), ("threads", 1024), ("eval_episodes", 10**6)],
)
def test_a_cap_holds_for_a_setting_and_for_a_file(tmp_path, name, cap):
    assert getattr(planned(**{name: cap}, out=tmp_path / "run"), name) == cap
    with pytest.raises(ValueError, match=f"less than or equal to {cap}"):
        planned(**{name: cap + 1}, out=tmp_path / "run")
    (tmp_path / "params.json").write_text(json.dumps({name: cap + 1}))
    with pytest.raises(InputError, match=f"{name}: should be less than or equal to {cap}"):
        planned(config=tmp_path / "params.json", out=tmp_path / "run")


def test_a_stored_run_past_a_cap_resumes_and_is_fine_tuned(tmp_path, monkeypatch):
    with monkeypatch.context() as without_cap:
        without_cap.setitem(_LIMITS, "depth", 99)
        run = train(ppo(tmp_path / "deep", env_id="CartPole-v1", depth=17, width=2))
    assert read_metrics(train(PpoConfig(out=run, resume=True, n_timesteps=36)))[-1]["steps"] == 36
    assert load_agent(train(finetune(tmp_path / "tuned", run))).architecture.depth == 17
