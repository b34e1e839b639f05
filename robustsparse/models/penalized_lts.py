"""Penalised least trimmed squares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.exceptions import Held, hold_warnings, warn
from robustsparse.fitting import POLISH_TOL, Settings, report_convergence, require_start
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.matrices import is_dask_array
from robustsparse.models.high_breakdown import count_kept
from robustsparse.models.ols import PenalizedOLS
from robustsparse.models.penalized import PenalizedModel
from robustsparse.path.problem import Problem
from robustsparse.penalties import Penalty
from robustsparse.results.base import FittedModel
from robustsparse.results.ols import SQUARED_ERROR
from robustsparse.results.outlier_map import standardize_resid
from robustsparse.results.penalized_lts import PenalizedLTSResults, standardized_design
from robustsparse.results.trimmed_path import TrimmedPath, TrimmedResults
from robustsparse.robust.outliers.errors import error_inflation
from robustsparse.robust.outliers.refit import CUTOFF, fit_and_flag
from robustsparse.robust.outliers.scale import truncated_variance
from robustsparse.robust.outliers.sparse_flags import (
    find_inliers,
    most_slopes,
    noise_scale,
    trimmed_criterion,
)
from robustsparse.robust.sparse_lts.path import TrimmedPathSolver
from robustsparse.robust.whitening import CAP
from robustsparse.runtime.memory import require_room_to_trim
from robustsparse.runtime.progress import Progress
from robustsparse.tuning.cross_validation import CrossValidation
from robustsparse.tuning.curves import Criterion
from robustsparse.tuning.folds import restrict_splits

# The raw fit only has to find the outliers, for which a coarse grid will do.
RAW_ALPHAS = 30
MAX_ROUNDS = 6
# Remote rows get this multiple of the usual cutoff, as their fit must extrapolate.
REMOTE_CUTOFF_FACTOR = 2.0
# Robust scaling has this many copies of the design at its peak.
WORKING_COPIES = 5

# Fits a model of some rows, given the mask of those rows.
Solve = Callable[[PenalizedOLS, Bools], Any]


class PenalizedLTS(PenalizedModel):
    """Least trimmed squares with an MCP, SCAD or lasso penalty.

    The raw fit minimises, on robustly standardised columns::

        (sum of the h smallest squared residuals) / (2 h) + the penalty of PenalizedOLS

    It resists up to n - h bad rows, in the response or the predictors, and p may exceed
    n. The rows far from it are the outliers, and the reported fit is `PenalizedOLS` on
    the others; both steps repeat until the outliers stay the same.

    `fit` tunes the raw fit by an extended BIC on its `h` rows, and the reported fit as
    `select` says. `fit(alpha)` uses that alpha for both. `fit_path` gives raw fits.

    Parameters
    ----------
    endog : array_like
        The response.
    exog : array_like
        The predictors: a frame or a dense array.
    h : int or float
        The rows that the raw fit covers: a count, or a share that is rounded up. It
        must be at least half of them.
    penalty, gamma, l1_ratio, unpenalized, penalty_weights, groups, standardize
        The penalty, as in `PenalizedOLS`. Of several gammas, the raw fit has the first.
    weights : None
        Refused, since trimming counts rows.
    freq_weights, clusters, offset, intercept, missing, missing_code
        As in `PenalizedOLS`.

    References
    ----------
    Alfons, Croux and Gelper (2013) for the lasso version.

    Examples
    --------
    >>> fit = PenalizedLTS.from_formula("y ~ .", data).fit()
    >>> fit.selected, fit.outliers
    """

    _reads_genotypes = False
    _path_class = TrimmedPath
    _criteria = PenalizedOLS._criteria
    _scorings = PenalizedOLS._scorings

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        h: int | float = 0.75,
        penalty: str | Penalty = "mcp",
        gamma: float | Sequence[float] | None = None,
        l1_ratio: float = 1.0,
        unpenalized: Any = None,
        penalty_weights: Any = None,
        groups: Any = None,
        weights: None = None,
        freq_weights: Any = None,
        clusters: Any = None,
        offset: Any = None,
        standardize: bool = True,
        intercept: bool = True,
        missing: str = "raise",
        missing_code: float | None = None,
    ) -> None:
        if weights is not None:
            raise ValueError(
                "PenalizedLTS takes no weights: it keeps a count of rows, so every row "
                "must count the same. For counts of identical rows, pass freq_weights"
            )
        super().__init__(
            endog,
            exog,
            intercept=intercept,
            missing=missing,
            missing_code=missing_code,
            per_row={
                "freq_weights": freq_weights,
                "clusters": clusters,
                "offset": offset,
            },
        )
        self.design = self.design.expanded("PenalizedLTS, with freq_weights,")
        if self.design.matrix.is_sparse or is_dask_array(self.exog):
            raise TypeError(
                "PenalizedLTS needs exog as a dense array in memory, since its search "
                "reads it thousands of times; convert it, or use PenalizedRLM"
            )
        require_room_to_trim(self.design.matrix.shape, "PenalizedLTS", WORKING_COPIES)
        self._set_penalty(
            penalty=penalty,
            gamma=gamma,
            l1_ratio=l1_ratio,
            unpenalized=unpenalized,
            penalty_weights=penalty_weights,
            groups=groups,
            standardize=standardize,
        )
        if self.l1_ratio == 0 or self.adaptive:
            raise ValueError(
                'PenalizedLTS takes neither l1_ratio=0 nor penalty_weights="adaptive": '
                "its search fits few columns at a time, and has no first stage that "
                "would resist outliers. PenalizedRLM takes both."
            )
        nobs = self.design.nobs
        free = np.count_nonzero(
            (self.penalty_weights == 0) & ~self.design.matrix.constant
        )
        self.h = count_kept(
            h, nobs, int(free) + (self.design.intercept is not None), "h"
        )
        if 2 * self.h < nobs:
            raise ValueError(
                f"h={h!r} is out of range: it must cover from half of the {nobs:,} "
                "rows to all of them, or a minority could decide the fit"
            )

    def _make_loss(self, scale: float | None = None) -> GaussianLoss:
        return GaussianLoss(self.endog, self._row_weights(), self._row_offset())

    def _solve_path(
        self, make_grid: Callable[[Any], Floats], settings: Settings
    ) -> TrimmedPath:
        problem = self._problem()
        solver = TrimmedPathSolver(problem, self.h, settings.seed, settings.n_jobs)
        grid = make_grid(solver)
        limits = (settings.tol, settings.max_iter, settings.max_selected)
        with Progress("Searching for outliers", grid.size, settings.progress) as bar:
            solutions, subsets, convex = solver.follow(grid, *limits, bar.tick)
        return self._path(
            solver.problem,
            require_start(solutions),
            settings,
            subsets=subsets,
            remote=solver.data.remote_rows(),
            convex_on_subsets=convex,
        )

    def _path(self, *shared: Any, **own: Any) -> Any:
        return super()._path(*shared, make_results=self._results_at, **own)

    def _fit_at(self, alpha: float, grid: Floats | None, settings: Settings) -> Any:
        self._require_one_gamma("a fit at a given alpha")
        exact = replace(settings, tol=min(settings.tol, POLISH_TOL), max_selected=None)
        path = self._solve_path(lambda _: np.array([alpha]), exact)
        return self._reweight_at(path.raw(0), grid, settings)

    def _results_at(self, path: TrimmedPath, alpha: float) -> PenalizedLTSResults:
        """Return the reweighted fit at an alpha, searching again if off the grid."""
        (steps,) = (path.alphas == alpha).nonzero()
        if steps.size:
            return self._reweight_at(path.raw(int(steps[0])), None, path.settings)
        return self._fit_at(alpha, None, path.settings)

    def _reweight_at(
        self, raw: TrimmedResults, grid: Floats | None, settings: Settings
    ) -> PenalizedLTSResults:
        """Return the reweighted fit at the raw fit's own alpha."""
        return self._reweight(
            raw, lambda ols, _: ols._fit_at(raw.alpha, grid, settings.unlimited())
        )

    def _tune(
        self,
        problem: Problem,
        criterion: Criterion,
        select: str,
        grid: Floats | None,
        settings: Settings,
    ) -> Any:
        n_columns = self.design.matrix.shape[1]
        most = most_slopes(self.h, n_columns) + int(
            np.count_nonzero(self.penalty_weights == 0)
        )
        limited = replace(settings, max_selected=most)
        path = self._solve_path(lambda solver: solver.grid(RAW_ALPHAS), limited)
        scores = trimmed_criterion(path.solutions, self.h, n_columns)

        def tune(ols: PenalizedOLS, rows: Bools) -> Any:
            own = criterion
            if isinstance(own, CrossValidation):
                own = replace(own, splits=restrict_splits(own.splits, rows))
            return ols._tune(ols._problem(), own, select, grid, settings)

        return self._reweight(path.raw(int(scores.argmin())), tune)

    def _reweight(self, raw: TrimmedResults, solve: Solve) -> PenalizedLTSResults:
        """Return the last of the fits that flag rows, with the warnings of it alone."""
        with hold_warnings() as held:

            def solve_afresh(ols: PenalizedOLS, rows: Bools) -> Any:
                held.clear()
                return solve(ols, rows)

            results = self._flag_rows(raw, solve_afresh)
        self._warn_of_last_fit(results, held)
        return results

    def _warn_of_last_fit(self, results: PenalizedLTSResults, held: Held) -> None:
        """Pass on what the fit of the inliers warned of, in terms of all the rows."""
        fit, name = results.reweighted, self.endog_names
        share = f"{fit.nobs:,} of the {results.nobs:,} rows"
        is_flat = fit.model._has_constant_response()
        if is_flat and not self._has_constant_response():
            warn(
                f"Exact fit: {share} share one value of {name}, and the rest count as "
                "outliers. If they are what you want to explain, use a model that "
                "trims no rows, such as PenalizedOLS or PenalizedGLM."
            )
            return
        for warning in held:
            warn(*warning)
        if results.scale == 0 and fit.df_resid > 0 and not is_flat:
            rest = ", and the rest count as outliers" if len(results.outliers) else ""
            warn(f"Exact fit: {share} lie on one plane for {name}{rest}.")

    def _flag_rows(self, raw: TrimmedResults, solve: Solve) -> PenalizedLTSResults:
        """Flag rows by the raw fit, then by fits of the rest, until the flags hold."""
        response, remote = self.endog, raw.path.remote
        size = int(np.count_nonzero(raw.slopes)) + 1
        covered = raw.path.subsets[raw.step]
        found = find_inliers(response, raw.linear, raw.scale, covered, size, self.h)
        # With many columns, a cluster of bad leverage points can buy its way into the
        # raw fit. So remote rows must also be near a fit that has not seen them.
        central = found & ~remote
        if (found & remote).any() and 3 * np.count_nonzero(central) > found.size:
            fit, linear, scale, core = self._refit_until_stable(central, remote, solve)
            size, wide = fit.nobs - fit.df_resid, REMOTE_CUTOFF_FACTOR * scale
            vetted = find_inliers(response, linear, wide, core, size, self.h)
            found = core | (vetted & remote)
        fit, linear, scale, inliers = self._refit_until_stable(
            found, np.zeros_like(found), solve
        )
        solution = raw.path.solutions.at(raw.step)
        # Cutting the tails shrinks the residuals, and costs as much efficiency.
        factor: Any = 1 / truncated_variance(CUTOFF)
        if fit.path.settings.cov_type != "nonrobust" and scale and fit.df_model:
            # Where the noise is wider than that scale, it costs more.
            z = standardized_design(fit, self.design.matrix.raw_columns(fit.support))
            resid = standardize_resid(response - linear, scale, inliers)
            widths = error_inflation(z.clip(-CAP, CAP), inliers, resid)
            factor = np.full(fit.slopes.size + 1, factor)
            places = np.append(0, 1 + fit.support)[-widths.size :]
            factor[places] = np.fmax(factor[places], widths)
        return PenalizedLTSResults(
            model=cast(FittedModel, self),
            intercept=fit.intercept,
            slopes=fit.slopes,
            linear=linear,
            converged=fit.converged and report_convergence([solution]),
            reweighted=replace(fit, error_factor=factor),
            raw=raw,
            scale=scale,
            inliers=inliers,
        )

    def _refit_until_stable(
        self, rows: Bools, barred: Bools, solve: Solve
    ) -> tuple[Any, Floats, float, Bools]:
        """Fit `rows` and flag by turns; return `_fit_rows` and the last rows fitted."""
        keep = max(self.h - int(np.count_nonzero(barred)), 1)

        def test(found: tuple[Any, Floats, float], seen: Bools) -> Bools:
            fit, linear, scale = found
            size = fit.nobs - fit.df_resid
            return find_inliers(self.endog, linear, scale, seen, size, keep) & ~barred

        fit = partial(self._fit_rows, solve=solve)
        found, rows = fit_and_flag(rows, fit, test, MAX_ROUNDS)
        return *found, rows

    def _fit_rows(self, rows: Bools, solve: Solve) -> tuple[Any, Floats, float]:
        """Return a fit of some rows, its predictions for all, and the noise's SD."""
        design = self.design.take_rows(rows)
        model = PenalizedOLS(
            design,
            None,
            l1_ratio=self.l1_ratio,
            penalty_weights=self.penalty_weights,
            groups=self.groups,
            standardize=self.standardize,
        )
        model.penalties, model.group_names = self.penalties, self.group_names
        fit = solve(model, rows)

        center, slopes = design.matrix.center[fit.support], fit.slopes[fit.support]
        columns = self.design.matrix.raw_columns(fit.support) - center[:, None]
        with np.errstate(over="ignore"):
            linear = fit.intercept + slopes @ center + slopes @ columns
        linear += self._row_offset()
        linear[rows] = fit.linear
        tuned = fit.tuning and fit.tuning.label == SQUARED_ERROR
        held_out = np.sqrt(fit.tuning.score) if tuned else 0.0
        return (
            fit,
            linear,
            noise_scale(design.endog, fit.linear, fit.df_resid, held_out),
        )
