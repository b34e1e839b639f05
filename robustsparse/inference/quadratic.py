"""Any loss as a least squares problem in some columns, near one linear predictor."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dnrm2

from robustsparse.arrays import Floats, Ints
from robustsparse.data.table import dense
from robustsparse.losses.base import Loss
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.matrices.tiling import strips
from robustsparse.path.problem import Problem
from robustsparse.records import lazy

# A column with less than this share of its mean square left once centred is constant.
CONSTANT = 1e-12
# A residual sum of squares under this share of the total is rounding error.
ROUNDING = 1e-14
# Entries of dense vectors that are held at once.
BATCH = 2**24
ROWS_AT_ONCE = 4096
# A matrix of no more entries than this is copied whole.
SMALL = 2**22


class Point(NamedTuple):
    """A fit: `linear` is `level` plus the `coefs` times the columns of a `Pool`.

    `derivatives` are the rows' score and curvature, if not the loss's expected ones.
    """

    level: float
    coefs: Floats
    linear: Floats
    derivatives: tuple[Floats, Floats] | None = None

    def padded(self, pool: "Pool") -> "Point":
        """Return the same fit, of a pool that has gained columns at its end."""
        added = np.zeros(pool.index.size - self.coefs.size)
        return self._replace(coefs=np.concatenate([self.coefs, added]))


@dataclass(frozen=True)
class Quadratic:
    """The normal equations of a loss's second-order expansion, less the intercept.

    Attributes
    ----------
    gram, target, total
        The products of the centred columns, scaled to unit length, and the working
        response. A constant column's are zero.
    factors, units
        What gives the columns unit length, and what turns a solution into their
        coefficients.
    means, level
        The columns' means, and the working response's.
    mass
        The total curvature, by which those are weighted; infinite with no intercept.
    df
        The rows, less any intercept.
    least_dispersion
        What the likelihood implies, or else the rounding error.
    """

    gram: Floats
    target: Floats
    total: float
    factors: Floats
    units: Floats
    means: Floats
    level: float
    mass: float
    df: int
    least_dispersion: float


@dataclass(frozen=True)
class Pool:
    """Some columns of a problem: the rows of `block`, each plus its `shift`.

    They are standardised, and centred if the problem has an intercept. Without a
    `block` they stay in the matrix.
    """

    problem: Problem
    index: Ints
    block: Any
    shift: Floats

    @classmethod
    def read(cls, problem: Problem, index: Ints) -> "Pool":
        """Return the pool of some columns, which stay sparse if they are."""
        matrix, shift = problem.matrix, uncentering(problem, index)
        if not matrix.is_sparse:
            return cls(problem, index, matrix.columns(index), shift)
        shift -= matrix.scaling.sparse_origin[index]
        return cls(problem, index, matrix.sparse_columns(index).T, shift)

    @classmethod
    def whole(cls, problem: Problem) -> "Pool":
        """Return the pool of all columns, which stay in a large matrix."""
        index = np.arange(problem.matrix.shape[1])
        if (
            index.size * problem.matrix.shape[0] <= SMALL
            or not problem.loss.has_intercept
        ):
            return cls.read(problem, index)
        return cls(problem, index, None, uncentering(problem, index))

    def take(self, places: Ints) -> "Pool":
        """Return a part of this pool."""
        block = None if self.block is None else self.block[places]
        return Pool(self.problem, self.index[places], block, self.shift[places])

    def including(self, index: Ints) -> "Pool":
        """Return this pool with those of some columns that it lacks at its end."""
        index = np.setdiff1d(index[self.problem.allowed[index]], self.index)
        if not index.size:
            return self
        more = Pool.read(self.problem, index)
        stack = sparse.vstack if self.problem.matrix.is_sparse else np.vstack
        return replace(
            self,
            index=np.append(self.index, index),
            block=stack([self.block, more.block]),
            shift=np.append(self.shift, more.shift),
        )

    def places(self, index: Ints) -> Ints:
        """Return where some of the matrix's columns are in this pool."""
        return self._order[self.index.searchsorted(index, sorter=self._order)]

    def adopt(self, point: Point, places: Ints) -> Point:
        """Return a fit of some of this pool's columns as a fit of them all."""
        coefs = np.zeros(self.index.size)
        coefs[places] = point.coefs
        return point._replace(coefs=coefs)

    def at(self, level: float, coefs: Floats) -> Point:
        """Return the fit with these coefficients."""
        return Point(level, coefs, level + self.combine(coefs))

    def combine(self, coefs: Floats) -> Floats:
        """Return `coefs` times the columns."""
        if self.block is not None:
            return coefs @ self.block + coefs @ self.shift
        spread = np.zeros((1, self.problem.matrix.shape[1]))
        spread[0, self.index] = coefs
        return self.problem.matrix.multiply(spread)[0] + coefs @ self.shift

    def rows(self, quadratic: Quadratic, rows: slice | Ints = slice(None)) -> Floats:
        """Return some rows of the columns, centred and scaled as in a quadratic."""
        if self.block is None:
            matrix = self.problem.matrix
            part = matrix.take_rows(np.arange(matrix.shape[0])[rows])
            part.adopt(matrix.scaling)
            block = part.columns(self.index)
        else:
            block = dense(self.block[:, rows])
        block = block + (self.shift - quadratic.means)[:, None]
        return np.multiply(block, quadratic.factors[:, None], out=block)

    def derivatives(self, point: Point) -> tuple[Floats, Floats]:
        """Return each row's score, in units of `score_scale`, and its curvature."""
        loss = self.problem.loss
        score, curvature = point.derivatives or (
            loss.score(point.linear),
            loss.curvature(point.linear),
        )
        return score / loss.score_scale, curvature

    def curved(self, point: Point, vectors: Floats) -> Floats:
        """Return the loss's Hessian in the linear predictor times each vector."""
        loss = self.problem.loss
        if isinstance(loss, SmoothLoss) and not loss.has_intercept:
            return loss.hessian_product(point.linear, vectors)
        return vectors * self.derivatives(point)[1]

    def correlations(self, point: Point, vectors: Floats) -> Floats:
        """Return the size of the vectors' products with every column of the matrix.

        Each column has about unit length under the curvature. It takes one pass.
        """
        products = self.problem.matrix.correlate(vectors)
        shift = uncentering(self.problem, slice(None))
        if not self.problem.intercept:
            products += np.outer(vectors.sum(axis=1), shift)
        products /= np.hypot(1.0, shift) * np.sqrt(self.derivatives(point)[1].sum())
        products[:, ~self.problem.allowed] = 0.0
        return np.abs(products, out=products)

    def expand(self, point: Point) -> Quadratic:
        """Return the loss's expansion about a fit."""
        loss, unit = self.problem.loss, self.problem.loss.score_scale
        score, weights = self.derivatives(point)
        gram, sums, gradient = self._products(point.linear, weights, score)
        mass, pull, sizes = weights.sum(), score.sum(), gram.diagonal().copy()
        rss = noise_length(loss, score, weights) ** 2
        means, level = np.zeros(sums.size), 0.0
        centered = self.problem.intercept and loss.has_intercept
        if centered:
            gram -= np.outer(sums / mass, sums)
            gradient -= sums / mass * pull
            rss -= pull / mass * pull
            means = sums / mass + self.shift
            level = point.level + means @ point.coefs + unit * pull / mass
        elif loss.has_intercept:
            cross = np.outer(self.shift, sums + mass / 2 * self.shift)
            gram += cross + cross.T
            gradient += self.shift * pull
        varies = gram.diagonal() > CONSTANT * np.maximum(sizes, mass)
        varies &= self.problem.allowed[self.index]
        factor = varies / np.sqrt(np.where(varies, gram.diagonal(), 1.0))
        coefs = point.coefs / unit
        fitted = gram @ coefs
        total = float(rss + coefs @ (fitted + 2 * gradient))
        gram *= factor
        gram *= factor[:, None]
        nobs = int(loss.nobs)
        return Quadratic(
            gram=gram,
            target=(fitted + gradient) * factor,
            total=total,
            factors=factor,
            units=factor * unit,
            means=means,
            level=level,
            mass=mass if centered else np.inf,
            df=nobs - centered,
            least_dispersion=(
                1 / (nobs * unit * unit)
                if loss.has_unit_dispersion
                else max(ROUNDING * total / nobs, float(np.finfo(float).tiny))
            ),
        )

    @lazy
    def _order(self) -> Ints:
        return self.index.argsort()

    def _products(
        self, linear: Floats, weights: Floats, score: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the block's curvature, its weighted sums and its score."""
        block, loss = self.block, self.problem.loss
        if block is None:
            resid = score / np.where(weights > 0, weights, 1.0)
            even = weights.min() == weights.max()
            extra = np.array([np.ones(score.size), resid])
            products = self.problem.matrix.gram(extra, None if even else weights)[0]
            products *= weights[0] if even else 1.0
            products = products[:, self.index]
            return products[self.index], products[-2], products[-1]
        if not loss.has_intercept:  # Such a loss couples the rows.
            assert isinstance(loss, SmoothLoss)
            gram = np.empty((self.index.size, self.index.size))
            for part in strips(self.index.size, max(BATCH // score.size, 1)):
                columns = dense(block[part])
                gram[:, part] = block @ loss.hessian_product(linear, columns).T
        else:
            gram, root = np.zeros((self.index.size,) * 2), np.sqrt(weights)
            step = root.size if sparse.issparse(block) else ROWS_AT_ONCE
            for rows in strips(root.size, step):
                rooted = block[:, rows] * root[rows]
                gram += dense(rooted @ rooted.T)
        return gram, block @ weights, block @ score


def uncentering(problem: Problem, index: Ints | slice) -> Floats:
    """Return what to add to standardised columns if there is no intercept."""
    matrix = problem.matrix
    return matrix.center[index] / matrix.scale[index] * (not problem.intercept)


def noise_length(loss: Loss, score: Floats, weights: Floats) -> float:
    """Return the weighted length of the working residuals.

    The rows are pooled before dividing by their curvature, or one row with next to
    none would decide.
    """
    roots = np.sqrt(np.where(loss.weights > 0, loss.weights, 1.0))
    return dnrm2((score / roots).ravel()) / np.sqrt(weights.sum())
