import json
from pathlib import Path

import gymnasium
import pytest

from agents import ImitationConfig, PpoConfig, train
from agents.experiment.planning import plan_experiments
from taxi_il.domains.simulated import SimulatedDomain
from taxi_il.training.locations import pretrained_runs
from taxi_il.utils.errors import InputError

DATASET = Path(__file__).parents[2] / "data/formats/demonstrations_v1"
EXTERNAL, OFFLINE = {"env_id": "CartPole-v1"}, {"demonstrations": DATASET}
MAKE_ENV = {"make_env": lambda: gymnasium.make("CartPole-v1")}


@pytest.fixture
def warned_of(tmp_path, recwarn):
    """The settings that a run's plan warns of."""

    def plan(kind, make_env=None, network=False, own_expert=False, **settings):
        if "demonstrations" in settings:
            pytest.importorskip("minari", reason="needs the minari extra")
        recwarn.clear()
        plan_experiments(
            kind(out=tmp_path / "run", device="cpu", **settings),
            make_env,
            ("network",) * network + ("expert",) * own_expert,
        )
        return [str(warning.message).split()[0] for warning in recwarn if warning.category is UserWarning]

    return plan


@pytest.mark.parametrize(
    ("kind", "setting", "idle_with", "used_with"),
    [
        (PpoConfig, {"task": "windy3"}, MAKE_ENV, {}),
        (PpoConfig, {"backend": "multi_taxi"}, EXTERNAL, None),
        (PpoConfig, {"backend": "multi_taxi"}, {"task": "cartpole"}, None),
        (PpoConfig, {"backend": "simulator"}, MAKE_ENV, {}),
        (PpoConfig, {"workers": 2}, {}, EXTERNAL),
        (PpoConfig, {"workers": 2}, EXTERNAL | {"num_envs": 1}, EXTERNAL),
        (PpoConfig, {"cuda_graphs": True}, {"seeds": (0, 1)}, None),
        (PpoConfig, {"width": 8}, {"network": True}, {}),
        (PpoConfig, {"depth": 1}, {"network": True}, {}),
        (PpoConfig, {"orthogonal_init": False}, {}, {"features": "flat"}),
        (PpoConfig, {"sequence_length": 16}, {}, {"memory": 4}),
        (PpoConfig, {"sequence_length": 16}, {"memory": 4, "horizon": 8}, {"task": "search3"}),
        (PpoConfig, {"shuffle_run_length": 4}, {"memory": 4}, {}),
        (PpoConfig, {"choice_threshold": 0.1}, {"memory": 4}, {}),
        (PpoConfig, {"choice_threshold": 0.1}, {"env_id": "Pendulum-v1"}, EXTERNAL),
        (PpoConfig, {"batch_size": 100}, {"num_envs": 2}, {}),
        (PpoConfig, {"critic_warmup": 4}, {"n_timesteps": 1}, {}),
        (PpoConfig, {"target_kl": 0.1}, {}, {"n_epochs": 2}),
        (PpoConfig, {"clip_range": 0.1}, {"num_envs": 2}, {}),
        (PpoConfig, {"clip_value": 0.1}, {"vf_coef": 0}, {}),
        (PpoConfig, {"gae_lambda": 0.5}, {"gamma": 0}, {}),
        (ImitationConfig, {"beta_decay": 0.2}, {}, {"dagger": True}),
        (ImitationConfig, {"expert": "optimal"}, {"own_expert": True}, {}),
        (ImitationConfig, {"compile": True}, OFFLINE, {}),
        (ImitationConfig, {"buffer_capacity": 999}, OFFLINE, {}),
        (ImitationConfig, {"action_noise": 0.1}, OFFLINE, None),
        (ImitationConfig, {"sequence_length": 4}, OFFLINE | {"memory": 4}, {"memory": 4}),
    ],
)
def test_a_setting_gets_one_warning_where_it_does_nothing(warned_of, kind, setting, idle_with, used_with):
    assert warned_of(kind, **setting, **idle_with) == list(setting)
    assert warned_of(kind, **idle_with) == []
    if used_with is not None:
        assert warned_of(kind, **setting, **used_with) == []


def test_turning_off_what_is_off_gets_no_warning(warned_of):
    assert warned_of(PpoConfig, workers=0, cuda_graphs=False, target_kl=0) == []


def test_in_a_file_only_a_departure_from_the_usual_gets_a_warning(warned_of, tmp_path):
    params = json.loads((pretrained_runs()["pickup3"] / "dagger-params.json").read_text())
    for changes, expected in [({"dagger": False}, []), ({"workers": 2}, ["workers"])]:
        (tmp_path / "params.json").write_text(json.dumps(params | changes))
        assert warned_of(ImitationConfig, config=tmp_path / "params.json") == expected


@pytest.mark.parametrize("kind", [ImitationConfig, PpoConfig])
def test_too_many_worlds_are_refused_before_one_is_made(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 16 * 10**9}))
    monkeypatch.setattr(SimulatedDomain, "training_batch", lambda *_: pytest.fail("the worlds were made"))
    with pytest.raises(InputError, match=r"20,000,000 worlds would take .* lower num_envs"):
        train(kind(num_envs=2e7, out=tmp_path, device="cpu"))
