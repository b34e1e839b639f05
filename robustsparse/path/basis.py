"""The coordinates in which a problem is penalised."""

import math

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.path.problem import Problem, snap
from robustsparse.penalties.regularizer import Groups

# A direction with less than this share of its group's largest variance is no direction.
RANK_TOLERANCE = 1e-13


class Basis:
    """Turns the matrix's columns Z into U = (Z - shift) * factor @ rotation.

    Under the problem's row weights each group of U is orthonormal. A group of K columns
    has its basis at the same K positions; constant columns, and directions that a group
    lacks, are zero. An `index` always lists whole groups, as `arrange` gives them.

    `mean` and `sd` are those of Z, or None for equal weights; `products` is the Gram
    matrix of Z - shift, if known.
    """

    def __init__(
        self,
        problem: Problem,
        mean: Floats | None = None,
        sd: Floats | None = None,
        products: Floats | None = None,
    ) -> None:
        matrix = problem.matrix
        size = matrix.shape[1]
        allowed = problem.allowed
        self.plain = mean is None and problem.intercept and bool(allowed.all())
        mean = np.zeros(size) if mean is None else mean
        spread: Floats = np.where(matrix.constant, 0.0, 1.0) if sd is None else sd
        self.shift: Floats = mean
        if not problem.intercept:
            self.shift = -matrix.center / matrix.scale
            # A column of zeros on these rows has a level of mere rounding error.
            level = mean - self.shift
            spread = np.hypot(spread, level * (np.abs(level) > 1e-12 * np.abs(mean)))
        self.spread = spread = spread * allowed
        self.usable: Bools = spread > 0
        self.factor = (
            spread if self.plain else self.usable / np.where(self.usable, spread, 1.0)
        )

        weight = np.where(allowed, problem.penalty_weights, 1.0)
        if not problem.loss.is_quadratic:
            is_free = (weight == 0) & self.usable
            if problem.bounds is not None:  # A bounded column cannot stand in.
                is_free &= np.isinf(problem.bounds).all(axis=0)
            self._drop_aliased(problem, np.flatnonzero(is_free))
        self.units = np.ones(size)
        if not problem.standardize:
            self.units = np.where(self.usable, spread * matrix.scale, 1.0)
        self.width = np.ones(size, np.int64)
        self.leader: Ints | None = None
        self.rotation: sparse.csr_array | None = None
        rank: Floats | float = 1.0
        if problem.groups is not None:
            weight, rank = self._orthonormalize(problem, weight, products)
        self.largest_unit = float(self.units.max()) if size else 1.0
        # Left unstandardised, a column of spread s feels the penalty divided by s.
        self.l1_weight = weight * (problem.l1_ratio * np.sqrt(rank)) / self.units
        # What a gradient is measured against; for a ridge, what the lasso's would be.
        self.gauge = weight / self.units if problem.is_ridge else self.l1_weight
        self.l2_weight = weight * (1.0 - problem.l1_ratio) / self.units / self.units
        self.lower, self.upper = np.full(size, -np.inf), np.full(size, np.inf)
        # The range of the gradients that can move each column from zero, if not all.
        self._open: Floats | None = None
        if problem.bounds is not None:
            scales = np.where(self.usable, spread * matrix.scale, 1.0)
            self.lower, self.upper = problem.bounds * scales
            self._open = np.where(problem.bounds, [[-np.inf], [np.inf]], 0.0)

    def _drop_aliased(self, problem: Problem, free: Ints) -> None:
        """Leave out the unpenalised columns that follow from the others.

        No penalty holds such a combination, so the error of an approximate Hessian
        could send it anywhere.
        """
        if free.size < 2:
            return
        gram = self._group_grams(problem, free[None], None)[0]
        order, rank = dpstrf(gram, tol=10 * RANK_TOLERANCE)[1:3]
        if rank < free.size:
            self.usable[free[order[rank:] - 1]] = self.plain = False
            self.spread, self.factor = self.usable * [self.spread, self.factor]

    def _orthonormalize(
        self, problem: Problem, weight: Floats, products: Floats | None
    ) -> tuple[Floats, Floats]:
        """Set up the groups, and return each column's group's weight and rank."""
        size, labels = weight.size, problem.groups
        assert labels is not None
        loose = (weight == 0) | ~self.usable
        labels = np.where(loose, labels.max(initial=0) + 1 + np.arange(size), labels)
        _, leaders, group, widths = np.unique(
            labels, return_index=True, return_inverse=True, return_counts=True
        )
        if widths.max(initial=1) == 1:
            return weight, np.ones(size)
        self.leader = leaders[group]
        self.width = np.where(self.leader == np.arange(size), widths[group], 0)
        self.units[widths[group] > 1] = 1.0
        self._membership = sparse.csr_array((np.ones(size), (np.arange(size), group)))
        self._group = group

        rank, parts = np.ones(size), []
        ordered = np.argsort(self.leader, kind="stable")
        for width in np.unique(widths):
            index = ordered[widths[group[ordered]] == width].reshape(-1, width)
            grams = self._group_grams(problem, index, products)
            variances, axes = np.linalg.eigh(grams)
            real = variances > RANK_TOLERANCE * variances[:, -1:]
            lengths = np.sqrt(np.where(real, variances, 1.0))[:, None]
            axes *= real[:, None]
            rank[index] = real.sum(axis=1, keepdims=True)
            places = np.broadcast_arrays(index[:, :, None], index[:, None])
            parts.append([a.ravel() for a in (axes / lengths, axes * lengths, *places)])
        forward, backward, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        self.rotation = sparse.csr_array((forward, (rows, columns)), shape=(size, size))
        self._inverse = sparse.csr_array(
            (backward, (rows, columns)), shape=(size, size)
        )
        return (np.bincount(group, weight) / widths)[group], rank

    def _group_grams(
        self, problem: Problem, index: Ints, products: Floats | None
    ) -> Floats:
        """Return the Gram matrices of the groups that are the rows of `index`."""
        if index.shape[1] == 1:
            return np.ones((len(index), 1, 1))
        if products is not None:
            left, right = index[:, :, None], index[:, None]
            return products[left, right] * self.factor[left] * self.factor[right]
        root = np.sqrt(problem.loss.weights)
        n_chunks = min(len(index), 1 + index.size * root.size // 2**22)
        grams = []
        for chunk in np.array_split(index, n_chunks):
            flat = chunk.ravel()
            columns = self._standardize(problem.matrix.columns(flat), flat) * root
            stacked = columns.reshape(*chunk.shape, -1)
            grams.append(stacked @ stacked.transpose(0, 2, 1))
        return np.concatenate(grams)

    @property
    def is_simple(self) -> bool:
        """Whether `norms` are just sizes, as no column has a group or a bound."""
        return self.leader is None and self._open is None

    def arrange(self, index: Ints) -> Ints:
        """Return sorted column numbers in an order that keeps each group together."""
        if self.leader is None:
            return index
        return index[np.argsort(self.leader[index], kind="stable")]

    def whole_groups(self, chosen: Bools) -> Bools:
        """Extend a choice among all columns to the groups that it touches."""
        if self.leader is None:
            return chosen
        return (np.bincount(self._group, chosen) > 0)[self._group]

    def groups(self, index: Ints | slice = slice(None)) -> Groups:
        """Return the widths, weights and bounds of some columns."""
        parts = self.l1_weight, self.l2_weight, self.lower, self.upper
        return Groups(self.width[index], *(part[index] for part in parts))

    def columns(self, z: Floats, index: Ints) -> Floats:
        """Return U[:, index].T from Z[:, index].T, which may be overwritten."""
        return self._rotate(self._standardize(z, index), index)

    def sparse_columns(
        self, scaled: sparse.csc_array, origin: Floats, index: Ints
    ) -> tuple[sparse.csc_array, Floats]:
        """Return U[:, index] as a matrix less a shift, from Z = scaled - origin."""
        factor = self.factor[index]
        values = scaled.data * factor.repeat(np.diff(scaled.indptr))
        columns = sparse.csc_array(
            (values, scaled.indices, scaled.indptr), scaled.shape
        )
        shift = (origin + self.shift[index]) * factor
        if self.rotation is None:
            return columns, shift
        rotation = self.rotation[index][:, index].tocsc()
        return columns @ rotation, shift @ rotation

    def gram(self, products: Floats, index: Ints) -> Floats:
        """Return U'WU for `index`, from the products of Z - shift; overwrites them."""
        products *= self.factor
        products *= self.factor[:, None]
        if self.rotation is not None:
            products = self.rotation.T @ (self.rotation.T @ products).T
        elif index.size == len(products):
            return products
        return products.take(index, axis=0).take(index, axis=1)

    def gradient(self, products: Floats, totals: Floats | None = None) -> Floats:
        """Return R @ U from R @ Z, which may be overwritten, and R's row sums.

        Leave the sums out if they are zero.
        """
        if totals is not None:
            products -= totals[:, None] * self.shift
        if not self.plain:
            products *= self.factor
        return products if self.rotation is None else products @ self.rotation

    def norms(self, vectors: Floats) -> Floats:
        """Return, for (k, p) gradients, the length of each entry's group.

        One that pulls a column from zero against a bound counts as zero.
        """
        if self._open is not None:
            vectors = vectors.clip(*self._open)
        if self.leader is None:
            return np.abs(vectors)
        unit = np.abs(vectors).max() or 1.0
        squares = (vectors / unit) ** 2 @ self._membership
        return unit * np.sqrt(squares[:, self._group])

    def to_matrix_scale(self, coefs: Floats, index: Ints) -> tuple[Floats, Floats]:
        """Return the constants and the coefs on Z that equal `coefs` on U[:, index]."""
        if self.rotation is not None:
            rows = coefs.reshape(math.prod(coefs.shape[:-1]), index.size)
            coefs = (rows @ self.rotation[index][:, index].T).reshape(coefs.shape)
        if self.plain:
            return np.zeros(coefs.shape[:-1]), coefs
        coefs = coefs * self.factor[index]
        return -coefs @ self.shift[index], coefs

    def from_matrix_scale(self, coef: Floats) -> tuple[Floats, Floats]:
        """Return the constant and the p coefficients on U that equal `coef` on Z."""
        scaled = coef * self.spread
        rotated = scaled if self.rotation is None else scaled @ self._inverse
        return coef @ self.shift, snap(rotated, self.lower, self.upper)

    def _standardize(self, z: Floats, index: Ints) -> Floats:
        if not self.plain:
            z -= self.shift[index, None]
            z *= self.factor[index, None]
        return z

    def _rotate(self, columns: Floats, index: Ints) -> Floats:
        if self.rotation is None:
            return columns
        return np.ascontiguousarray(self.rotation[index][:, index].T @ columns)


def make_basis(problem: Problem) -> Basis:
    """Return one problem's basis."""
    return make_bases([problem])[0]


def make_bases(problems: list[Problem]) -> list[Basis]:
    """Return each problem's basis, with at most one pass over the matrix."""
    distinct = {id(problem.loss): problem for problem in problems}
    uneven = {
        key: problem.loss.weights
        for key, problem in distinct.items()
        if problem.loss.weights.min() < problem.loss.weights.max()
    }
    moments = {}
    if uneven:
        means, sds = problems[0].matrix.moments(np.array(list(uneven.values())))
        moments = dict(zip(uneven, zip(means, sds, strict=True), strict=True))
    bases = {key: Basis(p, *moments.get(key, ())) for key, p in distinct.items()}
    return [bases[id(problem.loss)] for problem in problems]
