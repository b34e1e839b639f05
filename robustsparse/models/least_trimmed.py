"""Least trimmed squares."""

from typing import Any

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.checks import require_count
from robustsparse.exceptions import warn
from robustsparse.fitting import check_cov_type
from robustsparse.models.high_breakdown import HighBreakdownModel
from robustsparse.proofs.bounds import Bounds
from robustsparse.proofs.schedule import Limits
from robustsparse.proofs.verdict import proof_fields
from robustsparse.results.least_trimmed import LeastTrimmedSquaresResults
from robustsparse.robust.lts import search as trimming
from robustsparse.robust.lts.exact import TrimmedProblem, prove_trimmed
from robustsparse.runtime.parallel import count_workers, serial_blas
from robustsparse.runtime.progress import SILENT, Progress


class LeastTrimmedSquares(HighBreakdownModel):
    """Regression that minimises the sum of the `h` smallest squared residuals.

    Up to ``n - h`` rows can be wrong, in the response or in the predictors and by
    any amount, without carrying the fit away.

    Parameters
    ----------
    endog : array_like of shape (n,)
        The response.
    exog : array_like of shape (n, d)
        The predictors.
    h : int, float or "median", optional
        The rows to cover: a count, or a share that is rounded up. The default,
        ``(n + p + 1) // 2`` with p counting the intercept, resists the most outliers.
    clusters : array_like, optional
        A label per row. The errors of `reweighted` and `mm` allow rows with the same
        label to depend on each other.
    intercept : bool
        Whether to fit an intercept. A column of ones in `exog` serves as it.
    missing : {"raise", "drop"}
        What to do with incomplete rows.
    missing_code : float or False, optional
        As in `PenalizedOLS`.

    See Also
    --------
    LeastQuantile : As resistant, and quicker to prove optimal.

    References
    ----------
    Rousseeuw, P. J. and Van Driessen, K. (2006). Computing LTS regression for large
    data sets. Data Mining and Knowledge Discovery, 12, 29-45.
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        h: int | float | str | None = None,
        clusters: Any = None,
        intercept: bool = True,
        missing: str = "raise",
        missing_code: float | None = None,
    ) -> None:
        super().__init__(
            endog,
            exog,
            keep=h,
            option="h",
            clusters=clusters,
            intercept=intercept,
            missing=missing,
            missing_code=missing_code,
        )

    @property
    def h(self) -> int:
        """The number of rows that the objective covers."""
        return self.keep

    def fit(
        self,
        method: str = "fast",
        *,
        time_limit: float | None = None,
        gap: float = 0.0,
        n_starts: int | None = None,
        cov_type: str = "robust",
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> LeastTrimmedSquaresResults:
        """Search for the minimum from many starts. On request, prove it global.

        Parameters
        ----------
        method : {"fast", "exact"}
            ``"exact"`` goes on to branch and bound until it has a proof, which can take
            longer than anyone can wait.
        time_limit : float, optional
            Seconds after which ``"exact"`` returns the best fit and bound so far. The
            fast search always finishes first.
        gap : float
            Stop once ``(objective - lower_bound) / objective`` is at most this.
        n_starts : int, optional
            The number of random starts: 500, or up to 3,000 with few rows for the
            columns.
        cov_type : {"robust", "nonrobust", "HC3"}
            The standard errors of `reweighted` and `mm`, as in `PenalizedOLS.fit`.
        seed : int or None
            The same seed gives the same fit, for any `n_jobs`.
        n_jobs : int, optional
            The number of threads; all cores by default.
        progress : bool, optional
            Whether to show a bar. By default, one appears in long interactive fits.
        """
        limits = Limits.read(method, ("fast", "exact"), time_limit, gap)
        if method == "fast" and (gap or time_limit is not None):
            raise ValueError(
                'time_limit and gap belong to the proof: add method="exact"'
            )
        if n_starts is None:
            n_starts = trimming.default_starts(
                self.design.nobs, len(self._problem.whitened.rotation)
            )
        require_count("n_starts", n_starts, 1)
        check_cov_type(cov_type)
        if seed is not None:
            require_count("seed", seed, 0)
        workers = count_workers(n_jobs)
        whitened, rng = self._problem.whitened, np.random.default_rng(seed)
        problem = TrimmedProblem(whitened, self.keep)
        stages = trimming.STAGES if method == "fast" else None
        with Progress("Searching", stages, show=progress) as bar, serial_blas():
            bounds = Bounds(problem, time_limit, bar)

            def search(progress: Progress = SILENT) -> bool:
                coef, settled = trimming.least_trimmed(
                    self._problem,
                    n_starts=int(n_starts),
                    rng=rng,
                    n_jobs=workers,
                    progress=progress,
                )
                bounds.offer_run(problem.evaluate(coef))
                return settled

            converged, status = search(bar), "heuristic"
            if self.keep == self.design.nobs:  # Least squares is convex.
                bounds.prove(bounds.best.objective)
                status = "optimal"
            elif method == "exact":
                status = prove_trimmed(bounds, limits, search, int(n_starts), workers)
                converged = status == "optimal" or problem.is_settled(bounds.best)
            fields = self._raw_fields(bounds.best.coef, summed=True)
        if not converged:
            warn(
                f"The best fit was still improving after {trimming.MAX_STEPS} "
                "concentration steps. Try another seed.",
                ConvergenceWarning,
            )
        objective = self.keep * fields["level"] * fields["level"]
        return LeastTrimmedSquaresResults(
            **fields,
            **proof_fields(bounds, status, whitened.unit * whitened.unit, objective),
            cov_type=cov_type,
            converged=converged,
            method=method,
            n_starts=int(n_starts),
        )
