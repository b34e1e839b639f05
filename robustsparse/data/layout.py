"""The names of a design's columns, and the order of its parameters."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsparse.arrays import Floats, Ints
from robustsparse.data.formula.spelling import find_terms
from robustsparse.data.messages import near_match, show
from robustsparse.records import lazy

Names = Hashable | Iterable[Hashable]


def as_list(names: Names) -> list[Any]:
    """Return one name, or several, as a list."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [names]
    return list(names)


def unknown_name(option: str, name: Any, known: list[Any]) -> ValueError:
    """Return the error for an option that names nothing in the model."""
    return ValueError(
        f"{option} names {show(name)}, which is not a column or a term of the model, "
        f"or a variable with terms of its own.{near_match(name, known)}"
    )


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """What each column of a design is called, and where the intercept goes.

    Attributes
    ----------
    n_columns : int
        The width of the matrix, which holds no intercept column of ours.
    labels : list or None
        The columns' names. None stands for x1 ... xp.
    intercept : str or None
        The intercept's name, if there is one.
    intercept_column : int or None
        The position of the user's column of ones, where that is the intercept.
    term_labels, term_widths : list or None
        Each term's name and number of columns. None if each column is a term.
    """

    n_columns: int
    labels: list[Any] | None = None
    intercept: Any = None
    intercept_column: int | None = None
    term_labels: list[Any] | None = None
    term_widths: list[int] | None = None

    @lazy
    def names(self) -> pd.Index:
        """The name of each column of the matrix."""
        return pd.Index(self.name_list(), tupleize_cols=False)

    @lazy
    def param_names(self) -> pd.Index:
        """The index of `params`."""
        if not self._prepends_intercept:
            return self.names
        return pd.Index([self.intercept, *self.name_list()], tupleize_cols=False)

    @lazy
    def slope_positions(self) -> Ints:
        """The position in `params` of each column of the matrix."""
        return np.arange(self.n_columns) + self._prepends_intercept

    @lazy
    def term_names(self) -> pd.Index:
        """The name of each term that has columns in the matrix."""
        return self.names if self.term_labels is None else pd.Index(self.term_labels)

    @lazy
    def term_of(self) -> Ints:
        """The position in `term_names` of each column's term."""
        if self.term_widths is None:
            return np.arange(self.n_columns)
        return np.repeat(np.arange(len(self.term_widths)), self.term_widths)

    def arrange(self, intercept: ArrayLike, slopes: ArrayLike) -> Floats:
        """Put an intercept and slopes, or rows of them, in the order of `params`."""
        slopes = np.asarray(slopes)
        params = np.empty(
            (*slopes.shape[:-1], self.n_columns + self._prepends_intercept)
        )
        params[..., int(self._prepends_intercept) :] = slopes
        if self.intercept is not None:
            params[..., self.intercept_column or 0] = intercept
        return params

    def label(self, intercept: ArrayLike, slopes: ArrayLike) -> pd.Series:
        """Return an intercept and slopes as a Series in the order of `params`."""
        return pd.Series(self.arrange(intercept, slopes), self.param_names, copy=False)

    def split(self, params: ArrayLike) -> tuple[float, Floats]:
        """Undo `arrange`; the slope of the user's column of ones is zero."""
        params = np.asarray(params, dtype=float)
        slopes = params[self.slope_positions]
        if self.intercept is None:
            return 0.0, slopes
        if self.intercept_column is not None:
            slopes[self.intercept_column] = 0.0
        return float(params[self.intercept_column or 0]), slopes

    def locate(self, names: Names, option: str) -> Ints:
        """Return the sorted positions of the named columns, terms and variables.

        A variable stands for the terms that use no other. Our own intercept may be
        named too; it has no position. An unknown name raises an error that blames
        `option`.
        """
        found: list[int] = []
        for name in as_list(names):
            if name in self.names:
                found.append(self.names.get_loc(name))
            elif name in self.term_names:
                term = self.term_names.get_loc(name)
                found.extend(np.flatnonzero(self.term_of == term))
            elif name != self.intercept:
                if not (terms := find_terms(name, self.term_names.tolist())):
                    raise unknown_name(option, name, [*self.names, *self.term_names])
                found.extend(np.flatnonzero(np.isin(self.term_of, terms)))
        return np.unique(np.array(found, dtype=np.int64))

    @property
    def _prepends_intercept(self) -> bool:
        return self.intercept is not None and self.intercept_column is None

    def name_list(self) -> list[Any]:
        """Return `names` without the cost of an Index."""
        if self.labels is not None:
            return self.labels
        return [f"x{j}" for j in range(1, self.n_columns + 1)]
