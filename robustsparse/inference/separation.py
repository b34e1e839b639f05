"""Finding coefficients whose likelihood keeps rising all the way to infinity."""

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.solvers.losses.smooth import SmoothLoss

# Along such a direction the loss decays like exp(-t), so however small the gradient has
# become, Newton's step moves the linear predictor by about 1. At a minimum it is 0.
RUNAWAY_STEP = 0.5


def runaway_columns(
    loss: SmoothLoss, columns: Floats, linear: Floats, intercept: bool
) -> Bools:
    """Tell which columns have no finite estimate, at a fit that has converged.

    `columns` has a row for each standardised column that no penalty holds back.
    """
    count = len(columns)
    if intercept and loss.has_intercept:
        columns = np.vstack([columns, np.ones(linear.size)])
    hessian = loss.hessian_product(linear, columns) @ columns.T
    step = np.linalg.lstsq(hessian, columns @ loss.score(linear), rcond=1e-14)[0]
    if np.ptp(step @ columns) < RUNAWAY_STEP:
        return np.zeros(count, bool)
    reach = (np.abs(step) * np.ptp(columns, axis=1))[:count]
    return reach > 0.01 * reach.max()
