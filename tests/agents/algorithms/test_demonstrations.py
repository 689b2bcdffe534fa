import json
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pytest

from agents import ImitationConfig, train
from scripts import bc, record
from taxi_il import multi_taxi_v0, single_taxi_v0
from taxi_il.demonstrations import Demonstrations
from taxi_il.domains.taxi.world.tasks import load_task
from taxi_il.training.locations import PARAMS
from taxi_il.training.run_folder import read_metrics
from taxi_il.utils.errors import InputError
from tests.support.runs import TASK, Killed, after_iteration, assert_same_run, contents, kill, tiny, write_task

minari = pytest.importorskip("minari", reason="needs the minari extra")

SHORT_MAP = ["+-----+", "| : : |", "+-----+"]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("tried to reach the network"))


def recorded(out, task, episodes, *words):
    record.main(["--task", task, "--episodes", str(episodes), "--out", str(out), "--device", "cpu", *words])
    return out


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="module")
def dataset(task, tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("datasets") / "small", task, 3)


@pytest.fixture
def copy(dataset, tmp_path):
    return shutil.copytree(dataset, tmp_path / "copy")


@pytest.mark.parametrize(
    ("out", "place"),
    [("a", "here/a"), ("a/b/c-v0/", "here/a/b/c-v0"), ("../a", "a"), (".", "here"), ("new/../a", "here/a")],
)
def test_the_folder_may_be_a_relative_path(task, tmp_path, monkeypatch, out, place):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    recorded(out, task, 2)
    assert set(contents(tmp_path)) == {Path(place, "data", name) for name in ("metadata.json", "main_data.hdf5")}
    assert Demonstrations.open(Path(out)).expert == "bfs"


@pytest.mark.parametrize("out", ["copy", "new/nested"])
def test_a_full_disk_gets_one_line_and_changes_nothing(task, copy, tmp_path, out):
    resource = pytest.importorskip("resource")
    before, limits = (contents(tmp_path), set(tmp_path.rglob("*"))), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(SystemExit) as stop:
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
        try:
            recorded(tmp_path / out, task, 20, "--overwrite")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(stop.value).startswith(f"error: cannot write {tmp_path / out}/data/main_data.hdf5: File too large")
    assert (contents(tmp_path), set(tmp_path.rglob("*"))) == before


def test_minari_loads_the_episodes_and_they_replay_in_the_environment(tmp_path, monkeypatch):
    recorded(tmp_path / "bfs-v0", "pickup3", 5)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset, task = minari.load_dataset("bfs-v0"), load_task("pickup3")
    env = single_taxi_v0.gym_env(**task.options.keywords())

    assert list(minari.list_local_datasets()) == ["bfs-v0"]
    assert (dataset.observation_space, dataset.action_space) == (env.observation_space, env.action_space)
    assert (dataset.spec.total_episodes, dataset.total_steps) == (5, sum(len(episode) for episode in dataset))
    ours = dataset.storage.metadata["taxi_il"]
    assert (ours["format_version"], ours["task_definition"]) == (1, task.definition())
    for episode in dataset:
        first = episode.observations[0].tolist()
        env.reset(options={"start": {"taxis": [first[:2]], "passengers": [first[at : at + 2] for at in (2, 5, 8)]}})
        for time, action in enumerate(episode.actions):
            obs, *results, _ = env.step(action)
            assert np.array_equal(obs, episode.observations[time + 1])
            assert results == [episode.rewards[time], episode.terminations[time], episode.truncations[time]]
            assert episode.infos["best_actions"][time, action]
        assert episode.terminations[-1]


def test_an_episode_that_runs_out_of_time_is_truncated(tmp_path):
    folder = recorded(tmp_path / "cut", write_task(tmp_path, TASK.replace("12", "1")), 3)
    episodes = list(minari.MinariDataset(folder / "data"))
    assert all(episode.truncations.tolist() == [True] and not episode.terminations.any() for episode in episodes)


def test_a_clone_learns_from_the_dataset_alone(tmp_path, monkeypatch):
    folder = recorded(tmp_path / "many", write_task(tmp_path), 200)
    (tmp_path / "small.toml").unlink()
    monkeypatch.setattr("agents.training.make_expert", pytest.fail)
    monkeypatch.chdir(tmp_path)
    size = {"width": 64, "batch_size": 128, "updates_per_iteration": 50, "eval_episodes": 100}
    rows = read_metrics(train(tiny("bc", demonstrations=folder, holdout=0, **size)))
    assert rows[0]["eval_solved"] < 0.1 and rows[-1]["eval_solved"] > 0.8
    assert rows[-1]["labels"] == minari.MinariDataset(folder / "data").total_steps
    assert (tmp_path / "checkpoints/small/bc" / PARAMS).exists()


def test_a_task_with_a_view_is_recorded_as_the_view_and_cloned(tmp_path):
    folder = recorded(tmp_path / "search", "search3", 10)
    for row in minari.MinariDataset(folder / "data")[0].observations.tolist():
        for place in (row[2:4], row[5:7], row[8:10]):
            assert place == [7, 12] or max(abs(place[0] - row[0]), abs(place[1] - row[1])) <= 2
    run = train(tiny("bc", demonstrations=folder, features="grid", normalize_observations=False, out=tmp_path / "run"))
    assert read_metrics(run)[-1]["held_out_loss"] > 0


def test_a_fleet_is_recorded_and_cloned_with_a_label_for_each_taxi(tmp_path):
    folder = recorded(tmp_path / "fleet", "fleet2", 2)
    dataset = minari.MinariDataset(folder / "data")
    env = multi_taxi_v0.parallel_env(**load_task("fleet2").options.keywords())
    assert all(env.observation_space("taxi_1").contains(obs[1]) for obs in dataset[0].observations)
    assert all(dataset.action_space.contains(actions) for actions in dataset[0].actions)
    run = train(tiny("bc", demonstrations=folder, holdout=0, out=tmp_path / "run"))
    assert read_metrics(run)[-1]["labels"] == 2 * dataset.total_steps


def test_cloning_resumes_and_reruns_exactly_but_not_on_other_data(task, copy, tmp_path):
    unbroken, out = train(tiny("bc", demonstrations=copy, out=tmp_path / "unbroken")), tmp_path / "run"
    with after_iteration(3, kill), pytest.raises(Killed):
        train(ImitationConfig(config=unbroken / PARAMS, out=out, device="cpu"))
    moved = copy.rename(tmp_path / "moved")
    assert_same_run(train(ImitationConfig(out=out, demonstrations=moved, resume=True, device="cpu")), unbroken)
    recorded(moved, task, 3, "--overwrite", "--seed", "1")
    with pytest.raises(InputError, match="have changed since this run began"):
        train(ImitationConfig(out=out, resume=True, device="cpu"))


def test_the_checksum_is_that_of_runs_stored_with_version_1():
    dataset = Demonstrations.open(Path(__file__).parents[2] / "data/formats/demonstrations_v1")
    assert dataset.steps_for(dataset.domain).checksums()["checksum"] == 2216495436


def test_nothing_is_overwritten_unasked_or_by_a_recording_that_fails(task, copy, tmp_path, monkeypatch):
    before = contents(copy)
    with pytest.raises(SystemExit, match=r"already holds a dataset.*--overwrite"):
        recorded(copy, task, 1)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/metadata.json").write_text('{"of": "my survey"}')
    with pytest.raises(SystemExit, match="is not a dataset"):
        recorded(tmp_path, task, 1, "--overwrite")
    monkeypatch.setattr("taxi_il.datasets.recording.play", lambda *_: kill())
    with pytest.raises(Killed):
        recorded(copy, task, 1, "--overwrite")
    assert contents(copy) == before


def test_overwrite_replaces_the_dataset_and_no_other_file(task, copy):
    (copy / "data/notes.txt").write_text("mine")
    recorded(copy, task, 1, "--overwrite")
    assert minari.MinariDataset(copy / "data").total_episodes == 1
    assert sorted(path.name for path in (copy / "data").iterdir()) == ["main_data.hdf5", "metadata.json", "notes.txt"]


def test_minari_lists_all_that_is_recorded_in_its_root(task, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    ids = ["plain-v1", "taxi/nested-v0", "taxi/small/deep-v12"]
    for name in ids:
        recorded(tmp_path / name, task, 1)
    before = sorted(tmp_path.rglob("*"))
    for name in ("unversioned", "taxi/a.b-v0", "my group/a-v0", "x/a-v0", "data/a-v0", "."):
        with pytest.raises(SystemExit, match=r"in Minari's root.*such as name-v0"):
            recorded(tmp_path / name, task, 1)
    with pytest.raises(SystemExit, match="lists none inside it"):
        recorded(tmp_path / "plain-v1/inner-v0", task, 1)
    assert sorted(tmp_path.rglob("*")) == before
    assert list(minari.list_local_datasets()) == ids
    assert minari.load_dataset("taxi/nested-v0").id == "taxi/nested-v0"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--task", "pickup3"], "recorded on small, which pickup3 is not"),
        (["--env-id", "CartPole-v1"], "recorded on small, which CartPole-v1 is not"),
        (["--expert", "optimal"], "from the bfs expert, not optimal"),
        (["--demonstrations", "nowhere"], "nowhere holds no Minari dataset"),
    ],
)
def test_settings_that_contradict_the_dataset_are_refused(dataset, tmp_path, words, message):
    with pytest.raises(SystemExit, match=message):
        bc.main(["--demonstrations", str(dataset), "--out", str(tmp_path), *words])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda metadata: metadata.pop("taxi_il"), "does not name its environment"),
        (lambda metadata: metadata.pop("total_episodes"), "not that of a Minari dataset"),
        (lambda metadata: metadata.update(total_steps=10**14), "would take .* GB"),
        (lambda metadata: metadata["taxi_il"].update(format_version=2), "format version 2"),
        (
            lambda metadata: metadata["taxi_il"]["task_definition"].update(domain_map=SHORT_MAP),
            "does not fit small: observations holds",
        ),
    ],
)
def test_foreign_newer_and_mislabelled_datasets_each_get_their_message(copy, edit, message):
    path = copy / "data/metadata.json"
    metadata = json.loads(path.read_text())
    edit(metadata)
    path.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match=message):
        dataset = Demonstrations.open(copy)
        dataset.steps_for(dataset.own_domain())


@pytest.mark.parametrize("name", ["metadata.json", "main_data.hdf5"])
def test_a_truncated_dataset_is_reported(copy, name):
    path = copy / "data" / name
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="truncated or damaged"):
        dataset = Demonstrations.open(copy)
        dataset.steps_for(dataset.own_domain())


def test_a_missing_extra_says_how_to_get_it(task, dataset, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(SystemExit, match=r"pip install .*\[minari\]"):
        recorded(tmp_path, task, 1)
    with pytest.raises(InputError, match=r"pip install .*\[minari\]"):
        train(tiny("bc", demonstrations=dataset, out=tmp_path))
