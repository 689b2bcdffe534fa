"""The named kitchens, and users' layout files. The named ones are Overcooked-AI's, under the LICENSE in this folder."""

import ast
import json
import warnings
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from taxi_il.domains.overcooked.settings import TIME_KEYS, VALUE_KEYS, KitchenSettings
from taxi_il.utils.errors import InputError, read_text, unknown, validating

SUFFIX = ".layout"
MAX_FILE_LETTERS = 200_000
_FORM = 'one Python dictionary, such as {"grid": """..."""}'
PAPERS_KITCHENS = (
    "cramped_room",
    "asymmetric_advantages",
    "coordination_ring",
    "forced_coordination",
    "counter_circuit_o_1order",
)
"""Those of Carroll et al. (2019), whose pots start by themselves."""
NAMED: dict[str, dict[str, Any]] = {
    name: keys | ({"old_dynamics": True} if name in PAPERS_KITCHENS else {})
    for name, keys in json.loads(files(__name__).joinpath("layouts.json").read_text()).items()
}


def layout_keys(layout: Any, folder: Path = Path()) -> dict[str, Any]:
    """Of a kitchen's name, the path of its file from `folder`, or a dict."""
    if isinstance(layout, Mapping):
        return known_keys(layout)
    if not isinstance(layout, str | Path):
        raise InputError(f"layout: should be a kitchen's name or the path of a {SUFFIX} file, not {layout!r:.60}")
    if (name := str(layout).strip().lower()) in NAMED:
        return NAMED[name]
    path = folder / str(layout).strip()
    if not path.suffix and not path.is_file():
        raise InputError(f"{unknown('layout', str(layout), NAMED)} (or give the path of a {SUFFIX} file)")
    if path.suffix.lower() == ".toml":
        raise InputError(f"{path} is a task file, which --task and make_batch take; a layout is a {SUFFIX} file")
    text = read_text(path)
    with validating(path):
        return known_keys(_parse(text))


def with_overrides(keys: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    if "grid" in overrides:
        raise InputError("grid: a layout's grid cannot be overridden; give the grid or a layout, not both")
    return {**keys, **overrides}


def without_rivals_of(overrides: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has no None to clear a key with. So a task file's way of giving values, or times, displaces the layout's."""
    kept = dict(keys)
    for for_all, listed, *per_ingredient in (VALUE_KEYS, TIME_KEYS):
        ways = [{for_all}, {listed}, set(per_ingredient)]
        if any(way & overrides.keys() for way in ways):
            displaced = set().union(*(way for way in ways if not way & overrides.keys()))
            kept = {key: value for key, value in kept.items() if key not in displaced}
    return kept


def known_keys(keys: Mapping[Any, Any]) -> dict[str, Any]:
    """Overcooked-AI ignores the keys that it does not know. So do we, with a warning, since one may be a slip."""
    names = [*KitchenSettings.model_fields, "horizon"]
    keys = {str(key).strip().lower(): value for key, value in keys.items()}
    for key in sorted(keys.keys() - {*names, "layout_name"}):
        hint = "the pot's size is max_num_ingredients" if key == "num_items_for_soup" else unknown("key", key, names)
        warnings.warn(f"the kitchen's key {key!r} is ignored: {hint}", stacklevel=2)
    return {key: value for key, value in keys.items() if key in names}


def _parse(text: str) -> dict[Any, Any]:
    if len(text) > MAX_FILE_LETTERS:
        raise InputError(f"has {len(text):,} characters; the limit for a layout is {MAX_FILE_LETTERS:,}")
    try:
        # In brackets, Python minds no indentation.
        tree = ast.parse(f"({text}\n)", mode="eval").body
    except SyntaxError as error:
        raise InputError(f"line {error.lineno or 1} is not part of {_FORM}: {error.msg}") from None
    except (MemoryError, RecursionError):
        raise InputError("is nested too deeply to be a layout") from None
    if not isinstance(tree, ast.Dict):
        raise InputError(f"should hold {_FORM}")
    keys = {}
    for key, value in zip(tree.keys, tree.values, strict=True):
        if not isinstance(key, ast.Constant):
            raise InputError(f"line {value.lineno}: a key should be a name in quotes")
        try:
            keys[key.value] = ast.literal_eval(value)
        except (TypeError, ValueError, RecursionError):
            raise InputError(
                f"{key.value!s}: should be a plain value in Python (True, False, None); a layout is never run"
            ) from None
    return keys
