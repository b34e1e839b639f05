"""Units in which outliers, offsets and collinearity cannot cost a robust fit digits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack, qr_delete, solve_triangular

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.medians import medians, spreads
from robustsparse.runtime.parallel import serial_blas, thread_map, threads_for_passes

# Values are capped this many spreads from the centre, so that squares stay finite.
CAP = 1e100
# Columns are standardised in blocks of about this many cells, which stay in the cache.
BLOCK_CELLS = 30_000
EPS = float(np.finfo(float).eps)
# About the typical relative error of a number that was stored in single precision.
SINGLE_ERROR = float(np.finfo(np.float32).eps) / 4
SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Whitened:
    """A regression problem whose ordinary rows have nearly orthonormal columns.

    Attributes
    ----------
    columns : (p + 1, n) array
        The transposed design, and then the response. With an intercept, the first
        row is exactly one.
    intercept : bool
    center, scale : (p + 1,) arrays
        What was taken from each of the data's columns, and what divided it.
    rotation : (p, p) array
        The lower triangle that then whitened the design.
    precision : (p + 1,) array, or one number for all
        The relative error with which each of the data's columns was stored.
    """

    columns: Floats
    intercept: bool
    center: Floats
    scale: Floats
    rotation: Floats
    precision: Floats | float = EPS

    @property
    def unit(self) -> float:
        """The size, in the data's units, of a residual of one."""
        return float(self.scale[-1])

    def residuals(self, coefs: Floats) -> Floats:
        """Return the residuals of one fit, or of a fit per row, in whitened units."""
        return self.columns[-1] - coefs @ self.columns[:-1]

    def rounding(self, coef: Floats) -> Floats:
        """Return the residual that rounding alone can give each row of an exact fit."""
        sizes = np.abs(self.columns[-1]) + np.abs(coef) @ np.abs(self.columns[:-1])
        # A large offset was rounded with the data, before we took it away.
        weights = np.append(np.abs(coef @ self.rotation), 1.0)
        stored = weights @ (self.precision * (1 + np.abs(self.center / self.scale)))
        return max(1e-12, np.max(self.precision)) * (sizes + 1) + 8 * stored

    def on_plane(self, coef: Floats) -> Bools:
        """Mark the rows that a fit passes through, up to rounding."""
        return np.abs(self.residuals(coef)) <= self.rounding(coef)

    def to_params(self, coef: Floats) -> Floats:
        """Return a fit in the data's units, with any intercept first."""
        params = self.to_changes(coef)
        params[0] += self.center[-1]
        return params

    def to_changes(self, changes: Floats) -> Floats:
        """Return a difference of two fits, or one per row, in the data's units."""
        params = changes @ self.rotation * self.unit / self.scale[:-1]
        params[..., 0] -= params @ self.center[:-1]
        return params

    def to_coef(self, params: Floats) -> Floats:
        """Undo `to_params`."""
        shifted = np.array(params, dtype=float)
        shifted[0] += shifted @ self.center[:-1] - self.center[-1]
        return np.linalg.solve(self.rotation.T, shifted * self.scale[:-1] / self.unit)


def triangle_of(columns: Floats) -> Floats:
    """Return R in the QR factorisation of the tall matrix ``columns.T``.

    Cholesky's factor of the cross-products is the same and far cheaper, and is used
    unless it would lose more than four digits. Threads only slow such narrow work,
    so callers run under `serial_blas`.
    """
    gram = columns @ columns.T
    triangle, failed = lapack.dpotrf(gram)
    if not failed and (triangle.diagonal() ** 2 > 1e-4 * gram.diagonal()).all():
        return triangle
    factored = lapack.dgeqrf(columns.T)[0][: len(columns)]
    triangle[:] = 0.0
    triangle[: len(factored)] = np.triu(factored)
    return triangle


def whiten(
    predictors: Floats, response: Floats, *, intercept: bool, keep: Callable[[int], int]
) -> tuple[Whitened, Ints]:
    """Centre by medians, scale by median deviations, and decorrelate.

    Parameters
    ----------
    predictors : (d, n) array
        The transposed design, without a column of ones.
    response : (n,) array
    intercept : bool
        Whether to add a column of ones. Without one, nothing is centred.
    keep : callable
        The number of rows that the fit must cover, given the design's rank. The
        response is scaled so that zero coefficients leave that many residuals within 1.

    Returns
    -------
    whitened : Whitened
    used : ndarray
        The positions of its predictors. Each of the others is aliased: it is a linear
        combination of earlier ones.
    """
    first = int(intercept)
    columns = np.empty((first + len(predictors) + 1, response.size))
    center, scale = np.zeros(len(columns)), np.ones(len(columns))

    def standardise(start: int, values: Floats, rank: int | None = None) -> None:
        lines = slice(start, start + len(values))
        with np.errstate(over="ignore"):
            center[lines] = medians(values) if intercept else 0.0
            block = np.subtract(values, center[lines, None], out=columns[lines])
            scale[lines] = spreads(block, rank)
            block /= scale[lines, None]
        block.clip(-CAP, CAP, out=block)

    step = max(1, BLOCK_CELLS // response.size)
    starts = range(0, len(predictors), step)
    columns[:first] = 1.0
    thread_map(
        lambda j: standardise(first + j, predictors[j : j + step]),
        starts,
        threads_for_passes() if len(starts) > 1 else 1,
    )

    stride = response.size // SAMPLE_ROWS + 1
    sample = np.vstack([predictors[:, ::stride], response[::stride]])
    precision = np.append([EPS] * first, _precisions(sample))

    with serial_blas():
        triangle = _bounded_triangle(columns[:-1])
        rounding = (precision * (1 + np.abs(center / scale)))[:-1]
        used = _independent(triangle, rounding, response.size)
        rank = keep(used.size) - 1
        if used.size < len(triangle):
            lines = np.append(used, -1)
            columns, center, scale = columns[lines], center[lines], scale[lines]
            triangle, precision = _bounded_triangle(columns[:-1]), precision[lines]
        standardise(used.size, response[None], rank)
        rotation = lapack.dtrtri(triangle)[0].T
        if intercept:
            rotation /= rotation[0, 0]
            rotation[0, 0] = 1.0
        design = columns[:-1].T
        design[:] = blas.dtrmm(1.0, rotation.T, design, side=1, overwrite_b=True)
    whitened = Whitened(columns, intercept, center, scale, rotation, precision)
    return whitened, used[first:] - first


def _precisions(columns: Floats) -> Floats:
    """Return each column's relative error, which is larger if it has been a float32.

    Data from Stata often has, and may since have been written out with 15 digits.
    Whole numbers, and short fractions such as a half, were not rounded.
    """
    fractions = np.frexp(columns)[0] * 2**24
    nearest = np.rint(fractions)
    is_single = (np.abs(fractions - nearest) < 1e-6).all(axis=1)
    if is_single.any():
        is_single &= ((nearest % 16 != 0) & (columns % 1 != 0)).any(axis=1)
    return np.where(is_single, SINGLE_ERROR, EPS)


def pull_in(design: Floats, radius: float) -> Floats:
    """Return the transposed `design` with its longer rows shrunk to `radius`."""
    lengths = np.sqrt(np.einsum("ji,ji->i", design, design))
    return design * (radius / np.maximum(lengths, radius))


def _bounded_triangle(design: Floats) -> Floats:
    """Return R of the design's QR, with far rows pulled in, per root of a row.

    Shrinking rows keeps the rank, and stops a few from deciding the directions.
    """
    width, nobs = design.shape
    return triangle_of(pull_in(design, 3 * np.sqrt(width))) / np.sqrt(nobs)


def _independent(triangle: Floats, rounding: Floats, nobs: int) -> Ints:
    """Return the columns that are not, up to their rounding, a mix of earlier ones."""
    used, lengths = np.arange(len(triangle)), np.linalg.norm(triangle, axis=0)
    j = 0
    while j < min(used.size, nobs):
        length = lengths[used[j]]
        if abs(triangle[j, j]) <= 1e-3 * length:
            weights = np.append(solve_triangular(triangle[:j, :j], triangle[:j, j]), 1)
            noise = np.abs(weights) @ (rounding * lengths)[used[: j + 1]]
            if abs(triangle[j, j]) <= 1e-11 * length + 8 * noise:
                # Its own direction is noise, which must not explain later columns.
                basis = np.eye(len(triangle))
                triangle = qr_delete(basis, triangle, j, which="col")[1][:-1]
                used = np.delete(used, j)
                continue
        j += 1
    return used[:j]
