"""Deciding which columns terms have, with the names, order and contrasts of patsy."""

import math
from collections.abc import Sequence, Set
from itertools import product
from typing import Any

import numpy as np
from patsy import PatsyError

from robustsparse.data.formula.coding import Coding
from robustsparse.data.internals import code_contrast_matrix, pick_contrasts
from robustsparse.runtime.memory import require_room

Term = tuple[int, ...]  # The numbers of its variables.


class TermCoder:
    """Adds terms to a coding, and collects the names of their columns.

    `booleans` are the plain columns that are named and placed as factors.
    """

    def __init__(
        self,
        coding: Coding,
        spellings: list[Any],
        contrasts: list[Any],
        n_rows: int,
        booleans: Set[int],
    ) -> None:
        self._booleans = booleans
        self.coding, self._spellings, self._n_rows = coding, spellings, n_rows
        n_plain = len(coding.plain)
        self._categorical = {
            n_plain + i: contrast
            for i, contrast in enumerate(contrasts)
            if coding.factors[i].levels is not None
        }
        self._spanned: dict[frozenset[int], set[Any]] = {}
        self._numeric_terms: set[frozenset[int]] = set()
        self._n_computed = self._n_checked = 0
        self.names: list[Any] = []
        self.term_names: list[Any] = []
        self.term_widths: list[int] = []

    def in_patsy_order(self, terms: Sequence[Term]) -> Sequence[Term]:
        """Group terms by their numeric variables, those with none coming first."""
        if not (self._categorical or self._booleans):
            return terms
        groups: dict[frozenset[int], list[Term]] = {frozenset(): []}
        for term in terms:
            numeric = frozenset() if term[0] in self._booleans else self._numeric(term)
            groups.setdefault(numeric, []).append(term)
        return [term for group in groups.values() for term in sorted(group, key=len)]

    def add_terms(self, terms: Sequence[Term], intercept: bool) -> None:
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
                self.names.append(
                    f"{name}[T.True]" if term[0] in self._booleans else name
                )
            else:
                name = ":".join(str(self._spellings[variable]) for variable in term)
                for full_rank in self._pick_codes(term):
                    self._add_product(term, full_rank, name)
            if len(self.names) > before:
                self.term_names.append(name)
                self.term_widths.append(len(self.names) - before)

    def _numeric(self, term: Term) -> frozenset[int]:
        return frozenset(v for v in term if v not in self._categorical)

    def _pick_codes(self, term: Term) -> list[dict[int, bool]]:
        """Return, for each product in a term, which factors keep every level."""
        numeric = self._numeric(term)
        if len(numeric) == len(term):
            return [{}]
        if numeric not in self._spanned:
            self._spanned[numeric] = set()
            if numeric in self._numeric_terms:
                pick_contrasts(tuple(numeric), numeric, self._spanned[numeric])
        return pick_contrasts(term, numeric, self._spanned[numeric])

    def _add_product(self, term: Term, full_rank: dict[int, bool], name: str) -> None:
        parts, pieces = [], []
        for variable in term:
            if variable in full_rank or variable not in self._categorical:
                code, suffixes = self._code(variable, full_rank.get(variable, False))
                parts.append((variable, code))
                pieces.append([f"{self._spellings[variable]}{s}" for s in suffixes])
        if width := math.prod(map(len, pieces)):
            self._n_computed += width
            # Checking at each doubling keeps the names, too, from filling memory.
            if self._n_computed > 2 * self._n_checked:
                self._n_checked = self._n_computed
                require_room(self._n_rows, self._n_computed, f"Adding the term {name}")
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
            return skip, [f"[{prefix}{spell_level(level)}]" for level in levels[skip:]]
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


def spell_level(level: Any) -> str:
    """Return a level as the names of columns spell it."""
    if isinstance(level, bytes):
        return level.decode(errors="backslashreplace")
    return level if isinstance(level, str) else repr(level)
