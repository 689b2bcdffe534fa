"""A comparison as JSON and as CSV."""

import csv
import json
from io import StringIO
from pathlib import Path
from typing import Any

from taxi_il.evaluation.comparison import Comparison, Row
from taxi_il.utils.files import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_json(path: Path, comparison: Comparison) -> None:
    write_atomically(path, (json.dumps(comparison.as_json(), indent=2, allow_nan=False) + "\n").encode())


def write_csv(path: Path, comparison: Comparison) -> None:
    """An estimate takes three columns, and a measure that does not apply is left empty."""
    rows, text = [_cells(row) for row in comparison.rows()], StringIO()
    csv.writer(text).writerows(map(_as_text, line) for line in (rows[0], *(row.values() for row in rows)))
    write_atomically(path, text.getvalue().encode())


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a name such as =1+1, and shows it as text after an apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _cells(row: Row) -> dict[str, Any]:
    cells: dict[str, Any] = {"name": row.name, "features": row.features, "sample": row.sample, "seeds": row.seeds}
    for name, estimate in row.estimates().items():
        cells.update(zip((name, f"{name}_low", f"{name}_high"), estimate or (None,) * 3, strict=True))
    cells |= row.failures | ({} if row.deadlocks is None else {"deadlocks": row.deadlocks})
    return cells | {f"{cause}_step": row.failure_steps.get(cause) for cause in row.failures}
