"""The example that converts people's games. None of those games is here, so the test makes up one of its own."""

import os
import pickle
import runpy
import tarfile
from pathlib import Path

import numpy as np
import pytest

from taxi_il import InputError

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/human_games.py"))


def row(first, facing, joint_action):
    cooks = [{"position": first, "orientation": facing}, {"position": [3, 1], "orientation": [0, -1]}]
    return {"state": str({"players": cooks}), "joint_action": str(joint_action), "reward": 0.0}


def test_a_game_is_replayed_on_our_rules_and_refused_where_it_departs_from_them():
    game = [row([2, 1], [0, -1], [[-1, 0], [0, 0]]), row([1, 1], [-1, 0], ["INTERACT", [0, 0]])]
    game.append(row([1, 1], [-1, 0], [[0, 0], [0, 1]]))
    observations, actions = EXAMPLE["replayed"]("cramped_room", game)
    assert actions == [[3, 4], [5, 4], [4, 1]]
    assert np.array(observations)[:, 0, 1, 1, 23].tolist() == [0, 0, 1]  # the onion that it takes
    for wrong in (row([1, 2], [0, 1], [[0, 0], [0, 0]]), game[2] | {"reward": 5.0}):
        with pytest.raises(InputError, match="does not replay on our rules at step 2"):
            EXAMPLE["replayed"]("cramped_room", [*game[:2], wrong])


@pytest.mark.parametrize("package", ["folder", "other.tar.gz", "missing"])
def test_no_other_pickle_is_loaded(tmp_path, package):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/clean_train_trials.pickle").write_bytes(pickle.dumps(MakesAFolder()))
    with tarfile.open(tmp_path / "other.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "folder", "folder")
    with pytest.raises(InputError, match=r"is not overcooked-ai 1\.1\.0"):
        EXAMPLE["convert"](EXAMPLE["Config"](package=[tmp_path / package], out=tmp_path / "out"))
    assert not (tmp_path / "ran").exists() and not (tmp_path / "out").exists()
