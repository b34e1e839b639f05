"""Choosing a trimmed sparse fit, and telling outliers by a sparse fit."""

import numpy as np
from scipy.linalg.blas import dnrm2
from scipy.special import ndtr, stdtrit

from robustsparse.arrays import Bools, Floats
from robustsparse.path.solutions import Solutions
from robustsparse.robust.outliers.refit import CUTOFF, within
from robustsparse.robust.outliers.scale import truncated_variance
from robustsparse.tuning.criteria import log_choose

# Residuals below this share of the response's range count as zero.
EXACT = 1e-9


def most_slopes(keep: int, n_columns: int) -> int:
    """Return the largest model that `keep` rows, chosen to suit it, can vouch for."""
    return n_columns if 2 * n_columns <= keep else keep // 4


def trimmed_criterion(solutions: Solutions, keep: int, n_columns: int) -> Floats:
    """Return the extended BIC of each fit, on the rows that it covers."""
    size = solutions.n_selected
    floor = max(EXACT**2 * solutions.losses.max(), np.finfo(float).tiny)
    fit = keep * np.log(np.maximum(solutions.losses, floor))
    return fit + size * np.log(keep) + 2 * log_choose(n_columns, size)


def noise_scale(
    response: Floats, fitted: Floats, df_resid: int, held_out: float
) -> float:
    """Return the noise's SD from a fit of the rows that are not outliers.

    Selection makes residuals run small, so a larger `held_out` error takes their place.
    """
    spread = dnrm2(response - fitted) / np.sqrt(max(df_resid, 1))
    if spread <= _rounding(response):
        return 0.0
    return float(max(spread, held_out) / np.sqrt(truncated_variance(CUTOFF)))


def find_inliers(
    response: Floats, fitted: Floats, scale: float, seen: Bools, size: int, keep: int
) -> Bools:
    """Return the rows within reach of a fit of `size` parameters on the rows `seen`.

    At least the `keep` nearest rows pass. A row that the fit has not seen is allowed
    the error of the fit as well as its own.
    """
    df_resid = max(int(np.count_nonzero(seen)) - size, 1)
    sizes = np.abs(response - fitted) / np.where(
        seen, 1.0, np.sqrt(1 + size / df_resid)
    )
    limit = max(stdtrit(df_resid, ndtr(CUTOFF)) * scale, 10 * _rounding(response[seen]))
    return within(sizes, limit, keep)


def _rounding(response: Floats) -> float:
    """Return the size of residual that tolerance and rounding can leave."""
    return float(EXACT * np.ptp(response) + 8 * np.spacing(np.abs(response).max()))
