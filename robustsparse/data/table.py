"""Named data: a frame, and any per-row variables that come from outside it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from robustsparse.arrays import Ints
from robustsparse.data.frames import Pandas, convert, convert_all
from robustsparse.data.internals import column_arrays
from robustsparse.data.messages import listing, near_match, show
from robustsparse.data.rows import GivenRows
from robustsparse.data.values import as_block, is_native, kind_of
from robustsparse.exceptions import AbsentColumnError
from robustsparse.runtime.memory import require_room

_WORKING_TYPES = (np.float64, np.int64, np.bool_)


def is_table(data: Any) -> bool:
    """Tell whether `data` has named columns."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    is_named = isinstance(data, pd.DataFrame | Mapping)
    return is_named and not scipy.sparse.issparse(data)  # a dok_array is a dict


class ModelFrame:
    """Columns by name, from a frame, a mapping or a structured array."""

    def __init__(self, data: Any) -> None:
        if not is_table(data):
            raise TypeError(
                "The data must be a DataFrame or a mapping of names to columns, not "
                f"{type(data).__name__}."
            )
        self.outside: dict[Any, Any] = {}
        self.frame = self._as_frame(data)
        self.rows = GivenRows(len(self.frame), self.frame.index)
        for name, values in self.outside.items():
            self.rows.match(values, show(name))
        self.labels: list[Any] = self.frame.columns.tolist()
        self.position = {label: j for j, label in enumerate(self.labels)}
        self.dtypes = self.frame.dtypes.tolist()

    def _as_frame(self, data: Any) -> pd.DataFrame:
        if isinstance(data, pd.DataFrame):
            return data
        if not isinstance(data, Mapping):
            return pd.DataFrame(data)
        data = dict(zip(data, map(convert, convert_all(data.values())), strict=True))
        ndim = {name: np.ndim(values) for name, values in data.items()}
        n = next((len(data[name]) for name in data if ndim[name]), 1)
        rows, columns = GivenRows(n, None), {}
        for name, values in data.items():
            if ndim[name] > 1:
                self.outside[name] = values
            elif ndim[name]:
                columns[name] = pd.Series(rows.pair(values, show(name))).array
            else:
                columns[name] = [values] * n
        index = pd.RangeIndex(n) if rows.index is None else rows.index
        return pd.DataFrame(columns, index=index)

    def __contains__(self, name: Any) -> bool:
        return name in self.position or name in self.outside

    def add(self, name: Any, values: Any) -> None:
        """Take a caller's variable, which has a value for each row, as a column."""
        self.rows.match(values, f"The variable {name}")
        if isinstance(values, pd.Categorical | pd.CategoricalIndex):
            values = pd.Series(values, self.frame.index)
        self.outside[name] = (
            values if isinstance(values, Pandas) else np.asarray(values)
        )

    def require(self, names: Sequence[Any]) -> None:
        """Raise unless each name belongs to exactly one column."""
        if absent := [name for name in names if name not in self]:
            spare = set(self.labels).difference(names)
            raise AbsentColumnError(
                f"The data has no column {listing(absent)}."
                f"{near_match(absent[0], spare)}"
            )
        if len(self.position) < len(self.labels):
            columns = self.frame.columns
            repeated = set(columns[columns.duplicated()])
            if twins := [name for name in dict.fromkeys(names) if name in repeated]:
                raise ValueError(
                    f"More than one column is named {listing(twins)}. Rename them."
                )

    def column(self, name: Any) -> Any:
        """Return a column on all the rows as given."""
        return self.outside[name] if name in self.outside else self.frame[name]

    def holds_numbers(self, position: int, *, or_booleans: bool) -> bool:
        """Tell whether a column can be read as part of a block of numbers."""
        dtype = self.dtypes[position]
        if dtype.kind in "iuf":
            return True
        if dtype.kind == "b":
            # As a factor, a sparse column would become dense.
            return or_booleans or isinstance(dtype, pd.SparseDtype)
        self.require([self.labels[position]])
        kind = kind_of(self.column(self.labels[position]))
        return kind == "number" or (kind == "bool" and or_booleans)

    def block(self, names: Sequence[Any], *, fills_nan: bool) -> Any:
        """Return columns of numbers as one inspected array, on all the given rows."""
        block = self._gather(names) if names else np.empty((self.rows.n, 0))
        if block.dtype.kind == "f":
            with np.errstate(all="ignore"):
                suspects = np.flatnonzero(~np.isfinite(block.sum(axis=0)))

            def read(index: Ints) -> np.ndarray:
                columns = dense(block[:, index]).T
                return (
                    np.where(np.isnan(columns), 0.0, columns) if fills_nan else columns
                )

            self.rows.inspect_columns(suspects, read, names)
        return block

    def _gather(self, names: Sequence[Any]) -> Any:
        frame, positions = self.frame, [self.position[name] for name in names]
        dtypes = {self.dtypes[j] for j in positions}
        if not all(map(is_native, dtypes)):
            return as_block(frame.take(positions, axis=1), dtypes)
        if 2 * len(names) >= len(self.labels) and len(set(self.dtypes)) == 1:
            return _take_columns(frame.to_numpy(), positions)  # often just a view
        common = np.result_type(*dtypes)
        require_room(len(frame), len(names), "Joining columns", common.itemsize)
        return np.array(column_arrays(frame, positions), dtype=common).T

    def read(self, name: Any, kept: Ints) -> Any:
        """Return a column on the complete rows `kept`, in a type that code can use."""
        values = self.column(name)
        if len(kept) < self.rows.n:
            values = values.take(kept, axis=0)
        if values.ndim > 1 or values.dtype in _WORKING_TYPES:
            return values
        kind = kind_of(values)
        if kind == "bool":
            return values.astype(bool)
        if kind != "number":
            return values
        whole = pd.api.types.infer_dtype(values) == "integer"
        fits = whole and (not len(values) or abs(int(values.max())) < 2**63)
        return values.astype(np.int64 if fits else np.float64)


def _take_columns(block: Any, positions: list[int]) -> Any:
    first, last = positions[0], positions[-1]
    is_run = positions == list(range(first, last + 1))  # a slice needs no copy
    return block[:, first : last + 1] if is_run else block[:, positions]


def dense(block: Any) -> np.ndarray:
    """Return a few columns of a block as an ndarray."""
    return block.toarray() if scipy.sparse.issparse(block) else block
