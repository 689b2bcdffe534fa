"""Every option that takes a path takes a relative one, which leads from the folder that the command runs in."""

import shlex
from pathlib import Path
from typing import get_args

import pytest

from scripts.main import COMMANDS
from taxi_il.utils.command import parse
from tests.support.reader import config_of, type_in
from tests.support.runs import TASK

FILES = {
    "small.toml": TASK,
    "settings.json": '{"seed": 7}',
    "starts.json": '[{"taxis": [[0, 0]], "passengers": [[1, 1]]}]',
}
TASK_FILE, SETTINGS, STARTS = "--task ../in/small.toml", "--config ../in/settings.json", "--starts ../in/starts.json"
# Each command, and a file that it must write.
WITHOUT_EXTRAS = {
    f"bc {TASK_FILE} {SETTINGS} --out 'my runs/bc'": "my runs/bc/best.safetensors",
    f"ppo {TASK_FILE} {SETTINGS} --out ./ppo/": "ppo/best.safetensors",
    f"ppo-finetune {TASK_FILE} {SETTINGS} --init 'my runs/bc' --out ../tuned": "../tuned/best.safetensors",
    f"evaluate ../tuned {TASK_FILE} {STARTS} --json a/table.json --table a/table.md": "a/table.json",
    "evaluate ../tuned ppo --report b/report --plot b/curves.svg": "b/report/curves.png",
    f"watch ppo/best.safetensors {TASK_FILE} {STARTS} --gif c/race.gif": "c/race.gif",
    f"benchmark {TASK_FILE} --no-training --json d/speed.json": "d/speed.json",
    f"benchmark {TASK_FILE} --no-training --plot e/speed.png": "e/speed.png",
}
WITH_MINARI = {
    f"record {TASK_FILE} --out demos/small-v0": "demos/small-v0/data/main_data.hdf5",
    f"play {TASK_FILE} --record demos/me-v0": "demos/me-v0/data/main_data.hdf5",
    "bc --demonstrations demos/small-v0 --out clone": "clone/best.safetensors",
}
WITH_EXPORT = {
    f"ppo {TASK_FILE} --features flat --out flat": "flat/best.safetensors",
    f"export flat {TASK_FILE} --out f/policy.onnx": "f/policy.onnx",
}
BY_MODULE = {"torch": WITHOUT_EXTRAS, "minari": WITH_MINARI, "onnxscript": WITH_EXPORT}


@pytest.mark.parametrize("module", BY_MODULE)
def test_relative_paths_lead_from_the_current_folder(module, tmp_path, monkeypatch):
    pytest.importorskip(module, reason=f"needs the extra that installs {module}")
    for folder in ("in", "work"):
        (tmp_path / folder).mkdir()
    for name, text in FILES.items():
        (tmp_path / "in" / name).write_text(text)
    monkeypatch.chdir(tmp_path / "work")
    for command, written in BY_MODULE[module].items():
        type_in(f"taxi-il {command}")
        assert (tmp_path / "work" / written).stat().st_size, command


@pytest.mark.parametrize("command", COMMANDS)
def test_no_path_option_is_left_out_above(command):
    kind = config_of(command.replace("-", "_"))
    paths = {
        name for name, field in kind.model_fields.items() if Path in (field.annotation, *get_args(field.annotation))
    }
    typed = [words for words in map(shlex.split, WITHOUT_EXTRAS | WITH_MINARI | WITH_EXPORT) if words[0] == command]
    assert paths | {"task"} <= {name for words in typed for name in parse(kind, words[1:]).model_fields_set}
