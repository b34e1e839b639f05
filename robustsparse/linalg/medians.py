"""Centres and spreads that a minority of wild values cannot move."""

import numpy as np
from scipy.special import ndtri

from robustsparse.arrays import Floats

# The median absolute value of a standard normal variable.
NORMAL_MAD = float(ndtri(0.75))


def medians(columns: Floats) -> Floats:
    """Return the upper median of each row of `columns`, which is one of its values."""
    middle = columns.shape[1] // 2
    return np.partition(columns, middle, axis=1)[:, middle].copy()


def spreads(deviations: Floats, rank: int | None = None) -> Floats:
    """Return each row's median absolute value, or the one at `rank` from 0.

    Where that is zero, as for most dummies, it is the median of the values that are
    not, and one if there is none. No factor for consistency is applied.
    """
    sizes = np.abs(deviations)
    rank = sizes.shape[1] // 2 if rank is None else rank
    sizes.partition(rank, axis=1)
    result = sizes[:, rank].copy()
    for j in np.flatnonzero(result == 0):
        moved = np.sort(sizes[j, sizes[j] > 0])
        result[j] = moved[(moved.size - 1) // 2] if moved.size else 1.0
    return result


def median_and_sd(values: Floats) -> tuple[float, float]:
    """Return the median, and the SD of normal values with this median deviation."""
    middle = float(np.median(values))
    return middle, float(np.median(np.abs(values - middle))) / NORMAL_MAD


def weighted_quantile(
    ascending: Floats, weights: Floats, counts: Floats, share: float
) -> float:
    """Interpolate a weighted quantile, so that it is continuous in the weights.

    Each value stands for `counts` observations, which share its weight.
    """
    ends, margins = np.cumsum(weights), weights / (2 * counts)
    midpoints = np.column_stack([ends - weights + margins, ends - margins]).ravel()
    return float(np.interp(share * ends[-1], midpoints, ascending.repeat(2)))
