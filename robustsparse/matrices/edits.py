"""Noticing that the caller has edited predictors that we hold no copy of."""

from robustsparse.matrices import Matrix
from robustsparse.records import Removed


def require_unchanged(matrix: Matrix) -> Matrix:
    """Return the training predictors, unless one pass shows them to be edited."""
    if matrix.changed():
        raise ValueError(
            "this needs the predictors again, but exog has changed since the model was "
            "built; restore it, or build and fit the model again"
        )
    return matrix


def is_edited(matrix: Matrix) -> bool:
    """Tell whether predictors that have been read and are at hand have changed."""
    at_hand = "stats" in vars(matrix) and not isinstance(matrix.source, Removed)
    return at_hand and matrix.changed()
