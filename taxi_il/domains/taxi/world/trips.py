"""A log of trips, read from CSV."""

import csv
import io
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from taxi_il.domains.taxi.world.grid import Grid
from taxi_il.utils.errors import InputError, read_text, validating

MAX_TRIPS = 200_000
COLUMNS = ("step", "row", "col", "to_row", "to_col")
_DAY = "day"
_LARGEST = 10**9


def read_trips(value: Any, grid: Grid, step_limit: int | None, folder: Path = Path()) -> str:
    """From a log's text, or the path of its file from `folder`, to the checked text that a task keeps."""
    if not isinstance(value, str):
        raise InputError("should be the path of a CSV file")
    if "\n" in value:
        return _checked(value.removeprefix("\ufeff"), grid, step_limit)
    path = folder / value.strip()
    text = read_text(path)
    with validating(path):
        return _checked(text, grid, step_limit)


@lru_cache(maxsize=4)
def days_of(text: str, step_limit: int) -> list[np.ndarray]:
    """The trips of each day of a checked log, as rows of `COLUMNS` by step. Without days, it is cut into them."""
    table = np.loadtxt(io.StringIO(text), np.int64, delimiter=",", skiprows=1, ndmin=2)
    days = table[:, -1] if table.shape[1] > len(COLUMNS) else table[:, 0] // step_limit
    table[:, 0] %= step_limit
    order = np.lexsort((table[:, 0], days))
    return np.split(table[order, : len(COLUMNS)], np.flatnonzero(np.diff(days[order])) + 1)


@lru_cache(maxsize=4)  # a task's options are checked again each time that it is rebuilt
def _checked(text: str, grid: Grid, step_limit: int | None) -> str:
    # Spreadsheets choose the separator by their language. No column's name holds one, so the header shows which.
    separator = re.search(r"[,;\t]", re.sub(r"^\s*sep=.\s*\n", "", text).lstrip())
    # Strict, or a quote that is never closed would swallow the rest of the log.
    rows = csv.reader(
        io.StringIO(text), delimiter=separator[0] if separator else ",", skipinitialspace=True, strict=True
    )
    number = 0
    columns: list[int] = []
    trips: list[list[Any]] = []
    try:
        for number, row in enumerate(rows, 1):
            cells = [cell.strip() for cell in row]
            if not any(cells) or (not columns and cells[0].startswith("sep=")):
                continue
            if len(trips) == MAX_TRIPS:
                raise InputError(f"holds more than {MAX_TRIPS:,} trips, which is the limit")
            with validating(f"row {number}"):
                if columns:
                    trips.append(_trip(cells, columns, grid, step_limit))
                else:
                    columns = _columns(cells)
    except csv.Error as error:
        raise InputError(f"row {number + 1}: {error}; look for a quote that is not closed") from None
    if not trips:
        raise InputError(f"holds no trips; it needs a header of {', '.join(COLUMNS)}, and a row for each trip")
    if len(columns) > len(COLUMNS):
        _number_the_days(trips)
    return "".join(",".join(map(str, row)) + "\n" for row in [(*COLUMNS, _DAY)[: len(columns)], *trips])


def _columns(header: list[str]) -> list[int]:
    """Where each of `COLUMNS` stands, and then any day. Other columns are the user's own."""
    names = [re.sub(r"[\s-]+", "_", name.lower()) for name in header]
    if missing := [name for name in COLUMNS if name not in names]:
        raise InputError(
            f"the header lacks {', '.join(missing)}; it needs {', '.join(COLUMNS)}, and may have {_DAY}, "
            f"but the first row is {', '.join(header)!r:.80}"
        )
    if _DAY not in names and (alike := [name for name in names if re.search("(^|_)(day|date)", name)]):
        raise InputError(f"if {alike[0]} tells the days apart, call it {_DAY}; if not, remove it")
    wanted = [name for name in (*COLUMNS, _DAY) if name in names]
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise InputError(f"the header has {twice[0]} twice")
    return [names.index(name) for name in wanted]


def _trip(cells: list[str], columns: list[int], grid: Grid, step_limit: int | None) -> list[Any]:
    given = dict(zip((*COLUMNS, _DAY), (cells[at] if at < len(cells) else "" for at in columns), strict=False))
    if empty := [name for name, cell in given.items() if not cell]:
        raise InputError(f"{empty[0]} is empty")
    trip: list[Any] = [_whole_number(name, given[name]) for name in COLUMNS]
    check_trip(trip, grid, step_limit if _DAY in given else None)
    return [*trip, given[_DAY]] if _DAY in given else trip


def check_trip(trip: Any, grid: Grid, step_limit: int | None) -> None:
    step, row, col, to_row, to_col = trip
    if grid.free_cell(row, col) == grid.free_cell(to_row, to_col):
        raise InputError(f"the trip ends where it begins, on ({row}, {col})")
    if step < 0 or (step_limit and step >= step_limit):
        raise InputError(f"step {step} is outside a day, whose steps are 0 to {(step_limit or _LARGEST) - 1}")


def _whole_number(name: str, cell: str) -> int:
    # A column that is formatted with decimals has 3.00 or 3,00. Three zeros could also be a group of thousands.
    digits = re.fullmatch(r"\+?([0-9]{1,9})(?:[.,]0{0,2}|[.,]0{4,})?", cell)
    if not digits:
        raise InputError(
            f"{name} should be a whole number from 0 to {_LARGEST - 1:,}, in plain digits, not {cell!r:.40}"
        )
    return int(digits[1])


def _number_the_days(trips: list[list[Any]]) -> None:
    """Days that are numbers or ISO dates go in their own order, and any other labels in the order of the file."""
    # A spreadsheet may write a date with a time of day.
    labels = [re.sub(r"(?<=\d)[ t]\d\d?:\d\d.*", "", trip[-1].lower()) for trip in trips]
    keys: list[Any] = labels
    if all(re.fullmatch(r"-?[0-9]{1,15}([.,]0*)?", label) for label in labels):
        keys = [float(label.replace(",", ".")) for label in labels]
    has_order = keys is not labels or all(re.match(r"\d{4}-\d\d-\d\d", label) for label in labels)
    numbers = {key: number for number, key in enumerate(sorted(set(keys)) if has_order else dict.fromkeys(keys))}
    for trip, key in zip(trips, keys, strict=True):
        trip[-1] = numbers[key]
