import json
import math

import pytest
import torch

from agents import BfsAgent, ImitationConfig, train
from agents.algorithms.bc import regret_error
from agents.experiment.planning import plan_experiments
from experts import OptimalAgent
from taxi_il.training.locations import PARAMS
from taxi_il.utils.errors import Interrupted
from tests.support.runs import after_iteration, assert_same_run, press_ctrl_c, same_tensors, tiny, weights
from tests.support.toy_envs import iterate, learner_for

ROUTES = {"task": "deliver3", "features": "routes", "normalize_observations": False, "expert": "optimal"}


def routes_run(out, **settings):
    return tiny("dagger", **ROUTES | settings, out=out)


@pytest.mark.parametrize(
    ("logits", "regrets", "playable", "error"),
    [
        ([7.0, 4.0], [0, 3.0], [True, True], 0),
        ([0.0, 0.0], [0, 6.0], [True, True], 2 * (3 - 0.5)),
        ([0.0, -1e4], [0, 6.0], [True, False], 0),
        ([0.0, -15.0], [0, math.inf], [True, True], 5 - 0.5),
        ([0.0, -50.0], [0, math.inf], [True, True], 0),
    ],
)
def test_the_error_is_in_the_differences_among_playable_actions(logits, regrets, playable, error):
    found = regret_error(torch.tensor(logits).log_softmax(-1), torch.tensor(regrets), torch.tensor(playable))
    assert found.item() == pytest.approx(error, abs=1e-5)


def test_the_stored_regrets_are_those_of_the_stored_states_and_are_learned(tmp_path):
    learner = learner_for(routes_run(tmp_path, num_envs=16, buffer_capacity=128, width=16))
    iterate(learner, 1)
    regrets, features, labels = learner.buffer.state_dict()["columns"].values()
    visited = learner.rollout.obs[:-1].flatten(0, 1)
    assert torch.equal(regrets, OptimalAgent("deliver3").regrets(visited)[:, 0])
    assert torch.equal(features, learner.agent.preprocess(visited)[:, 0])
    assert torch.equal(labels, regrets == 0)

    def error():
        return regret_error(learner.model.distribution(features).log_probs, regrets, regrets.isfinite()).mean()

    before = error()
    learner.cloning.train_on(learner.buffer, 150)
    assert error() < 0.5 * before


@pytest.mark.parametrize(
    ("settings", "learns_regrets"),
    [
        ({}, True),
        ({"task": "fuel3"}, True),
        ({"expert": "bfs"}, False),
        ({"memory": 8}, False),
        ({"features": "flat"}, False),
        ({"task": "fleet2", "features": "routes"}, False),
        ({"regret_coef": 0}, False),
    ],
)
def test_the_tuned_defaults_learn_regrets_only_where_they_apply(tmp_path, settings, learns_regrets):
    (experiment,) = plan_experiments(
        ImitationConfig(**{"task": "deliver5", "expert": "optimal"} | settings, out=tmp_path)
    )
    assert bool(experiment.config.regret_coef) == learns_regrets


@pytest.mark.parametrize("stores_the_setting", [True, False])
def test_a_run_resumes_exactly_even_if_its_params_lack_the_setting(tmp_path, stores_the_setting):
    run = tmp_path / "broken"
    settings = {"regret_coef": 1, "optimizer": "muon"} if stores_the_setting else {"regret_coef": 0}
    unbroken = train(routes_run(tmp_path / "unbroken", **settings))
    with after_iteration(3, press_ctrl_c), pytest.raises(Interrupted):
        train(routes_run(run, **settings))
    if not stores_the_setting:
        params = json.loads((run / PARAMS).read_text())
        del params["regret_coef"], params["optimizer"]
        (run / PARAMS).write_text(json.dumps(params))
    assert_same_run(train(ImitationConfig(out=run, resume=True, device="cpu")), unbroken)


def test_a_file_of_a_few_settings_leaves_regrets_to_the_tuned_defaults(tmp_path):
    (file := tmp_path / "few.json").write_text('{"task": "deliver5", "expert": "optimal"}')
    assert plan_experiments(ImitationConfig(config=file, out=tmp_path / "run"))[0].config.regret_coef > 0


def test_an_expert_without_regrets_gets_a_warning_and_teaches_by_its_labels(tmp_path, caplog):
    plain = train(routes_run(tmp_path / "plain", expert="bfs"))
    assert "regret_coef" not in caplog.text
    handed = train(routes_run(tmp_path / "handed"), expert=BfsAgent("deliver3"))
    assert "this expert reports no regrets" in caplog.text
    assert same_tensors(weights(handed), weights(plain))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory": 4}, "without memory"),
        ({"demonstrations": "demos"}, "demonstrations hold no regrets"),
        ({"task": "fleet2", "features": "fleet"}, "shield"),
    ],
)
def test_regrets_are_refused_where_they_cannot_be_learned(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        train(tiny("bc", **ROUTES | settings, regret_coef=1, out=tmp_path))
