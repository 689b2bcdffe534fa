"""Where runs live."""

import re
import warnings
from importlib.util import find_spec
from pathlib import Path

from taxi_il.utils.errors import InputError

checkpoint_dir = Path("checkpoints")
PARAMS, BEST, LAST, METRICS = "params.json", "best.safetensors", "last.safetensors", "metrics.jsonl"
STARTING = ".starting.json"
"""A new run's settings, from its start until its first files have taken the place of an old run's.

While it is there the other files count for nothing, so a kill between any two writes leaves a run that starts afresh.
"""


def runs_folder(domain_name: str) -> Path:
    """The folder of a task's or environment's runs, each named after its trainer."""
    return checkpoint_dir / re.sub(r"[^\w.-]", "_", domain_name)


def seed_run(group: Path, seed: int) -> Path:
    return group / f"seed{seed}"


def seed_runs(group: Path) -> list[Path]:
    """The runs that `--seeds` made in a folder."""
    return sorted((path.parent for path in group.glob(f"seed*/{BEST}")), key=lambda run: (len(run.name), run.name))


def trained_after(run: Path, others: list[Path]) -> list[Path]:
    """Those of `others` whose policy is newer. A folder may hold both a run of its own and seeds, made at any time."""
    if not (run / BEST).is_file():
        return []
    saved = (run / BEST).stat().st_mtime
    return [other for other in others if (other / BEST).is_file() and (other / BEST).stat().st_mtime > saved]


def pretrained_runs() -> dict[str, Path]:
    spec = find_spec("taxi_il_pretrained")
    folder = Path(spec.origin).parent if spec and spec.origin else checkpoint_dir / "pretrained"
    return {path.parent.name: path.parent for path in sorted(folder.glob(f"*/{BEST}"))}


def find_policy(run: str | Path) -> Path:
    """The policy file of a run's folder, of a file with or without its suffix, or of a pretrained policy's name."""
    path = Path(run)
    seeds = seed_runs(path)
    if newer := trained_after(path, seeds):
        warnings.warn(f"{path} stands for its own run, {path / BEST}; {newer[0]} beside it is newer", stacklevel=2)
    for candidate in (path / BEST, path, Path(f"{path}.safetensors")):
        if candidate.is_file():
            return candidate
    if seeds:
        raise InputError(f"{path} holds several seeds; name one, such as {seeds[0]}")
    shipped = pretrained_runs()
    if path.name.lower() in shipped and path.parent.as_posix() in (".", "pretrained", "checkpoints/pretrained"):
        return shipped[path.name.lower()] / BEST
    raise InputError(
        f"no policy at {path}: expected a run's folder with {BEST}, or a pretrained name ({', '.join(shipped)})"
    )
