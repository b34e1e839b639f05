"""Flag outliers, and fit the other rows by least squares."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.special import betaln, chdtr, ndtr, stdtrit

from robustsparse.arrays import Bools, Floats
from robustsparse.records import lazy, record
from robustsparse.robust.outliers.scale import truncated_variance
from robustsparse.robust.whitening import triangle_of
from robustsparse.runtime.parallel import serial_blas

# A residual beyond this many standard deviations marks an outlier: 1.2% of clean rows.
CUTOFF = 2.5
# A row that the fit has not seen gets a wider cutoff for its leverage, up to this
# leverage. Without a limit, a bad row could get in just by lying far enough away.
LEVERAGE_ALLOWED = 1.0
# The second try's first cutoff, as a share of the usual one; and what its outcome needs
# to be preferred: a scale under this share of the first's, and these log odds.
NARROWING = 0.4
MASKED_SCALE = 0.8
EVIDENCE = 2.0
MAX_ROUNDS = 50

Fit = TypeVar("Fit")


@record
class Refit:
    """An efficient fit that discounts outliers, in whitened units.

    Attributes
    ----------
    coef : ndarray
    weights : ndarray
        Each row's weight; in the reweighted fit, 1 or 0.
    root : ndarray
        ``root.T @ root`` is the inverse of X'WX.
    scale : float
        The standard deviation of the noise.
    error_scale : float
        What multiplies `root` to give a root of the classical covariance of `coef`.
    df_resid : int
    """

    coef: Floats
    weights: Floats
    root: Floats
    scale: float
    error_scale: float
    df_resid: int
    converged: bool = True

    @lazy
    def inliers(self) -> Bools:
        """The rows that have any weight."""
        return self.weights > 0

    def psi_slopes(self, resid: Floats) -> Floats:
        """Return the derivative of each row's weighted residual."""
        return cutoff_slopes(resid / self.scale)


def cutoff_slopes(resid: Floats) -> Floats:
    """Return the derivative of a standardised residual that is zero past the cutoff.

    A normal kernel spreads the jump. The result is scaled so that this changes nothing
    on average for normal noise.
    """
    width = 2 * resid.size**-0.2
    gaps = (np.minimum(np.abs(resid), 1e3) - CUTOFF) / width
    density = np.exp(-gaps * gaps / 2) / (width * np.sqrt(2 * np.pi))
    exact, blurred = chdtr(3, CUTOFF**2 / np.array([1, 1 + width**2]))
    return (ndtr(-gaps) - CUTOFF * density) * exact / blurred


def within(sizes: Floats, limit: float, least: int) -> Bools:
    """Mark the rows whose size is within a limit, and at least so many of them."""
    return sizes <= max(limit, np.partition(sizes, least - 1)[least - 1])


def fit_and_flag(
    rows: Bools,
    fit: Callable[[Bools], Fit],
    test: Callable[[Fit, Bools], Bools],
    max_rounds: int,
) -> tuple[Fit, Bools]:
    """Fit some rows and test them all, by turns; return the last fit and its rows."""
    # A row on the edge can go in and out for ever, so any repeat is the end.
    seen = set()
    while True:
        seen.add(np.packbits(rows).tobytes())
        passed = test(result := fit(rows), rows)
        if len(seen) == max_rounds or np.packbits(passed).tobytes() in seen:
            return result, rows
        rows = passed


@serial_blas()
def reweight(columns: Floats, coef: Floats, keep: int, raw_scale: float) -> Refit:
    """Flag rows by the raw fit `coef` and its scale, then by refits of the rest.

    With few rows per coefficient, no first cutoff is safe. A wide one lets a crowd
    of outliers in, where they mask each other; a narrow one can settle on clean rows
    that line up by chance. So both are tried, and the wide one stands unless the
    rows that they disagree on look like a group apart.
    """
    width, nobs = len(coef), columns.shape[1]
    least = min(keep, (nobs + width + 1) // 2)
    sizes = np.abs(columns[-1] - coef @ columns[:-1])
    excess = sizes / (CUTOFF * raw_scale * np.sqrt(1 + width / keep))
    lengths = np.einsum("ji,ji->i", columns[:-1], columns[:-1])

    def settle(excess: Floats, largest_scale: float) -> Refit:
        def test(refit: Refit, rows: Bools) -> Bools:
            if refit.scale > largest_scale:
                return rows
            return within(_excess(columns, lengths, refit), 1.0, least)

        fit = partial(fit_rows, columns, coef)
        return fit_and_flag(within(excess, 1.0, least), fit, test, MAX_ROUNDS)[0]

    wide = settle(excess, np.inf)
    largest_scale = MASKED_SCALE * wide.scale
    narrow = settle(excess / NARROWING, largest_scale)
    if narrow.scale < largest_scale and _log_odds(columns, narrow, wide) > EVIDENCE:
        return narrow
    return wide


def _log_odds(columns: Floats, narrow: Refit, wide: Refit) -> float:
    """Weigh the rows that only `wide` keeps being a group of their own.

    This is the log ratio of two marginal likelihoods. In the first, those rows'
    distances from the narrow fit are normal about their own mean, and it pays for
    the choice of the rows and of their signs.
    """
    disputed = columns[:, wide.inliers & ~narrow.inliers]
    count = disputed.shape[1]
    if wide.df_resid <= narrow.df_resid or narrow.scale == 0:
        return -np.inf
    resid = (disputed[-1] - narrow.coef @ disputed[:-1]) / narrow.scale
    above = np.count_nonzero(resid > 0)
    return float(
        wide.df_resid * np.log(wide.scale / narrow.scale)
        + np.log(np.abs(narrow.root.diagonal() / wide.root.diagonal())).sum()
        - count * np.log(max(np.abs(resid).std(), 1.0))
        + betaln(count + 1, np.count_nonzero(narrow.inliers) + 1)
        + betaln(above + 1, count - above + 1)
    )


def fit_rows(columns: Floats, coef: Floats, inliers: Bools) -> Refit:
    """Fit the marked rows, adding those nearest `coef` if the rank falls short."""
    width = len(coef)
    inliers = inliers.copy()
    while True:
        rows = columns.compress(inliers, axis=1)
        rows[-1] -= coef @ rows[:-1]
        triangle = triangle_of(rows)
        _, values, directions = np.linalg.svd(triangle[:width, :width])
        if values[-1] > 1e-7:
            break
        reach = np.abs(directions[-1] @ columns[:-1])
        others = np.flatnonzero((reach > 1e-6) & ~inliers)
        if not others.size:
            break
        sizes = np.abs(columns[-1, others] - coef @ columns[:-1, others])
        inliers[others[sizes.argmin()]] = True
    root = np.linalg.inv(triangle[:width, :width]).T.astype(float)
    df_resid = int(inliers.sum()) - width
    spread = abs(triangle[width, width]) / np.sqrt(df_resid)
    return Refit(
        coef=coef + triangle[:width, width] @ root,
        root=root,
        scale=spread / np.sqrt(truncated_variance(CUTOFF)),
        error_scale=spread * _error_factor(inliers.size, width),
        weights=inliers.astype(float),
        df_resid=df_resid,
    )


def inverse_root(design: Floats) -> Floats:
    """Return a root of the pseudo-inverse of X'X, for the transposed design."""
    return np.linalg.pinv(triangle_of(design)).T.astype(float)


def leverages(design: Floats, root: Floats) -> Floats:
    """Return x' (root' root) x for each column x of the transposed `design`."""
    rotated = root @ design
    return np.einsum("ji,ji->i", rotated, rotated)


def held_out_factors(design: Floats, weights: Floats) -> Floats:
    """Return how much each residual of a weighted fit would grow without its row."""
    root = inverse_root(design * np.sqrt(weights))
    leverage = weights * np.minimum(leverages(design, root), 1e100)
    return 1 / np.maximum(1 - leverage, 1e-8)


def _excess(columns: Floats, lengths: Floats, refit: Refit) -> Floats:
    """Return each row's residual over the largest that would pass.

    `lengths`, the rows' squared norms, bound their leverages. Those are computed
    only for the rows whose test they could decide.
    """
    df, level = refit.df_resid, ndtr(CUTOFF)
    outer = stdtrit(df, level) ** 2
    # The same test for a row inside the fit, whose residual is also in the scale.
    inner = stdtrit(max(df - 1, 1), level) ** 2
    inner *= df / (df - 1 + inner)
    sizes = np.abs(columns[-1] - refit.coef @ columns[:-1]) / max(refit.scale, 1e-15)
    squares = sizes * sizes / np.where(refit.inliers, inner, outer)
    rows = np.flatnonzero(np.abs(squares - 1) <= lengths * np.sum(refit.root**2))
    leverage = leverages(columns[:-1].take(rows, axis=1), refit.root)
    squares[rows] /= np.where(
        refit.inliers[rows],
        np.maximum(1 - leverage, 1e-12),
        1 + np.minimum(leverage, LEVERAGE_ALLOWED),
    )
    return np.sqrt(squares)


def _error_factor(nobs: int, width: int) -> float:
    """Return how much too small the plain standard errors of the kept rows are.

    In large samples that is the inverse of the truncated variance: once in the
    scale, and once because the fit decides which rows are kept. The excess in
    small samples was set by simulation, to bring 95% intervals to their level.
    """
    return (1 + (1.5 + 0.4 * width) / nobs) / truncated_variance(CUTOFF)
