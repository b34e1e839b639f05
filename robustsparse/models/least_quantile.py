"""Least quantile of squares, and least median of squares."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.arrays import Floats
from robustsparse.checks import require_count
from robustsparse.exceptions import warn
from robustsparse.fitting import check_cov_type
from robustsparse.models.high_breakdown import HighBreakdownModel
from robustsparse.proofs.schedule import Limits
from robustsparse.proofs.verdict import proof_fields
from robustsparse.results.least_quantile import LeastQuantileResults
from robustsparse.robust.lqs.methods import METHODS, MethodOptions, solve
from robustsparse.robust.lqs.problem import QuantileProblem
from robustsparse.robust.whitening import CAP
from robustsparse.runtime.parallel import count_workers, serial_blas
from robustsparse.runtime.progress import Progress


class LeastQuantile(HighBreakdownModel):
    """Regression that minimises the `q`-th smallest absolute residual.

    Up to ``n - q`` rows can be wrong, in the response or in the predictors and by
    any amount, without carrying the fit away. The problem is NP-hard: `fit` proves
    its answer optimal where that is affordable, and otherwise says what it knows.

    Parameters
    ----------
    endog : array_like of shape (n,)
        The response.
    exog : array_like of shape (n, d)
        The predictors.
    q : int, float or "median", optional
        The rows to cover: a count, or a share that is rounded up. The default,
        ``(n + p + 1) // 2`` with p counting the intercept, resists the most outliers.
        ``"median"`` is least median of squares, ``(n + 1) // 2``.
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
    LeastTrimmedSquares : As resistant, and more precise before reweighting.

    References
    ----------
    Bertsimas, D. and Mazumder, R. (2014). Least quantile regression via modern
    optimization. The Annals of Statistics, 42, 2494-2525.
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        q: int | float | str | None = None,
        clusters: Any = None,
        intercept: bool = True,
        missing: str = "raise",
        missing_code: float | None = None,
    ) -> None:
        super().__init__(
            endog,
            exog,
            keep=q,
            option="q",
            clusters=clusters,
            intercept=intercept,
            missing=missing,
            missing_code=missing_code,
        )

    @property
    def q(self) -> int:
        """The rank of the absolute residual that is minimised."""
        return self.keep

    def fit(
        self,
        method: str = "auto",
        *,
        time_limit: float | None = None,
        gap: float = 0.0,
        warm_start: bool = True,
        start_params: Any = None,
        cov_type: str = "robust",
        seed: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> LeastQuantileResults:
        """Find the minimum, and bound how far from it the fit can be.

        Parameters
        ----------
        method : {"auto", "subgradient", "exact", "milp"}
            ``"subgradient"`` is the heuristic alone. ``"exact"`` goes on to branch and
            bound until it has a proof, which can take longer than anyone can wait.
            ``"auto"`` gives the proof a few seconds' worth of counted steps, and skips
            a hopeless one. ``"milp"`` solves the big-M integer programme.
        time_limit : float, optional
            Seconds after which to return the best fit and bound so far. With one,
            ``"auto"`` works until it has the proof or the time is up. ``"milp"`` has
            60 by default. A fit that the clock stops may differ from run to run.
        gap : float
            Stop once ``(objective - lower_bound) / objective`` is at most this.
        warm_start : bool
            Whether to begin with the heuristic's many starts. If not, the method
            starts from `start_params`, or else from least squares.
        start_params : array_like or Series, optional
            Coefficients to start from as well: in the order of `params`, or by name.
        cov_type : {"robust", "nonrobust", "HC3"}
            The standard errors of `reweighted` and `mm`, as in `PenalizedOLS.fit`.
        seed : int or None
            The same seed gives the same fit, for any `n_jobs`.
        n_jobs : int, optional
            The number of threads; all cores by default.
        progress : bool, optional
            Whether to show the time and gap. By default, long interactive fits do.
        """
        limits = Limits.read(method, METHODS, time_limit, gap)
        _check_options(method, time_limit, warm_start)
        check_cov_type(cov_type)
        if seed is not None:
            require_count("seed", seed, 0)
        options = MethodOptions(
            limits=limits,
            warm_start=warm_start,
            start=None if start_params is None else self._read_start(start_params),
            seed=seed,
            n_jobs=count_workers(n_jobs),
        )
        with Progress("Searching", show=progress) as bar, serial_blas():
            problem = QuantileProblem(
                self._problem.whitened, self.keep, self._problem.predictors
            )
            solution = solve(problem, options, bar)
            fields = self._raw_fields(solution.bounds.best.coef, summed=False)
        if not solution.converged and solution.status != "time_limit":
            warn(
                "The fit was still improving when its refits ran out. Pass its params "
                "as start_params to go on.",
                ConvergenceWarning,
            )

        unit = self._problem.whitened.unit
        return LeastQuantileResults(
            **fields,
            **proof_fields(solution.bounds, solution.status, unit, fields["level"]),
            cov_type=cov_type,
            converged=solution.converged,
            method=method,
            big_m=solution.big_m * unit,
        )

    def _read_start(self, start_params: Any) -> Floats:
        """Check the user's coefficients, and return them as a fit for `whitened`."""
        names, aliased = self.design.layout.param_names, self._problem.is_aliased
        if isinstance(start_params, pd.Series):
            if not set(names[~aliased]) <= set(start_params.index) <= set(names):
                raise ValueError(
                    f"start_params is labelled {list(start_params.index)}, but the "
                    f"coefficients are {list(names)}"
                )
            start_params = start_params.reindex(names)
        params = np.asarray(start_params, dtype=float)
        if params.shape == aliased.shape:
            params = np.where(aliased & np.isnan(params), 0.0, params)
        if params.shape != (len(names),) or not np.isfinite(params).all():
            raise ValueError(
                f"start_params must hold {len(names)} finite numbers, for {list(names)}"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            coef = self._problem.to_coef(params)
        if not (np.abs(coef) < CAP).all():
            raise ValueError("start_params is too large for the scale of the data")
        return coef


def _check_options(method: str, time_limit: float | None, warm_start: Any) -> None:
    if method == "milp" and time_limit == np.inf:
        raise ValueError(
            'method="milp" cannot be interrupted: give a finite time_limit'
        )
    if not isinstance(warm_start, bool | np.bool_):
        raise TypeError(
            f"warm_start must be True or False, not {warm_start!r}; give coefficients "
            "as start_params"
        )
