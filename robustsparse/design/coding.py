"""Turning terms into columns, with the names, order and contrasts of patsy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse
from patsy import PatsyError
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from robustsparse.arrays import Floats, Ints
from robustsparse.design.factors import Factor
from robustsparse.design.memory import require_room
from robustsparse.design.table import Table, dense
from robustsparse.design.values import join_columns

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

    def inspect(self, table: Table) -> Any:
        """Record the table's gaps in these variables; return its plain columns."""
        inputs = self.factor_inputs
        table.require([*self.plain, *inputs])
        for name in inputs:
            table.inspect(name)
        return table.block(self.plain)

    def build(self, block: Any, values: Sequence[np.ndarray], kept: Ints) -> Any:
        """Return the design from all rows of the plain columns and kept factors."""
        if len(kept) < block.shape[0]:
            block = block[kept]
        sources = np.array(self.sources, dtype=np.intp)
        copied = sources >= 0
        if not self.products:
            in_order = np.array_equal(sources, np.arange(len(self.plain)))
            return block if in_order else block[:, sources]
        if scipy.sparse.issparse(block):
            computed = np.zeros((np.count_nonzero(~copied), len(kept)))
            self._multiply(block, values, computed, np.arange(len(computed)))
            return join_columns(block[:, sources[copied]], computed.T, copied)
        columns = np.zeros((len(sources), len(kept)))
        for target in np.flatnonzero(copied):
            columns[target] = block[:, sources[target]]
        self._multiply(block, values, columns, np.flatnonzero(~copied))
        return columns.T

    def _multiply(
        self, block: Any, values: Sequence[np.ndarray], out: Floats, free: Ints
    ) -> None:
        """Fill the zeroed rows `free` of `out` with the products."""
        done = 0
        for parts in self.products:
            width = math.prod(self.width(part) for part in parts)
            target = out[free[done] : free[done] + width]
            done += width
            with np.errstate(over="ignore", invalid="ignore"):
                self._fill(target, parts, block, values)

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
        only_dummies = all(
            len(parts) == 1 and isinstance(parts[0][1], int) for parts in self.products
        )
        if self.products and (missing_code in (0, 1) or not only_dummies):
            raise ValueError(
                f"missing_code={missing_code} cannot be told from the values of computed "
                "columns. It works with plain numeric columns, and with factors if it is "
                "not 0 or 1. Fill the gaps before transforming or crossing columns."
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


class Planner:
    """Adds terms to a coding, and collects the names of their columns."""

    def __init__(
        self, coding: Coding, spellings: list[Any], contrasts: list[Any], n_rows: int
    ) -> None:
        self.coding, self._spellings, self._n_rows = coding, spellings, n_rows
        n_plain = len(coding.plain)
        self._categorical = {
            n_plain + i: contrast
            for i, contrast in enumerate(contrasts)
            if coding.factors[i].levels is not None
        }
        self._spanned: dict[frozenset[int], set[Any]] = {}
        self._numeric_terms: set[frozenset[int]] = set()
        self.names: list[Any] = []
        self.term_names: list[Any] = []
        self.term_widths: list[int] = []

    def in_patsy_order(self, terms: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """Group terms by their numeric variables, those with none coming first."""
        if not self._categorical:
            return terms
        groups: dict[frozenset[int], list[tuple[int, ...]]] = {frozenset(): []}
        for term in terms:
            groups.setdefault(self._numeric(term), []).append(term)
        return [term for group in groups.values() for term in sorted(group, key=len)]

    def add_terms(self, terms: list[tuple[int, ...]], intercept: bool) -> None:
        """Code each term so that it adds nothing that earlier terms span."""
        if self._categorical:
            self._numeric_terms = {
                frozenset(term)
                for term in terms
                if self._categorical.keys().isdisjoint(term)
            }
        if intercept:
            self._numeric_terms.add(frozenset())
        n_plain = len(self.coding.plain)
        for term in terms:
            before = len(self.names)
            if len(term) == 1 and term[0] < n_plain:
                name = self._spellings[term[0]]
                self.coding.sources.append(term[0])
                self.names.append(name)
            else:
                name = ":".join(str(self._spellings[variable]) for variable in term)
                for full_rank in self._pick_codes(term):
                    self._add_product(term, full_rank, name)
            if len(self.names) > before:
                self.term_names.append(name)
                self.term_widths.append(len(self.names) - before)
        if self.coding.products:
            computed = self.coding.sources.count(-1)
            require_room(self._n_rows, computed, "The formula")

    def _numeric(self, term: tuple[int, ...]) -> frozenset[int]:
        return frozenset(v for v in term if v not in self._categorical)

    def _pick_codes(self, term: tuple[int, ...]) -> list[dict[int, bool]]:
        """Return, for each product in a term, which factors keep every level."""
        numeric = self._numeric(term)
        if len(numeric) == len(term):
            return [{}]
        if numeric not in self._spanned:
            self._spanned[numeric] = set()
            if numeric in self._numeric_terms:
                self._pick(numeric, tuple(numeric))
        return self._pick(numeric, term)

    def _pick(self, numeric: frozenset[int], term: tuple[int, ...]) -> Any:
        spanned = self._spanned[numeric]
        return pick_contrasts_for_term(SimpleNamespace(factors=term), numeric, spanned)

    def _add_product(
        self, term: tuple[int, ...], full_rank: dict[int, bool], name: str
    ) -> None:
        parts, pieces = [], []
        for variable in term:
            if variable in full_rank or variable not in self._categorical:
                code, suffixes = self._code(variable, full_rank.get(variable, False))
                parts.append((variable, code))
                pieces.append([f"{self._spellings[variable]}{s}" for s in suffixes])
        if width := math.prod(map(len, pieces)):
            if width > 1:
                total = len(self.names) + width
                require_room(self._n_rows, total, f"Adding the term {name}")
            self.coding.products.append(tuple(parts))
            self.coding.sources += [-1] * width
            # The first variable's columns change fastest.
            self.names += [":".join(c[::-1]) for c in product(*pieces[::-1])]

    def _code(self, variable: int, full_rank: bool) -> tuple[Any, list[str]]:
        """Return how one variable is coded, and what its columns' names end with."""
        if variable not in self._categorical:
            width = self.coding.width((variable, None))
            return None, [""] if width == 1 else [f"[{i}]" for i in range(width)]
        factor = self.coding.factors[variable - len(self.coding.plain)]
        levels, contrast = factor.levels or [], self._categorical[variable]
        if contrast is None:
            skip, prefix = (0, "") if full_rank else (1, "T.")
            return skip, [f"[{prefix}{_spell(level)}]" for level in levels[skip:]]
        require_room(len(levels), len(levels), f"The contrast of {factor.name}")
        try:
            coded = code_contrast_matrix(full_rank, levels, contrast)
        except (PatsyError, AttributeError, IndexError, ValueError) as error:
            raise ValueError(f"Cannot code {factor.name}: {error}") from error
        if len(coded.matrix) != len(levels):
            raise ValueError(
                f"The contrast of {factor.name} has {len(coded.matrix)} rows, but "
                f"{len(levels)} levels are in use."
            )
        return np.array(coded.matrix, dtype=float), list(coded.column_suffixes)


def _spell(level: Any) -> str:
    if isinstance(level, bytes):
        return level.decode(errors="backslashreplace")
    return level if isinstance(level, str) else repr(level)
