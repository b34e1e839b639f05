"""Spotting columns that are empty or only name their rows, among the dot's."""

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Ints
from robustsparse.data.formula.factors import Factor
from robustsparse.data.formula.reading import as_written
from robustsparse.data.messages import listing, show
from robustsparse.data.table import ModelFrame
from robustsparse.exceptions import warn

# Fewer distinct values than this may well be chance or design.
_LEAST_ROWS = 8
_MANY_LEVELS = 20


def find_empty_columns(table: ModelFrame, implicit: Container[Any]) -> tuple[Any, ...]:
    """Return the labels of the dot's columns that have no value in the wanted rows."""
    if not (titles := table.rows.find_empty()):
        return ()
    empty = [c for c in table.labels if c in implicit and f"column {show(c)}" in titles]
    if table.labels[-1] in empty and _looks_shifted(table.frame):
        raise ValueError(
            f"The last column, {show(empty[-1])}, is empty, and the names may have "
            "slipped by one column: read_csv takes the first for the index when rows "
            "end in a separator and the header does not. If so, read the file with "
            "index_col=False. If not, end the formula with "
            f"`- {as_written(empty[-1])}`."
        )
    return tuple(empty)


def _looks_shifted(frame: pd.DataFrame) -> bool:
    first, last = (
        str(label).startswith("Unnamed: ") for label in frame.columns[[0, -1]]
    )
    index = frame.index
    has_own_index = index.name is None and not index.equals(pd.RangeIndex(len(index)))
    return not last and (first or has_own_index) and frame.iloc[:, -1].isna().all()


def refuse_identifier(factor: Factor, n_rows: int, counted: bool) -> None:
    """Raise for a level per row, and warn of nearly that.

    A short table of `counted` rows may well have a row for each level.
    """
    n_levels = len(factor.levels or ())
    advice = f"Leave it out (in a formula, with '- {as_written(factor.column)}')."
    if n_levels == n_rows > (_MANY_LEVELS if counted else 2):
        raise ValueError(
            f"The {factor.title} has a different value in each of the {n_rows:,} rows, "
            f"like an ID. {advice}"
        )
    if n_levels > max(n_rows / 2, _MANY_LEVELS):
        warn(
            f"The {factor.title} has {n_levels:,} levels in {n_rows:,} rows, like an "
            f"ID. {advice}"
        )


def warn_of_counters(
    block: Any, labels: list[Any], implicit: Container[Any], kept: Ints
) -> None:
    """Warn of columns of consecutive integers, in any order."""
    if len(kept) < _LEAST_ROWS or not isinstance(block, np.ndarray):
        return
    whole = np.flatnonzero(block[kept[0]] % 1 == 0)
    if not whole.size:
        return
    head = np.sort(block[kept[:_LEAST_ROWS]][:, whole].astype(float), axis=0)
    distinct = (head[1:] >= head[:-1] + 1).all(axis=0) & (head % 1 == 0).all(axis=0)
    suspects = whole[distinct & (head[-1] < head[0] + len(block))]
    counters = [
        labels[j] for j in suspects if labels[j] in implicit and _counts(block[:, j])
    ]
    if counters:
        warn(
            f"Column {listing(counters)} holds consecutive integers, like an ID or a "
            "saved index, and the dot makes it a predictor. Subtract it from the "
            "formula, or add it by name if it is meant."
        )


def _counts(column: np.ndarray) -> bool:
    values = column[np.isfinite(column)].astype(float)
    if values.max() != values.min() + len(values) - 1:
        return False
    return bool((np.diff(np.sort(values)) == 1).all())
