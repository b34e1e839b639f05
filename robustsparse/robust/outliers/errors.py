"""Standard errors and joint tests of the reweighted and MM fits.

Both solve ``sum(psi(r) x) = 0``. Their variance is thus the sandwich of weighted least
squares with weights ``psi(r) / r``, but with the slope of psi in its bread (Huber,
1967). Where many residuals lie near the cutoff, that slope is small.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from robustsparse.arrays import Bools, Floats
from robustsparse.inference.sandwich import TermTest, least_squares_variance
from robustsparse.robust.outliers.refit import Refit, cutoff_slopes, inverse_root
from robustsparse.robust.problem import RobustProblem
from robustsparse.runtime.parallel import serial_blas

# A fit settles where its own slope happens to be high, so the slope is lowered by this
# many of its standard errors, but in no direction below this share of the weight.
CAUTION, LEAST_SLOPE = 1.2, 0.15
# With this many rows for each coefficient, the slopes are so noisy that they count only
# as much as their mean over all directions.
FEW_ROWS = 10


class Errors(NamedTuple):
    """What is known of the errors of `params`, in their order and the data's units.

    ``root.T @ root`` is their covariance, which could itself overflow. `df` has the
    degrees of freedom of each. `term_tests` ends with the test of all slopes.
    `covariances` is as in `Variance`.
    """

    root: Floats
    df: Floats
    term_tests: list[TermTest] | None
    covariances: Floats | None = None

    @property
    def bse(self) -> Floats:
        """The standard errors."""
        return np.hypot.reduce(np.abs(self.root))

    def pvalues(self, params: Floats) -> Floats:
        """Return two-sided p-values for each coefficient being zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(self.df, -np.abs(params) / self.bse)

    def limits(self, params: Floats, alpha: float) -> Floats:
        """Return each coefficient's interval at level ``1 - alpha``."""
        margin = stdtrit(self.df, 1 - alpha / 2) * self.bse
        return np.column_stack([params - margin, params + margin])

    def of_terms(self) -> list[TermTest]:
        """Return the test of each term."""
        if self.term_tests is None:
            raise ValueError("these results were saved without tests of terms")
        return self.term_tests[:-1]

    def of_all_slopes(self) -> TermTest:
        """Return the test that no term has an effect."""
        return (self.term_tests or [TermTest(-1, np.nan, 0, np.nan, np.nan)])[-1]


@serial_blas()
def wald_errors(problem: RobustProblem, fit: Refit, cov_type: str) -> Errors:
    """Return the errors of a fit to the problem's whitened columns."""
    whitened, width = problem.whitened, fit.coef.size
    if fit.scale == 0:  # An exact fit leaves no noise to measure errors by.
        unknown = np.full((width + 1, problem.is_aliased.size), np.nan)
        return Errors(unknown[1:], unknown[0], [])
    used, first = fit.inliers, int(whitened.intercept)
    resid, design = whitened.residuals(fit.coef), whitened.columns[:-1]
    roots = np.sqrt(fit.weights[used])
    # Each row of `changes` is a parameter, in units that keep its variance in range.
    changes = whitened.to_changes(np.eye(width)).T
    units = np.abs(changes).max(axis=1)
    changes /= units[:, None]
    terms = np.unique(problem.terms)
    sets = [first + np.flatnonzero(problem.terms == term) for term in terms]
    sets += [np.arange(first, width)] * bool(terms.size)
    clusters = problem.design.per_row.get("clusters")
    bread = _inverse_bread(fit.root @ design, fit.weights, fit.psi_slopes(resid))
    variance = least_squares_variance(
        design[:, used] * roots,
        resid[used] * roots,
        changes @ fit.root.T @ bread @ fit.root,
        classical_root=fit.error_scale * fit.root @ changes.T,
        df=fit.df_resid,
        clusters=None if clusters is None else clusters[used],
        sets=sets,
        cov_type=cov_type,
    )
    estimates = whitened.to_params(fit.coef) / units
    tests = [
        variance.joint_test(int(term), estimates, k)
        for k, term in enumerate([*terms, -1][: len(sets)])
    ]
    values, axes = np.linalg.eigh(np.nan_to_num(variance.correlation()))
    root = (axes * np.sqrt(np.maximum(values, 0))).T
    root *= variance.errors * units
    root, df = problem.arrange(root), problem.arrange(variance.df)
    root[:, problem.is_aliased] = df[problem.is_aliased] = np.nan
    if (pair := variance.covariances()) is not None:
        pair = np.array([problem.arrange(problem.arrange(m).T) for m in pair])
    return Errors(root, df, tests, pair)


def error_inflation(design: Floats, inliers: Bools, resid: Floats) -> Floats:
    """Return how much the choice of the inliers widens each error of their OLS fit.

    `resid` is in units of the noise's standard deviation.
    """
    root = inverse_root(design[:, inliers])
    bread = _inverse_bread(root @ design, inliers.astype(float), cutoff_slopes(resid))
    return np.linalg.norm(bread @ root, axis=0) / np.linalg.norm(root, axis=0)


def _inverse_bread(rotated: Floats, weights: Floats, slopes: Floats) -> Floats:
    """Return the inverse of a cautious estimate of X' diag(slopes) X, if X'WX = I."""
    # A far row just outside the cutoff would join the fit with a leverage under 1.
    leverage = np.einsum("ji,ji->i", rotated, rotated)
    slopes = slopes / np.where(weights > 0, 1.0, 1 + leverage)
    ratios, axes = np.linalg.eigh((rotated * slopes) @ rotated.T)
    parts = (axes.T @ rotated) ** 2 * (slopes - ratios[:, None] * weights)
    ratios -= CAUTION * np.linalg.norm(parts, axis=1)
    total = weights.sum()
    doubt = 1 / (1 + (total / (FEW_ROWS * ratios.size)) ** 2)
    ratios += doubt * (slopes.sum() / total - ratios)
    return axes / np.maximum(ratios, LEAST_SLOPE) @ axes.T
