"""Least squares on a subset of columns, with the unpenalised ones projected out."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from robustsparse.arrays import Floats, Ints
from robustsparse.proofs.bounds import Fit

# A column is dependent if others leave it under this share of its variance.
DEPENDENT = 1e-11
# Cross-products fix an objective to about this share of the response's variation.
RESOLUTION = 1e-14
# With this few columns, all cross-products cost less than some of them one by one.
FEW_COLUMNS = 200


class SubsetData(NamedTuple):
    """A design's columns, as rows, with those of each group next to each other."""

    free: Floats  # the intercept and the unpenalised columns
    columns: Floats
    edges: Ints  # where each group starts, and the last one ends
    target: Floats
    ridge: float
    centered: bool


class Subset(NamedTuple):
    """Some groups, their independent columns, and the fit of those."""

    objective: float
    groups: tuple[int, ...]
    used: Ints
    coef: Floats
    root: Floats  # the inverse of the Cholesky factor of their cross-products


class SubsetProblem:
    """Minimise |y - Zb|^2 + ridge |b|^2, in units where y has length one or zero.

    The row `weights` sum to one, and the columns are standardised under them.
    """

    def __init__(self, data: SubsetData, weights: Floats) -> None:
        self.data, self.edges, self.ridge = data, data.edges, data.ridge
        self.n_groups = data.edges.size - 1
        self.is_grouped = self.n_groups < len(data.columns)
        root = np.sqrt(weights)
        columns, target = data.columns * root, data.target * root
        basis = np.zeros((0, root.size))
        self._solver = basis
        if len(data.free):
            left, values, basis = np.linalg.svd(data.free * root, full_matrices=False)
            kept = values > DEPENDENT * values[0]
            basis, self._solver = basis[kept], left[:, kept] / values[kept]
        self._loadings = columns @ basis.T, basis @ target
        squares = np.einsum("ji,ji->j", columns, columns)
        variances = squares - data.centered * (columns @ root) ** 2
        varies = variances > DEPENDENT * squares
        self.factors = varies / np.sqrt(np.where(varies, variances, 1.0))
        if columns.size and basis.size:  # In place, as NumPy would copy every column.
            columns = blas.dgemm(
                -1.0, basis.T, self._loadings[0].T, 1.0, columns.T, overwrite_c=True
            ).T
        columns *= self.factors[:, None]
        before, target = blas.dnrm2(target), target - self._loadings[1] @ basis
        self.unit = blas.dnrm2(target) * (blas.dnrm2(target) > RESOLUTION * before)
        self.columns, self.target = columns, target / (self.unit or np.inf)
        self.total = float(self.unit > 0)
        self.correlations = columns @ self.target
        self.diagonal = np.einsum("ji,ji->j", columns, columns) + self.ridge
        self._rows: dict[int, Floats] = {}

    @cached_property
    def gram(self) -> Floats:
        """All cross-products, with the ridge."""
        gram = self.columns @ self.columns.T
        np.fill_diagonal(gram, self.diagonal)
        return gram

    def products(self, index: Ints) -> Floats:
        """Return some rows of `gram`, without the cost of the others."""
        if len(self.columns) <= FEW_COLUMNS or "gram" in vars(self):
            return self.gram[index]
        if new := [j for j in index.tolist() if j not in self._rows]:
            rows = self.columns[new] @ self.columns.T
            rows[np.arange(len(new)), new] = self.diagonal[new]
            self._rows.update(zip(new, rows, strict=True))
        rows = np.array([self._rows[j] for j in index.tolist()])
        if len(self._rows) > self.target.size + FEW_COLUMNS:  # As large as the data.
            self._rows.clear()
        return rows.reshape(index.size, len(self.columns))

    def columns_of(self, groups: Iterable[int]) -> Ints:
        """Return the columns of some groups, in the groups' order."""
        if self.is_grouped:
            groups = (j for g in groups for j in range(*self.edges[g : g + 2]))
        return np.fromiter(groups, np.int64)

    def by_group(self, values: Floats) -> Floats:
        """Sum a value for each column over each group."""
        return np.add.reduceat(values, self.edges[:-1]) if self.is_grouped else values

    def solve(self, groups: Iterable[int]) -> Subset:
        """Fit some groups. A column that depends on earlier ones is left out."""
        groups = tuple(sorted(map(int, groups)))
        index = self.columns_of(groups)
        gram = self.products(index)[:, index]
        while index.size:
            factor, failed = lapack.dpotrf(gram, lower=True)
            is_small = factor.diagonal() ** 2 <= DEPENDENT
            is_small[failed - 1] |= failed > 0
            if not is_small.any():
                root = lapack.dtrtri(factor, lower=True)[0]
                gains = root @ self.correlations[index]
                objective = max(self.total - gains @ gains, 0.0)
                return Subset(objective, groups, index, gains @ root, root)
            others = np.arange(index.size) != is_small.argmax()
            index, gram = index[others], gram[np.ix_(others, others)]
        return Subset(self.total, groups, index, np.zeros(0), np.zeros((0, 0)))

    def evaluate(self, subset: Subset) -> Fit:
        """Return a subset's fit, refined and scored on the rows themselves."""
        columns, own = self.columns[subset.used], subset.coef
        gradient = columns @ (self.target - own @ columns) - self.ridge * own
        own = own + subset.root @ gradient @ subset.root
        resid, coef = self.target - own @ columns, np.zeros(len(self.columns))
        coef[subset.used] = own
        return Fit(float(resid @ resid + self.ridge * own @ own), coef)

    def groups_of(self, coef: Floats) -> Ints:
        """Return the groups that have a non-zero coefficient."""
        return np.flatnonzero(self.by_group(np.abs(coef)))

    def is_exact(self, fit: Fit) -> bool:
        """Tell whether a fit leaves no residuals but rounding."""
        return fit.objective <= RESOLUTION**1.5

    def restore(self, index: Ints, coef: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients of the data's free columns, and of some others."""
        slopes = coef * self.unit * self.factors[index]
        if not len(self.data.free):
            return np.zeros(0), slopes
        left = self._loadings[1] - slopes @ self._loadings[0][index]
        return self._solver @ left, slopes

    def residuals(self, subset: Subset, rows: Ints) -> Floats:
        """Return the errors of a subset's fit on some rows, on the data's scale."""
        data, (free, slopes) = self.data, self.restore(subset.used, subset.coef)
        fitted = slopes @ data.columns[np.ix_(subset.used, rows)]
        return data.target[rows] - free @ data.free[:, rows] - fitted
