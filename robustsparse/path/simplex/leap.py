"""A short cut for SCAD and MCP, where each column that enters lets the next one in.

Tangent after tangent then moves the fit a little, and each costs many pivots. Gradient
steps on a smoothed loss go the same way far sooner. Their end only serves as the point
of the next tangent, and only if its true objective is lower, so the fit stays exact.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.path.hybrid_columns import HybridColumns
from robustsparse.path.simplex.columns import product
from robustsparse.path.simplex.state import FULLEST, ROUNDING, ColumnState, RowState
from robustsparse.penalties.thresholds import Shape, derivative, value
from robustsparse.runtime.jit import kernel
from robustsparse.runtime.parallel import checkpoint

# The loss is smoothed over this share of the rows, and one more for each column.
SMOOTHED = 0.1
MOMENTUM = 0.8
# Steps are taken in runs, until one gains less than this share of the smoothed window.
RUN, MAX_RUNS, SMALL_GAIN = 15, 30, 3e-5


def leap(
    columns: HybridColumns,
    rows: RowState,
    terms: ColumnState,
    shape: Shape,
    intercept: bool,
) -> Floats | None:
    """Move the tangent to a better point than the fit, if one is found; return it."""
    q, start = rows.q, rows.target - rows.fitted
    losses, penalty = start * (q - (start < 0)), set_tangent(terms, terms.coef, shape)
    steps = _smoothed_descent(columns, rows, terms, shape, intercept)
    best, most, last = None, 0.0, -np.inf
    for coef, resid, window in islice(steps, RUN - 1, RUN * MAX_RUNS, RUN):
        # Row by row, since a wild response would round the totals' difference away.
        gain = rows.weights @ (losses - resid * (q - (resid < 0)))
        gain += penalty - set_tangent(terms, coef, shape)
        if gain > most:
            best, most = coef, gain
        if not gain > last + SMALL_GAIN * window:
            break
        last = gain
    set_tangent(terms, terms.exact if best is None else best, shape)
    return best


def _smoothed_descent(
    columns: HybridColumns,
    rows: RowState,
    terms: ColumnState,
    shape: Shape,
    intercept: bool,
) -> Iterator[tuple[Floats, Floats, float]]:
    """Yield each step's coefficients and residuals, and the width it smoothed over."""
    q, weights, (kept,) = rows.q, rows.weights, rows.weights.nonzero()
    coef, resid = terms.coef, rows.target - rows.fitted
    gradient, velocity = np.zeros((2, coef.size))
    change, drift = np.zeros((2, resid.size))
    while True:
        checkpoint()
        share = SMOOTHED + np.count_nonzero(coef) / kept.size
        if share > SMOOTHED + FULLEST:
            return
        rank = int(share * kept.size)
        window = 2 * np.partition(np.abs(resid[kept]), rank)[rank]
        if not window > ROUNDING:
            return
        product(columns, gradient, weights * (resid / window).clip(q - 1, q), True)
        set_tangent(terms, coef, shape)
        # This is Newton's step if the columns are orthogonal, and is then cut to size.
        curvature = share / window
        pull = curvature * coef + gradient
        pull -= pull.clip(-terms.slope, terms.slope)
        move = pull / (curvature + terms.l2) - coef
        move[0] *= intercept
        product(columns, move, change, False)
        square = weights @ change**2
        length = min(1.0, move @ move / square) if square else 0.0
        # The last step is carried on, unless this one turns back.
        carried = MOMENTUM * (move @ velocity > 0)
        velocity = length * move + carried * velocity
        drift = length * change + carried * drift
        coef, resid = coef + velocity, resid - drift
        yield coef, resid, window


@kernel
def set_tangent(terms: ColumnState, coef: Floats, shape: Shape) -> float:
    """Set the penalty's slopes to those at `coef`, and return its value there."""
    total = 0.0
    for j in range(1, coef.size):
        size = abs(coef[j])
        terms.slope[j] = derivative(size, terms.l1[j], shape)
        total += value(size, terms.l1[j], shape) + terms.l2[j] * size * size / 2.0
    return total
