"""The docs' examples run, their links lead somewhere, and imports point one way."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = ["scripts", "agents", "experts", "buffers", "taxi_il"]


def examples_in(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples_in(page)], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    if any(re.search(r"(import|from) multi_taxi\b", example) for example in examples_in(page)):
        pytest.importorskip("multi_taxi", reason="the real multi-taxi is not installed")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples_in(page):
        exec(example, names)
    if page.name == "README.md":
        assert names["terminated"], "the README's agent should finish its episode"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_point_down(layer):
    above = {"taxi_il_cli", *LAYERS[: LAYERS.index(layer)]}
    for file in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert not above & {module.partition(".")[0] for module in modules}, file
