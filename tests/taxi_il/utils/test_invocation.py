import ast
import re
import shlex
import subprocess
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path

import pytest

from scripts.main import COMMANDS
from taxi_il.utils.invocation import command_line, program_of, resume_command

ROOT = Path(__file__).parents[3]


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Makes this process look as if a command had started it, in a clone, with the programs in `bin` on the path."""
    for name in ("python", "taxi-il"):
        (tmp_path / name).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(ROOT)

    def launch(command):
        python, *words = shlex.split(command.format(bin=tmp_path))
        spec = ModuleSpec(words[1], None, origin=f"{ROOT}/{words[1].replace('.', '/')}.py") if "-m" in words else None
        monkeypatch.setattr(sys, "orig_argv", [python, *words])
        monkeypatch.setattr(sys, "argv", [spec.origin if spec else words[-1]])
        monkeypatch.setattr(sys.modules["__main__"], "__spec__", spec)

    return launch


@pytest.mark.parametrize(
    ("started", "suggested"),
    [
        ("python scripts/bc.py", "python scripts/ppo_finetune.py"),
        (".venv/bin/python3 scripts/bc.py", ".venv/bin/python3 scripts/ppo_finetune.py"),
        ("{bin}/python -u scripts/bc.py", "python scripts/ppo_finetune.py"),
        ("python -m scripts.bc", "python -m scripts.ppo_finetune"),
        ("{bin}/python {bin}/taxi-il", "taxi-il ppo-finetune"),
        ("{bin}/python 'my env/bin/taxi-il'", "'my env/bin/taxi-il' ppo-finetune"),
        ("python examples/own_loop.py", "taxi-il ppo-finetune"),
        ("python -c", "taxi-il ppo-finetune"),
        ("python ''", "taxi-il ppo-finetune"),
    ],
)
def test_a_suggestion_has_the_form_of_the_running_command(started, suggested, launch):
    launch(started)
    assert command_line("ppo-finetune", "--init", "my run") == f"{suggested} --init 'my run'"


def test_a_users_scripts_are_not_taken_for_ours(launch, tmp_path):
    (tmp_path / "bc.py").touch()
    launch("python {bin}/evaluate.py")
    assert command_line("bc") == "taxi-il bc"


@pytest.mark.parametrize(
    ("started", "module", "alone", "under_torchrun"),
    [
        ("{bin}/python -u scripts/bc.py", "__main__", "python scripts/bc.py", "scripts/bc.py"),
        ("python -m scripts.bc", "__main__", "python -m scripts.bc", "-m scripts.bc"),
        ("python benchmarks/results.py", "__main__", "python benchmarks/results.py", "benchmarks/results.py"),
        ("{bin}/python {bin}/taxi-il", "taxi_il_cli.bc", "taxi-il bc", "--no-python taxi-il bc"),
        ("python mine.py", "scripts.ppo_finetune", "taxi-il ppo-finetune", "--no-python taxi-il ppo-finetune"),
    ],
)
def test_a_run_resumes_as_it_was_started(started, module, alone, under_torchrun, launch, monkeypatch):
    launch(started)
    typed = program_of(module), ["--overwrite", "--out", "a b"]
    assert resume_command(*typed) == f"{alone} --out 'a b' --resume"
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert resume_command(*typed) == f"torchrun --nproc-per-node 2 {under_torchrun} --out 'a b' --resume"
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert resume_command(*typed).startswith("on each machine")


def test_the_help_of_a_module_names_it_as_it_was_run():
    shown = subprocess.check_output([sys.executable, "-m", "scripts.watch", "--help"], cwd=ROOT, text=True)
    assert re.match(r"usage: \S*python\S*\s+-m\s+scripts\.watch\s", shown)


def test_no_message_or_help_names_a_script():
    """An installed copy has none. Messages use `command_line`, and help says "the record command"."""
    script = re.compile(rf"(?<![\w/])(?:scripts/)?(?:{'|'.join(COMMANDS).replace('-', '_')})\.py\b")
    named = [
        f"{file.relative_to(ROOT)}:{node.lineno}"
        for top in ("scripts", "agents", "experts", "buffers", "taxi_il")
        for file in (ROOT / top).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and script.search(node.value)
    ]
    assert named == []
