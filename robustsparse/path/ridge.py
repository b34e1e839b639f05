"""The steppers for a pure ridge, which work on the columns' principal components.

A ridge does not change when the columns are rotated, and its fit lies in their span.
So a problem with more columns than rows is one with a column for each row.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import pinvh

from robustsparse.arrays import Floats
from robustsparse.losses.base import Loss
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.matrices.tiling import strips
from robustsparse.path.blocks import NO_COLUMNS, Block, Columns
from robustsparse.path.budgets import LARGEST_GRAM
from robustsparse.path.contract import Segment, Setup, Start, Stepper
from robustsparse.path.descent.stepper import GramStepper, Products
from robustsparse.path.solutions import NULL_ALPHA
from robustsparse.penalties.regularizer import Groups

# A component with less than this share of the largest variance is rounding error.
RANK_TOLERANCE = 1e-14
# A column with under this share of a typical ridge is kept out of the components.
SLIGHT_RIDGE = 1e-4
# The entries of the columns that are copied at once.
STRIP = 2**20


class Spectrum:
    """Ridge least squares at every alpha, from one decomposition of a Gram matrix."""

    def __init__(self, gram: Floats, gradient: Floats, l2_weight: Floats) -> None:
        free, held = self.free, self.held = l2_weight == 0, l2_weight > 0
        inverse, cross = pinvh(gram[np.ix_(free, free)]), gram[np.ix_(free, held)]
        self.alone, self.reply = inverse @ gradient[free], inverse @ cross
        scales = l2_weight[held] ** -0.5
        rest = (gram[np.ix_(held, held)] - cross.T @ self.reply) * np.outer(
            scales, scales
        )
        self.variances, axes = _principal_axes(rest)
        self.axes = axes.T * scales
        self.pulls = self.axes @ (gradient[held] - self.alone @ cross)

    def solve(self, alphas: Floats) -> Floats:
        """Return a row of coefficients for each alpha."""
        coefs = np.empty((alphas.size, self.free.size))
        slopes = self.pulls / (self.variances + alphas[:, None]) @ self.axes
        coefs[:, self.held], coefs[:, self.free] = (
            slopes,
            self.alone - slopes @ self.reply.T,
        )
        return coefs


class GramRidgeStepper(GramStepper):
    """Solves least squares in closed form, from the products of all the columns."""

    def __init__(self, products: Products, block: Block, setup: Setup) -> None:
        super().__init__(products, block, setup)
        self.spectrum = Spectrum(
            products.gram, products.gradient, block.groups.l2_weight
        )

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve the first few alphas."""
        if alphas[0] == NULL_ALPHA:
            return self.describe(self.spectrum.solve(np.array([np.inf])))
        with np.errstate(over="ignore"):
            ridges = alphas[:, None] * block.groups.l2_weight
        # Descent must never start from a slope whose ridge has overflowed.
        coefs = self.spectrum.solve(alphas) * (ridges < np.inf)
        segment = self.describe(coefs)
        assert segment.gradient is not None
        gaps = segment.gradient - coefs * np.where(coefs, ridges, 0.0)
        if np.abs(gaps).max(initial=0) <= tolerance:
            return segment
        # Very uneven weights cost the decomposition digits, which descent restores.
        return super().advance(block, start._replace(coef=coefs[0]), alphas, tolerance)


class RidgeStepper:
    """Gives the loss's own stepper the components, where the columns outnumber rows."""

    def __init__(
        self, loss: Loss, setup: Setup, make_stepper: Callable[[Loss, Setup], Stepper]
    ) -> None:
        self.loss, self.setup, self.make_stepper = loss, setup, make_stepper
        self.stepper = make_stepper(loss, setup)
        self.components: Components | None = None
        self.end: tuple[Floats, Floats] | None = None

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve the first few alphas."""
        if self.components is None:
            if not self._suits_components(block):
                return self.stepper.advance(block, start, alphas, tolerance)
            self.components = Components(block, self.loss.weights)
            self.stepper = self._stepper_of(self.components)
        components, end = self.components, self.end
        carries_on = end is not None and np.array_equal(end[0], start.coef)
        coef = end[1] if end and carries_on else components.project(start.coef)
        # A column's violation is at most the length of the components' together.
        tolerance /= np.sqrt(max(coef.shape[-1], 1))
        found = self.stepper.advance(
            components.block, start._replace(coef=coef), alphas, tolerance
        )
        segment = self._expand(components, found)
        self.end = (segment.coefs[-1], found.coefs[-1]) if len(found.coefs) else None
        return segment

    def _expand(self, components: "Components", found: Segment) -> Segment:
        """Return a segment of the components as one of their source."""
        coefs, curvature = components.expand(found.coefs), found.curvature
        if curvature is not None:  # A ridge's is one number.
            curvature = np.broadcast_to(curvature[:, :1], coefs.shape)
        return replace(found, coefs=coefs, gradient=None, curvature=curvature)

    def _suits_components(self, block: Block) -> bool:
        groups, n_rows = block.groups, np.count_nonzero(self.loss.weights)
        if np.isfinite(groups.lower).any() or np.isfinite(groups.upper).any():
            return False
        if self.loss.is_quadratic and n_rows > LARGEST_GRAM and block.columns.data.size:
            return False  # Sweeps over sparse columns need no square matrix at all.
        return bool(np.count_nonzero(groups.l2_weight) > n_rows)

    def _stepper_of(self, components: "Components") -> Stepper:
        block = components.block
        is_even = not block.groups.l2_weight[: components.free.size].any()
        if isinstance(self.loss, GaussianLoss) and is_even:
            return _ClosedForm(self.loss, self.setup, block)
        return self.make_stepper(self.loss, self.setup)


class Components:
    """A `block` of the nearly unpenalised columns, then the others' components.

    They come from the matrix of the rows' products. Rows of no weight get zeros.
    """

    def __init__(self, block: Block, weights: Floats) -> None:
        l2_weight, nobs = block.groups.l2_weight, weights.size
        # A column with next to no ridge would drown the others in rounding error.
        typical = np.sort(l2_weight[l2_weight > 0])[np.count_nonzero(weights)]
        is_free = l2_weight < SLIGHT_RIDGE * typical
        self.source, (self.free,) = block.columns, is_free.nonzero()
        self.priors = 1 / np.where(is_free, np.inf, l2_weight)
        (rows,), roots = weights.nonzero(), np.sqrt(weights)
        products = _row_products(self.source, self.priors, nobs)[np.ix_(rows, rows)]
        variances, axes = _principal_axes(products * np.outer(roots[rows], roots[rows]))
        first, self.variances = self.free.size, variances
        dense = np.zeros((first + variances.size, nobs))
        dense[first:, rows] = axes.T / roots[rows]
        picks = sparse.eye_array(l2_weight.size, format="csr")[self.free]
        dense[:first] = self._combine(picks, nobs)
        self.weighted = dense[first:] * weights
        zeros = np.zeros(len(dense))
        ridge = np.append(l2_weight[self.free], 1 / variances)
        width = np.ones(len(dense), np.int64)
        groups = Groups(width, zeros, ridge, zeros - np.inf, zeros + np.inf)
        self.block = Block(NO_COLUMNS._replace(dense=dense), groups, True)

    def project(self, coef: Floats) -> Floats:
        """Return the coefficients here whose fit is that of `coef` on the source."""
        penalized = np.atleast_2d(coef * (self.priors > 0))
        scores = self._combine(penalized, self.weighted.shape[1]) @ self.weighted.T
        scores = scores.reshape(*coef.shape[:-1], -1)
        return np.concatenate([coef[..., self.free], scores], axis=-1)

    def expand(self, coefs: Floats) -> Floats:
        """Return the source's coefficients of least penalty that give the same fits."""
        first = self.free.size
        slopes = self.correlate(coefs[..., first:] / self.variances @ self.weighted)
        slopes *= self.priors
        slopes[..., self.free] = coefs[..., :first]
        return slopes

    def correlate(self, vectors: Floats) -> Floats:
        """Return the products of vectors, along the last axis, with the source."""
        source, rows = self.source, vectors.reshape(-1, vectors.shape[-1])
        if len(source.dense):
            products = rows @ source.dense.T
        else:
            products = rows @ _stored(source, rows.shape[1]).T
            products -= np.outer(rows.sum(axis=1), source.shift)
        return products.reshape(*vectors.shape[:-1], self.priors.size)

    def _combine(self, coefs: Floats, nobs: int) -> Floats:
        source = self.source
        if len(source.dense):
            return coefs @ source.dense
        varying = sparse.csr_array(coefs) @ _stored(source, nobs)
        return varying.toarray() - (coefs @ source.shift)[:, None]


class _ClosedForm:
    """Ridge least squares on one block of dense columns."""

    def __init__(self, loss: GaussianLoss, setup: Setup, block: Block) -> None:
        self.intercept, self.target = loss.split(setup.intercept)
        self.weights, columns = loss.weights, block.columns.dense
        weighted = columns * self.weights
        self.spectrum = Spectrum(
            weighted @ columns.T, weighted @ self.target, block.groups.l2_weight
        )

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        coefs = self.spectrum.solve(alphas)
        resids = self.target - coefs @ block.columns.dense
        scores = resids * self.weights
        losses = np.vecdot(scores, resids) / 2
        return Segment(np.full(alphas.size, self.intercept), coefs, losses, scores)


def _principal_axes(products: Floats) -> tuple[Floats, Floats]:
    """Return a symmetric matrix's real eigenvalues, and their vectors as columns."""
    variances, axes = np.linalg.eigh(products)
    real = variances > RANK_TOLERANCE * variances.max(initial=0)
    return variances[real], axes[:, real]


def _stored(columns: Columns, nobs: int) -> sparse.csr_array:
    """Return sparse columns, a row for each, without their shifts."""
    parts = columns.data, columns.rows, columns.pointers
    return sparse.csr_array(parts, shape=(columns.shift.size, nobs))


def _row_products(columns: Columns, priors: Floats, nobs: int) -> Floats:
    """Return the sum of the columns' outer products, each times its prior variance."""
    if len(columns.dense):
        products = np.zeros((nobs, nobs))
        for strip in strips(priors.size, max(STRIP // nobs, nobs)):
            rooted = columns.dense[strip] * np.sqrt(priors[strip, None])
            products += rooted.T @ rooted
        return products
    stored, shifts = _stored(columns, nobs), priors * columns.shift
    cross = shifts @ stored - shifts @ columns.shift / 2
    products = (stored.T @ (stored * priors[:, None])).toarray()
    return products - cross - cross[:, None]
