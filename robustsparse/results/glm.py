"""The results of penalised logistic and Poisson regression."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats
from robustsparse.records import kept, lazy, record
from robustsparse.report.summary import Facts
from robustsparse.results.likelihood import LikelihoodResults
from robustsparse.results.path import PenalizedPath

# Counts that vary this much more than a Poisson's get a note.
OVERDISPERSED = 2.0


@record
class PenalizedGLMPath(PenalizedPath):
    """The fits of a penalised GLM at descending alphas."""

    def predict(
        self,
        new: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.DataFrame:
        """Predict as `PenalizedGLMResults.predict` does, with a column per alpha."""
        return self._predict(new, which, {"offset": offset, "exposure": exposure})


@record
class PenalizedGLMResults(LikelihoodResults):
    """A penalised logistic or Poisson fit. Weights count as if their mean were one."""

    def predict(
        self,
        new: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
        selected_only: bool = False,
    ) -> pd.Series:
        """Predict the probability of the event, or the expected count.

        Parameters
        ----------
        new : DataFrame or array, optional
            The rows to predict; the training rows by default. A frame's columns
            are matched by name. A row with a missing value gives NaN.
        which : {"mean", "linear"}
            The mean response, or the linear predictor with any offset and exposure.
        offset, exposure : array or str, optional
            The new rows' values, if the model has them. By default, the columns
            whose names the model was given.
        selected_only : bool
            Read only the columns that the non-zero coefficients need. The others may
            be absent or have gaps. An array then holds just the selected columns.
        """
        shifts = {"offset": offset, "exposure": exposure}
        return self._predict(new, which, shifts, selected_only)

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood's distance from that of a perfect fit."""
        return 2 * self.nobs * float(self.solution.losses[0])

    @kept
    def null_deviance(self) -> float:
        """The deviance of an intercept and any offset alone."""
        return 2 * self.nobs * self._loss.null_value()

    @kept
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return float(self.resid_pearson @ self.resid_pearson)

    @lazy
    def resid_pearson(self) -> pd.Series:
        """Residuals divided by their standard deviation under the model."""
        loss, linear = self._loss, self.linear - self._loss.offset
        variance = np.maximum(loss.working_weights(linear), 1e-300) / self.nobs
        return self._by_row(loss.score(linear) / np.sqrt(variance))

    @lazy
    def resid_deviance(self) -> pd.Series:
        """The signed square roots of each row's share of the deviance."""
        loss = self._loss
        shares = (
            loss.weights * self.nobs * loss.unit_deviance(self.linear - loss.offset)
        )
        return self._by_row(np.copysign(np.sqrt(np.maximum(shares, 0)), self.resid))

    def _standard_resid(self) -> Floats:
        return self.resid_deviance.to_numpy()

    def _facts(self) -> Facts:
        response, *others = super()._facts()
        facts: Facts = [response, ("Family", self.model.family)]
        if levels := self.model.design.endog_levels:
            facts.append(("Event", f"{levels[1]} (against {levels[0]})"))
        return [*facts, *others]

    def _fit_facts(self) -> Facts:
        deviances = [("Deviance", self.deviance), ("Null deviance", self.null_deviance)]
        return [*deviances, *super()._fit_facts()]

    def _notes(self) -> list[str]:
        notes, dispersion = super()._notes(), self.pearson_chi2 / max(self.df_resid, 1)
        if self.model.family == "poisson" and dispersion > OVERDISPERSED:
            notes.append(
                f"The counts vary {dispersion:.3g} times as much as a Poisson's, so "
                "the information criteria overstate the evidence for a column."
            )
        return notes
