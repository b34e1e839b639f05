"""Spotting columns that only name their rows, among those that the dot brings in."""

from collections.abc import Container
from typing import Any

import numpy as np

from robustsparse.arrays import Ints
from robustsparse.design.factors import Factor
from robustsparse.design.messages import listing
from robustsparse.exceptions import warn

# Fewer distinct values than this may well be chance or design.
_LEAST_ROWS = 8
_MANY_LEVELS = 20


def check_levels(factor: Factor, n_rows: int, counted: bool) -> None:
    """Raise for a level per row, and warn of nearly that.

    A short table of `counted` rows may well have a row for each level.
    """
    n_levels, name = len(factor.levels or ()), str(factor.column)
    term = name if name.isidentifier() else f"Q({factor.column!r})"
    advice = f"Leave it out (in a formula, with '- {term}')."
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
