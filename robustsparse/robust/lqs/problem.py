"""The least-quantile problem in whitened units, and the record of a search."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.robust.whitening import Whitened, pull_in
from robustsparse.runtime.progress import SILENT, Progress

# A proof shows that no fit is better by this share of the objective.
PROOF_GAP = 1e-8
# No fit with a larger objective is worth testing for an exact one.
ROUNDING_AT_MOST = 1e-2


class Fit(NamedTuple):
    """Coefficients and their objective."""

    objective: float
    coef: Floats


@dataclass(frozen=True, eq=False)
class QuantileProblem:
    """Minimise the `keep`-th smallest absolute residual."""

    whitened: Whitened
    keep: int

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


class Bounds:
    """The best fit so far and a lower bound on the optimum, with their history."""

    def __init__(
        self,
        problem: QuantileProblem,
        time_limit: float | None = None,
        progress: Progress = SILENT,
    ) -> None:
        self.problem = problem
        self.best = Fit(np.inf, np.zeros(problem.width))
        self.lower = 0.0
        self.is_exact = False
        self.history: list[tuple[float, float, float]] = []
        self._time_limit = np.inf if time_limit is None else time_limit
        self._progress = progress
        self._started = time.perf_counter()

    @property
    def seconds_left(self) -> float:
        """What remains of the time limit."""
        return self._time_limit - (time.perf_counter() - self._started)

    def target(self, gap: float) -> float:
        """Return the lower bound that would bring the relative gap down to `gap`."""
        return 0.0 if self.is_exact else self.best.objective * (1 - max(gap, PROOF_GAP))

    def within(self, gap: float) -> bool:
        """Tell whether the best fit is proven to be within `gap` of the optimum."""
        return self.lower >= self.target(gap)

    def offer(self, fit: Fit) -> None:
        """Keep `fit` if it is the best so far, by more than rounding."""
        if fit.objective < self.best.objective * (1 - 1e-13) and not self.is_exact:
            self.best, self.is_exact = fit, self.problem.is_exact(fit)
            self.record()

    def prove(self, lower: float) -> None:
        """Take note that no fit has an objective under `lower`."""
        if lower > self.lower:
            self.lower = lower
            self.record()

    def record(self) -> None:
        """Add the present bounds to the history."""
        seconds = time.perf_counter() - self._started
        self.history.append((seconds, self.best.objective, self.lower))

    def may_continue(self) -> bool:
        """Show progress, and tell whether there is time and reason to go on."""
        if self.is_exact:
            return False
        self._progress.tick(note=f"gap {1 - self.lower / self.best.objective:.1%}")
        return self.seconds_left > 0
