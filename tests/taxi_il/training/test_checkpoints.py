import pickle
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from agents import load_agent
from taxi_il.training.checkpoints import load_checkpoint, save_checkpoint, save_model
from taxi_il.utils.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "last.safetensors"


def test_nested_tensors_and_plain_data_come_back_even_if_they_share_memory(path):
    grid = torch.arange(6).view(2, 3)
    save_checkpoint(path, {"a": {"whole": grid, "turned": grid.T, "none": {}}, "count": 2**70, "best": None})
    state = load_checkpoint(path)
    assert torch.equal(state["a"]["whole"], grid) and torch.equal(state["a"]["turned"], grid.T)
    assert (state["a"]["none"], state["count"], state["best"]) == ({}, 2**70, None)


def test_a_file_cut_at_any_byte_is_called_truncated(path):
    save_checkpoint(path, {"weights": torch.ones(4)})
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            load_checkpoint(path)


def test_another_programs_safetensors_file_is_told_apart(path):
    save_file({"weights": torch.ones(4)}, path)
    with pytest.raises(InputError, match="not a taxi-il checkpoint"):
        load_checkpoint(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    save_checkpoint(path, {"format_version": 3})
    with pytest.raises(InputError, match=r"format version 3.*upgrade"):
        load_checkpoint(path)


@pytest.mark.parametrize("save", [torch.save, lambda value, path: path.write_bytes(pickle.dumps(value))])
def test_a_pickle_is_refused_without_being_run(path, tmp_path, save):
    witness = tmp_path / "ran"

    class LeavesAFile:
        def __reduce__(self):
            return witness.touch, ()

    save(LeavesAFile(), path)
    with pytest.raises(InputError, match="not a safetensors file"):
        load_checkpoint(path)
    assert not witness.exists()


def test_no_changed_byte_changes_what_is_loaded(path):
    save_checkpoint(path, {"weights": torch.ones(2), "flag": torch.tensor(True), "none": torch.ones(0), "steps": 64})
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with suppress(InputError):
            state = load_checkpoint(path)
            assert (state["weights"].tolist(), state["flag"].item(), state["steps"]) == ([1, 1], True, 64)


@pytest.mark.parametrize("half", [0, 1])
def test_a_stored_checksum_still_holds_and_shows_damage(path, half):
    stored = Path(__file__).parents[2] / "data/formats/checksummed_v1.safetensors"
    assert load_checkpoint(stored)["model"]["weight"].tolist() == list(range(200))
    content = bytearray(stored.read_bytes())
    middle = len(content) // 2
    content[half * middle : (half + 1) * middle] = bytes(middle)
    path.write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        load_checkpoint(path)


def test_saving_an_agent_in_place_of_its_model_says_so(tmp_path):
    with pytest.raises(InputError, match=r"such as agent\.model"):
        save_model(load_agent("pickup3"), tmp_path, "mine")
