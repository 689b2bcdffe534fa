"""Commands, spelled the way that the user runs them."""

import os
import shlex
import shutil
import sys
from pathlib import Path

_INSTALLED_COMMAND = "taxi-il"
_SCRIPT_FOLDERS = [Path(__file__).resolve().parents[2] / name for name in ("scripts", "taxi_il_cli")]
"""In a clone, and in an installed copy."""


def command_line(name: str, *words: str) -> str:
    """For a message that suggests a command: in the form of the one that is running, and from Python as `taxi-il`."""
    running, module = Path(sys.argv[0]), name.replace("-", "_")
    if running.name == _INSTALLED_COMMAND:
        program = [_as_typed(sys.argv[0]), name]
    elif running.suffix == ".py" and running.resolve().parent in _SCRIPT_FOLDERS:
        package, _, _ = _running_module().rpartition(".")
        sibling = ["-m", f"{package}.{module}"] if package else [str(running.with_stem(module))]
        program = [_python(), *sibling]
    else:
        program = [_INSTALLED_COMMAND, name]
    return shlex.join([*program, *words])


def program_of(module: str) -> str:
    """The command that starts the script whose `__name__` is `module`."""
    if module != "__main__":
        return command_line(module.rpartition(".")[2].replace("_", "-"))
    return shlex.join([_python(), *(["-m", name] if (name := _running_module()) else sys.argv[:1])])


def resume_command(program: str, words: list[str]) -> str:
    """The command that continues a run, under torchrun if this process is."""
    processes = os.environ.get("WORLD_SIZE")
    if processes != os.environ.get("LOCAL_WORLD_SIZE"):
        return "on each machine, repeat its command with --resume, and without --overwrite"
    start = shlex.split(program)
    if processes:
        target = start[1:] if start[0] == _python() else ["--no-python", *start]
        start = ["torchrun", "--nproc-per-node", processes, *target]
    return shlex.join([*start, *(word for word in words if word not in ("--overwrite", "--resume")), "--resume"])


def _running_module() -> str:
    """What followed `python -m`, or else nothing."""
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    return spec.name.removesuffix(".__main__") if spec and spec.origin == sys.argv[0] else ""


def _python() -> str:
    return _as_typed(sys.orig_argv[0])


def _as_typed(program: str) -> str:
    """Shells and torchrun start a program by its whole path, even if the user gave only its name."""
    name = Path(program).name
    return name if shutil.which(name) == program else program
