"""Reading predictors that come as an array, or as a frame of plain numbers."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from robustsparse.data.layout import Layout
from robustsparse.data.rows import GivenRows
from robustsparse.data.values import as_block
from robustsparse.matrices import Matrix, is_dask_array


def as_array(exog: Any) -> Any:
    """Return `exog` as a matrix of real numbers, uncopied if it is one already."""
    if not (is_dask_array(exog) or scipy.sparse.issparse(exog)):
        exog = exog if isinstance(exog, np.memmap) else np.asarray(exog)
    elif np.isnan(exog.shape).any():  # As from a Dask frame.
        exog = exog.copy().compute_chunk_sizes()
    if exog.ndim == 1:
        exog = exog.reshape((-1, 1))
    if exog.ndim != 2:
        raise ValueError(
            f"exog must have rows and columns, but its shape is {exog.shape}."
        )
    if exog.dtype.kind in "biuf":
        return exog
    if not isinstance(exog, np.ndarray):
        raise TypeError(
            f"exog must hold real numbers, but its dtype is {exog.dtype}. Convert it "
            "with .astype(float)."
        )
    return as_block(pd.DataFrame(exog, columns=Layout(exog.shape[1]).names))


def inspect_matrix(matrix: Matrix, labels: list[Any] | None, rows: GivenRows) -> None:
    """Record the rows where a matrix is missing or infinite."""
    if not matrix.finite.all():
        names = Layout(matrix.shape[1], labels).names
        rows.inspect_columns(np.flatnonzero(~matrix.finite), matrix.raw_columns, names)
