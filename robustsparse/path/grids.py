"""The alphas that a path visits when the user gives none."""

import numpy as np

from robustsparse.arrays import Floats

N_ALPHAS = 100
# The last alpha over the first: with more rows than columns, and otherwise.
USUAL_DEPTH, WIDE_DEPTH = 1e-3, 0.05
# A ridge never reaches zero. Its grid starts where the fit has at most this many
# degrees of freedom, and is deeper, since its alphas act as squares do.
RIDGE_START, RIDGE_DEPTH = 0.1, 1e-6
# A lead-in takes even steps down to this share of alpha_max, then jumps.
LEAD_IN_FLOOR = 1e-5


def default_ratio(nobs: int, n_columns: int) -> float:
    """Return the last alpha of the default grid, as a share of the first."""
    return USUAL_DEPTH if nobs > n_columns else WIDE_DEPTH


def log_grid(alpha_max: float, n_alphas: int, ratio: float) -> Floats:
    """Return alphas even in their logarithm, or only 0 if nothing can enter."""
    if alpha_max == 0:
        return np.zeros(1)
    return alpha_max * ratio ** (np.arange(n_alphas) / max(n_alphas - 1, 1))


def steps_between(high: float, low: float, step: float, alpha_max: float) -> Floats:
    """Return alphas from `high` to above `low`, each `step` times the last."""
    low = max(low, LEAD_IN_FLOOR * alpha_max)
    if not high > low:
        return np.empty(0)
    return high * step ** np.arange(np.ceil(np.log(low / high) / np.log(step) - 1e-6))
