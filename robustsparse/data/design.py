"""The checked numbers and names that a model is fitted to."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data.layout import Layout
from robustsparse.data.naming import Naming
from robustsparse.data.recipe import Recipe
from robustsparse.data.rows import GivenRows
from robustsparse.matrices import Matrix
from robustsparse.records import lazy, record
from robustsparse.runtime.memory import require_room


@record
class Design:
    """A response and predictors on the rows that are fitted.

    Attributes
    ----------
    endog : ndarray
        The response, as a float64 array of our own.
    matrix : Matrix
        The predictors, with no intercept column of ours.
    layout : Layout
        The columns' names and terms, and the intercept.
    recipe : Recipe
        Turns new data into rows like these.
    endog_name : str
        What the response is called.
    endog_levels : tuple or None
        The classes that the response's 0, 1, ... stand for, if it has classes.
    per_row : dict of ndarray
        The per-row options that were given: floats, or codes for labels.
    given_index : Index or None
        The labels of the rows as given, if they had any.
    n_given, nobs : int
        The number of rows as given, and as fitted.
    kept : ndarray
        The position of each fitted row among those given, ascending. A given row
        repeats if it is fitted as several, as binomial totals are.
    n_dropped, n_zero_weight : int
        The rows left out for a missing value, and for a weight of zero.
    has_totals : bool
        Whether the response was given as counts of two outcomes.
    empty_columns : tuple
        The columns that the dot left out, as they have no values.
    cluster_labels : list or None
        What the codes of any clusters stand for. A saved design lacks them.
    """

    endog: Floats
    matrix: Matrix
    layout: Layout
    recipe: Recipe
    endog_name: str
    endog_levels: tuple[Any, ...] | None
    per_row: dict[str, Any]
    given_index: pd.Index | None
    n_given: int
    nobs: int
    kept: Ints
    n_dropped: int
    n_zero_weight: int
    has_totals: bool = False
    empty_columns: tuple[Any, ...] = ()
    cluster_labels: list[Any] | None = None

    @lazy
    def index(self) -> pd.Index:
        """The label of each fitted row; unlabelled rows keep their given position."""
        index = self.given_index
        index = pd.RangeIndex(self.n_given) if index is None else index
        return (
            index if self.nobs == self.n_given == self.firsts.size else index[self.kept]
        )

    @lazy
    def firsts(self) -> Ints:
        """The first fitted row that each given one became."""
        return np.flatnonzero(np.diff(self.kept, prepend=-1))

    @lazy
    def given_row(self) -> Ints:
        """The position in `firsts` of each fitted row."""
        return np.cumsum(np.diff(self.kept, prepend=-1) > 0) - 1

    @property
    def total_count(self) -> int:
        """The number of observations that the rows stand for."""
        counts = self.per_row.get("freq_weights")
        return self.nobs if counts is None else int(counts.sum())

    @lazy
    def n_clusters(self) -> int:
        """The number of clusters; 0 if the rows are independent."""
        return np.unique(self.per_row.get("clusters", ())).size

    def label_rows(self, values: np.ndarray, columns: Any = None) -> Any:
        """Return a Series or a frame of a value for each fitted row, by given row."""
        index = self.index
        if self.firsts.size < self.nobs:
            index, values = index[self.firsts], values[self.firsts]
        if values.ndim == 1:
            return pd.Series(values, index, copy=True)
        return pd.DataFrame(values, index, columns, copy=False)

    @property
    def names(self) -> pd.Index:
        """The name of each column of the matrix."""
        return self.layout.names

    @lazy
    def naming(self) -> Naming:
        """What tables and figures call the columns and the response."""
        return Naming.of_design(self.layout, self.recipe, self.endog_name)

    @property
    def intercept(self) -> Any:
        """The intercept's name, or None."""
        return self.layout.intercept

    @property
    def term_names(self) -> pd.Index:
        """The name of each term."""
        return self.layout.term_names

    @property
    def term_of(self) -> Ints:
        """The position in `term_names` of each column's term."""
        return self.layout.term_of

    def take_rows(self, rows: Bools | Ints) -> "Design":
        """Return the design of some rows."""
        kept = self.kept[rows]
        return replace(
            self,
            endog=self.endog[rows],
            matrix=self.matrix.take_rows(rows),
            per_row={name: values[rows] for name, values in self.per_row.items()},
            nobs=kept.size,
            kept=kept,
        )

    def expanded(self, cause: str) -> "Design":
        """Return the design with a row for each observation, as `cause` needs."""
        per_row = dict(self.per_row)
        if (counts := per_row.pop("freq_weights", None)) is None:
            return self
        remedy = "Use fewer observations, or a model that can count rows."
        require_room(self.total_count, self.matrix.shape[1] + 1, cause, remedy=remedy)
        copies = np.repeat(np.arange(self.nobs), counts.astype(np.int64))
        return replace(self, per_row=per_row).take_rows(copies)

    def align(self, values: Any, name: str) -> np.ndarray:
        """Return the argument `name`, which has a value per row, on the fitted rows.

        `values` may cover the rows as given or only the fitted ones.
        """
        if np.ndim(values) and len(values) == self.firsts.size != self.n_given:
            labelled = self.given_index is not None
            rows = GivenRows(len(values), self.index[self.firsts] if labelled else None)
            aligned = np.asarray(rows.pair(values, name))[self.given_row]
        else:
            rows = GivenRows(self.n_given, self.given_index)
            aligned = np.asarray(rows.pair(values, name))[self.kept]
        if (gaps := pd.isna(aligned)).any():
            raise ValueError(
                f"{name} is missing for {gaps.sum():,} of the fitted rows, first at "
                f"row {self.index[gaps.argmax()]}."
            )
        return aligned
