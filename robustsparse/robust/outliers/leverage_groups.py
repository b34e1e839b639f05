"""Find a group of leverage points that decides a slope.

Where the true slope is weak, a flat plane through a far group of bad rows fits more
rows closely than the true plane does. No residual then gives the group away.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import stdtr

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.medians import NORMAL_MAD, medians, spreads
from robustsparse.robust.whitening import CAP, triangle_of
from robustsparse.runtime.parallel import serial_blas

# A cell is far beyond this many robust standard deviations from its column's median.
FAR = 4.0
# A column's far rows decide its slope if they hold this share of its variation, and the
# other rows contradict them at this level.
DECIDING_SHARE, LEVEL = 0.75, 0.05
# With this share they do in any case, since the others are too weak to check them.
SOLE_SHARE = 0.95
SAMPLE_ROWS = 2000


class LeverageGroup(NamedTuple):
    """Rows that are far out in one column, and its slope without them.

    `pvalue` is for their lying on the others' plane, given the columns searched.
    """

    column: int
    rows: Ints
    other_slope: float
    pvalue: float


@serial_blas()
def deciding_group(
    predictors: Floats, response: Floats, fitted: Bools, in_fit: Bools, intercept: bool
) -> LeverageGroup | None:
    """Return the deciding group that agrees least with the other rows, if any.

    Parameters
    ----------
    predictors : (d, n) array
    response : (n,) array
    fitted : (n,) array of bool
        The rows that are not outliers. The others play no part.
    in_fit : (d,) array of bool
        The columns that have a slope. A group may be why another has none.
    intercept : bool
    """
    rows = np.flatnonzero(fitted)
    sample = predictors[:, rows[:: rows.size // SAMPLE_ROWS + 1]]
    center = medians(sample)[:, None]
    scale = spreads(sample - center)[:, None] / NORMAL_MAD

    def standardise(columns: Ints | slice, origin: Floats = center) -> Floats:
        values = predictors[columns].compress(fitted, axis=1)
        with np.errstate(over="ignore"):
            values -= origin[columns]
            values /= scale[columns]
        return values.clip(-CAP, CAP, out=values)

    squares = np.square(standardise(slice(None)))
    far = squares > FAR**2
    held, total = np.einsum("ji,ji->j", squares, far), squares.sum(axis=1)
    deciding = np.flatnonzero(held > DECIDING_SHARE * total)
    if not deciding.size:
        return None

    groups = []
    target = response[rows] - np.median(response[rows]) * intercept
    unit = float(np.abs(target).max())
    for j in deciding:
        others = np.flatnonzero(in_fit & (np.arange(in_fit.size) != j))
        design = standardise(np.append(others, j), center * intercept)
        columns = np.vstack(
            [np.ones((int(intercept), rows.size)), design, target / unit]
        )
        slope, pvalue = _test_against_the_rest(columns, far[j])
        pvalue *= deciding.size
        if pvalue < LEVEL or (in_fit[j] and held[j] > SOLE_SHARE * total[j]):
            slope *= unit / scale[j, 0]
            groups.append(LeverageGroup(int(j), rows[far[j]], slope, pvalue))
    return min(groups, key=lambda group: group.pvalue, default=None)


def _test_against_the_rest(columns: Floats, group: Bools) -> tuple[float, float]:
    """Return the last slope without `group`, and the p-value that it fits that plane.

    `columns` is the transposed design and then the response. The statistic adds up
    the group's errors of prediction, each times the row's value in the last column.
    """
    width = len(columns) - 1
    df_resid = np.count_nonzero(~group) - width
    if df_resid < 1:
        return np.nan, 1.0
    # The floor gives a level that only the group has a huge error, not NaN.
    triangle = triangle_of(np.hstack([columns[:, ~group], 1e-9 * np.eye(width + 1)]))
    coef = solve_triangular(triangle[:-1, :-1], triangle[:-1, -1])
    weights = columns[-2, group]
    sums = columns[:, group] @ (weights / np.linalg.norm(weights))
    reach = solve_triangular(triangle[:-1, :-1], sums[:-1], trans="T")
    error = abs(triangle[-1, -1]) * np.sqrt((1 + reach @ reach) / df_resid)
    return coef[-1], 2 * stdtr(df_resid, -abs(sums[-1] - coef @ sums[:-1]) / error)
