"""Polars, Dask, Arrow and masked data, as the pandas and NumPy that the rest reads."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from robustsparse.matrices import is_dask_array

Pandas: TypeAlias = pd.Series | pd.DataFrame


def convert(value: Any, index: pd.Index | None = None) -> Any:
    """Return a frame or series as pandas', and an array in memory with no mask.

    Rows that have no labels of their own, as in Polars, take those of `index`.
    Any other value comes back as it is.
    """
    if isinstance(value, Pandas | type) or type(value) is np.ndarray:
        return value
    if is_dask_array(value) or isinstance(value, np.ma.MaskedArray):
        return _unmask(value.compute() if is_dask_array(value) else value)
    if _is_dask_frame(value):
        return _from_dask(value)
    if _is_from("polars", value, "DataFrame", "LazyFrame", "Series"):
        value = _from_polars(value)
    elif hasattr(type(value), "to_pandas"):
        value = value.to_pandas()
    else:
        return value
    if index is not None and value.index.equals(pd.RangeIndex(len(index))):
        return value.set_axis(index)
    return value


def convert_all(values: Iterable[Any]) -> list[Any]:
    """Convert inputs that share their rows. Dask arrays are left for their readers."""
    values = [_from_dask(v) if _is_dask_frame(v) else v for v in values]
    index = next((v.index for v in values if isinstance(v, Pandas)), None)
    return [
        _unmask_lazily(v) if is_dask_array(v) else convert(v, index) for v in values
    ]


def _is_from(module: str, value: Any, *classes: str) -> bool:
    """Tell whether `value` is of one of a library's classes, without importing it."""
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name, ())) for name in classes)


def _is_dask_frame(value: Any) -> bool:
    return _is_from("dask.dataframe", value, "DataFrame", "Series")


def _from_dask(value: Any) -> Any:
    import dask

    is_frame = value.ndim == 2
    dtypes = value.dtypes.items() if is_frame else [(value.name, value.dtype)]
    factors = [name for name, kind in dtypes if isinstance(kind, pd.CategoricalDtype)]
    if not factors:
        return value.compute()
    # Where partitions differ in their categories, Dask would order them as they come.
    whole = pd.concat(dask.compute(*value.to_delayed()))
    return whole.astype(dict.fromkeys(factors, "category") if is_frame else "category")


def _from_polars(value: Any) -> Pandas:
    # Polars' own to_pandas needs PyArrow, orders a Categorical's levels as they come,
    # and rounds integers to floats if any is missing.
    if _is_from("polars", value, "Series"):
        return pd.Series(_polars_column(value), name=value.name or None)
    frame = value.collect() if _is_from("polars", value, "LazyFrame") else value
    # Complete numbers go a type at a time, as there may be very many.
    blocks, others = defaultdict(list), {}
    for j, column in enumerate(frame.get_columns()):
        if (dtype := column.dtype).is_numeric() and not column.null_count():
            blocks[type(dtype)].append(j)
        else:
            others[j] = _polars_column(column)
    parts = [
        pd.DataFrame(frame[:, js].to_numpy(), columns=js, copy=False)
        for js in blocks.values()
    ]
    whole = pd.concat([*parts, pd.DataFrame(others, range(len(frame)))], axis=1)
    return whole.sort_index(axis=1).set_axis(frame.columns, axis=1)


def _polars_column(column: Any) -> Any:
    polars, dtype = sys.modules["polars"], column.dtype
    if isinstance(dtype, polars.Enum):
        return pd.Categorical(column.to_numpy(), dtype.categories.to_list())
    if isinstance(dtype, polars.Categorical):
        return pd.Categorical(column.to_numpy())
    if dtype.is_integer() and column.null_count():
        gaps = column.is_null().to_numpy()
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), gaps)
    return column.to_list() if dtype.is_nested() else column.to_numpy()


def _unmask(array: np.ndarray) -> np.ndarray:
    """Put NaN in the masked entries of numbers, and None in those of labels."""
    data, mask = np.ma.getdata(array), np.ma.getmask(array)
    if not np.any(mask):
        return data
    if data.dtype.kind == "f" or (data.dtype.kind in "biu" and data.ndim > 1):
        return np.where(mask, np.float32("nan"), data)
    return np.where(mask, np.array(None), data)


def _unmask_lazily(array: Any) -> Any:
    import dask.array as da

    if not isinstance(da.utils.meta_from_array(array), np.ma.MaskedArray):
        return array
    if array.ndim == 1 or array.dtype.kind not in "biuf":
        return convert(array)
    return da.ma.filled(array.astype(np.promote_types(array.dtype, "f4")), np.nan)
