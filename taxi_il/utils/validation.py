"""The base of every record that users fill in."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from taxi_il.utils.errors import unknown


@dataclass(frozen=True)
class Flag:
    """How a command takes a setting, where that is not as `--its-name VALUE`."""

    name: str | None = None
    aliases: tuple[str, ...] = ()
    bare: str | None = None
    """The value when the flag comes without one."""


NO_FLAG, POSITIONAL = Flag("none"), Flag("positional")


def plain(value: Any) -> Any:
    """`value` in JSON's own types. Enums go by their text, so multi-taxi's own enums work too."""
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return value


class Checked(BaseModel):
    """Frozen, checked on construction, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True)
    shows_defaults: ClassVar[bool] = True
    """In `--help`, for a command's settings."""

    @model_validator(mode="before")
    @classmethod
    def _known_and_plain(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return plain(given)
