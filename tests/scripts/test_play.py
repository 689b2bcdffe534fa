"""The play command, with scripted keys. tests/taxi_il/play/test_window.py presses real ones."""

import shlex
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from agents import load_agent
from scripts import bc, play, record
from taxi_il.datasets.played import Recorder
from taxi_il.demonstrations import Demonstrations
from taxi_il.domains.reference import DomainRef
from taxi_il.domains.registry import DOMAINS, load_domain
from taxi_il.utils.hardware import CPU
from tests.support.keyboards import scripted
from tests.support.reader import BUDGETS

minari = pytest.importorskip("minari", reason="recording needs the minari or the play extra")

NORTH, SOUTH, EAST, WEST, STAY, INTERACT = range(6)
KITCHEN = "--task cramped_room --partner cramped_room"
COURIER = Path(__file__).parents[2] / "examples/courier.py"


@pytest.fixture(autouse=True)
def fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("short.toml").write_text('domain = "overcooked"\nlayout = "cramped_room"\nhorizon = 3')
    with patch.dict(DOMAINS):
        yield


def played(flags, script):
    with scripted(script) as window:
        play.main(["--record", "me", *shlex.split(flags)])
    return window.screens


def episodes(folder="me"):
    return list(minari.MinariDataset(Path(folder, "data")).iterate_episodes())


def own_actions(seat=0):
    return [episode.actions.reshape(len(episode), -1)[:, seat].tolist() for episode in episodes()]


def files():
    return {path: path.read_bytes() for path in Path("me").rglob("*") if path.is_file()}


def test_each_key_is_a_step_and_only_the_persons_seat_is_labelled():
    screens = played(f"{KITCHEN} --seat 1 --no-real-time", "down 5s x left . space up 1s")
    assert own_actions(1) == [[SOUTH, WEST, STAY, INTERACT, NORTH]]
    assert episodes()[0].truncations.tolist() == [False] * 4 + [True] and not episodes()[0].terminations.any()
    assert screens[-1].score.split() == ["score", "0", "step", "5", "of", "400"] and "player_1" in screens[-1].title
    dataset = Demonstrations.open(Path("me"))
    steps = dataset.steps_for(dataset.domain)
    assert steps.acts.tolist() == [[False, True]] * 5
    assert steps.labels[:, 1].byte().argmax(-1).tolist() == own_actions(1)[0]
    assert load_agent("cramped_room").act(steps.obs)[:, 0].tolist() == own_actions(0)[0]


@pytest.mark.filterwarnings("ignore:buffer_capacity does nothing")
def test_a_clone_plays_as_the_person_did_and_not_as_the_partner():
    played(f"{KITCHEN} --no-real-time", "down " * 8 + "1s")
    assert SOUTH not in own_actions(1)[0]
    bc.main(["--demonstrations", "me", "--out", "clone", *BUDGETS["bc"].split(), "--updates-per-iteration", "30"])
    dataset = Demonstrations.open(Path("me"))
    assert (load_agent("clone").act(dataset.steps_for(dataset.domain).obs) == SOUTH).all()


@pytest.mark.parametrize(
    ("flags", "script", "expected"),
    [
        (KITCHEN, "3s up 0.3s space 0.25s", [NORTH, STAY, STAY, INTERACT, STAY]),
        (f"{KITCHEN} --speed 2", "up 1.1s", [NORTH, STAY, STAY]),
        (KITCHEN, "left:down 0.4s left:up 0.15s", [WEST, STAY, WEST, WEST, STAY]),
        (KITCHEN, "space:down 0.4s", [INTERACT, STAY, STAY, STAY]),
        (KITCHEN, "up 0.01s left right down down down 0.4s", [NORTH, WEST, EAST, STAY]),
        (KITCHEN, "up 0.2s tab 3s left 3s tab 0.15s", [NORTH, STAY, WEST, STAY]),
        ("--task cartpole --real-time --speed 10", "right 0.15s left 0.2s", [1, 1, 0, 0]),
    ],
    ids=["waits", "speed", "held arrow", "held space", "burst", "tab", "cannot wait"],
)
def test_in_real_time_the_clock_runs_from_the_first_key(flags, script, expected):
    played(flags, script)
    assert own_actions() == [expected]


def test_episodes_follow_on_enter_and_later_sittings_add_to_them(capsys):
    flags = "--task short.toml --partner random --no-real-time"
    screens = played(flags, "up up up 1s down 1s return left left left 1s return 1s")
    assert own_actions() == [[NORTH] * 3, [WEST] * 3]
    assert any("Enter starts the next" in screen.notice for screen in screens)
    played(f"{flags} --episodes 1", "right right right 1s return up 1s")
    assert own_actions() == [[NORTH] * 3, [WEST] * 3, [EAST] * 3]
    assert "Saved 1 episode to me, which holds 3" in capsys.readouterr().out
    played(f"{flags} --overwrite", "down 1s")
    assert own_actions() == [[SOUTH]]


def test_another_sitting_brings_other_starts():
    for _ in range(2):
        played("--task cartpole", "left 1s")
    first, second = (episode.observations[0] for episode in episodes())
    assert (first != second).all()


def test_two_windows_on_one_folder_keep_each_others_episodes():
    domain = load_domain("cartpole")
    origin, batch = DomainRef.to(domain).settings(), domain.evaluation_batch(range(1), CPU, 0)
    recorders = [Recorder(Path("me"), domain, origin, seat=0, overwrite=False) for _ in range(2)]
    batch.reset()
    for _ in range(3):
        for action, recorder in enumerate(recorders):
            recorder.keep(batch.latest, torch.tensor([[action]]))
            recorder.save()
    assert own_actions() == [[0, 0], [1, 1]]


def test_ctrl_c_keeps_the_unfinished_episode():
    with pytest.raises(SystemExit, match="130"):
        played("--task cartpole", "left right left 0.01s ctrl-c")
    assert own_actions() == [[0, 1, 0]]


def test_nothing_is_replaced_unasked_or_before_there_is_a_step_to_save(capsys):
    played("--task cartpole", "left 1s")
    before = files()
    with pytest.raises(SystemExit, match=r"not of a person's play on this cramped_room.*--overwrite"):
        played(KITCHEN, "up 1s")
    played(f"{KITCHEN} --overwrite", "1s")
    assert files() == before and "Nothing was recorded" in capsys.readouterr().out
    record.main(["--task", "pickup3", "--out", "me", "--overwrite", "--episodes", "1", "--device", "cpu"])
    before = files()
    with pytest.raises(SystemExit, match="not of a person's play"):
        played("--task pickup3", "up 1s")
    assert files() == before


def test_a_users_domain_refuses_illegal_keys_and_says_how_to_clone(capsys):
    screens = played(f"--task {COURIER} --record", "space 1s left 1s")
    assert '"interact" is not allowed now.' in [screen.notice for screen in screens]
    assert episodes("demos/my-courier-v0")[0].actions.tolist() == [2]
    _, command, *flags = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert [command, *flags] == ["bc", "--demonstrations", "demos/my-courier-v0", "--task", str(COURIER)]


def test_in_turns_a_key_pressed_out_of_turn_does_nothing():
    screens = played("--task hanabi_small --seat 1", "3 3 3s 5 6 7 8 9 0 q 0.1s")
    assert screens[0].notice == "The others are playing." and not any(screens[0].legal)
    dataset = Demonstrations.open(Path("me"))
    steps = dataset.steps_for(dataset.domain)
    assert steps.acts.tolist() == [[False, False], [False, True]]
    assert screens[0].actions[list(screens[0].actions)[own_actions(1)[0][1]]].startswith("hint")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--task fleet4 --partner fleet4", "shield"),
        ("--task pickup3 --partner bfs", "one agent"),
        ("--task pickup3 --seat 1", "one agent"),
        (f"{KITCHEN} --seat 2", "seat: should be"),
        ("--task cramped_room --partner coordination_ring", "does not fit"),
        ("--task cartpole --record short.toml", "is a file"),
    ],
)
def test_what_cannot_be_played_is_refused_before_the_window_opens(flags, message):
    with scripted("") as window, pytest.raises(SystemExit, match=message):
        play.main(shlex.split(flags))
    assert window.screens == []
