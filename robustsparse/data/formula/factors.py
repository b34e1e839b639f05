"""Factors: the variables of a formula, once evaluated to numbers or levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from patsy.builtins import C

from robustsparse.arrays import Ints
from robustsparse.data.formula.expressions import Expression
from robustsparse.data.internals import MarkedCategorical
from robustsparse.data.messages import count, listing, show
from robustsparse.data.table import ModelFrame, dense
from robustsparse.data.values import (
    Vector,
    as_block,
    as_numbers,
    find_levels,
    kind_of,
    match_levels,
    refuse_disguised_values,
    refuse_unusable,
    warn_of_similar_levels,
)

_CHECKED_ROWS, _ROWS_ALONE = 256, 8


@dataclass
class Factor:
    """A column that is not plain numbers, or an expression.

    Attributes
    ----------
    name : str
        What the factor is called in column names.
    column : label or None
        The column that it is, unless it is an expression.
    expression : Expression or None
        The code that computes it.
    levels : list or None
        Its levels, or None if it is numeric.
    width : int
        Its number of columns, if it is numeric.
    row_wise : bool
        False if a row's value was seen to depend on the other rows.
    span : tuple or None
        The least, median and greatest value of an expression's one numeric input.
    """

    name: str
    column: Any = None
    expression: Expression | None = None
    levels: list[Any] | None = None
    width: int = 1
    row_wise: bool = True
    span: tuple[float, ...] | None = None

    @property
    def inputs(self) -> list[Any]:
        """The names of the per-row data that it reads."""
        return (
            list(self.expression.inputs.values()) if self.expression else [self.column]
        )

    @property
    def title(self) -> str:
        """What messages call it."""
        return self.name if self.expression else f"column {show(self.column)}"

    def inspect(self, table: ModelFrame) -> None:
        """Record the rows where its inputs are missing or infinite."""
        table.require(self.inputs)
        for name in self.inputs:
            # A gap elsewhere in a matrix does not concern X[:, 0] or df.x.
            in_part = f"{name}[" in self.name or f"{name}." in self.name
            values = table.column(name)
            if not (in_part and values.ndim > 1):
                table.rows.inspect(values, f"column {show(name)}")

    def evaluate(self, table: ModelFrame, kept: Ints, *, learn: bool = False) -> Any:
        """Return its raw values on the complete rows `kept`."""
        if self.expression is None:
            return table.read(self.column, kept)
        try:
            result = self.expression.evaluate(
                lambda n: table.read(n, kept), learn=learn
            )
        except ValueError:
            self._blame_text(table, kept)
            raise
        marked, values = isinstance(result, MarkedCategorical), _unmarked(result)
        if isinstance(values, pd.api.extensions.ExtensionArray):
            values = pd.Series(values)
        elif not isinstance(values, pd.Series | pd.DataFrame):
            values = np.asarray(values)
        if values.ndim not in (1, 2 - marked) or len(values) != len(kept):
            raise ValueError(
                f"{self.name} must give one value for each of the {len(kept):,} rows, "
                f"but its shape is {values.shape}."
            )
        self._refuse_undefined(values, table, kept)
        return C(values, result.contrast, result.levels) if marked else values

    def as_response(self, table: ModelFrame, kept: Ints) -> Vector:
        """Return its values as the left side of a formula."""
        values = _unmarked(self.evaluate(table, kept, learn=True))
        if values.ndim == 1:
            return values
        if values.shape[1] != 1:
            raise ValueError(
                f"The response must be one column, but {self.name} has "
                f"{values.shape[1]}."
            )
        return np.asarray(values)[:, 0]

    def learn(self, table: ModelFrame, kept: Ints) -> tuple[np.ndarray, Any]:
        """Find its levels or width. Return its codes or columns, and its contrast."""
        values = self.evaluate(table, kept, learn=True)
        self.row_wise = self._is_row_wise(values, table, kept)
        if isinstance(values, MarkedCategorical):
            assert self.expression
            self.expression.forget(values.contrast)
            return self._learn_levels(values), values.contrast
        kind = "number" if values.ndim > 1 else kind_of(values)
        refuse_unusable(kind, self.title)
        if kind == "number":
            columns = self._as_columns(values)
            self.width, self.span = len(columns), self._find_span(table, kept)
            return columns, None
        if kind == "bool":
            self.levels = [False, True]
            return np.asarray(values, dtype=np.int64), None
        return self._learn_levels(C(values), check_text=kind == "text"), None

    def encode(self, table: ModelFrame, kept: Ints) -> tuple[np.ndarray, Vector]:
        """Return its columns or codes for new data, and the values behind them.

        The code of a level that the fit has not seen is -1.
        """
        if not self.row_wise:
            raise ValueError(
                f"Cannot predict from {self.name}: its value in one row depends on "
                "the other rows, so it would mean something else in new data. Use "
                "center(), standardize() or fixed numbers, or compute it as a column."
            )
        values = _unmarked(self.evaluate(table, kept))
        if self.levels is not None:
            return match_levels(values, self.levels), values
        columns = self._as_columns(values)
        if len(columns) != self.width:
            raise ValueError(
                f"{self.name} had {count(self.width, 'column')} in the fit, but has "
                f"{len(columns)} in the new data."
            )
        return columns, values

    def _find_span(self, table: ModelFrame, kept: Ints) -> tuple[float, ...] | None:
        if self.expression is None or len(set(self.inputs)) != 1:
            return None
        values = table.read(self.inputs[0], kept)
        if values.ndim > 1 or kind_of(values) != "number":
            return None
        numbers = as_numbers(values, self.title)
        return tuple(np.quantile(numbers, [0, 0.5, 1], method="lower").tolist())

    def _blame_text(self, table: ModelFrame, kept: Ints) -> None:
        """Raise if an input holds numbers as text, the usual cause of a failure."""
        for name in self.inputs:
            values = table.read(name, kept)
            if values.ndim == 1 and kind_of(values) == "text":
                refuse_disguised_values(*find_levels(values), f"column {show(name)}")

    def _as_columns(self, values: Any) -> np.ndarray:
        if values.ndim == 1:
            return as_numbers(values, self.title)[None]
        if isinstance(values, pd.DataFrame) or values.dtype.kind not in "biuf":
            values = as_block(pd.DataFrame(values).add_prefix(f"{self.name}: "))
        return np.asarray(dense(values), dtype=float).T

    def _learn_levels(
        self, marked: MarkedCategorical, check_text: bool = False
    ) -> Ints:
        try:
            codes, levels = find_levels(marked.data)
        except TypeError as error:
            raise TypeError(
                f"The values of {self.title} are neither numbers nor labels ({error})."
            ) from error
        if check_text:
            refuse_disguised_values(codes, levels, self.title)
        if marked.levels is not None:
            listed = list(marked.levels)
            if len(set(listed)) < len(listed):
                raise ValueError(f"{self.name} repeats a level: {listing(listed, 10)}.")
            places = match_levels(marked.data, listed)
            if (places < 0).any():
                unlisted = [levels[code] for code in np.unique(codes[places < 0])]
                raise ValueError(
                    f"Unknown level {listing(unlisted)} in {self.title}, whose levels "
                    f"are {listing(listed, 10)}."
                )
            used, codes = np.unique(places, return_inverse=True)
            levels = [listed[i] for i in used]
        elif kind_of(marked.data) == "bool":
            codes, levels = np.asarray(marked.data, dtype=np.int64), [False, True]
        else:
            warn_of_similar_levels(levels, self.title)
        self.levels = [v.item() if isinstance(v, np.generic) else v for v in levels]
        return codes

    def _refuse_undefined(self, values: Any, table: ModelFrame, kept: Ints) -> None:
        array = np.asarray(values) if values.ndim > 1 else values
        if isinstance(array.dtype, np.dtype) and array.dtype.kind == "f":
            bad = ~np.isfinite(np.asarray(array))
        else:
            bad = np.asarray(pd.isna(array))
        if bad.any():
            bad = bad.reshape(len(kept), -1).any(axis=1)
            raise ValueError(
                f"{self.name} is undefined (NaN or infinite) in "
                f"{count(bad.sum(), 'row')}, the first being row "
                f"{table.rows.label(kept[bad.argmax()])}. Change the term, or leave "
                "those rows out."
            )

    def _is_row_wise(self, values: Any, table: ModelFrame, kept: Ints) -> bool:
        """Tell whether a few rows on their own get the values that they had."""
        if self.expression is None or self.expression.is_elementwise or len(kept) < 3:
            return True
        pool = np.arange(min(len(kept), _CHECKED_ROWS))
        before = np.asarray(_unmarked(values).take(pool, axis=0))
        # Extreme rows have the mean, range and quantiles least like the whole's.
        ranks, _ = find_levels(before.reshape(len(pool), -1)[:, 0])
        order, size = np.argsort(ranks), min(len(pool) // 2, _ROWS_ALONE)
        for alone in (np.sort(order[:size]), np.sort(order[-size:])):
            try:
                again = np.asarray(_unmarked(self.evaluate(table, kept[alone])))
            except ValueError:
                return False
            if not _agree(again, before[alone]):
                return False
        return True


def _unmarked(values: Any) -> Any:
    return values.data if isinstance(values, MarkedCategorical) else values


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape == second.shape and first.dtype.kind == second.dtype.kind == "f":
        return bool(np.abs(first - second).max() <= 1e-6 * np.abs(second).max())
    return np.array_equal(first, second)
