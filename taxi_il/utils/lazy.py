"""Names that load on first use, so that `--help` does not wait for torch and Numba."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(package: str, sources: dict[str, str]) -> Callable[[str], Any]:
    """Return a module-level `__getattr__`. `sources` maps each name to the module that defines it, or that it is."""

    def load(name: str) -> Any:
        if name not in sources:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(sources[name], package)
        return getattr(module, name, module)

    return load
