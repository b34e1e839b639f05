"""Flag outliers, and fit the other rows by least squares."""

import numpy as np
from scipy.special import ndtr, stdtrit

from robustsparse.arrays import Bools, Floats
from robustsparse.inference.scale import truncated_variance
from robustsparse.records import record

# A residual beyond this many standard deviations marks an outlier: 1.2% of clean rows.
CUTOFF = 2.5
# A row that the fit has not seen gets a wider cutoff for its leverage, up to this
# leverage. Without a limit, a bad row could get in just by lying far enough away.
LEVERAGE_ALLOWED = 1.0
MAX_ROUNDS = 50


@record
class Refit:
    """Least squares on the rows that are not outliers, in whitened units.

    Attributes
    ----------
    coef : ndarray
    root : ndarray
        ``root.T @ root`` is the inverse of X'X on the kept rows.
    scale : float
        The standard deviation of the noise.
    error_scale : float
        What multiplies `root` to give a root of the covariance of `coef`.
    inliers : ndarray of bool
    df_resid : int
    """

    coef: Floats
    root: Floats
    scale: float
    error_scale: float
    inliers: Bools
    df_resid: int

    row_data = ("inliers",)


def reweight(columns: Floats, coef: Floats, keep: int, raw_scale: float) -> Refit:
    """Alternate between flagging rows and refitting the rest, until the flags hold.

    The first flags come from the raw fit `coef` and its scale. Later ones test each
    row's externally studentised residual, which makes the outcome nearly independent
    of the raw fit's noise, and of how far outliers inflated its scale.
    """
    design, response = columns[:-1], columns[-1]
    width, nobs = design.shape
    least = min(keep, (nobs + width + 1) // 2)
    raw_sizes = np.abs(response - coef @ design)
    excess = raw_sizes / (CUTOFF * raw_scale * np.sqrt(1 + width / keep))
    seen = set()
    for _ in range(MAX_ROUNDS):
        inliers = excess <= max(1.0, np.partition(excess, least - 1)[least - 1])
        # A row on the edge can go in and out for ever, so any repeat ends the loop.
        flags = np.packbits(inliers).tobytes()
        if flags in seen:
            break
        seen.add(flags)
        refit = fit_rows(columns, inliers, raw_sizes)
        excess = _excess(columns, refit)
    return refit


def fit_rows(columns: Floats, inliers: Bools, raw_sizes: Floats) -> Refit:
    """Fit the marked rows, adding the nearest others if they leave the rank short."""
    width = len(columns) - 1
    inliers = inliers.copy()
    while True:
        triangle = np.linalg.qr(columns[:, inliers].T, mode="r")
        _, values, directions = np.linalg.svd(triangle[:width, :width])
        if len(values) == width and values[-1] > 1e-7:
            break
        reach = np.abs(directions[-1] @ columns[:-1])
        candidates = np.flatnonzero((reach > 1e-6) & ~inliers)
        if not candidates.size:
            break
        inliers[candidates[np.argmin(raw_sizes[candidates])]] = True
    root = np.linalg.inv(triangle[:width, :width]).T
    df_resid = int(inliers.sum()) - width
    spread = abs(triangle[width, width]) / np.sqrt(df_resid)
    return Refit(
        coef=triangle[:width, width] @ root,
        root=root,
        scale=spread / np.sqrt(truncated_variance(CUTOFF)),
        error_scale=spread * _error_factor(inliers.size, width),
        inliers=inliers,
        df_resid=df_resid,
    )


def leverages(design: Floats, root: Floats) -> Floats:
    """Return x' (root' root) x for each column x of the transposed `design`."""
    rotated = root @ design
    return np.einsum("ji,ji->i", rotated, rotated)


def _excess(columns: Floats, refit: Refit) -> Floats:
    """Return each row's residual over the largest that would pass."""
    sizes = np.abs(columns[-1] - refit.coef @ columns[:-1])
    leverage = leverages(columns[:-1], refit.root)
    df, limit = refit.df_resid, stdtrit(refit.df_resid, ndtr(CUTOFF))
    # The same test for a row inside the fit, whose residual is also in the scale.
    inner = stdtrit(max(df - 1, 1), ndtr(CUTOFF)) ** 2
    variances = np.where(
        refit.inliers,
        np.maximum(1 - leverage, 1e-12) * inner * df / (df - 1 + inner),
        (1 + np.minimum(leverage, LEVERAGE_ALLOWED)) * limit**2,
    )
    return sizes / (max(refit.scale, 1e-15) * np.sqrt(variances))


def _error_factor(nobs: int, width: int) -> float:
    """Return how much too small the plain standard errors of the kept rows are.

    In large samples that is the inverse of the truncated variance: once in the
    scale, and once because the fit decides which rows are kept.
    """
    return 1 / truncated_variance(CUTOFF)
