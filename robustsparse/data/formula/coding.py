"""Computing the columns of a design from named data."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data.formula.factors import Factor
from robustsparse.data.table import ModelFrame, dense
from robustsparse.runtime.memory import require_room

# A variable's number, and how it is coded: None for numbers, a matrix for a
# contrast, or how many leading levels get no dummy.
Part = tuple[int, Any]


@dataclass
class Coding:
    """How named data becomes the columns of a design.

    Variables are numbered: first the plain columns, then the factors.

    Attributes
    ----------
    plain : list
        The labels of the columns of numbers, which are read as one block.
    factors : list of Factor
        All other variables.
    sources : list of int
        For each column of the design, the plain column that it copies, or -1.
    products : list of tuple
        The parts whose products give the other columns, in order.
    """

    plain: list[Any]
    factors: list[Factor]
    sources: list[int] = field(default_factory=list)
    products: list[tuple[Part, ...]] = field(default_factory=list)

    @property
    def factor_inputs(self) -> list[Any]:
        """The names of the per-row data that the factors read."""
        return list(dict.fromkeys(n for factor in self.factors for n in factor.inputs))

    def inspect(self, table: ModelFrame, missing_code: float | None) -> Any:
        """Record the table's gaps in these variables; return its plain columns."""
        table.require([*self.plain, *self.factor_inputs])
        for factor in self.factors:
            factor.inspect(table)
        fills_nan = missing_code is not None and math.isnan(missing_code)
        return table.block(self.plain, fills_nan=fills_nan)

    def narrow(self, used: Bools) -> tuple["Coding", Ints]:
        """Return a coding that reads only what the design's `used` columns need.

        Also return the columns that it builds, since a product stays whole.
        """
        sources, built = np.array(self.sources, dtype=np.int64), used.copy()
        products = []
        for parts, own in self.product_columns():
            if used[own].any():
                built[own] = True
                products.append(parts)
        copied = sources[built].tolist()
        variables = sorted({*copied, *(v for p in products for v, _ in p)} - {-1})
        number = {-1: -1} | {variable: i for i, variable in enumerate(variables)}
        n_plain = len(self.plain)
        coding = Coding(
            [self.plain[v] for v in variables if v < n_plain],
            [self.factors[v - n_plain] for v in variables if v >= n_plain],
            [number[source] for source in copied],
            [tuple((number[v], code) for v, code in parts) for parts in products],
        )
        return coding, np.flatnonzero(built)

    def columns_of(self, factor: int) -> Ints:
        """Return the columns of the design that depend on one of `factors`."""
        variable = len(self.plain) + factor
        owns = [own for parts, own in self.product_columns() if variable in dict(parts)]
        return np.concatenate([np.empty(0, np.int64), *owns])

    def variables_of(self, column: int) -> list[int]:
        """Return the variables that a column of the design is made of."""
        own = (parts for parts, columns in self.product_columns() if column in columns)
        return [*dict(next(own, ()))] or [self.sources[column]]

    def inputs_of(self, variable: int) -> list[Any]:
        """Return the names of the per-row data that a variable reads."""
        if variable < len(self.plain):
            return [self.plain[variable]]
        return list(dict.fromkeys(self.factors[variable - len(self.plain)].inputs))

    def product_columns(
        self, columns: Ints | None = None
    ) -> Iterator[tuple[tuple[Part, ...], Ints]]:
        """Pair each product with its share of `columns`, by default the design's."""
        if columns is None:
            columns = np.flatnonzero(np.array(self.sources) < 0)
        for parts in self.products:
            width = math.prod(map(self.width, parts))
            yield parts, columns[:width]
            columns = columns[width:]

    @property
    def _only_dummies(self) -> bool:
        return all(len(p) == 1 and isinstance(p[0][1], int) for p in self.products)

    def build(self, block: Any, values: Sequence[np.ndarray], kept: Ints) -> Any:
        """Return the design from all rows of the plain columns and kept factors."""
        is_sparse = scipy.sparse.issparse(block)
        if len(kept) < block.shape[0]:
            by_column = not is_sparse and block.flags.f_contiguous
            block = block.T.take(kept, axis=1).T if by_column else block[kept]
        sources = np.array(self.sources, dtype=np.intp)
        copied = sources >= 0
        if not self.products:
            in_order = np.array_equal(sources, np.arange(len(self.plain)))
            return block if in_order else block[:, sources]
        # Dummies do not make a compact design eight times its size.
        dtype = block.dtype if self._only_dummies else np.dtype(float)
        n_dense = int(np.count_nonzero(~copied)) if is_sparse else len(sources)
        require_room(len(kept), n_dense, "The formula", dtype.itemsize)
        columns = np.zeros((n_dense, len(kept)), dtype)
        places = np.arange(n_dense) if is_sparse else None
        with np.errstate(over="ignore", invalid="ignore"):
            for parts, own in self.product_columns(places):
                self._fill(columns[own[0] : own[-1] + 1], parts, block, values)
        if is_sparse:
            halves = [block[:, sources[copied]], scipy.sparse.csc_array(columns.T)]
            order = np.argsort(np.argsort(~copied, kind="stable"))
            return scipy.sparse.hstack(halves, format="csc")[:, order]
        for target in np.flatnonzero(copied).tolist():
            columns[target] = block[:, self.sources[target]]
        return columns.T

    def _fill(
        self, out: Floats, parts: tuple[Part, ...], block: Any, values: Sequence[Any]
    ) -> None:
        # Dummies only decide where a row's product goes, so they are never formed.
        dense_product: Any = None
        offsets, stride = np.zeros(1, dtype=np.intp), 1
        shift: Any = None
        present: Any = True
        for part in parts:
            variable, code = part
            width = self.width(part)
            if variable < len(self.plain):
                piece = dense(block[:, variable : variable + 1]).T.astype(float)
            else:
                piece = values[variable - len(self.plain)]
            if isinstance(code, int):
                present = present & (piece >= code)
                shift = (piece - code) * stride + (0 if shift is None else shift)
            else:
                piece = piece if code is None else code.T[:, piece]
                if dense_product is not None:
                    piece = (piece[:, None] * dense_product).reshape(-1, out.shape[1])
                dense_product = piece
                offsets = (np.arange(width)[:, None] * stride + offsets).ravel()
            stride *= width
        if shift is None:
            out[:] = dense_product
        else:
            rows = np.flatnonzero(present)
            entries = 1.0 if dense_product is None else dense_product[:, rows]
            out[offsets[:, None] + shift[rows], rows] = entries

    def refuse_missing_code(self, missing_code: float) -> None:
        """Raise unless the code can be told apart in the columns of the design."""
        if self.products and (missing_code in (0, 1) or not self._only_dummies):
            raise ValueError(
                f"missing_code={missing_code} cannot be told from the values of "
                "computed columns. It works with plain numeric columns, and with "
                "factors if it is not 0 or 1. Fill the gaps before transforming or "
                "crossing columns."
            )

    def width(self, part: Part) -> int:
        """Return the number of columns that one coded variable has."""
        variable, code = part
        if variable < len(self.plain):
            return 1
        factor = self.factors[variable - len(self.plain)]
        if factor.levels is None:
            return factor.width
        return len(factor.levels) - code if isinstance(code, int) else code.shape[1]
