"""Pairing per-row inputs with each other, and deciding which rows are kept."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data.frames import convert
from robustsparse.data.layout import Layout
from robustsparse.data.messages import count, listing, show
from robustsparse.data.values import as_numbers, kind_of
from robustsparse.exceptions import warn
from robustsparse.matrices import Matrix
from robustsparse.matrices.tiling import batches


class GivenRows:
    """The rows of the data as given, and what is wrong with each.

    Every input is paired with the rows and then inspected; `keep` gives the
    rows to keep.
    """

    def __init__(self, n: int, index: pd.Index | None) -> None:
        self.n = n
        self.index = index
        self.wanted = np.ones(n, dtype=bool)
        self._gaps_in_row = np.zeros(n, dtype=np.int64)
        self._gaps_in: dict[str, int] = {}
        self._first_gap: tuple[str, int] | None = None
        self._infinite: list[tuple[str, Ints]] = []

    def label(self, row: int) -> str:
        """Spell the label of a row."""
        return str(row) if self.index is None else show(self.index[row])

    def match(self, values: Any, name: str) -> None:
        """Raise unless `values` has these rows, with these labels if it has any."""
        if len(values) != self.n:
            raise ValueError(
                f"{name} has {count(len(values), 'row')}, but the predictors have "
                f"{self.n:,}."
            )
        if not isinstance(values, pd.Series | pd.DataFrame):
            return
        if self.index is None:
            self.index = values.index
        elif not self.index.equals(values.index):
            raise ValueError(
                f"{name} has a different index from the rest of the data. Align it "
                "with .reindex(), or pass .to_numpy() to pair the rows by position."
            )

    def pair(self, values: Any, name: str) -> pd.Series | np.ndarray:
        """Return `values` as a vector with one entry for each of these rows."""
        values = convert(values, self.index)
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        elif isinstance(values, pd.api.extensions.ExtensionArray | list | tuple):
            nested = len(values) > 0 and np.ndim(values[0]) > 0
            values = np.asarray(values) if nested else pd.Series(values).array
        elif not isinstance(values, pd.Series):
            values = np.asarray(values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(
                f"{name} must have one value per row, but its shape is {values.shape}."
            )
        self.match(values, name)
        if not isinstance(values, np.ndarray):
            return pd.Series(values)
        # pandas cannot hash big-endian numbers.
        native = values.dtype.isnative
        return values if native else values.astype(values.dtype.newbyteorder())

    def inspect(self, values: Any, name: str) -> None:
        """Record the rows where the input `name` is missing or infinite."""
        if values.ndim > 1:
            gaps = np.asarray(pd.isna(values)).any(axis=1)
        elif kind_of(values) != "number":
            gaps = np.asarray(pd.isna(values))
        elif np.isfinite(numbers := as_numbers(values, name)).all():
            return
        else:
            gaps = np.isnan(numbers)
            self._infinite.append((name, np.flatnonzero(np.isinf(numbers))))
        gaps = gaps & self.wanted
        if name not in self._gaps_in and gaps.any():
            self._gaps_in_row += gaps
            self._gaps_in[name] = int(gaps.sum())
            self._first_gap = self._first_gap or (name, int(gaps.argmax()))

    def inspect_columns(
        self, suspects: Ints, read: Callable[[Ints], Floats], names: Sequence[Any]
    ) -> None:
        """Inspect some columns of a matrix, which `read` gives as rows."""
        for batch in batches(suspects, self.n):
            for position, values in zip(batch, read(batch), strict=True):
                self.inspect(values, f"column {show(names[position])}")

    def inspect_matrix(self, matrix: Matrix, labels: list[Any] | None) -> None:
        """Inspect the columns that a matrix's statistics show not to be finite."""
        if self.n and (suspects := np.flatnonzero(~matrix.stats.finite)).size:
            names = Layout(matrix.shape[1], labels).name_list()
            self.inspect_columns(suspects, matrix.raw_columns, names)

    def find_empty(self) -> set[str]:
        """Return the names of the inspected inputs that no wanted row has."""
        n_wanted = np.count_nonzero(self.wanted)
        return {name for name, n_gaps in self._gaps_in.items() if n_gaps == n_wanted}

    def complete(self) -> Bools:
        """Return the wanted rows with no gaps; raise if one of them is infinite."""
        keep = self.wanted & (self._gaps_in_row == 0)
        for name, infinite in self._infinite:
            if (rows := infinite[keep[infinite]]).size:
                raise ValueError(
                    f"Infinity in {name}: {count(rows.size, 'row')}, the first being "
                    f"row {self.label(rows[0])}. Correct it, or replace it by NaN if "
                    "it means a missing value."
                )
        return keep

    def keep(self, missing: str, n_inputs: int) -> Ints:
        """Return the positions of the rows to fit, under the policy `missing`."""
        keep = self.complete()
        n_wanted, n_kept = int(self.wanted.sum()), int(keep.sum())
        if self._first_gap:
            self._report_missing(missing, n_inputs, n_wanted, n_kept)
        if n_kept == 0:
            raise ValueError(
                "There are no rows to fit: n = 0, and at least 1 is needed."
            )
        return np.flatnonzero(keep)

    def _report_missing(
        self, missing: str, n_inputs: int, n_wanted: int, n_kept: int
    ) -> None:
        assert self._first_gap
        if missing == "raise":
            name, row = self._first_gap
            raise ValueError(
                f"Missing values (NaN) in {name}: {count(self._gaps_in[name], 'row')}, "
                f"the first being row {self.label(row)}. Fill them in, or pass "
                'missing="drop" to leave incomplete rows out.'
            )
        worst = sorted(self._gaps_in, key=self._gaps_in.__getitem__, reverse=True)
        if empty := self.find_empty():
            others = f" (and {len(empty) - 1:,} more)" if len(empty) > 1 else ""
            raise ValueError(
                f"Every value of {worst[0]}{others} is missing, which leaves no rows "
                "to fit (n = 0). Leave the empty column out of the model."
            )
        # A row that is empty throughout never was an observation.
        n_empty = np.count_nonzero(self._gaps_in_row >= n_inputs)
        n_lost = n_wanted - n_kept - n_empty
        costs = ", ".join(
            f"{name} ({self._gaps_in[name] - n_empty:,})"
            for name in worst[:5]
            if self._gaps_in[name] > n_empty
        )
        if n_kept == 0:
            raise ValueError(
                "Every row has a missing value, which leaves no rows to fit (n = 0). "
                f"The most are in {costs}."
            )
        if n_lost > (n_wanted - n_empty) / 10:
            warn(
                f"Missing values cost {n_lost:,} of {n_wanted - n_empty:,} rows. The "
                f"most are in {costs}."
            )

    def select(self, subset: Any) -> None:
        """Want only the rows in `subset`, a mask or a collection of row labels."""
        assert self.index is not None
        subset = convert(subset, self.index)
        if isinstance(subset, slice):
            chosen = self.index.slice_indexer(subset.start, subset.stop, subset.step)
            self.wanted = np.isin(np.arange(self.n), np.arange(self.n)[chosen])
        elif not pd.api.types.is_list_like(subset):
            raise TypeError(
                f"subset must be a boolean mask or row labels, not {subset!r}."
            )
        elif pd.api.types.infer_dtype(subset) == "boolean":
            mask = pd.Series(self.pair(subset, "subset"))
            self.wanted = mask.to_numpy(dtype=bool, na_value=False, copy=True)
        else:
            labels = pd.Index(list(subset))
            if len(unknown := labels[~labels.isin(self.index)]):
                raise ValueError(
                    f"subset names rows that the data lacks: {listing(unknown)}."
                )
            self.wanted = self.index.isin(labels)
            if labels.has_duplicates and len(labels) != self.wanted.sum():
                raise ValueError(
                    "subset repeats row labels. For a mask, pass booleans; to repeat "
                    "rows, pass data.loc[labels] as the data."
                )
