"""Finding coefficients whose likelihood keeps rising all the way to infinity."""

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.solvers.losses.smooth import SmoothLoss

# Along such a direction the loss decays like exp(-t), so however small the gradient has
# become, Newton's step moves the linear predictor by about 1. At a minimum it is 0.
RUNAWAY_STEP = 0.5
# Further out both are rounding error. A whole sample with less information than this
# about a move of 1 in the linear predictor has none.
NO_INFORMATION = 1e-6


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
