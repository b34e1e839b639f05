"""The results of penalised least squares."""

from typing import cast

import numpy as np
from scipy.linalg.blas import dnrm2

from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts
from robustsparse.results.penalized import PenalizedResults

SQUARED_ERROR = "mean squared error"


@record
class PenalizedOLSResults(PenalizedResults):
    """A penalised least squares fit. Weights count as if their mean were one."""

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals."""
        rms = self._residual_and_total_rms[0]
        return self.nobs * rms * rms

    @property
    def rsquared(self) -> float:
        """The share of variance explained; without an intercept, about zero."""
        resid, total = self._residual_and_total_rms
        return 1 - (resid / total) ** 2 if total else np.nan

    @property
    def rsquared_adj(self) -> float:
        """R-squared, adjusted for the number of selected columns."""
        if self.df_resid <= 0:
            return np.nan
        df_total = self.nobs - (self.model.design.intercept is not None)
        return 1 - (1 - self.rsquared) * df_total / self.df_resid

    @property
    def rsquared_cv(self) -> float:
        """R-squared on held-out rows; NaN unless squared error was cross-validated."""
        tuning, total = self.tuning, self._residual_and_total_rms[1]
        if tuning and tuning.label == SQUARED_ERROR and total and not self.refit_of:
            return 1 - tuning.score / total / total
        return np.nan

    @lazy
    def _residual_and_total_rms(self) -> tuple[float, float]:
        """The root mean squares of the residuals, and of those with no columns."""
        loss = cast(GaussianLoss, self.problem.loss)
        root, target = np.sqrt(loss.weights), loss.split(self.problem.intercept)[1]
        return dnrm2(root * (loss.response - self.linear)), dnrm2(root * target)

    def _fit_facts(self) -> Facts:
        return [
            ("R-squared", self.rsquared),
            ("Adj. R-squared", self.rsquared_adj),
            ("CV R-squared", self.rsquared_cv),
            *super()._fit_facts(),
        ]
