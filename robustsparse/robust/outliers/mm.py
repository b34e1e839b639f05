"""The MM estimator (Yohai, 1987): as resistant as its start, and 95% efficient."""

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.records import record
from robustsparse.robust.outliers.refit import Refit
from robustsparse.robust.whitening import triangle_of
from robustsparse.runtime.parallel import serial_blas

# Tukey's bisquare gives a scale with 50% breakdown at the first cutoff, and a fit with
# 95% efficiency under normal errors at the second.
SCALE_CUTOFF = 1.547645
FIT_CUTOFF = 4.685061
# Outliers inflate that scale: at a third of the rows, until those ten standard
# deviations out have weight again. So it is held to this multiple of the reweighted
# fit's, which about a fifth of the rows can reach.
MAX_INFLATION = 1.5
# In whitened units. Half of the rows can lie on a plane that the raw fit did not need.
LEAST_SCALE = 1e-12
TOLERANCE = 1e-9
MAX_STEPS = 1000


@record
class MMFit(Refit):
    """A fit whose weights are those of Tukey's bisquare."""

    scale_capped: bool = False

    def psi_slopes(self, resid: Floats) -> Floats:
        """Return the derivative of each row's weighted residual."""
        return _bisquare_slopes(_root_weights(resid, FIT_CUTOFF * self.scale))


@serial_blas()
def fit_mm(columns: Floats, coef: Floats, refit: Refit) -> MMFit:
    """Descend from the raw fit and its refit to an S estimate, then to the MM fit."""
    minima = [_least_scale(columns, start) for start in (coef, refit.coef)]
    coef, scale, scale_settled = min(minima, key=lambda minimum: minimum[1])
    ceiling = max(MAX_INFLATION * refit.scale, LEAST_SCALE)
    if capped := bool(scale > ceiling):
        coef, scale = refit.coef, ceiling
    resid = columns[-1] - coef @ columns[:-1]
    for _ in range(MAX_STEPS):
        roots = _root_weights(resid, FIT_CUTOFF * scale)
        coef = coef + _step(columns, resid, roots)
        previous, resid = resid, columns[-1] - coef @ columns[:-1]
        moved = np.abs(roots * (resid - previous)).max()
        # The residuals of a steep fit carry more rounding than the tolerance allows.
        if settled := moved <= TOLERANCE * scale + 1e-14 * np.abs(coef).sum():
            break
    roots = _root_weights(resid, FIT_CUTOFF * scale)
    # The floor gives a level whose rows all lost their weight a huge error, not NaN.
    weighted = np.hstack([columns[:-1] * roots, 1e-9 * np.eye(coef.size)])
    return MMFit(
        coef=coef,
        weights=roots**2,
        root=np.linalg.inv(triangle_of(weighted)).T.astype(float),
        scale=scale,
        error_scale=_error_scale(resid, roots, coef.size),
        df_resid=resid.size - coef.size,
        converged=bool(scale_settled and settled),
        scale_capped=capped,
    )


def _least_scale(columns: Floats, coef: Floats) -> tuple[Floats, float, bool]:
    """Return the S estimate nearest `coef`, its scale, and whether it settled."""
    resid = columns[-1] - coef @ columns[:-1]
    scale = m_scale(resid, len(coef))
    for _ in range(MAX_STEPS):
        coef = coef + _step(columns, resid, _root_weights(resid, SCALE_CUTOFF * scale))
        resid = columns[-1] - coef @ columns[:-1]
        previous, scale = scale, m_scale(resid, len(coef), scale)
        if previous - scale <= TOLERANCE * scale:
            return coef, scale, True
    return coef, scale, False


def m_scale(resid: Floats, width: int, start: float | None = None) -> float:
    """Solve ``sum(rho(resid / scale)) = (n - width) / 2``, for rho from 0 to 1."""
    target = (resid.size - width) / 2
    if start is None:
        rank = (resid.size + width) // 2
        start = float(np.partition(np.abs(resid), rank)[rank])
    scale = max(start, LEAST_SCALE)
    for _ in range(MAX_STEPS):
        roots = _root_weights(resid, SCALE_CUTOFF * scale)
        squares = roots * roots
        cubes = squares @ roots
        slope = 6 * (squares.sum() - cubes)
        # Newton's method on the log of the scale, kept from overshooting.
        change = np.clip((resid.size - cubes - target) / (slope + 1e-9), -0.3, 0.3)
        scale *= float(np.exp(change))
        if abs(change) < 1e-7 or scale < LEAST_SCALE:
            break
    return max(scale, LEAST_SCALE)


def _root_weights(resid: Floats, cutoff: float) -> Floats:
    """Return the root of the bisquare's weight."""
    return 1 - (np.minimum(np.abs(resid), cutoff) / cutoff) ** 2


def _step(columns: Floats, resid: Floats, roots: Floats) -> Floats:
    """Return the weighted least-squares fit of the residuals."""
    weighted = columns[:-1] * roots
    gram = weighted @ weighted.T
    return np.linalg.lstsq(gram, weighted @ (roots * resid), 1e-14)[0].astype(float)


def _bisquare_slopes(roots: Floats) -> Floats:
    return roots * (5 * roots - 4)


def _error_scale(resid: Floats, roots: Floats, width: int) -> float:
    """Return the factor of Huber's covariance, with rows counted by their weights.

    The weights keep bad leverage points from passing for information (Yohai, Stahel
    and Zamar, 1991).
    """
    nobs, weights, slopes = resid.size, roots**2, _bisquare_slopes(roots)
    scores = weights * resid
    spread = np.sqrt(scores @ scores / (nobs - width)) / slopes.mean()
    spread *= 1 + width / nobs * slopes.var() / slopes.mean() ** 2
    spread *= 1 + (0.8 + 0.2 * width) / nobs  # Set by simulation, for 95% intervals.
    return float(spread * np.sqrt(weights.mean()))
