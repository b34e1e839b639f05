"""Where the default grid ends: the one rule, for every loss, size and score.

Tuning goes down the grid until the model overfits or the penalty has ceased to matter.
Neither ends it while the penalty keeps out a column that stands clear of the noise,
which is the standard deviation of the gradient of a column that has no effect.

The `sweep` benchmark measures the rule against a deeper grid.
"""

import numpy as np
from scipy.linalg.blas import dnrm2

from robustsparse.arrays import Floats
from robustsparse.path.basis import Basis
from robustsparse.path.grids import N_ALPHAS
from robustsparse.records import lazy
from robustsparse.tuning.cross_validation import CrossValidation
from robustsparse.tuning.curves import Curve, best_pair

# A much larger model has so many times the best one's columns, and so many more.
GROWTH, MORE_COLUMNS = 1.5, 30
# The score has stalled once alpha falls by this factor without a gain of this share.
PATIENCE, SMALL_GAIN = 2.5, 0.005
# Shrunk columns help if they gain so many standard errors.
CLEAR_GAIN = 0.3
# A model is nearly full with this share of the columns, or of the rows if fewer.
NEARLY_FULL = 0.9
# A collinear column can matter though it is barely correlated with the residuals, but
# seldom by less than this.
NEGLIGIBLE_CORRELATION = 5e-4
# A ridge goes on for this factor past its best, and down to this share of its start.
RIDGE_PATIENCE, WEAKEST_RIDGE = 10.0, 1e-9
# Gradients below this share of the first are rounding error.
ROUNDING = 1e-11


class StoppingRule:
    """The rule at a curve's last alpha; `basis` is that of the full data."""

    def __init__(self, curve: Curve, basis: Basis) -> None:
        self.curve, self.problem = curve, curve.problems[0]
        self.nobs, self.n_columns = self.problem.loss.nobs, int(basis.usable.sum())
        self.alphas, self.sizes = curve.path.alphas, curve.path.n_selected
        self.best = best_pair([curve.scores])[1]
        self.overfit_size = int(GROWTH * self.sizes[self.best] + MORE_COLUMNS)
        self.penalized = basis.usable & (basis.gauge > 0)
        self.ridges = basis.l2_weight[self.penalized]
        self.thresholds = self.alphas[-1] * basis.gauge[self.penalized]

    def is_met(self) -> bool:
        """Tell whether no smaller alpha is likely to score better."""
        if self.curve.stop or self.alphas[-1] == 0 or np.isnan(self.curve.mean[-1]):
            return True  # There are no more fits, or none that a criterion may choose.
        if self.problem.is_ridge:
            return self._ridge_has_passed_its_best()
        if self.has_stalled and self._penalty_is_spent():
            return True
        return self._overfits() and not self._keeps_out_an_effect()

    def is_exact(self) -> bool:
        """Tell whether the fit leaves nothing but rounding error."""
        return self.noise <= ROUNDING * self.problem.loss.score_scale

    def is_at_floor(self) -> bool:
        """Tell whether rounding error would decide every column's fate from here on."""
        if self.problem.is_ridge:  # It decides no column's fate.
            return bool(self.alphas[-1] < ROUNDING**2 * self.alphas[0])
        first = self.thresholds.min() * self.alphas[0] / self.alphas[-1]
        return bool(self.thresholds.max() < ROUNDING * first)

    @lazy
    def noise(self) -> float:
        """The standard deviation of a null column's gradient, at the last fit."""
        counts = np.maximum(self.problem.loss.counts, 1)
        return float(dnrm2((self._residuals / np.sqrt(counts)).ravel()))

    @lazy
    def has_stalled(self) -> bool:
        """Whether the usual grid is done, and the score's last gain is well behind."""
        if self.alphas.size < N_ALPHAS:
            return False
        last_gain = best_pair([self.curve.scores], SMALL_GAIN)[1]
        return bool(PATIENCE * self.alphas[-1] < self.alphas[last_gain])

    @property
    def excess_penalty(self) -> float:
        """The factor by which alpha must fall for the penalty to be negligible."""
        negligible = NEGLIGIBLE_CORRELATION * self.noise * np.sqrt(self.nobs)
        return float(self.thresholds.max() / max(negligible, 1e-300))

    def _overfits(self) -> bool:
        """Tell whether a much larger model is clearly worse than the best.

        Among many small effects, the score of SCAD or MCP rises and then falls far
        lower. On such a bump the added columns help once they are shrunk. Only held-out
        rows can show that, so an information criterion never ends the grid here.
        """
        curve, criterion = self.curve, self.curve.criterion
        if not isinstance(criterion, CrossValidation):
            return False
        if self.n_columns >= self.nobs and self.has_stalled and self._admits_noise():
            clear_rise = 0.5  # Wide data have no full model to wait for.
        elif self.sizes[-1] >= self.overfit_size:
            clear_rise = 1.0
        else:
            return False
        rise = curve.scores[-1] - curve.scores[self.best]
        if rise > abs(curve.mean[self.best]):
            return True  # No bump doubles the score.
        se = self._error_of_best
        if rise <= clear_rise * se:
            return False
        gain, se = criterion.shrunk_gain(curve.problems, curve.paths, self.best)
        return bool(rise > clear_rise * se and not gain > CLEAR_GAIN * se)

    @property
    def _error_of_best(self) -> float:
        se = self.curve.se[self.best]
        if np.isnan(se):  # Squared errors that were summed without reading the rows.
            se = self.curve.mean[self.best] * np.sqrt(2 / self.nobs)
        return float(se)

    def _ridge_has_passed_its_best(self) -> bool:
        """Tell whether a ridge clearly overfits, or is too weak to shrink anything."""
        alphas, scores = self.alphas, self.curve.scores
        is_well_past = RIDGE_PATIENCE * alphas[-1] < alphas[self.best]
        if is_well_past and scores[-1] - scores[self.best] > self._error_of_best:
            return True
        heaviest = self.ridges.max() * np.mean(1 / self.ridges)
        return self.has_stalled and alphas[-1] * heaviest < WEAKEST_RIDGE * alphas[0]

    def _admits_noise(self) -> bool:
        return bool(np.median(self.thresholds) < self._largest_null_gradient)

    def _penalty_is_spent(self) -> bool:
        """Tell whether no column is left that could matter."""
        recent = self.sizes[self.alphas <= PATIENCE * self.alphas[-1]].min()
        if recent == self.n_columns or self.is_exact() or self.excess_penalty <= 1:
            return True
        if self.sizes[-1] == self.n_columns and self.thresholds.max() < self.noise:
            return True
        is_nearly_full = recent >= NEARLY_FULL * min(self.n_columns, self.nobs)
        return is_nearly_full and not self._keeps_out_an_effect()

    def _keeps_out_an_effect(self) -> bool:
        clear = self._largest_null_gradient
        if self.thresholds.max() <= clear:
            return False
        gradient = self.problem.matrix.correlate(np.atleast_2d(self._residuals))
        sizes = np.hypot.reduce(gradient[:, self.penalized], initial=0)
        return bool(((clear < sizes) & (sizes < self.thresholds)).any())

    @property
    def _largest_null_gradient(self) -> float:
        """About the largest gradient that the columns would have with no effects."""
        width = self.problem.loss.n_contrasts
        tail = 2 * np.log(self.thresholds.size + 1)
        return float(self.noise * (np.sqrt(width - 1) + np.sqrt(tail)) / np.sqrt(width))

    @lazy
    def _residuals(self) -> Floats:
        """The rows' scores at the last fit."""
        fit = self.curve.path.at(self.sizes.size - 1)
        return self.problem.loss.score(fit.linear(self.problem.matrix)[0])
