"""The README and the manual work as written, lead where they say, and name the whole public API."""

import os
import re
from dataclasses import replace
from importlib import import_module
from unittest.mock import patch

import gymnasium
import pytest

from taxi_il.domains.registry import DOMAINS
from tests.support.pages import PAGES, steps_in
from tests.support.reader import follow

TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}


@pytest.fixture
def fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A whole race takes a quarter of a minute, and training plays four.
    monkeypatch.setitem(
        gymnasium.registry, "CarRacing-v3", replace(gymnasium.spec("CarRacing-v3"), max_episode_steps=8)
    )
    with patch.dict(DOMAINS), patch.dict(os.environ):
        yield tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if steps_in(TEXTS[page])], ids=lambda page: page.name)
def test_a_page_can_be_followed_from_top_to_bottom(page, fresh_folder):
    names = follow(TEXTS[page], page.name)
    if page.name == "README.md":
        assert names["terminated"], "the README's agent should finish its episode"


def test_commands_are_found_in_blocks_tables_and_sentences_and_share_the_pages_files(fresh_folder):
    follow(
        "Save `short.toml`:\n\n```toml\ndomain = 'cartpole'\nstep_limit = 5\n```\n\n"
        "```\npython scripts/ppo.py --task short.toml \\\n  --out a  # a comment\n```\n\n"
        "| `taxi-il evaluate a --json a.json && taxi-il evaluate a --json b.json` |\n\n"
        "```python\nimport shutil\nshutil.copytree('a', 'copy')\n```\n\n"
        "```\n+-+\n| |\n+-+\n```\n\nUse `taxi-il evaluate RUN`, as in `python scripts/evaluate.py copy\n--json c.json`."
    )
    assert sorted(path.name for path in fresh_folder.glob("*.json")) == ["a.json", "b.json", "c.json"]


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        ("```sh\nrsync runs elsewhere\n```", "do not know how"),
        ("```\nrsync runs elsewhere\n```", "do not know how"),
        ("`git status`", "do not know how"),
        ("`taxi-il evaluate | head`", "no shell syntax"),
        ("`python scripts/evaluate.py nowhere`", "nowhere"),
        ("`python scripts/evaluate.py --episodes 0`", "episodes"),
        ("`evaluate.py RUN --crossplay`", "unknown flag"),
        ("`make dmeo`", "exit status"),
        ("`make gpu-check FLAGS=--rehears`", "unknown flag"),
        ('`pip install ".[cuda11]"`', "no such extra"),
        ("`python benchmarks/scaling.py --fast`", "unknown flag"),
        ("`python examples/gone.py`", "no test runs"),
    ],
)
def test_a_wrong_or_unknown_command_fails(page, reason, fresh_folder):
    with pytest.raises(AssertionError, match=rf"\n[\s\S]*{reason}"):
        follow(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], file


@pytest.mark.parametrize("package", ["taxi_il", "taxi_il.grid", "agents", "experts", "buffers"])
def test_every_public_name_is_in_the_manual(package):
    code = " ".join(span for text in TEXTS.values() for span in re.findall(r"(?s)```.*?```|`[^`]+`", text))
    assert {*import_module(package).__all__} - {*re.findall(r"\w+", code)} == set()
