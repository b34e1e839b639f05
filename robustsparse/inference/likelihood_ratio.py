"""Where Wald's test overstates the evidence, because the loss is far from quadratic.

That happens to a likelihood at a rare column, and to the check loss where few residuals
lie near the quantile.
"""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.data.table import dense
from robustsparse.inference.estimators import Estimators


def wald_excess(estimators: Estimators, estimates: Floats, rows: Ints) -> Floats:
    """Return how many times Wald's statistic exceeds a sounder one, or else 1.

    That is the root of the likelihood ratio, or the check loss's score statistic.
    `rows` are the estimates to try, of columns in the base model. The loss is followed
    from the fit to a zero effect, with the other columns making up for it.
    """
    pool, point, fit = estimators.base
    loss, quadratic = pool.problem.loss, fit.quadratic
    llf, score = loss.llf(point.linear), loss.score(point.linear)
    excess = np.ones(estimates.size)
    for row in rows:
        contrast = dense(estimators.contrasts.weights[[row]])[0]
        (used,) = contrast.nonzero()
        variance = contrast[used] @ quadratic.gram[np.ix_(used, used)] @ contrast[used]
        coefs = contrast * quadratic.units * estimates[row] / variance
        effect = pool.combine(coefs) - quadratic.means @ coefs
        if not loss.is_likelihood:
            implied = pool.derivatives(point)[1] @ effect**2
            change = loss.score(point.linear - effect) - pool.derivatives(point)[0]
            found = max(change @ effect, 1e-3 * implied)
            excess[row] = max(implied / found, 1.0)
            continue
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            ratio = 2 * (
                llf - loss.llf(point.linear - effect) - loss.nobs * score @ effect
            )
            wald = estimates[row] ** 2 / variance / quadratic.least_dispersion
            excess[row] = np.sqrt(np.fmax(wald / ratio, 1.0))
    return excess
