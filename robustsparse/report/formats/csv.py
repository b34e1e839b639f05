"""CSV with unrounded numbers, and text that no spreadsheet runs as a formula."""

import csv
import io
from collections.abc import Sequence
from numbers import Real
from typing import Any

import pandas as pd

from robustsparse.report.cells import printable
from robustsparse.report.tables import Table

_FORMULA_STARTS = ("=", "+", "-", "@")


def render(
    title: str,
    facts: Sequence[tuple[str, Any]],
    tables: Sequence[Table],
    notes: Sequence[str],
) -> str:
    """Return rows of one length, with an empty one between the blocks."""
    rows: list[Sequence[Any]] = [[title], *facts]
    for table in tables:
        frame = table.frame
        rows += [[], [table.title]] if table.title else [[]]
        rows.append([*frame.index.names, *frame.columns])
        for label, *values in frame.itertuples(name=None):
            rows.append([*(label if frame.index.nlevels > 1 else [label]), *values])
    if notes:
        rows += [[], *([note] for note in notes)]

    length = max(map(len, rows))
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(
        [*map(_cell, row), *[""] * (length - len(row))] for row in rows
    )
    return output.getvalue()


def _cell(value: Any) -> str:
    if value is None or value is pd.NA or value != value:
        return ""
    text = printable(value)
    if not isinstance(value, Real) and text.lstrip().startswith(_FORMULA_STARTS):
        return "'" + text
    return text
