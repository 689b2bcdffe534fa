"""A run's files after a user has been at them, and runs whose environment, network or expert no file can hold."""

import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from agents import FinetuneConfig, ImitationConfig, PpoConfig, train
from agents.experiment.planning import plan_experiments
from taxi_il.domains.registry import load_domain
from taxi_il.evaluation.episodes import Episodes
from taxi_il.training.locations import BEST, LAST, METRICS, PARAMS
from taxi_il.training.run_folder import read_metrics, read_params
from taxi_il.utils.errors import InputError
from tests.support.runs import TASK, assert_same_run, contents, tiny, write_task

FORMATS = Path(__file__).parents[2] / "data/formats"
GONE = object()


def edit(path, **changes):
    settings = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({name: value for name, value in settings.items() if value is not GONE}))
    return path


def resume(run, **settings):
    return train(PpoConfig(out=run, resume=True, device="cpu", **settings))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Its best checkpoint is the first, and so not the last."""
    home, returns = tmp_path_factory.mktemp("finished"), iter([5.0, 1.0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agents.training.evaluate", lambda *_, **__: Episodes(*np.array([[next(returns)], [1], [0]])))
        return train(tiny("ppo", task=write_task(home), out=home / "run", seed=5, n_timesteps=64))


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def old_run(tmp_path):
    """Its checkpoints hold no checksum and no copy of the settings."""
    return shutil.copytree(FORMATS / "ppo_v1", tmp_path / "old")


@pytest.fixture(params=["new", "old"])
def repeat(request, tmp_path):
    """Plans a run from an edited copy of a pickup3 run's params.json."""
    (experiment,) = plan_experiments(PpoConfig(task="pickup3", out=tmp_path / "out"))
    path = tmp_path / PARAMS
    path.write_text(json.dumps(experiment.config.params()))
    if request.param == "old":
        edit(path, task_definition_of=GONE)
    return lambda **changes: plan_experiments(PpoConfig(config=edit(path, **changes), out=tmp_path / "out"))[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("task", "meant"), [(" Windy3", "windy3"), ("PICKUP3", "pickup3"), (GONE, "pickup3")])
def test_an_edited_task_is_the_one_that_is_trained(repeat, task, meant):
    params = repeat(task=task).config.params()
    assert (params["task"], params["task_definition"]) == (meant, load_domain(meant).description()["definition"])


def test_a_task_may_be_edited_to_a_file(repeat, tmp_path):
    domain = repeat(task=write_task(tmp_path)).domain
    assert (domain.name, domain.traits.step_limit) == ("small", 12)


def test_an_edited_definition_is_trained_with_a_warning_about_its_name(repeat):
    definition = load_domain("pickup3").description()["definition"] | {"step_limit": 7}
    with pytest.warns(UserWarning, match="differs from the named task pickup3 in step_limit"):
        assert repeat(task_definition=definition).domain.traits.step_limit == 7


def test_an_env_id_beside_a_task_is_refused(repeat):
    with pytest.raises(InputError, match="both a task and an env_id"):
        repeat(env_id="CartPole-v1")


def test_a_users_task_gives_way_to_a_named_one_but_not_to_a_misspelt_one(run, tmp_path):
    config = PpoConfig(config=run / PARAMS, out=tmp_path / "out")
    edit(run / PARAMS, task="windy3")
    assert plan_experiments(config)[0].domain.description() == load_domain("windy3").description()
    edit(run / PARAMS, task="windy_3")
    with pytest.raises(InputError, match="did you mean 'windy3'"):
        plan_experiments(config)


def test_a_resume_names_what_has_changed_in_the_task_file(run, tmp_path):
    with pytest.raises(InputError, match="differs in step_limit, num_passengers"):
        resume(run, task=write_task(tmp_path, TASK.replace("= 1", "= 2")))


@pytest.mark.parametrize(
    ("which", "changes", "message"),
    [
        ("run", {"horizon": 12}, "has horizon 12, but last.safetensors was trained with 8"),
        ("run", {"horizon": 4, "num_envs": 8}, "has num_envs 8, but"),
        ("run", {"seed": 6}, "has seed 6, but"),
        ("run", {"task": "windy3"}, "another task than"),
        ("run", {"env_id": "CartPole-v1"}, "another env_id than"),
        ("old_run", {"horizon": 12}, "horizon 12, but last.safetensors was trained with 32 steps an iteration"),
        ("old_run", {"width": 8}, "has width 8, but"),
        ("old_run", {"task": "windy3"}, "another task than"),
        ("old_run", {"seed": GONE}, "has no seed"),
    ],
)
def test_a_resume_names_the_edit_that_the_checkpoint_cannot_follow(request, which, changes, message):
    run = request.getfixturevalue(which)
    edit(run / PARAMS, **changes)
    before = contents(run)
    with pytest.raises(InputError, match=message):
        resume(run)
    assert contents(run) == before


def test_a_resume_follows_an_edited_learning_rate_and_says_so(run):
    edit(run / PARAMS, learning_rate=0.5)
    with pytest.warns(UserWarning, match=r"learning_rate 0\.5, but .* 0\.01; the rest of the run uses the new"):
        assert plan_experiments(PpoConfig(out=run, resume=True))[0].config.learning_rate == 0.5


def test_keys_that_params_json_has_lost_come_back_from_the_checkpoint(run, finished):
    (run / PARAMS).write_text("{}")
    assert read_params(run) == json.loads((finished / PARAMS).read_text())
    assert contents(resume(run)) == contents(finished)


def test_metrics_are_read_as_an_editor_saves_them(run, finished):
    lines = (run / METRICS).read_text().splitlines()
    for text in ("\ufeff\r\n" + " \r\n\r\n".join(lines) + "\r\n\r\n", "\n".join(lines)):
        (run / METRICS).write_bytes(text.encode())
        assert read_metrics(run) == read_metrics(finished)
    assert_same_run(resume(run), finished)
    (run / METRICS).write_text(f"{lines[0]}\n\n[1]\n")
    with pytest.raises(InputError, match=r"metrics\.jsonl: line 3 should be a JSON object"):
        read_metrics(run)


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-4] + b"oops")])
def test_a_resume_brings_back_a_lost_best_policy(run, finished, caplog, lose):
    lose(run / BEST)
    assert contents(resume(run)) == contents(finished)
    assert "has been restored" in caplog.text


def test_a_best_policy_without_a_copy_is_reported_missing(old_run):
    (old_run / BEST).unlink()
    with pytest.raises(InputError, match=r"best\.safetensors is missing"):
        resume(old_run)
    shutil.copy(old_run / LAST, old_run / BEST)
    assert read_metrics(resume(old_run, n_timesteps=128))[-1]["steps"] == 128


def test_a_run_on_make_env_stores_only_that_and_asks_for_it_again(finished, tmp_path):
    def make_env():
        return gymnasium.make("CartPole-v1", max_episode_steps=5)

    config = PpoConfig(config=finished / PARAMS, out=tmp_path / "run", env_id="CartPole-v1", device="cpu")
    run = train(config, make_env=make_env)
    assert not any(word in (run / PARAMS).read_text() for word in ("pickup3", "small", "simulator"))
    for again in (
        PpoConfig(out=run, resume=True),
        PpoConfig(config=run / PARAMS, out=tmp_path / "new"),
        FinetuneConfig(init=run, out=tmp_path / "new"),
    ):
        with pytest.raises(InputError, match="make_env; pass it again"):
            train(again)
        assert plan_experiments(again.changed(env_id="CartPole-v1"), make_env)[0].domain.factory is make_env


def test_an_old_run_on_make_env_asks_for_it_and_is_not_taken_for_pickup3():
    run = FORMATS / "masked_dagger_v1"
    assert {"task", "backend"}.isdisjoint(read_params(run))
    with pytest.raises(InputError, match=r"'Masked'.*make_env, pass it again"):
        plan_experiments(ImitationConfig(out=run, resume=True))


def test_a_run_with_its_own_expert_is_not_resumed_with_ours(tmp_path):
    config = tiny("bc", task=write_task(tmp_path), out=tmp_path / "run", n_timesteps=32).without("expert")
    run = train(config, expert=lambda obs: 0)
    assert "expert" not in read_params(run)
    with pytest.raises(InputError, match="its own expert; pass it again"):
        train(ImitationConfig(out=run, resume=True))
    with pytest.warns(UserWarning, match="a run with its own expert"):
        plan_experiments(ImitationConfig(config=run / PARAMS, out=tmp_path / "new"))
