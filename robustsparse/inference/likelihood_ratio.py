"""Where Wald's test overstates a likelihood's evidence, as for a rare column."""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.data.table import dense
from robustsparse.inference.estimators import Estimators


def wald_excess(estimators: Estimators, estimates: Floats, rows: Ints) -> Floats:
    """Return Wald's statistic over the root of the likelihood ratio's, or else 1.

    `rows` are the estimates to try, of columns in the base model. The likelihood is
    followed from the fit to a zero effect, with the other columns making up for it.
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
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            ratio = 2 * (
                llf - loss.llf(point.linear - effect) - loss.nobs * score @ effect
            )
            wald = estimates[row] ** 2 / variance / quadratic.least_dispersion
            excess[row] = np.sqrt(np.fmax(wald / ratio, 1.0))
    return excess
