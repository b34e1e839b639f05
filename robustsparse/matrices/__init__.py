"""The kinds of predictor matrix, behind the one interface that solvers use."""

import mmap
import sys
from typing import Any

import numpy as np
import scipy.sparse

from robustsparse.arrays import Ints
from robustsparse.matrices.base import Matrix
from robustsparse.matrices.dense import DenseMatrix, RowSubset
from robustsparse.matrices.sparse import SparseMatrix

__all__ = ["Matrix", "as_matrix", "is_dask_array", "is_mapped", "keep_rows"]


def as_matrix(exog: Any, missing_code: float | None = None) -> Matrix:
    """Wrap a two-dimensional array of real numbers, without reading it yet.

    Parameters
    ----------
    exog
        A NumPy array or memory map, a SciPy sparse array or a Dask array.
    missing_code
        The value that marks a missing entry, which then reads as its column's mean.
    """
    if scipy.sparse.issparse(exog):
        return SparseMatrix(exog, missing_code)
    if is_dask_array(exog):
        from robustsparse.matrices.chunked import ChunkedMatrix

        return ChunkedMatrix(exog, missing_code)
    return DenseMatrix(np.asarray(exog), missing_code)


def is_dask_array(value: Any) -> bool:
    """Tell whether `value` is a Dask array, without importing Dask."""
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_mapped(source: Any) -> bool:
    """Tell whether an array, or some rows of one, lies in a memory map."""
    source = source.array if isinstance(source, RowSubset) else source
    while isinstance(source, np.ndarray):
        source = source.base
    return isinstance(source, mmap.mmap)


def keep_rows(matrix: Matrix, rows: Ints) -> Matrix:
    """Return the rows that a model keeps. Those of a map stay there, unsaved."""
    source = matrix.source
    if not is_mapped(source):
        return matrix.take_rows(rows)
    if isinstance(source, RowSubset):
        rows, source = source.rows[rows], source.array
    return DenseMatrix(RowSubset(source, rows), matrix.missing_code)
