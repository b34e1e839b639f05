"""How much each row pulls on the selected columns' coefficients."""

import numpy as np
from scipy.linalg import eigh, orth

from robustsparse.arrays import Floats
from robustsparse.inference.quadratic import noise_length
from robustsparse.inference.stepwise import DEPENDENT
from robustsparse.path.problem import Problem


def leverages(
    problem: Problem, columns: Floats, linear: Floats, ridge: Floats
) -> Floats:
    """Return the diagonal of the weighted hat matrix of some columns.

    `columns` has a row for each, and `ridge` is relative to each one's curvature.
    That of a pure ridge is on the data's scale instead.
    """
    weights = problem.loss.curvature(linear)
    shares = weights / weights.sum()
    if problem.intercept:
        columns = columns - (columns @ shares)[:, None]
    rooted = columns * np.sqrt(shares)
    lengths = np.maximum(np.hypot.reduce(rooted, axis=1), 1e-300)
    rooted /= lengths[:, None]
    if problem.is_ridge:
        mass = weights.sum() if problem.loss.is_likelihood else 1.0
        ridge = ridge / lengths / lengths / mass
    if len(rooted) > linear.size and ridge.any():  # Work in the rows' dimensions.
        free = orth(rooted[ridge == 0].T)
        rest = rooted[ridge > 0] / np.sqrt(ridge[ridge > 0, None])
        rest -= rest @ free @ free.T
        variances, axes = eigh(rest.T @ rest)
        hat = np.square(axes) @ (variances / (variances + 1)) + np.sum(free**2, axis=1)
    else:
        variances, axes = eigh(rooted @ rooted.T + np.diag(ridge))
        real = variances > DEPENDENT
        whitened = (axes[:, real] / np.sqrt(variances[real])).T @ rooted
        hat = np.einsum("ij,ij->j", whitened, whitened)
    if problem.intercept and problem.loss.has_intercept:
        hat += shares
    return np.where(hat < 1 - DEPENDENT, hat, 1.0)


def scaled_residuals(problem: Problem, linear: Floats, df: float) -> Floats:
    """Return each row's score over its standard deviation, before leverage."""
    loss = problem.loss
    score, weights = loss.score(linear), loss.curvature(linear)
    if loss.has_unit_dispersion:
        noise = float(loss.nobs**-0.5)
    else:
        noise = noise_length(loss, score, weights) / np.sqrt(df) if df > 0 else np.nan
    return score / np.sqrt(np.maximum(weights, 1e-300)) / (noise or 1.0)
