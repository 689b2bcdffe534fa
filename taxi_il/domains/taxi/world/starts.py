"""Given starts: where the taxis, passengers and destinations of an episode are."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, StrictInt

from taxi_il.domains.taxi.world.options import Options
from taxi_il.domains.taxi.world.trips import check_trip
from taxi_il.utils.errors import InputError, read_text, validating
from taxi_il.utils.validation import Checked

# A file that was written from an array of floats has 3.0 for 3.
_Index = Annotated[StrictInt, BeforeValidator(lambda x: int(x) if isinstance(x, float) and x.is_integer() else x)]
Places = tuple[tuple[_Index, _Index], ...]


class Start(Checked):
    """Each place is (row, col)."""

    taxis: Places
    passengers: Places = ()
    destinations: Places = ()
    requests: tuple[tuple[_Index, _Index, _Index, _Index, _Index], ...] | None = None
    """With `demand`, the day's: step, row, col, to_row and to_col."""
    optimal_steps: float | None = None
    bound_steps: float | None = None
    """Notes that start files may carry. Evaluation works the optimum and the lower bound out for itself."""

    @classmethod
    def checked(cls, given: "Start | Mapping[str, Any]", options: Options) -> "Start":
        """`given`, once it is known to fit `options`."""
        with validating("start"):
            start = cls.model_validate(given)
            _check_places("taxis", start.taxis, options.num_taxis, options)
            _check_requests(start.requests, options)
            passengers = 0 if options.demand else options.num_passengers
            _check_places("passengers", start.passengers, passengers, options)
            _check_places("destinations", start.destinations, 0 if options.pickup_only else passengers, options)
        return start


def load_starts(path: Path, options: Options) -> list[Start]:
    """Read a JSON list of starts, or an object that holds the list under "starts"."""
    text = read_text(path)
    with validating(path):
        content = json.loads(text)
        entries = content.get("starts") if isinstance(content, dict) else content
        if not isinstance(entries, list) or not entries:
            raise InputError('holds no starts; expected a list, or an object with a list under "starts"')
        starts = []
        for index, entry in enumerate(entries):
            with validating(f"entry {index}"):
                starts.append(Start.checked(entry, options))
    return starts


def room_for_requests(options: Options) -> int:
    """How many a world holds: any day's that the task may draw, and at least a few hundred for given starts."""
    return max(options.demand.most_requests(options.day_length), 256) if options.demand else 0


def _check_requests(requests: Sequence[Any] | None, options: Options) -> None:
    if (requests is None) != (options.demand is None):
        raise InputError("needs requests, since the task has demand" if options.demand else "requests need demand")
    if requests and len(requests) > (room := room_for_requests(options)):
        raise InputError(
            f"has {len(requests):,} requests, but a day of this task holds at most {room:,}; raise its rate"
        )
    for number, request in enumerate(requests or ()):
        with validating(f"request {number}"):
            check_trip(request, options.domain_map, options.step_limit)


def _check_places(group: str, places: Places, count: int, options: Options) -> None:
    if len(places) != count:
        raise InputError(f"has {len(places)} {group}, but the task has {count}")
    with validating(group):
        for place in places:
            options.domain_map.free_cell(*place)
