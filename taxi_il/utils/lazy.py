"""Names that load on first use, so that `--help` does not wait for torch and Numba."""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_exports(package: str, file: str) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`, from the imports under `if TYPE_CHECKING:` in its `file`.

    `lazy_loader` does the like from a stub, but can export neither a nested module nor another package's name.
    """
    block = next(node for node in ast.parse(Path(file).read_bytes()).body if isinstance(node, ast.If))
    imports = [node for node in block.body if isinstance(node, ast.ImportFrom)]
    sources = {alias.name: str(node.module) for node in imports for alias in node.names}

    def load(name: str) -> Any:
        if name not in sources:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if sources[name] == package:  # an import statement would come back to this function
            return import_module(f".{name}", package)
        return getattr(__import__(sources[name], fromlist=[name]), name)

    return load, sorted(sources)
