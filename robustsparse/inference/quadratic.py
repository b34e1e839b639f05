"""Any loss as a least squares problem in some columns, near one linear predictor."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dnrm2

from robustsparse.arrays import Floats, Ints
from robustsparse.design.matrices.tiling import strips
from robustsparse.design.table import dense
from robustsparse.solvers.losses.base import Loss
from robustsparse.solvers.losses.smooth import SmoothLoss
from robustsparse.solvers.problem import Problem

# A column with less than this share of its mean square left once centred is constant.
CONSTANT = 1e-12
# A residual sum of squares under this share of the total is rounding error.
ROUNDING = 1e-14
# Entries of dense vectors that are held at once.
BATCH = 2**24
ROWS_AT_ONCE = 4096


class Point(NamedTuple):
    """A fit: `linear` is `level` plus the `coefs` times the columns of a `Pool`."""

    level: float
    coefs: Floats
    linear: Floats


@dataclass(frozen=True)
class Quadratic:
    """The normal equations of a loss's second-order expansion, less the intercept.

    Attributes
    ----------
    gram, target, total
        The products of the centred columns, scaled to unit length, and the working
        response. A constant column's are zero.
    rss
        The residual sum of squares at the point of expansion.
    units
        What turns a solution into coefficients of the pool's columns.
    means, level, level_norm
        The columns' means, the working response's, and that mean's standard error at
        unit dispersion.
    df
        The rows, less any intercept.
    least_dispersion
        What the likelihood implies, or else the rounding error.
    """

    gram: Floats
    target: Floats
    total: float
    rss: float
    units: Floats
    means: Floats
    level: float
    level_norm: float
    df: int
    least_dispersion: float

    def dispersion(self, rss: float, size: int) -> float:
        """Return the variance of the noise, from a fit of `size` columns."""
        return max(rss / max(self.df - size, 1), self.least_dispersion)


@dataclass(frozen=True)
class Pool:
    """Some columns of a problem: the rows of `block`, each plus its `shift`.

    They are standardised, and centred if the problem has an intercept. Without a
    `block` they are all the columns, which stay in the matrix.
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
        """Return the pool of all columns, which one pass expands."""
        index = np.arange(problem.matrix.shape[1])
        return cls(problem, index, None, uncentering(problem, index))

    def take(self, places: Ints) -> "Pool":
        """Return a part of this pool."""
        parts = self.index[places], self.block[places], self.shift[places]
        return Pool(self.problem, *parts)

    def extended(self, index: Ints) -> "Pool":
        """Return this pool with more columns at its end."""
        more = Pool.read(self.problem, index)
        stack = sparse.vstack if self.problem.matrix.is_sparse else np.vstack
        return replace(
            self,
            index=np.append(self.index, index),
            block=stack([self.block, more.block]),
            shift=np.append(self.shift, more.shift),
        )

    def combine(self, coefs: Floats) -> Floats:
        """Return `coefs` times the columns."""
        return coefs @ self.block + (coefs @ self.shift)[..., None]

    def expand(self, point: Point) -> Quadratic:
        """Return the loss's expansion about a fit."""
        loss, unit = self.problem.loss, self.problem.loss.score_scale
        weights, score = loss.curvature(point.linear), loss.score(point.linear) / unit
        gram, sums, gradient = self._products(point.linear, weights, score)
        mass, pull, sizes = weights.sum(), score.sum(), gram.diagonal().copy()
        rss = noise_length(loss, score, weights) ** 2
        means, level, level_norm = np.zeros(sums.size), 0.0, 0.0
        centered = self.problem.intercept and loss.has_intercept
        if centered:
            gram -= np.outer(sums / mass, sums)
            gradient -= sums / mass * pull
            rss -= pull / mass * pull
            means, level_norm = sums / mass + self.shift, unit / np.sqrt(mass)
            level = point.level + means @ point.coefs + unit * pull / mass
        elif loss.has_intercept:
            cross = np.outer(self.shift, sums + mass / 2 * self.shift)
            gram += cross + cross.T
            gradient += self.shift * pull
        varies = gram.diagonal() > CONSTANT * np.maximum(sizes, mass)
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
            rss=max(rss, 0.0),
            units=factor * unit,
            means=means,
            level=level,
            level_norm=level_norm,
            df=nobs - centered,
            least_dispersion=(
                1 / (nobs * unit * unit)
                if loss.is_likelihood
                else max(ROUNDING * total / nobs, float(np.finfo(float).tiny))
            ),
        )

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
            return products[:-2, :-2], products[-2, :-2], products[-1, :-2]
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

    A likelihood's rows are pooled before dividing, or one row with next to no curvature
    would decide.
    """
    if loss.is_likelihood:
        spread = dnrm2(score / np.sqrt(np.maximum(loss.counts, 1)))
        return spread * np.sqrt(loss.nobs / weights.sum())
    return dnrm2(score / np.sqrt(np.where(weights > 0, weights, 1.0)))
