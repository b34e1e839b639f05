"""Robust distances of the rows of a design, by the minimum covariance determinant."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtri, fdtri

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.medians import medians, spreads
from robustsparse.robust.outliers.refit import leverages
from robustsparse.robust.whitening import CAP, triangle_of
from robustsparse.runtime.parallel import serial_blas

# The share of normally distributed rows that count as leverage points.
FALSE_RATE = 0.025
SAMPLE_ROWS = 1500
RANDOM_STARTS = 40
MAX_STEPS = 100


class Distances(NamedTuple):
    """Each row's distance, the largest ordinary one, and the columns they are in."""

    values: Floats
    cutoff: float
    columns: Ints


class _Singular(Exception):
    """Half of the rows lie on a plane, so distances across it would be infinite."""

    def __init__(self, normal: Floats) -> None:
        self.column = int(np.flatnonzero(np.abs(normal) > 1e-4)[-1])


@serial_blas()
def robust_distances(
    predictors: Floats, term_of: Ints | None = None, trusted: Bools | None = None
) -> Distances:
    """Measure how far each row of the (d, n) `predictors` is from most of them.

    Dummies would put half of the rows on a plane, and every other row infinitely
    far. So distances are taken in the continuous columns, less what a median
    regression on the dummies explains (Maronna and Yohai, 2000): a row is compared
    with its own group. Columns that lie along a curve are left out, since its bends
    would pass for outliers: powers of another column, and the several columns of one
    term, such as a spline.

    Only the `trusted` rows say what is ordinary. In a small sample, a few outliers at
    the edge would otherwise stretch the ellipsoid until it holds them.
    """
    nobs = predictors.shape[1]
    trusted = np.ones(nobs, dtype=bool) if trusted is None else trusted
    with np.errstate(over="ignore"):
        centred = predictors - medians(predictors)[:, None]
        columns = np.clip(centred / spreads(centred)[:, None], -CAP, CAP)
    dummies = np.array([np.unique(column).size <= 3 for column in columns], dtype=bool)
    eligible = ~dummies & ~_is_patchy(columns, dummies)
    if term_of is not None:
        eligible &= np.bincount(term_of)[term_of] == 1
    used = np.flatnonzero(eligible)
    used = used[~_is_transform(columns[used, :: nobs // SAMPLE_ROWS + 1])]
    columns = _within_groups(columns[used], columns[dummies])
    while used.size:
        sample = columns.compress(trusted, axis=1)
        try:
            ellipsoid = _reweighted(sample, _smallest_determinant(sample))
        except _Singular as singular:
            used = np.delete(used, singular.column)
            columns = np.delete(columns, singular.column, axis=0)
        else:
            cutoff = np.sqrt(chdtri(used.size, FALSE_RATE))
            return Distances(np.sqrt(ellipsoid.squares(columns)), cutoff, used)
    return Distances(np.zeros(nobs), 1.0, used)


def _is_patchy(centred: Floats, dummies: Bools) -> Bools:
    """Mark columns that are constant on half the rows, or as an interaction is."""
    nobs = centred.shape[1]
    patchy = 2 * np.count_nonzero(centred, axis=1) <= nobs
    for dummy in centred[dummies]:
        for value in np.unique(dummy):
            group = dummy == value
            if np.count_nonzero(group) >= max(5, nobs / 4):
                patchy |= np.ptp(centred[:, group], axis=1) == 0
    return patchy


def _is_transform(columns: Floats) -> Bools:
    """Mark columns that, in the order of an earlier one, turn at most twice."""
    transform = np.zeros(len(columns), dtype=bool)
    if columns.shape[1] < 15:  # So few rows can fall in order by chance.
        return transform
    for j, column in enumerate(columns):
        steps = np.diff(columns[j + 1 :, np.argsort(column)])
        for k, step in enumerate(steps, j + 1):
            transform[k] |= np.count_nonzero(np.diff(step[step != 0] > 0)) <= 2
    return transform


def _within_groups(columns: Floats, dummies: Floats) -> Floats:
    """Return the residuals of each column's median regression on the dummies."""
    if not len(dummies):
        return columns
    design = np.vstack([np.ones(columns.shape[1]), dummies])
    patterns, group = np.unique(design, axis=1, return_inverse=True)
    result = np.empty_like(columns)
    for column, resid in zip(columns, result, strict=True):
        resid[:] = column
        for step in range(30):
            weights = 1 / np.maximum(np.abs(resid), 0.05 + 0.6**step)
            gram = (patterns * np.bincount(group, weights)) @ patterns.T
            pulls = patterns @ np.bincount(group, weights * resid)
            move = np.linalg.lstsq(gram, pulls)[0]
            resid -= (move @ patterns)[group]
    return result / spreads(result)[:, None]


def _smallest_determinant(columns: Floats) -> Floats:
    """Return squared distances from the most compact half of the rows found."""
    width, nobs = columns.shape
    rng = np.random.default_rng(0)
    size = max(SAMPLE_ROWS, 20 * width)
    sample = (
        columns[:, rng.choice(nobs, size, replace=False)] if nobs > size else columns
    )
    # Small random subsets find tight clusters; central rows work in any dimension.
    starts = [np.abs(sample).max(axis=0), np.einsum("ji,ji->i", sample, sample)]
    starts += list(np.abs(sample))
    for _ in range(RANDOM_STARTS):
        drawn = sample[:, rng.permutation(sample.shape[1])[: width + 1]]
        centre = drawn.mean(axis=1, keepdims=True)
        root = np.linalg.pinv(drawn - centre)
        starts.append(((root @ (sample - centre)) ** 2).sum(axis=0))
    volume = attrgetter("volume")
    tried = sorted((_concentrate(sample, s, 2) for s in starts), key=volume)[:5]
    ends = (_concentrate(sample, t.squares(sample), MAX_STEPS) for t in tried)
    best = min(ends, key=volume)
    return _concentrate(columns, best.squares(columns), 3).squares(columns)


class _Ellipsoid(NamedTuple):
    """A centre, a root of an inverse covariance, and the log of their volume."""

    centre: Floats
    root: Floats
    volume: float

    @classmethod
    def around(cls, rows: Floats) -> "_Ellipsoid":
        centre = rows.mean(axis=1, keepdims=True)
        triangle = triangle_of(rows - centre)
        _, sizes, axes = np.linalg.svd(triangle / np.sqrt(rows.shape[1] - 1))
        # Far outliers among the rows can drown the short axes, but not prove them flat.
        if sizes[-1] < 1e-7 and sizes[0] < 1e4:
            raise _Singular(axes[-1])
        sizes = np.maximum(sizes, 1e-11 * sizes[0])
        return cls(centre, axes / sizes[:, None], float(np.log(sizes).sum()))

    def squares(self, columns: Floats) -> Floats:
        return leverages(columns - self.centre, self.root)


def _half(columns: Floats) -> int:
    return min(columns.shape[1], (sum(columns.shape) + 1) // 2)


def _concentrate(columns: Floats, squares: Floats, steps: int) -> _Ellipsoid:
    """Fit the half of the rows with the least `squares`, again and again."""
    half, volume = _half(columns), np.inf
    for _ in range(steps):
        ellipsoid = _Ellipsoid.around(
            columns[:, np.argpartition(squares, half - 1)[:half]]
        )
        if ellipsoid.volume >= volume - 1e-10:
            break
        squares, volume = ellipsoid.squares(columns), ellipsoid.volume
    return ellipsoid


def _reweighted(columns: Floats, squares: Floats) -> _Ellipsoid:
    """Grow the compact half by every row that fits.

    Rows join by Hotelling's test, which allows for the noise of a small subset.
    """
    width, half = len(columns), _half(columns)
    inside = squares <= np.partition(squares, half - 1)[half - 1]
    for _ in range(MAX_STEPS):
        count = np.count_nonzero(inside)
        share = count / inside.size
        # The subset is the normal distribution's core, whose variance is too small.
        shrinkage = chdtr(width + 2, chdtri(width, 1 - share)) / share
        ellipsoid = _Ellipsoid.around(columns[:, inside])
        squares = ellipsoid.squares(columns)
        limit = width * (count**2 - 1) / (count * (count - width))
        limit *= fdtri(width, count - width, 1 - FALSE_RATE / 5)
        joining = ~inside & (squares * (shrinkage if count <= half else 1) <= limit)
        if not joining.any():
            break
        inside |= joining
    return ellipsoid
