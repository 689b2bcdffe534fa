"""Commands, spelled the way that the user runs them."""

import shlex
import sys
from pathlib import Path


def command_line(name: str, *words: str) -> str:
    """For a message that suggests a command: a script of the clone if one of those is running, or else `taxi-il`."""
    script = Path(sys.argv[0]).with_name(f"{name.replace('-', '_')}.py") if sys.argv[0].endswith(".py") else None
    return shlex.join([*(["python", str(script)] if script and script.is_file() else ["taxi-il", name]), *words])
