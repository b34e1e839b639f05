"""Concentration steps for penalised least trimmed squares."""

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.kernels.blocks import Block
from robustsparse.kernels.jit import kernel, leaf
from robustsparse.kernels.least_squares import Rows, follow
from robustsparse.kernels.newton import Newton, forget_factor
from robustsparse.kernels.order import kth_smallest
from robustsparse.kernels.penalties import Shape
from robustsparse.kernels.quadratic import ENTERED, FILLED, Quadratic, cost, norm
from robustsparse.kernels.screening import Screen
from robustsparse.kernels.vectors import add_multiple, dot

# How `concentrate` ended.
MOVING, SETTLED, CRAMPED = range(3)
# Taking a row with a larger sum of squares out of a Gram matrix would cost digits.
WILD_ROW = 1e6


@leaf
def weigh(
    q: Quadratic, dense: Floats, screen: Screen, weights: Floats, subset: Bools
) -> None:
    """Share the weight equally over `subset`, and bring the Gram matrix along."""
    count = 0
    for inside in subset:
        count += inside
    changed = 0
    for i in range(subset.size):
        changed += weights[i] != subset[i] / count
    if 8 * changed > subset.size:
        q.counts[FILLED] = 0
    row = q.gradient  # Spare: it is computed afresh after any change of rows.
    for i in range(subset.size):
        change, size = subset[i] / count - weights[i], q.counts[FILLED]
        weights[i] = subset[i] / count
        if change != 0.0:
            for slot in range(size):
                row[slot] = dense[screen.column[slot], i]
            if dot(row, row, size) > WILD_ROW:
                q.counts[FILLED] = 0
            for slot in range(q.counts[FILLED]):
                add_multiple(change * row[slot], row, q.gram[slot], size)


@leaf
def keep_smallest(
    resid: Floats, keep: int, squares: Floats, spare: Floats, subset: Bools
) -> tuple[float, int]:
    """Mark the `keep` smallest residuals, the first of any ties.

    Returns half their mean square, and how many marks changed.
    """
    for i in range(resid.size):
        squares[i] = resid[i] * resid[i]
    limit = kth_smallest(squares, keep - 1, spare)
    ties = keep
    for square in squares:
        ties -= square < limit
    total, changed = 0.0, 0
    for i in range(resid.size):
        tied = squares[i] == limit and ties > 0
        inside = squares[i] < limit or tied
        ties -= tied
        changed += inside != subset[i]
        subset[i] = inside
        total += squares[i] if inside else 0.0
    return total / (2 * keep), changed


@kernel
def concentrate(
    q: Quadratic,
    newton: Newton,
    block: Block,
    screen: Screen,
    rows: Rows,
    keep: int,
    alphas: Floats,
    shape: Shape,
    tolerance: float,
    max_iter: int,
    steps: int,
    subset: Bools,
    coefs: Floats,
    resids: Floats,
) -> tuple[float, int]:
    """Fit `subset`, then keep the rows nearest to the fit, up to `steps` times.

    `alphas`, `coefs` and `resids` are for one fit. Overwrites `subset` and the last
    two, and returns the objective and how the steps ended. No step raises it.
    """
    objective, alpha = np.inf, alphas[0]
    for _ in range(steps):
        weigh(q, block.columns.dense, screen, rows.weights, subset)
        forget_factor(q, newton)
        goal = (alphas, shape, tolerance, max_iter)
        if follow(q, newton, block, screen, rows, *goal, resids, coefs, resids)[1]:
            return objective, CRAMPED
        value, changed = keep_smallest(rows.resid, keep, resids[0], rows.spare, subset)
        for position in range(q.counts[ENTERED]):
            first = q.order[position]
            l1, l2 = alpha * q.l1_weight[first], alpha * q.l2_weight[first]
            value += cost(norm(q.coef, first, q.width[first]), 1.0, l1, l2, shape)
        # Rounding can trade tied rows for ever, and gain nothing.
        if changed == 0 or value >= objective:
            return value, SETTLED
        objective = value
    return objective, MOVING
