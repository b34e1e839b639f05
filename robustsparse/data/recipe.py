"""Turning new data into rows of a fitted design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import ArrayLike

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data.dosages import refuse_new_codes
from robustsparse.data.formula.coding import Coding
from robustsparse.data.formula.portable import (
    pack,
    pack_coding,
    unpack,
    unpack_coding,
    unpack_levels,
)
from robustsparse.data.frames import convert_all
from robustsparse.data.layout import Layout
from robustsparse.data.messages import count
from robustsparse.data.per_row import (
    LABELLED,
    name_of,
    read_option,
    split_option,
    take_labels,
    take_numbers,
)
from robustsparse.data.rows import GivenRows
from robustsparse.data.table import ModelFrame, is_table
from robustsparse.data.unseen import Unseen, find_unpredictable
from robustsparse.data.values import Vector, as_array, as_block, match_levels
from robustsparse.matrices import as_matrix
from robustsparse.records import lazy


@dataclass(frozen=True, eq=False, repr=False)
class NewRows:
    """New data, ready to be multiplied by coefficients.

    Attributes
    ----------
    index : Index
        The label of every row given.
    complete : ndarray of bool
        The rows with no missing input.
    per_row : dict of ndarray
        The per-row options for every row. Incomplete rows have NaN, or the code -1,
        as do rows of a new stratum.
    unseen : list of Unseen
        The levels that the fit has not seen.
    """

    index: pd.Index
    complete: Bools
    per_row: dict[str, Any]
    unseen: list[Unseen]
    _exog: Any
    _recipe: "Recipe"

    @property
    def offset(self) -> Floats | float:
        """The known part of the linear predictor: any offset and log exposure."""
        exposure = self.per_row.get("exposure", 1.0)
        return self.per_row.get("offset", 0.0) + np.log(exposure)

    def linear(self, intercept: ArrayLike, slopes: Any) -> Floats:
        """Return intercept + X @ slopes, with NaN for the rows that have no answer.

        Those are incomplete, or have a new level of a factor that the slopes use.

        `slopes` is on the data's scale: (p,), or (k, p) dense or sparse. The result
        is (n,) or (k, n), and includes no offset.
        """
        if not scipy.sparse.issparse(slopes):
            slopes = np.asarray(slopes, dtype=float)
            if slopes.ndim == 1:
                return self.linear(intercept, slopes[None])[0]
        result = self._multiply(slopes) + np.reshape(intercept, (-1, 1))
        if self.unseen:
            result[find_unpredictable(self.unseen, slopes, len(self.index))] = np.nan
        return result

    def columns(self, index: Ints, slopes: Floats | None = None) -> Floats:
        """Return X[:, index].T, with NaN in the rows that `slopes` cannot predict.

        By default, every column counts as having a slope.
        """
        identity = scipy.sparse.eye_array(self._recipe.n_columns, format="csr")
        slopes = np.ones(self._recipe.n_columns) if slopes is None else slopes
        (lost,) = find_unpredictable(self.unseen, slopes[None], len(self.index))
        return np.where(lost, np.nan, self._multiply(identity[index]))

    def _multiply(self, slopes: Any) -> Floats:
        result = np.full((slopes.shape[0], len(self.complete)), np.nan)
        if self.complete.any():
            with np.errstate(invalid="ignore"):
                values = self._recipe.multiply(self._exog, slopes)
            if values.shape == result.shape:  # arrays keep their incomplete rows
                values = values[:, self.complete]
            result[:, self.complete] = values
        return result


@dataclass(frozen=True, eq=False, repr=False)
class Recipe:
    """What a fit must remember to read new data. It holds no training rows.

    Attributes
    ----------
    n_columns : int
        The width of the design.
    formula : str or None
        The formula, if the model had one.
    option_columns : dict
        Each per-row option of the fit, with the columns that it named or None.
    option_levels : dict
        The labels that the codes of `strata` stand for.
    missing_code : float or None
        The value that stands for a column's training mean, which `fill` holds.
    strata_names : tuple
        The name of each column of the strata, or None for one that had none.
    dosages : ndarray of bool, or None
        The columns that held genotype dosages, where a missing call must be noticed.
    """

    n_columns: int
    formula: str | None
    _coding: Coding | dict[str, Any] | None
    option_columns: dict[str, Any]
    option_levels: dict[str, list[Any]]
    missing_code: float | None
    fill: Floats | None
    strata_names: tuple[Any, ...] = ()
    dosages: Bools | None = None

    @lazy
    def coding(self) -> Coding | None:
        """How named columns become the design; None for a model of bare arrays.

        A loaded recipe restores the formula's modules and functions only here, so
        that results can be read without them.
        """
        coding = self._coding
        return unpack_coding(coding) if isinstance(coding, dict) else coding

    @property
    def plain_names(self) -> list[Any]:
        """The labels of the data's numeric columns that the design uses as they are."""
        if isinstance(coding := self._coding, dict):
            return unpack(coding["plain"])
        return coding.plain if coding else []

    @property
    def factor_levels(self) -> dict[str, list[Any]]:
        """The levels of each categorical factor, by its code."""
        if isinstance(coding := self._coding, dict):
            return unpack_levels(coding)
        factors = coding.factors if coding else []
        return {factor.name: factor.levels for factor in factors if factor.levels}

    def read(self, new: Any, per_row: Mapping[str, Any] | None = None) -> NewRows:
        """Check new data and code it as the training data was.

        Parameters
        ----------
        new : DataFrame, mapping or array_like
            Named columns are matched by name. A Series or a vector is one row,
            unless the model has just one column.
        per_row : mapping, optional
            The per-row options that the prediction needs: values, a column's name,
            or None for the column that the fit used.
        """
        asked = per_row or {}
        if asked.get("genotypes") is not None:
            raise ValueError("The model was fitted without genotypes.")
        new, *given = convert_all([new, *asked.values()])
        new = self._series_as_frame(new) if isinstance(new, pd.Series) else new
        table = ModelFrame(new) if is_table(new) else None
        if table and self.coding:
            rows, exog = table.rows, self.coding.inspect(table, self.missing_code)
        else:
            rows, exog = self._read_by_position(new, table)
        options = self._read_options(dict(zip(asked, given, strict=True)), rows, table)
        complete = rows.complete()
        kept = np.flatnonzero(complete)
        unseen: list[Unseen] = []
        if table and self.coding and len(kept):
            exog = self.coding.build(
                exog, self._encode_factors(table, kept, unseen), kept
            )
        spread = {o: self._spread(o, v, rows, kept, unseen) for o, v in options.items()}
        index = pd.RangeIndex(rows.n) if rows.index is None else rows.index
        return NewRows(index, complete, spread, unseen, exog, self)

    def multiply(self, exog: Any, slopes: Any) -> Floats:
        """Return slopes @ exog.T for new rows of the design, from the columns used."""
        matrix = as_matrix(exog, self.missing_code)
        if self.dosages is not None:
            used = np.ravel(abs(slopes).sum(axis=0)) > 0
            refuse_new_codes(matrix, np.flatnonzero(used & self.dosages))
        return matrix.raw_multiply(slopes, self.fill)

    def narrow(self, used: Bools) -> tuple["Recipe", Ints]:
        """Return a recipe for the `used` columns, and the columns that it builds."""
        whole = self.coding or Coding(
            Layout(self.n_columns).name_list(), [], list(range(self.n_columns))
        )
        coding, columns = whole.narrow(used)
        narrowed = replace(
            self,
            n_columns=columns.size,
            _coding=coding,
            fill=None if self.fill is None else self.fill[columns],
            dosages=None if self.dosages is None else self.dosages[columns],
        )
        return narrowed, columns

    def _series_as_frame(self, new: pd.Series) -> pd.DataFrame:
        if self.coding is None:
            return new.to_frame() if self.n_columns == 1 else new.to_frame().T
        names = list(dict.fromkeys([*self.coding.plain, *self.coding.factor_inputs]))
        if len(names) == 1 and (new.name == names[0] or names[0] not in new.index):
            return new.to_frame(names[0] if new.name is None else new.name)
        return new.to_frame().T

    def _read_by_position(
        self, new: Any, table: ModelFrame | None
    ) -> tuple[GivenRows, Any]:
        if self.coding and (self.formula or self.coding.factors):
            raise TypeError(
                "This model finds its columns by name, so the new data must be a "
                f"DataFrame or a mapping, not {type(new).__name__}."
            )
        if table:
            names = Layout(self.n_columns).name_list()
            by_name = all(name in table.position for name in names)
            exog = as_block(table.frame[names] if by_name else table.frame)
        else:
            one_row = self.n_columns > 1 and np.ndim(new) == 1
            exog = as_array(new)
            exog = exog.T if one_row else exog
        if exog.shape[1] != self.n_columns:
            raise ValueError(
                f"The new data has {count(exog.shape[1], 'column')}, but the "
                f"prediction needs {self.n_columns:,}."
            )
        rows = table.rows if table else GivenRows(exog.shape[0], None)
        if exog.dtype.kind == "f":
            labels = self.coding.plain if self.coding else None
            rows.inspect_matrix(as_matrix(exog, self.missing_code), labels)
        return rows, exog

    def _encode_factors(
        self, table: ModelFrame, kept: Ints, unseen: list[Unseen]
    ) -> list[Any]:
        """Return each factor's columns or codes, and add its new levels to `unseen`."""
        assert self.coding
        encoded = []
        for k, factor in enumerate(self.coding.factors):
            coded, values = factor.encode(table, kept)
            if factor.levels is not None and coded.min() < 0:
                columns = self.coding.columns_of(k)
                unseen.append(Unseen.among(factor.title, values, coded, kept, columns))
                coded = np.maximum(coded, 0)  # Any level will do, where any can.
            encoded.append(coded)
        return encoded

    def _read_options(
        self, asked: Mapping[str, Any], rows: GivenRows, table: ModelFrame | None
    ) -> dict[str, dict[str, Vector]]:
        options = {}
        for option, value in asked.items():
            value = self.option_columns.get(option) if value is None else value
            if value is not None:
                if option in LABELLED and option not in self.option_levels:
                    raise ValueError(f"The model was fitted without {option}.")
                columns = self._columns_of(option, value, rows, table)
                options[option] = read_option(option, columns, rows, table)
                for title, values in options[option].items():
                    rows.inspect(values, title)
            elif option in self.option_columns:
                raise ValueError(
                    f"The model was fitted with {option}, so pass {option} for the new "
                    "rows too."
                )
        return options

    def _columns_of(
        self, option: str, value: Any, rows: GivenRows, table: ModelFrame | None
    ) -> list[Any]:
        """Return an option's columns; those of the strata are matched by name."""
        names = self.strata_names
        columns = split_option(option, value, rows, table, len(names))
        by_name = {name_of(column): column for column in columns}
        if len(by_name) == len(columns) == len(names) and by_name.keys() == set(names):
            return [by_name[name] for name in names]
        return columns

    def _spread(
        self,
        option: str,
        vectors: dict[str, Vector],
        rows: GivenRows,
        kept: Ints,
        unseen: list[Unseen],
    ) -> np.ndarray:
        """Return a checked option for every row, and add new strata to `unseen`."""
        if option not in LABELLED:
            numbers = np.full(rows.n, np.nan)
            numbers[kept] = take_numbers(option, vectors, rows, kept)
            return numbers
        spread, labels = np.full(rows.n, -1), take_labels(vectors, kept)
        spread[kept] = codes = match_levels(labels, self.option_levels[option])
        if (codes < 0).any():
            unseen.append(
                Unseen.among(" and ".join(vectors), labels, codes, kept, None)
            )
        return spread

    def to_plain(self) -> dict[str, Any]:
        """Return the recipe as containers of built-in, NumPy and pandas values."""
        coding, code = self._coding, self.missing_code
        return {
            "n_columns": self.n_columns,
            "formula": self.formula,
            "columns": pack_coding(coding) if isinstance(coding, Coding) else coding,
            "option_columns": self.option_columns,
            "option_levels": pack(self.option_levels),
            "missing_code": None if code is None else float(code),
            "fill": self.fill,
            "strata_names": self.strata_names,
            "dosages": self.dosages,
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Recipe":
        """Undo `to_plain`."""
        fields = dict(plain)
        fields["option_levels"] = unpack(fields["option_levels"])
        return cls(_coding=fields.pop("columns"), **fields)

    __getstate__ = to_plain

    def __setstate__(self, plain: Mapping[str, Any]) -> None:
        vars(self).update(vars(self.from_plain(plain)))
