"""All that we use of the undocumented parts of patsy and pandas.

Their public ways take a millisecond for each column, or cannot be saved.
"""

from collections.abc import Set
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from patsy.categorical import _CategoricalBox as MarkedCategorical  # What C() returns.
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term
from patsy.util import SortAnythingKey

__all__ = ["MarkedCategorical", "SortAnythingKey", "code_contrast_matrix"]

# The state of a transform is its attributes. These are the two of ``bs``.
KNOTS, DEGREE = "_all_knots", "_degree"
# What a saved file calls each. No attribute has such a name.
STATE_NAMES = {
    KNOTS: "spline knots",
    DEGREE: "spline degree",
    "_constraints": "spline constraints",
    "_cyclic": "spline is cyclic",
    "_name": "spline type",
    "_tmp": "scratch space",
    "_sum": "sum of values",
    "_count": "number of values",
}


def new_transform(function: Any) -> Any:
    """Return a fresh stateful transform for a function like ``center``, or None."""
    kind = getattr(function, "__patsy_stateful_transform__", None)
    return None if kind is None else kind()


def pick_contrasts(
    term: tuple[int, ...], numeric: Set[int], spanned: set[Any]
) -> list[dict[int, bool]]:
    """Return, for each product in a term, which factors keep every level.

    Leaves out what `spanned` holds, and adds the term to that.
    """
    return pick_contrasts_for_term(SimpleNamespace(factors=term), numeric, spanned)


def column_arrays(frame: pd.DataFrame, positions: list[int]) -> list[np.ndarray]:
    """Return columns that have NumPy's dtypes.

    read_csv stores each column apart, and then any public way is ten times slower.
    """
    return [frame._get_column_array(j) for j in positions]


def stored_rows(array: pd.arrays.SparseArray) -> np.ndarray:
    """Return the position of each of `array.sp_values`."""
    return array.sp_index.indices
