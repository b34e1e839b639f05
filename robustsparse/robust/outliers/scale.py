"""From the objective of a high-breakdown fit to the standard deviation of the noise."""

import math
from collections.abc import Sequence

from scipy.special import chdtr, ndtri

# For `small_sample_factor`, fitted to simulations by ``benchmarks/scale_factors.py``.
TRIMMED = (4.84, 0.0, 0.61, 1.11)
QUANTILE = (3.84, 0.49, 0.40, 1.21)


def truncated_variance(cutoff: float) -> float:
    """Return the variance of the standard normal's part within `cutoff`."""
    return float(chdtr(3, cutoff**2) / chdtr(1, cutoff**2))


def trimmed_consistency(share: float) -> float:
    """Return sigma over the root mean square of the least `share` of normal errors."""
    return 1 / math.sqrt(truncated_variance(ndtri((1 + share) / 2)))


def raw_scale(level: float, nobs: int, width: int, keep: int, *, summed: bool) -> float:
    """Estimate sigma from a fit of `width` coefficients that covers `keep` rows.

    `level` is the root mean square of those rows' residuals if `summed`, and
    otherwise the largest of them.
    """
    if summed:
        consistency = trimmed_consistency(keep / nobs)
    else:
        consistency = 1 / float(ndtri((1 + (keep - 0.375) / (nobs + 0.25)) / 2))
    constants = TRIMMED if summed else QUANTILE
    return level * consistency * small_sample_factor(nobs, width, keep, constants)


def small_sample_factor(
    nobs: int, width: int, keep: int, constants: Sequence[float]
) -> float:
    """Return what makes up for a fit's freedom to choose the rows that suit it.

    Least squares' own factor is multiplied by one that grows with the share of rows
    trimmed and with the coefficients per covered row. A minimax fit gains something
    even with no row trimmed.
    """
    trimming, minimax, discount, power = constants
    freedom = (width - discount) / (keep - width / 2)
    choice = trimming * (1 - keep / nobs) * freedom**power + minimax * freedom**0.5
    return math.sqrt(keep / (keep - width)) * math.exp(choice)
