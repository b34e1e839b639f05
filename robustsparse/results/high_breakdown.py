"""What the results of least quantile and least trimmed squares share."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats
from robustsparse.inference.reweighting import CUTOFF, Refit, fit_rows, reweight
from robustsparse.inference.scale import raw_scale
from robustsparse.records import kept, lazy, record
from robustsparse.report.summary import Facts, Table
from robustsparse.results.base import Results
from robustsparse.results.wald import WaldResults

OUTLIERS_LISTED = 12


@record
class HighBreakdownResults(Results):
    """A fit that minimises an objective over the best-fitted rows.

    `params`, `resid` and `predict` belong to that raw fit, which has no standard
    errors. For those, use `reweighted` or `mm`.

    Attributes
    ----------
    coef : ndarray
        The fit in the solver's own units.
    level : float
        The size of the covered residuals: their root mean square for trimmed squares,
        and the largest of them for a quantile. It is 0 for an exact fit.
    """

    coef: Floats
    level: float

    # Whether the objective sums the covered residuals' squares, and the option's name.
    _summed: ClassVar[bool] = False
    _option: ClassVar[str] = "q"

    @property
    def objective(self) -> float:
        """The value that the fit minimises."""
        return self.model.keep * self.level * self.level if self._summed else self.level

    @property
    def exact_fit(self) -> bool:
        """Whether the covered rows lie on the fitted plane, up to rounding."""
        return self.level == 0

    @kept
    def raw_scale(self) -> float:
        """The noise's standard deviation, from the objective alone.

        It is corrected for small samples. Outliers inflate it, by a bounded factor.
        """
        sizes = self.nobs, self.coef.size, self.model.keep
        return raw_scale(self.level, *sizes, summed=self._summed)

    @kept
    def scale(self) -> float:
        """The noise's standard deviation, from the rows that are not outliers."""
        return float(self._refit.scale * self.model.whitened.unit)

    @kept
    def outliers(self) -> pd.Index:
        """The labels of the rows that lie over 2.5 standard deviations from the rest."""
        return self.model.design.index[~self._refit.inliers]

    def _headline(self) -> Facts:
        return [
            ("Observations", self.nobs),
            (self._option, self.model.keep),
            ("Objective", self.objective),
        ]

    def _facts(self) -> Facts:
        return [
            *super()._facts(),
            (f"Rows covered ({self._option})", self.model.keep),
            ("Objective", self.objective),
            ("Scale", self.scale),
            ("Outliers", len(self.outliers)),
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
        if self.exact_fit:
            notes = ["Exact fit: the outliers are all the rows off the fitted plane."]
        else:
            notes = [
                f"Outliers lie over {CUTOFF} standard deviations from the reweighted "
                "fit, whose standard errors allow for their removal."
            ]
        if len(self.outliers):
            listed = ", ".join(map(str, self.outliers[:OUTLIERS_LISTED]))
            more = len(self.outliers) - OUTLIERS_LISTED
            notes.append(
                f"Outlying rows: {listed}"
                + (f" and {more:,} more." if more > 0 else ".")
            )
        return notes

    @lazy
    def _refit(self) -> Refit:
        whitened = self.model.whitened
        if not self.exact_fit:
            scale = self.raw_scale / whitened.unit
            return reweight(whitened.columns, self.coef, self.model.keep, scale)
        sizes = np.abs(whitened.residuals(self.coef))
        refit = fit_rows(whitened.columns, sizes <= whitened.rounding(self.coef), sizes)
        return replace(refit, scale=0.0, error_scale=0.0)

    @kept
    def _reweighted(self) -> WaldResults:
        """The reweighted fit, without the cost of importing statsmodels' own."""
        refit = self._refit
        return WaldResults(
            **self._wald_fields(refit.coef, refit.root * refit.error_scale),
            converged=True,
            scale=self.scale,
            df_resid=refit.df_resid,
        )

    def _wald_fields(self, coef: Floats, cov_root: Floats) -> dict[str, Any]:
        """Put a whitened fit and a root of its covariance into the data's units."""
        model = self.model
        changes = model.split(model.whitened.to_changes(cov_root))
        return model.describe(coef) | {
            "cov_root": model.design.layout.arrange(*changes)
        }
