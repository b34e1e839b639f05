"""From the objective of a high-breakdown fit to the standard deviation of the noise."""

import math

from scipy.special import chdtr, ndtri


def truncated_variance(cutoff: float) -> float:
    """Return the variance of a standard normal variable, given it is within `cutoff`."""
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
    return level * consistency * small_sample_factor(nobs, width, keep, summed=summed)


def small_sample_factor(nobs: int, width: int, keep: int, *, summed: bool) -> float:
    """Return what makes up for a fit's freedom to choose the rows that suit it.

    The first factor is least squares' own. The constants of the second were fitted
    to simulated normal data by ``benchmarks/scale_factors.py``.
    """
    size, floor, spent, power = (5.0, 0.0, 0.66, 1.0) if summed else (4.0, 0.4, 0.66, 0.8)
    freedom = ((width - spent) / (keep - width / 2)) ** power
    trimmed = 1 - keep / nobs
    return math.sqrt(keep / (keep - width)) * math.exp((size * trimmed + floor) * freedom)
