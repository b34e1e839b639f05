"""A summary: facts, tables and notes, ready for any of five formats."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from robustsparse.records import record


@record
class Table:
    """A table of numbers or text, whose index labels the rows.

    A column's name sets how it prints. ``P>|t|`` and ``P>|z|`` are p-values, and
    get stars; ``mfdr`` is a probability. NaN prints as a blank.

    Attributes
    ----------
    frame : DataFrame
        The values, unformatted.
    title : str
        A heading, if the summary has several tables.
    max_rows : int or None
        Print only the first rows, and say how many more there are. CSV has all.
    """

    frame: pd.DataFrame
    title: str = ""
    max_rows: int | None = 50


@record
class Summary:
    """A fit's report. Print it, show it in a notebook, or export it.

    Attributes
    ----------
    title : str
    facts : sequence of (str, value)
        Labelled values about the whole fit.
    tables : sequence of Table
    notes : sequence of str
        Sentences printed last.
    """

    title: str
    facts: Sequence[tuple[str, Any]] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        """Return plain text, aligned for a fixed-width font."""
        parts = [self.title, *(f"{label}: {value}" for label, value in self.facts)]
        parts += [f"{t.title}\n{t.frame.to_string()}" for t in self.tables]
        return "\n".join([*parts, *self.notes])

    def __repr__(self) -> str:
        return self.as_text()
