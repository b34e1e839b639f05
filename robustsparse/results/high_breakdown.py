"""What the results of least quantile and least trimmed squares share."""

from dataclasses import replace
from typing import Any, ClassVar

import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.arrays import Floats
from robustsparse.exceptions import warn
from robustsparse.records import Removed, lazy, record
from robustsparse.report.summary import Facts, Table
from robustsparse.results.aliased import FullRankResults
from robustsparse.results.flag_notes import outlier_notes
from robustsparse.results.outlier_map import (
    MappedResults,
    RobustInfluence,
    map_rows,
    standardize_resid,
)
from robustsparse.results.wald import MMResults, WaldResults
from robustsparse.robust.outliers.errors import wald_errors
from robustsparse.robust.outliers.mm import MMFit, fit_mm
from robustsparse.robust.outliers.refit import Refit, fit_rows, leverages, reweight
from robustsparse.robust.outliers.scale import raw_scale


@record
class HighBreakdownResults(MappedResults, FullRankResults):
    """A fit that minimises an objective over the best-fitted rows.

    `params`, `resid` and `predict` belong to that raw fit, which has no standard
    errors. For those, use `reweighted` or `mm`.

    Attributes
    ----------
    level : float
        The size of the covered residuals: their root mean square for trimmed squares,
        and the largest of them for a quantile. It is 0 for an exact fit.
    """

    _coef: Floats  # The fit in the solver's own units.
    level: float

    # Whether the objective sums the covered residuals' squares, and the option's name.
    _summed: ClassVar[bool] = False
    _option: ClassVar[str] = "q"
    _is_raw = True

    @property
    def objective(self) -> float:
        """The value that the fit minimises."""
        return (
            self.problem.keep * self.level * self.level if self._summed else self.level
        )

    @property
    def exact_fit(self) -> bool:
        """Whether the covered rows lie on the fitted plane, up to rounding."""
        return self.level == 0

    @lazy
    def raw_scale(self) -> float:
        """The noise's standard deviation, from the objective alone.

        It is corrected for small samples. Outliers inflate it, by a bounded factor.
        """
        sizes = self.nobs, self._coef.size, self.problem.keep
        return raw_scale(self.level, *sizes, summed=self._summed)

    @lazy
    def scale(self) -> float:
        """The noise's standard deviation, from the rows that are not outliers."""
        return float(self._refit.scale * self.problem.whitened.unit)

    @lazy
    def outliers(self) -> pd.Index:
        """The labels of the rows whose studentised residual is beyond about 2.5."""
        return self.model.design.index[~self._refit.inliers]

    @lazy
    def reweighted(self) -> Any:
        """Least squares without the `outliers`, as statsmodels' OLS results.

        Its standard errors allow for the data having chosen those rows, so they are
        larger than a plain refit's. Its `predict` reads new data as ours does. It has
        no entry for the `aliased` columns.
        """
        from robustsparse.results.reweighted import as_statsmodels

        whitened = self.problem.whitened
        root = self.problem.arrange(
            whitened.to_changes(self._refit.root / whitened.unit)
        )
        return as_statsmodels(self._reweighted_with_rows, root)

    @lazy
    def mm(self) -> MMResults:
        """An MM fit started from this one: 95% efficient, with standard errors."""
        whitened, refit = self.problem.whitened, self._refit
        fit = fit_mm(whitened.columns, self._coef, refit) if refit.scale else refit
        if refit.scale and (on_plane := whitened.on_plane(fit.coef))[fit.inliers].all():
            fit = replace(
                fit, scale=0.0, weights=on_plane.astype(float), converged=True
            )
        if not fit.converged:
            warn("The MM fit did not converge; use `reweighted`.", ConvergenceWarning)
        fit = replace(fit, df_resid=self.nobs - self._coef.size)
        capped = isinstance(fit, MMFit) and fit.scale_capped and fit.scale > 0
        return MMResults(**self._wald_fields(fit), scale_capped=capped)

    def _held_out_errors(self) -> tuple[Floats, Floats]:
        """Widen the residuals by as much as leaving a row out moves the refit's."""
        errors, counts = self._reweighted_with_rows._held_out_errors()
        return errors + self._reweighted.linear - self.linear, counts

    @property
    def _efficient(self) -> WaldResults:
        return self._reweighted

    def _headline(self) -> Facts:
        return [
            ("Observations", self.nobs),
            (self._option, self.problem.keep),
            ("Objective", self.objective),
        ]

    def _facts(self) -> Facts:
        return [
            *super()._facts(),
            (f"Rows covered ({self._option})", self.problem.keep),
            ("Objective", self.objective),
            ("Scale", self.scale),
            ("Outliers", len(self.outliers)),
            *self._reweighted._method_facts(),
        ]

    def _tables(self, alpha: float) -> list[Table]:
        kept_rows = self.nobs - len(self.outliers)
        return [
            Table(frame=self.summary_frame(alpha), title="Raw fit"),
            Table(
                frame=self._reweighted.summary_frame(alpha),
                title=f"Reweighted fit: least squares on {kept_rows:,} rows",
            ),
        ]

    def _notes(self) -> list[str]:
        notes = outlier_notes(self.outliers, is_exact=self.scale == 0)
        if self.scale == 0:
            notes.append(
                "Exact fit: the outliers are all the rows off the fitted plane, and "
                "the others leave no noise for standard errors or tests."
            )
        return [*notes, *self._reweighted._notes()]

    @lazy
    def _refit(self) -> Refit:
        whitened, coef = self.problem.whitened, self._coef
        if not self.exact_fit:
            scale = self.raw_scale / whitened.unit
            refit = reweight(whitened.columns, coef, self.problem.keep, scale)
            # It may keep fewer rows than the raw fit covers, and those on a plane.
            coef = refit.coef
            if not whitened.on_plane(coef)[refit.inliers].all():
                return refit
        refit = fit_rows(whitened.columns, coef, whitened.on_plane(coef))
        return replace(refit, scale=0.0)

    @lazy
    def _reweighted(self) -> WaldResults:
        """The reweighted fit, without the cost of importing statsmodels' own."""
        return WaldResults(**self._wald_fields(self._refit))

    @property
    def _reweighted_with_rows(self) -> WaldResults:
        """The same, computed again if a file has it without its rows."""
        if isinstance(self._reweighted.row_weights, Removed):
            return WaldResults(**self._wald_fields(self._refit))
        return self._reweighted

    @lazy
    def _influence(self) -> RobustInfluence:
        problem, refit = self.problem, self._refit
        design, inliers = problem.design, refit.inliers
        resid = standardize_resid(
            design.endog - self._reweighted.linear, self.scale, inliers
        )
        leverage = leverages(problem.whitened.columns[:-1], refit.root)
        predictors = problem.predictors, problem.positions
        return map_rows(design, resid, inliers, leverage, *predictors)

    @property
    def _reweighted_linear(self) -> Floats:
        return self._reweighted.linear

    def _wald_fields(self, fit: Refit) -> dict[str, Any]:
        """Return the fields of `WaldResults`, for a fit in whitened units."""
        problem = self.problem
        return problem.on_data_scale(fit.coef, exact=fit.scale == 0) | {
            "model": self.model,
            "problem": problem,
            "cov_type": self.cov_type,
            "converged": fit.converged,
            "scale": float(fit.scale * problem.whitened.unit),
            "df_resid": fit.df_resid,
            "errors": wald_errors(problem, fit, self.cov_type),
            "row_weights": fit.weights,
        }
