"""Finding coefficients whose likelihood keeps rising all the way to infinity."""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.inference.quadratic import Point, Pool
from robustsparse.inference.stepwise import Regression
from robustsparse.losses.smooth import SmoothLoss

# Along such a direction the loss decays like exp(-t), so however small the gradient has
# become, Newton's step moves the linear predictor by about 1. At a minimum it is 0.
RUNAWAY_STEP = 0.5
# Further out both are rounding error. A whole sample with less information than this
# about a move of 1 in the linear predictor has none.
NO_INFORMATION = 1e-6
MOST_STEPS, MOST_HALVINGS = 50, 30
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
    part, here = pool.take(members), point._replace(coefs=point.coefs[members])
    merit = loss.llf(here.linear)
    for _ in range(MOST_STEPS):
        there = _newton_step(part, here)
        if np.abs(there.linear - here.linear).max() < SETTLED:
            if here.linear is point.linear and np.ptp(point.linear) < SATURATED:
                return members[:0], False
            break
        for _ in range(MOST_HALVINGS):
            with np.errstate(over="ignore", invalid="ignore"):
                gain = loss.llf(there.linear) - merit
            if gain > 0:
                here, merit = there, merit + gain
                break
            there = _halfway(here, there)
        if not gain > LEAST_GAIN:
            break
    block = part.block.toarray() if sparse.issparse(part.block) else part.block
    columns = block + part.shift[:, None]
    runaway = runaway_columns(loss, columns, here.linear, pool.problem.intercept)
    complete = runaway.any() and 2 * abs(merit) < NO_DEVIANCE
    return members[runaway], bool(complete)


def _newton_step(part: Pool, point: Point) -> Point:
    quadratic = part.expand(point)
    fit = Regression(quadratic, np.arange(part.index.size))
    # A column whose curvature has vanished stays where it is.
    coefs = point.coefs.copy()
    coefs[fit.members] = 0.0
    held = coefs / np.where(quadratic.units > 0, quadratic.units, np.inf)
    solved = fit.inverse_root() @ (fit.effects - fit.factor @ held)
    coefs[fit.members] = solved * quadratic.units[fit.members]
    level = float(quadratic.level - quadratic.means @ coefs)
    return Point(level, coefs, level + part.combine(coefs))


def _halfway(a: Point, b: Point) -> Point:
    return Point(
        (a.level + b.level) / 2, (a.coefs + b.coefs) / 2, (a.linear + b.linear) / 2
    )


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
    curvatures, turn = np.linalg.eigh(loss.hessian_product(linear, moves) @ moves.T)
    moves, directions = turn.T @ moves, turn.T @ basis

    reach = np.abs(moves).max(axis=1)
    flat = curvatures * linear.size < NO_INFORMATION * reach**2
    flat |= np.abs(moves @ loss.score(linear)) * reach > RUNAWAY_STEP * curvatures
    shares = np.abs(directions[flat, :count]) * spreads / reach[flat, None]
    return (shares > 0.01).any(axis=0)
