"""Least trimmed squares."""

from typing import Any

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.checks import require_count
from robustsparse.exceptions import warn
from robustsparse.fitting import check_cov_type
from robustsparse.models.high_breakdown import HighBreakdownModel
from robustsparse.results.least_trimmed import LeastTrimmedSquaresResults
from robustsparse.robust.lts import search as trimming
from robustsparse.runtime.parallel import count_workers, serial_blas
from robustsparse.runtime.progress import Progress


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
    LeastQuantile : As resistant, and able to prove its optimum.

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
        *,
        n_starts: int | None = None,
        cov_type: str = "robust",
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> LeastTrimmedSquaresResults:
        """Search for the minimum from many starts. It is not proven to be global.

        Parameters
        ----------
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
        if n_starts is None:
            n_starts = trimming.default_starts(
                self.design.nobs, len(self._problem.whitened.rotation)
            )
        require_count("n_starts", n_starts, 1)
        check_cov_type(cov_type)
        if seed is not None:
            require_count("seed", seed, 0)
        workers = count_workers(n_jobs)
        with (
            Progress("Searching", trimming.STAGES, show=progress) as bar,
            serial_blas(),
        ):
            coef, converged = trimming.least_trimmed(
                self._problem.whitened.columns,
                self.keep,
                n_starts=int(n_starts),
                rng=np.random.default_rng(seed),
                n_jobs=workers,
                progress=bar,
            )
            fields = self._raw_fields(coef, summed=True)
        if not converged:
            warn(
                f"The best fit was still improving after {trimming.MAX_STEPS} "
                "concentration steps. Try another seed.",
                ConvergenceWarning,
            )
        return LeastTrimmedSquaresResults(
            **fields, cov_type=cov_type, converged=converged, n_starts=int(n_starts)
        )
