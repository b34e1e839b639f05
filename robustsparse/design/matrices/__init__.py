"""The kinds of predictor matrix, behind the one interface that solvers use."""

from typing import Any

import numpy as np

from robustsparse.design.matrices.base import Matrix
from robustsparse.design.matrices.dense import DenseMatrix

__all__ = ["Matrix", "as_matrix"]


def as_matrix(exog: Any, missing_code: float | None = None) -> Matrix:
    """Wrap a two-dimensional array of real numbers, without copying it."""
    if isinstance(exog, Matrix):
        return exog
    return DenseMatrix(np.asarray(exog))
