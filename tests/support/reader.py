"""Follows a page of the manual in the current folder, in this process, on a tiny budget."""

import argparse
import configparser
import os
import re
import shlex
import shutil
import subprocess
from contextlib import chdir, nullcontext, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import pytest
from packaging.requirements import Requirement
from pydantic import ValidationError

from scripts.main import COMMANDS
from taxi_il.utils.command import parse
from taxi_il.utils.validation import Checked
from tests.support.keyboards import scripted
from tests.support.pages import ROOT, steps_in

_TRAINING = "--n-timesteps 32 --num-envs 2 --horizon 16 --batch-size 32 --eval-episodes 2 --workers 0 --no-compile"
BUDGETS = {
    "bc": f"{_TRAINING} --updates-per-iteration 1 --buffer-capacity 64",
    "ppo": f"{_TRAINING} --n-epochs 1",
    "ppo_finetune": f"{_TRAINING} --n-epochs 1",
    "evaluate": "--episodes 2",
    "watch": "--episodes 1",
    "play": "--episodes 1",
    "export": "--episodes 1",
    "record": "--episodes 4",
    "benchmark": "--num-envs 8 --seconds 0.01 --no-compile --no-counts",
}
"""Appended to a command, whose own values they then replace."""
_OPTIONAL_MODULES = {"h5py", "minari", "multi_taxi", "optuna", "stable_baselines3", "tensorboard", "wandb"}


def follow(page, name="page"):
    """Returns the names that the page's Python defines."""
    for folder in ("examples", "benchmarks/tasks", "checkpoints/pretrained"):
        shutil.copytree(ROOT / folder, folder)
    names = {"__name__": "__main__"}
    for step in steps_in(page):
        try:
            if step.kind == "python":
                exec(compile("\n" * step.line + step.text, name, "exec"), names)
            elif step.kind == "file":
                _save(Path(step.file_name), step.text)
            elif step.kind == "template":
                _check_flags(shlex.split(step.text))
            else:
                type_in(step.text)
        except (Exception, SystemExit) as error:
            if "pip install" in str(error) or (isinstance(error, ImportError) and error.name in _OPTIONAL_MODULES):
                pytest.skip(f"{name} from line {step.line} on: {error}")
            raise AssertionError(f"{name}, line {step.line}: {step.text.splitlines()[0]}\n{error}") from error
    return names


def type_in(line):
    words = shlex.split(line, comments=True)
    assert not {"|", "||", ";", ">", "<", "&"} & {*words}, "the tests know no shell syntax but &&"
    while "&&" in words:
        _run(words[: words.index("&&")])
        words = words[words.index("&&") + 1 :]
    _run(words)


def config_of(script):
    """The class whose fields are the script's flags."""
    module = import_module(f"scripts.{script}")
    with patch.object(module, "run_command") as run_command:
        module.main([])
    return run_command.call_args.args[0]


def _save(path, text):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def _run(words):
    if re.match(r"[A-Z_]+=", words[0]):
        with patch.dict(os.environ, [words[0].split("=", 1)]):
            return _run(words[1:])
    if script := _script_in(words):
        return _run_script(*script)
    line = shlex.join([Path(words[0]).name.removesuffix("3"), *words[1:]]).replace("python -m pip", "pip", 1)
    for start, stand_in in STAND_INS.items():
        if line.startswith(start):
            return stand_in(shlex.split(line))
    raise AssertionError("the tests do not know how to run this command; if it is none, mark its block as text")


def _script_in(words):
    """The script that a command starts and its arguments, or None."""
    if Path(words[0]).name == "taxi-il":
        return words[1].replace("-", "_"), words[2:]
    typed = re.match(r"(?:\S*python3? (?:scripts/|-m scripts\.|-m taxi_il_cli\.))(\w+)(?:\.py)?(.*)", shlex.join(words))
    return typed and (typed[1], shlex.split(typed[2]))


def _run_script(script, words):
    if "--help" in (script.replace("_", "-"), *words):
        with pytest.raises(SystemExit, match=r"^0$"):
            parse(config_of(script if script in BUDGETS else "bc"), ["--help"])
        return
    as_typed = parse(config_of(script), words)
    budget = [] if getattr(as_typed, "starts", None) else BUDGETS[script].split()
    if getattr(as_typed, "backend", None) == "multi_taxi" and not find_spec("multi_taxi"):
        budget += ["--backend", "simulator"]
    budget += ["--device", "cpu"] * hasattr(as_typed, "device")
    with scripted("up left down right space 6 1s") if script == "play" else nullcontext():
        import_module(f"scripts.{script}").main([*words, *budget])


def _check_flags(words):
    script, flags = _script_in(words) or (Path(words[0]).stem, words[1:])
    if script.replace("_", "-") in COMMANDS:
        for flag in (word.partition("=")[0] for word in flags if word.startswith("--") and word != "--help"):
            with suppress(argparse.ArgumentError, ValidationError):  # those are about its value
                parse(config_of(script), [flag])


def _make(words):
    """`make` would install, or start the tests again. Its recipe is printed, and the scripts in that are followed."""
    dry_run = ["make", "--dry-run", "--no-print-directory", *words[1:]]
    recipe = subprocess.check_output(dry_run, cwd=ROOT, text=True, env={"PATH": os.environ["PATH"]})
    with chdir(mkdtemp(dir=".")):
        for line in recipe.splitlines():
            if re.search(r"scripts/|benchmarks\.|pip install", line):
                type_in(line)


def _pip_install(words):
    """It needs the network. The requirements must parse, and our extras exist."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    for word in words[2:]:
        if not word.startswith("-") and not (word.endswith(".txt") and (ROOT / word).exists()):
            wanted = Requirement(re.sub(r"^git\+", "url @ git+", re.sub(r"^\.", "taxi-il", word)))
            assert wanted.name != "taxi-il" or wanted.extras <= {*setup["options.extras_require"]}, "no such extra"


def _torchrun(words):
    """Each process takes seconds to start, and test_cluster.py starts two. Here the script runs in this one."""
    from torch.distributed.run import parse_args

    launch = parse_args(words[1:])
    python = [] if launch.no_python else ["python", "-m"] if launch.module else ["python"]
    _run([*python, launch.training_script, *launch.training_script_args])


def _benchmark(words):
    """These take minutes to hours, or need a GPU or other libraries. They must import, and their flags parse."""
    is_module = words[1] == "-m"
    name, flags = (f"{words[2]}.__main__", words[3:]) if is_module else (words[1][:-3].replace("/", "."), words[2:])
    module = import_module(name)
    classes = [item for item in vars(module).values() if isinstance(item, type) and item.__module__ == name]
    config = parse(next((own for own in classes if issubclass(own, Checked)), Checked), flags)
    assert all(experiment in module.EXPERIMENTS for experiment in getattr(config, "experiments", ()))


def _example(words):
    """An example has no flags to cut its budget, so it runs once, in a test of its own."""
    tests = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "tests").rglob("test_*.py"))
    assert (ROOT / words[1]).is_file() and Path(words[1]).stem in tests, "no test runs this example"


def _activate(words):
    """The tests run in a virtual environment already. It must be the one that `make` creates."""
    assert f"-m venv {words[1].removesuffix('/bin/activate')}\n" in (ROOT / "Makefile").read_text()


STAND_INS = {
    "make ": _make,
    "pip install ": _pip_install,
    "torchrun ": _torchrun,
    "python benchmarks/": _benchmark,
    "python -m benchmarks.": _benchmark,
    "python examples/": _example,
    "source ": _activate,
}
"""The commands that cannot run as typed, by how they begin. Each stand-in says why, and what it checks instead."""
