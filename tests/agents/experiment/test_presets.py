"""Tuned settings as data, and `--print-config`."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from agents import FinetuneConfig, ImitationConfig, PpoConfig, train
from agents.experiment.presets import tuned_settings
from scripts.main import main
from taxi_il.domains.registry import load_domain, named_tasks
from tests.support.pages import ROOT
from tests.support.runs import tiny, write_task

FILES = {path.name: tomllib.loads(path.read_text()) for path in (ROOT / "agents/presets").glob("*.toml")}
SECTIONS = (
    {"from_bfs": ImitationConfig, "with_partners": PpoConfig, "as_partner": PpoConfig}
    | dict.fromkeys(("bc", "from_optimum"), ImitationConfig)
    | {"ppo_finetune": FinetuneConfig}
)
SECTIONS |= dict.fromkeys(("rl", "ppo", "on_choices", "every_step"), PpoConfig)
OUR_TASKS = [name for name, domain in named_tasks().items() if domain.__module__.startswith("taxi_il.")]


@pytest.fixture
def printed(tmp_path, monkeypatch, capsys):
    """Each setting's value and source, as a command prints them."""
    monkeypatch.chdir(tmp_path)

    def run(words):
        capsys.readouterr()
        main([*words.split(), "--print-config"])
        lines = [re.fullmatch(r"(\w+) = (.*?) +# (.+)", line) for line in capsys.readouterr().out.splitlines()]
        return {line[1]: (json.loads(line[2]), line[3]) for line in lines}

    return run


def test_presets_have_unique_names_known_parents_and_valid_settings():
    names = [name for tables in FILES.values() for name in tables]
    assert len(names) == len(set(names))
    for table in (dict(table) for tables in FILES.values() for table in tables.values()):
        assert table.pop("extends", names[0]) in names
        table.pop("when", None)
        for section, settings in table.pop("cuda", {}).items():
            SECTIONS[section](**settings)
        for section in [key for key, value in table.items() if isinstance(value, dict)]:
            SECTIONS[section](**table.pop(section))
        ImitationConfig(**table)
        PpoConfig(**table)


@pytest.mark.parametrize("task", OUR_TASKS)
def test_a_value_stands_where_its_source_says(task):
    domain, checked = load_domain(task), 0
    for config in (ImitationConfig(), ImitationConfig(expert="optimal"), PpoConfig(), FinetuneConfig()):
        tuned = tuned_settings(domain, config)
        for name, source in tuned.sources.items():
            if place := re.fullmatch(r"agents/presets/(\S+) \[([\w-]+)\.?(\w*)\]", source):
                table = FILES[place[1]][place[2]]
                assert (table[place[3]] if place[3] else table)[name] == tuned[name]
                checked += 1
    assert checked > 20


def test_every_setting_is_printed_with_its_source_and_nothing_is_trained(printed):
    Path("mine.json").write_text('{"gamma": 0.5, "horizon": 4}')
    found = printed("ppo-finetune --task fuel3 --config mine.json --horizon 16")
    assert found["learning_rate"] == (2e-3, "agents/presets/taxi.toml [fuel3.on_choices]")
    assert (found["horizon"], found["gamma"]) == ((16, "a flag"), (0.5, "mine.json"))
    assert found["clip_range"] == (0.2, "the default")
    assert found["out"][0] == "checkpoints/fuel3/ppo_finetune"
    assert list(Path().iterdir()) == [Path("mine.json")]
    assert printed("bc --task fleet8")["batch_size"] == (80, "agents/presets/taxi.toml [fleet.bc], scaled to this task")


def test_what_is_printed_is_what_a_run_uses(printed):
    clone = train(tiny("dagger", task=write_task(Path()), out="clone"))
    words = "ppo-finetune --init clone --n-timesteps 64 --num-envs 4 --batch-size 8 --eval-episodes 2 --out tuned"
    found = printed(words)
    assert (found["task"], found["width"]) == (("small", f"the clone, {clone}"), (4, f"the clone, {clone}"))
    main(words.split())
    stored = json.loads(Path("tuned/params.json").read_text())
    assert {name: stored[name] for name in found.keys() - {"out", "device"}} == {
        name: value for name, (value, _) in found.items() if name in stored
    }
    assert stored.keys() - found.keys() == {"format_version", "trainer", "task_definition", "task_definition_of"}
    assert printed(words) == found  # though the folder is taken
    assert printed("ppo-finetune --out tuned --resume")["gamma"][1] == "tuned/params.json"


@pytest.mark.parametrize("command", ["bc", "ppo", "ppo-finetune"])
def test_help_shows_no_default_for_a_setting_that_a_preset_may_change(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    entries = {entry.split()[0].strip(","): entry for entry in capsys.readouterr().out.split("\n  --")[1:]}
    tuned = set(re.findall(r"(\w+) =", "".join(path.read_text() for path in (ROOT / "agents/presets").glob("*.toml"))))
    flags = [flag for flag in entries if flag.replace("-", "_") in tuned - {"task"}]
    assert "learning-rate" in flags
    assert [flag for flag in flags if re.search(r"[Dd]efault:\s+\d", entries[flag])] == []
