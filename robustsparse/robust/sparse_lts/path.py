"""The path of penalised least trimmed squares."""

from collections.abc import Callable

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.path.convexity import outweighs_penalty
from robustsparse.path.descent.workspace import group_sizes
from robustsparse.path.grids import default_ratio, log_grid, steps_between
from robustsparse.path.kkt import measure_violations
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import NULL_ALPHA, Recorder, Solutions, Stop
from robustsparse.penalties.regularizer import Regularizer, least_curvature
from robustsparse.robust.fit_sets import join
from robustsparse.robust.sparse_lts.concentration import (
    GUESS,
    SETTLED,
    TRIAL,
    TRIAL_STEPS,
    Starts,
)
from robustsparse.robust.sparse_lts.scaling import scale_robustly
from robustsparse.robust.sparse_lts.search import SubsetSearch
from robustsparse.robust.sparse_lts.subset_fits import FitOptions
from robustsparse.robust.sparse_lts.workers import Concentrator, new_starts

# With more rows than this, and than ten a column, the search runs on a sample.
SAMPLE_ROWS = 1500
# While searching, each subset is fitted with this tolerance and this many steps.
SEARCH_TOL, SEARCH_ITER = 1e-4, 400
# The ratio of one alpha to the last on the way to a grid.
LEAD_IN_STEP = 0.75


class TrimmedPathSolver:
    """Minimises half the mean of the `keep` least squared residuals, plus a penalty.

    `problem` is the given one with the matrix whose scale the paths are on. It follows
    one path only.
    """

    def __init__(
        self, problem: Problem, keep: int, seed: int | None, n_jobs: int | None
    ) -> None:
        self.data = data = scale_robustly(problem)
        self.problem, self.shape = data.problem, problem.penalty.shape
        rng = np.random.default_rng(seed)
        self.whole = self.sample = Concentrator(data, keep, rng, n_jobs)
        nobs, size = data.response.size, max(SAMPLE_ROWS, 10 * data.index.size)
        if nobs > size:
            rows = np.sort(rng.choice(nobs, size, replace=False))
            # A sample may hold more than its share of the bad rows.
            share = keep / nobs
            share -= 3 * np.sqrt(share * (1 - share) / size)
            self.sample = Concentrator(
                data.on_rows(rows), int(share * size), rng, n_jobs
            )
        self.search = SubsetSearch(self.sample)
        self.alpha_max = self._find_alpha_max()

    def _find_alpha_max(self) -> float:
        """Return the least alpha at which no likely set of rows lets a column in."""
        search, weight = self.search, self.data.block.groups.l1_weight
        null = FitOptions(NULL_ALPHA, self.shape, 1e-10, SEARCH_ITER)
        search.visit(null, 20, 2)
        dense, entry_alphas = self.sample.data.block.columns.dense, [0.0]
        (firsts,) = self.data.block.groups.width.nonzero()
        likely = join([search.pool, search.pilots])
        for coef, subset in zip(likely.coefs, likely.subsets, strict=True):
            resid = (self.sample.data.response - coef @ dense) * subset
            sizes = group_sizes(dense @ resid, firsts) / subset.sum()
            counted = (weight[firsts] > 0) & (sizes > 1e-9)
            entry_alphas.extend(sizes[counted] / weight[firsts][counted])
        return float(max(entry_alphas))

    def grid(self, n_alphas: int, ratio: float | None = None) -> Floats:
        """Return a grid from `alpha_max` down to `ratio` times it."""
        ratio = ratio or default_ratio(self.whole.keep, self.data.index.size)
        return log_grid(self.alpha_max, n_alphas, ratio)

    def follow(
        self,
        alphas: Floats,
        tol: float,
        max_iter: int,
        max_selected: int | None,
        tick: Callable[[int], object],
    ) -> tuple[Solutions, Bools, Bools]:
        """Return the best fits at descending alphas, their rows and their convexity."""
        hidden = steps_between(self.alpha_max, alphas[0], LEAD_IN_STEP, self.alpha_max)
        # In the data's robust units, the gradient that `kkt` calls 1, but at most 1.
        unit = (
            min(self.alpha_max / self.data.basis.largest_unit / self.data.unit, 1) or 1
        )
        schedule = [
            FitOptions(float(alpha), self.shape, SEARCH_TOL * unit, SEARCH_ITER)
            for alpha in (*hidden, *alphas)
        ]
        ones = int(self.problem.intercept)

        def is_too_large(fit: Starts) -> bool:
            size = int(np.count_nonzero(fit.coefs[0, ones:]))
            return max_selected is not None and size > max_selected

        found = self.search.follow(schedule, hidden.size, is_too_large, tick)
        none = np.zeros((0, self.data.response.size), bool)
        fits = [new_starts(self.search.pool.coefs[:0], none)]
        for options, fit in zip(schedule[hidden.size :], found, strict=False):
            exact = options._replace(tolerance=0.9 * tol * unit, max_iter=max_iter)
            fit = self._finish(fit, fits[-1], exact)
            if is_too_large(fit):
                break
            fits.append(fit)
        stop, count = None, len(fits) - 1
        if count < alphas.size:
            stop = Stop.too_many(alphas[count], max_selected)
        return self._record(alphas[:count], join(fits), tol, stop)

    def _finish(self, fit: Starts, last: Starts, options: FitOptions) -> Starts:
        """Settle a fit on all rows. One from a sample must beat the `last` alpha's."""
        if self.sample is self.whole:
            return self.whole.run(new_starts(fit.coefs, fit.subsets), options)
        guess = new_starts(fit.coefs, np.empty((1, last.subsets.shape[1]), bool), GUESS)
        starts = join([guess, new_starts(last.coefs, last.subsets, TRIAL)])
        starts.steps_left[:] = TRIAL_STEPS
        return self.whole.run_best(starts, options, 1)

    def _record(
        self, alphas: Floats, fits: Starts, tol: float, stop: Stop | None
    ) -> tuple[Solutions, Bools, Bools]:
        """Check each fit against every column, and return to the data's units."""
        data, ones = self.data, int(self.problem.intercept)
        dense = data.block.columns.dense
        coefs, subsets = fits.coefs, fits.subsets
        resids = np.where(subsets, data.response - coefs @ dense, 0.0)
        units = np.append(
            [min(1.0, data.basis.largest_unit)] * ones, data.basis.units[data.index]
        )
        gradients = resids @ dense.T / self.whole.keep
        found = measure_violations(
            data.block.groups, self.shape, units, alphas, gradients, coefs
        )
        kkt = found.worst_in_units * data.unit / (self.alpha_max or data.unit)

        constants, slopes = data.basis.to_matrix_scale(coefs[:, ones:], data.index)
        intercepts = data.level + data.unit * (constants + coefs[:, :ones].sum(axis=1))
        losses = (resids**2).sum(axis=1) / (2 * self.whole.keep)
        converged = (kkt <= tol) & (fits.stages == SETTLED)
        recorder = Recorder(self.problem.matrix.shape[1:])
        losses, objective = data.unit * data.unit * np.array([losses, fits.objectives])
        fields = [alphas, intercepts, losses, objective, kkt, converged]
        recorder.add(fields, data.unit * slopes, data.index)
        convex = list(map(self._is_convex, alphas, coefs, subsets))
        solutions = recorder.solutions(0, self.alpha_max, stop)
        return solutions, subsets, np.array(convex, bool)

    def _is_convex(self, alpha: float, coef: Floats, subset: Bools) -> bool:
        """Tell whether the objective is convex in the selected columns, on its rows."""
        if self.problem.penalty.is_convex:
            return True
        block, (used,) = self.data.block, coef.nonzero()
        columns = block.columns.dense[used].compress(subset, axis=1)
        shift = least_curvature(Regularizer(block.groups, alpha, self.shape))[used]
        return outweighs_penalty(columns @ columns.T / self.whole.keep, shift)
