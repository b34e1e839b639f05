"""The least-quantile problem in whitened units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.proofs.bounds import Fit
from robustsparse.robust.axes import Levels, widest_factor
from robustsparse.robust.whitening import Whitened, pull_in

# No fit with a larger objective is worth testing for an exact one.
ROUNDING_AT_MOST = 1e-2


@dataclass(frozen=True, eq=False)
class QuantileProblem:
    """Minimise the `keep`-th smallest absolute residual.

    The `predictors`, as they were before whitening, serve to find a factor and repeats.
    """

    whitened: Whitened
    keep: int
    predictors: Floats

    @cached_property
    def factor(self) -> Levels:
        """The levels whose intercepts the box search need not branch on."""
        return widest_factor(self.predictors[: None if self.whitened.intercept else 0])

    @cached_property
    def columns(self) -> Floats:
        """The transposed design and then the response, (p + 1, n)."""
        return self.whitened.columns

    @cached_property
    def nobs(self) -> int:
        """The number of rows."""
        return self.columns.shape[1]

    @cached_property
    def width(self) -> int:
        """The number of coefficients."""
        return len(self.columns) - 1

    @cached_property
    def sample(self) -> Floats:
        """Enough evenly spaced rows of `columns` to choose directions of search by."""
        return self.columns[:, :: 1 + self.nobs // (200 * self.width)]

    @cached_property
    def _pulled_in(self) -> Floats:
        return pull_in(self.sample[:-1], 10 * np.sqrt(self.width))

    def residuals(self, coef: Floats) -> Floats:
        """Return the signed residual of each row."""
        return self.whitened.residuals(coef)

    def evaluate(self, coef: Floats) -> Fit:
        """Pair coefficients with their objective."""
        sizes = np.abs(self.residuals(coef))
        sizes.partition(self.keep - 1)
        return Fit(float(sizes[self.keep - 1]), coef)

    def is_exact(self, fit: Fit) -> bool:
        """Tell whether `fit` passes through `keep` rows, up to their rounding."""
        if fit.objective > ROUNDING_AT_MOST:
            return False
        return bool(np.count_nonzero(self.whitened.on_plane(fit.coef)) >= self.keep)

    def around(self, fit: Fit) -> Floats:
        """Return `columns` for the change from `fit`, in units of its objective."""
        return np.vstack([self.columns[:-1], self.residuals(fit.coef) / fit.objective])

    def inlier_moments(self, fit: Fit) -> Floats:
        """Return the design's second moments over the rows that `fit` covers.

        They come from `sample`, with far rows pulled in so that a few cannot decide
        them, and a ridge keeps them invertible.
        """
        sample = self.sample
        covered = np.abs(sample[-1] - fit.coef @ sample[:-1]) <= 1.001 * fit.objective
        design = self._pulled_in.compress(covered, axis=1)
        moments = design @ design.T / max(design.shape[1], 1)
        diagonal = moments.reshape(-1)[:: self.width + 1]
        diagonal += 1e-6 * diagonal + 1e-4
        return moments
