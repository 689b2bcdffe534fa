"""Which key takes which action. It follows from the actions' names."""

from collections.abc import Sequence

from taxi_il.evaluation.partners import WAYS_TO_STAY
from taxi_il.utils.errors import InputError

QUIT, NEXT_EPISODE, SWITCH_PACE, WAIT = "escape", "return", "tab", "."
ARROWS = ("up", "down", "left", "right")
SHIFT = "shift+"

_BY_NAME = {
    **dict(zip(("north", "south", "west", "east", *ARROWS), ARROWS * 2, strict=True)),
    **dict.fromkeys(WAYS_TO_STAY, WAIT),
    **{"interact": "space", "pickup": "p", "dropoff": "d", "refuel": "r"},
}
_SPARE = [prefix + key for prefix in ("", SHIFT) for key in "1234567890qwertyuiopasdfghjklzxcvbnm"]


def keys_for(names: Sequence[str]) -> dict[str, int]:
    """From a key, as pygame calls it, to its action. A name that ends in a digit gets that digit, if it is free."""
    keys: dict[str, int] = {}
    for action, name in enumerate(names):
        number = name[len(name.rstrip("0123456789")) :]
        if key := _BY_NAME.get(name.lower()) or (number if number in _SPARE else None):
            keys.setdefault(key, action)
    others, free = sorted({*range(len(names))} - {*keys.values()}), [key for key in _SPARE if key not in keys]
    if len(others) > len(free):
        raise InputError(f"{len(names):,} actions are too many to play: there are keys for {len(keys) + len(free)}")
    return dict(sorted([*keys.items(), *zip(free, others, strict=False)], key=lambda pair: pair[1]))
