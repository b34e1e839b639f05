"""Noticing that the caller has edited predictors that we hold no copy of."""

import time
from typing import NoReturn

import numpy as np

from robustsparse.design.matrices import Matrix
from robustsparse.records import Removed

# Seconds: too soon for anybody to have looked at the data and corrected it.
AT_ONCE = 2.0
SAMPLED_ENTRIES = 2**13


def require_unchanged(matrix: Matrix) -> Matrix:
    """Return the training predictors, unless one pass shows them to be edited."""
    if matrix.changed():
        _refuse()
    return matrix


def is_edited(matrix: Matrix) -> bool:
    """Tell whether predictors that were surveyed and are at hand have changed."""
    at_hand = "survey" in vars(matrix) and not isinstance(matrix.source, Removed)
    return at_hand and matrix.changed()


class Watch:
    """Checks before a fit that the columns' means and scales still describe them.

    A first fit that follows the survey at once would not repay a pass, so it looks
    only at evenly spaced rows: all of a small array, and at least two of any other.
    """

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._sample = matrix, _sample(matrix)
        self._fresh_until = time.time() + AT_ONCE

    def check(self) -> None:
        """Raise if the predictors have changed."""
        is_fresh, self._fresh_until = time.time() < self._fresh_until, 0.0
        if not is_fresh:
            require_unchanged(self._matrix)
        elif _sample(self._matrix) != self._sample:
            _refuse()


def _sample(matrix: Matrix) -> int:
    """Return a checksum of some of an array's rows."""
    if not isinstance(source := matrix.source, np.ndarray):
        return 0
    step = max(min(source.size // SAMPLED_ENTRIES, len(source) - 1), 1)
    rows = np.ascontiguousarray(source[::step], dtype=float)
    return int(rows.view(np.uint64).sum())


def _refuse() -> NoReturn:
    raise ValueError(
        "this needs the predictors again, but exog has changed since the model was "
        "built; restore it, or build and fit the model again"
    )
