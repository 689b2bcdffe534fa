"""A comparison as JSON and as CSV."""

import csv
import json
from dataclasses import fields
from io import StringIO
from pathlib import Path
from typing import Any

from taxi_il.evaluation.comparison import Comparison, Score
from taxi_il.evaluation.intervals import Estimate
from taxi_il.utils.files import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_json(path: Path, comparison: Comparison) -> None:
    write_atomically(path, (json.dumps(comparison.as_json(), indent=2, allow_nan=False) + "\n").encode())


def write_csv(path: Path, comparison: Comparison) -> None:
    """A row for each score. An estimate takes three columns, and a measure that does not apply is left empty."""
    rows = [_cells(score) for score in comparison.scores()]
    text = StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode())


def _cells(score: Score) -> dict[str, Any]:
    # A spreadsheet would run a name such as =1+1, and shows it as text after an apostrophe.
    name = f"'{score.name}" if score.name.startswith(_FORMULA_STARTS) else score.name
    cells: dict[str, Any] = {"name": name, "features": score.features, "sample": score.sample, "seeds": score.seeds}
    for measure in (field.name for field in fields(Score) if field.type in (Estimate, Estimate | None)):
        columns = measure, f"{measure}_low", f"{measure}_high"
        cells.update(zip(columns, getattr(score, measure) or (None,) * 3, strict=True))
    cells |= score.failures | ({} if score.deadlocks is None else {"deadlocks": score.deadlocks})
    return cells | {f"{cause}_step": score.failure_steps.get(cause) for cause in score.failures}
