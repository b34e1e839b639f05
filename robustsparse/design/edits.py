"""Noticing that the caller has edited predictors that we hold no copy of."""

from typing import NoReturn

import numpy as np

from robustsparse.design.matrices import Matrix


def require_unchanged(matrix: Matrix) -> Matrix:
    """Return the training predictors, unless one pass shows them to be edited."""
    if matrix.changed():
        _refuse()
    return matrix


class Watch:
    """Checks before a fit that the columns' means and scales still describe them.

    The first fit usually follows the survey at once and would not repay a pass, so it
    looks only at the first and last rows. That catches the edit of any whole column.
    """

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._ends, self._passes = matrix, _ends(matrix), matrix.passes

    def check(self) -> None:
        """Raise if the predictors have changed."""
        if self._matrix.passes > self._passes:
            require_unchanged(self._matrix)
        elif _ends(self._matrix) != self._ends:
            _refuse()


def _ends(matrix: Matrix) -> int:
    """Return a checksum of an array's first and last rows."""
    if not isinstance(source := matrix.source, np.ndarray):
        return 0
    ends = np.ascontiguousarray(source[:: max(len(source) - 1, 1)], dtype=float)
    return int(ends.view(np.uint64).sum())


def _refuse() -> NoReturn:
    raise ValueError(
        "this needs the predictors again, but exog has changed since the model was "
        "built; restore it, or build and fit the model again"
    )
