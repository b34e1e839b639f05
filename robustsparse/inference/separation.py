"""Finding coefficients whose likelihood keeps rising all the way to infinity."""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.inference.quadratic import Point, Pool
from robustsparse.inference.refit import newton_steps
from robustsparse.losses.smooth import SmoothLoss

# Along such a direction the loss decays like exp(-t), so however small the gradient has
# become, Newton's step moves the linear predictor by about 1. At a minimum it is 0.
RUNAWAY_STEP = 0.5
# Further out both are rounding error. A whole sample with less information than this
# about a move of 1 in the linear predictor has none.
NO_INFORMATION = 1e-6
# Newton's method has arrived once no row's linear predictor moves by this much.
SETTLED = 0.1
# Over a wider range than this, a step may be short only for lack of curvature.
SATURATED = 20.0
# The least gain in log-likelihood that is worth another step.
LEAST_GAIN = 1e-8
# A likelihood this near its upper bound, in deviance, has separated all rows.
NO_DEVIANCE = 1e-4


def find_separation(pool: Pool, point: Point, members: Ints) -> tuple[Ints, bool]:
    """Return the members with no finite estimate, and whether all rows are separated.

    Newton's method runs with no penalty from `point`, a fit of the members alone.
    Near a finite optimum, its first step is its last.
    """
    loss = pool.problem.loss
    if not isinstance(loss, SmoothLoss) or not loss.is_likelihood or not members.size:
        return members[:0], False
    part, start = pool.take(members), point._replace(coefs=point.coefs[members])
    for count, step in enumerate(newton_steps(part, start, 0.0)):
        if step.reach < SETTLED and not count and np.ptp(point.linear) < SATURATED:
            return members[:0], False
        if step.reach < SETTLED or not step.gain > LEAST_GAIN:
            break
    linear = step.point.linear
    block = part.block.toarray() if sparse.issparse(part.block) else part.block
    columns = block + part.shift[:, None]
    runaway = runaway_columns(loss, columns, linear, pool.problem.intercept)
    complete = runaway.any() and 2 * abs(loss.llf(linear)) < NO_DEVIANCE
    return members[runaway], bool(complete)


def runaway_columns(
    loss: SmoothLoss, columns: Floats, linear: Floats, intercept: bool
) -> Bools:
    """Tell which columns have no finite estimate, at a fit that has converged.

    `columns` has a row for each standardised column that no penalty holds back.
    """
    count, spreads = len(columns), np.ptp(columns, axis=1)
    if intercept and loss.has_intercept:
        columns = np.vstack([columns, np.ones(linear.size)])
    # An orthonormal basis keeps mere collinearity from looking like a flat loss.
    squares, axes = np.linalg.eigh(columns @ columns.T)
    independent = squares > 1e-10 * squares[-1]
    basis = (axes[:, independent] / np.sqrt(squares[independent])).T
    moves = basis @ columns
    del columns  # On tall data, a fit's memory peaks here.
    curvatures, turn = np.linalg.eigh(loss.hessian_product(linear, moves) @ moves.T)
    moves, directions = turn.T @ moves, turn.T @ basis

    reach = np.abs(moves).max(axis=1)
    unit = 1.0 if loss.has_unit_dispersion else loss.score_scale
    flat = curvatures * linear.size < NO_INFORMATION * unit * reach**2
    flat |= np.abs(moves @ loss.score(linear)) * reach > RUNAWAY_STEP * curvatures
    shares = np.abs(directions[flat, :count]) * spreads / reach[flat, None]
    return (shares > 0.01).any(axis=0)
