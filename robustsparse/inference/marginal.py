"""Score tests of one column at a time, as in a genome-wide association scan."""

import numpy as np
from scipy.linalg import orth

from robustsparse.arrays import Floats
from robustsparse.inference.classes.scores import scan
from robustsparse.inference.design_effect import design_effect
from robustsparse.inference.quadratic import noise_length
from robustsparse.path.problem import Problem

# A column with less than this share of its variance left beside the covariates has no
# test.
EXPLAINED = 1e-8


def score_statistics(
    problem: Problem, n_covariates: int, linear: Floats, robust: bool
) -> Floats:
    """Return the normal score statistic for adding each column to the first few.

    `linear` is the fit of those alone. If `robust`, the variance allows for clusters,
    weights and overdispersion, by one factor for all columns.
    """
    matrix, loss = problem.matrix, problem.loss
    if loss.predictor_shape:
        effect = design_effect(problem, linear) if robust else 1.0
        return scan(problem, n_covariates, linear, effect)
    score, curvature = loss.score(linear), loss.curvature(linear)
    # Without an intercept, the columns are not centred.
    shift = matrix.center * matrix.scaling.factor * (not problem.intercept)
    covariates = matrix.columns(np.arange(n_covariates)) + shift[:n_covariates, None]
    covariates = np.vstack([covariates, np.full(score.size, float(problem.intercept))])
    roots = np.sqrt(curvature)
    basis = orth((covariates * roots).T).T * roots
    vectors = np.vstack([score, basis])
    products = matrix.correlate(vectors) + vectors.sum(axis=1, keepdims=True) * shift
    (mean,), (sd,) = matrix.moments(curvature[None] / curvature.sum())
    whole = curvature.sum() * (sd**2 + (mean + shift) ** 2)
    left = whole - np.square(products[1:]).sum(axis=0)
    noise = noise_length(loss, score, curvature) / max(loss.nobs - len(basis), 1) ** 0.5
    if loss.has_unit_dispersion:
        noise = max(loss.nobs**-0.5, noise * (robust and loss.can_overdisperse))
    if robust:
        noise *= np.sqrt(design_effect(problem, linear))
    is_tested = (left > EXPLAINED * whole) & (noise > 0)
    return products[0] / (noise * np.sqrt(np.where(is_tested, left, np.nan)))
