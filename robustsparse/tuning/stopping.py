"""Where the default grid ends: the one rule, for every loss, size and score.

Tuning goes down the grid until three things hold.

1. The best alpha is well behind: the model has since grown much larger, or the usual
   grid is done and noise is what enters.
2. The penalty keeps out no column that stands clear of the noise.
3. The columns added since the best are no help, even when they are shrunk. If they
   are, the curve has only met a bump, as MCP's does among many small effects.

The noise is the standard deviation of the gradient of a column that has no effect.
"""

import numpy as np
from scipy.linalg.blas import dnrm2

from robustsparse.arrays import Floats
from robustsparse.path.basis import Basis
from robustsparse.path.grids import N_ALPHAS
from robustsparse.records import lazy
from robustsparse.tuning.criteria import largest_size
from robustsparse.tuning.curves import Curve, best_pair

# A much larger model has so many times the best one's columns, and so many more; with
# few rows, as little as half as many more.
GROWTH, MORE_COLUMNS = 1.5, 40
# Else the score must rise by so many standard errors, or alpha fall by this factor
# without a gain of this share.
CLEAR_RISE, PATIENCE, SMALL_GAIN = 3.0, 2.5, 0.005
# Collinear columns can enter far below the noise, but seldom below this share of it.
DEEPEST = 0.03
# Shrunk columns help if they gain so many standard errors. A bump is at most this high.
HELP, BUMP = 0.1, 0.5
# Residuals show the noise while the columns are at most this share of the rows.
SMALL_MODEL = 0.2
# Gradients below this share of the first are rounding error.
ROUNDING = 1e-11


class Evidence:
    """What a curve says, so far, about smaller alphas; `basis` is the full data's."""

    def __init__(self, curve: Curve, basis: Basis) -> None:
        self.curve, self.problem = curve, curve.problems[0]
        self.nobs, self.n_columns = self.problem.loss.nobs, int(basis.usable.sum())
        self.alphas, self.sizes = curve.path.alphas, curve.path.n_selected
        self.best = best_pair([curve.scores])[1]
        # Python's floats take the infinite criteria of an exact fit without a warning.
        self.rise = float(curve.scores[-1]) - float(curve.scores[self.best])
        self.penalized = basis.usable & (basis.l1_weight > 0)
        self.thresholds = self.alphas[-1] * basis.l1_weight[self.penalized]

    def is_enough(self) -> bool:
        """Tell whether no smaller alpha is likely to score better."""
        if self.curve.stop or self.alphas[-1] == 0 or np.isnan(self.curve.mean[-1]):
            return True  # There are no more fits, or none that a criterion may choose.
        has_outgrown = self.sizes[-1] >= self.large_size
        if not (has_outgrown or self._has_outlasted_best()):
            return False
        if self.sizes[-1] >= min(self.n_columns, self.nobs - 1) or self.is_exact():
            return True  # No column is left to wait for.
        if self._keeps_out_an_effect():
            return False
        if self.depth < DEEPEST:
            return True
        return (has_outgrown or self._admits_noise()) and not self._is_on_a_bump()

    def is_exact(self) -> bool:
        """Tell whether the fit leaves nothing but rounding error."""
        return self._noise <= ROUNDING * self.problem.loss.score_scale

    def is_at_floor(self) -> bool:
        """Tell whether rounding error would decide every column's fate from here on."""
        first = self.thresholds.min() * self.alphas[0] / self.alphas[-1]
        return bool(self.thresholds.max() < ROUNDING * first)

    @property
    def large_size(self) -> int:
        """The number of columns at which the model has outgrown the best."""
        if not self.curve.judge.splits:
            # With no held-out rows, a bump cannot be told from a rise that lasts.
            return largest_size(self.problem) + 1
        more = min(MORE_COLUMNS, max(self.nobs // 3, MORE_COLUMNS // 2))
        return int(GROWTH * self.sizes[self.best] + more)

    @lazy
    def depth(self) -> float:
        """A typical column's threshold, over the noise."""
        return float(np.median(self.thresholds) / max(self._noise, 1e-300))

    def _has_outlasted_best(self) -> bool:
        if self.alphas.size < N_ALPHAS:
            return False
        near_best = self.alphas[best_pair([self.curve.scores], SMALL_GAIN)[1]]
        has_risen = self.rise > CLEAR_RISE * self.curve.se[self.best]
        return bool(has_risen or PATIENCE * self.alphas[-1] < near_best)

    def _admits_noise(self) -> bool:
        has_grown = self.sizes[-1] > self.sizes[self.best]
        return bool(has_grown and self.depth < self._largest_of_noise)

    def _keeps_out_an_effect(self) -> bool:
        clear = self._noise * self._largest_of_noise
        if self.thresholds.max() <= clear:
            return False
        gradient = self.problem.matrix.correlate(self._residuals[None])[0]
        sizes = np.abs(gradient[self.penalized])
        return bool(((clear < sizes) & (sizes < self.thresholds)).any())

    def _is_on_a_bump(self) -> bool:
        curve = self.curve
        # Overfitting makes a bump, and that takes columns that are many for the rows.
        if self.n_columns < SMALL_GAIN * self.nobs:
            return False
        if self.rise > BUMP * abs(curve.mean[self.best]):
            return False
        return curve.judge.blend_gain(curve.problems, curve.paths, self.best) > HELP

    @property
    def _largest_of_noise(self) -> float:
        """About the largest of as many standard normal values as there are columns."""
        return float(np.sqrt(2 * np.log(self.thresholds.size + 1)))

    @lazy
    def _noise(self) -> float:
        counts = np.maximum(self.problem.loss.counts, 1)
        return float(dnrm2(self._residuals / np.sqrt(counts)))

    @lazy
    def _residuals(self) -> Floats:
        """The rows' scores at the last fit, or at the best if the last may overfit."""
        is_small = self.sizes[-1] <= SMALL_MODEL * self.nobs
        fit = self.curve.path.at(self.sizes.size - 1 if is_small else self.best)
        linear = self.problem.matrix.multiply(fit.coefs)[0] + fit.intercepts[0]
        return self.problem.loss.score(linear)
