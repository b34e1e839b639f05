"""The alphas that a path visits when the user gives none."""

import numpy as np

from robustsparse.arrays import Floats

N_ALPHAS = 100


def default_ratio(nobs: int, n_columns: int) -> float:
    """Return the last alpha of the default grid, as a share of the first."""
    return 1e-3 if nobs > n_columns else 0.05


def log_grid(alpha_max: float, n_alphas: int, ratio: float) -> Floats:
    """Return alphas even in their logarithm, or only 0 if nothing can enter."""
    if alpha_max == 0:
        return np.zeros(1)
    return alpha_max * ratio ** (np.arange(n_alphas) / max(n_alphas - 1, 1))
