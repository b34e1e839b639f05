"""The results of penalised generalised linear models."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.families.family import Family
from robustsparse.losses.registry import FAMILIES
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts
from robustsparse.results.calibration import ClassifierResults
from robustsparse.results.likelihood import LikelihoodResults
from robustsparse.results.path import PenalizedPath

# A response that varies this much more than its family says may get a note.
OVERDISPERSED = 2.0


@record
class PenalizedGLMPath(PenalizedPath):
    """The fits of a penalised GLM at descending alphas."""

    def predict(
        self,
        new: Any = None,
        *,
        genotypes: Any = None,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.DataFrame:
        """Predict as `PenalizedGLMResults.predict` does, with a column per alpha."""
        return self._predict(
            new, which, {"offset": offset, "exposure": exposure, "genotypes": genotypes}
        )


@record
class PenalizedGLMResults(LikelihoodResults, ClassifierResults):
    """A penalised GLM fit. Weights count as if their mean were one."""

    def predict(
        self,
        new: Any = None,
        *,
        genotypes: Any = None,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
        selected_only: bool = False,
    ) -> pd.Series:
        """Predict the probability of the event, or the expected response.

        Parameters
        ----------
        new : DataFrame or array, optional
            The rows to predict; the training rows by default. A frame's columns
            are matched by name. A row gives NaN if it has a missing value, or a new
            level of a factor that the fit uses.
        genotypes : Genotypes, DataFrame or array, optional
            Those of the new rows, if the model has them. Samples are matched as in
            `from_formula`, and variants by ID and allele. Without `new`, every sample
            is predicted.
        which : {"mean", "linear"}
            The mean response, or the linear predictor with any offset and exposure.
        offset, exposure : array or str, optional
            The new rows' values, if the model has them. By default, the columns
            whose names the model was given.
        selected_only : bool
            Read only the columns that the non-zero coefficients need. The others may
            be absent or have gaps. An array then holds just the selected columns.
        """
        shifts = {"offset": offset, "exposure": exposure, "genotypes": genotypes}
        return self._predict(new, which, shifts, selected_only)

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood's distance from that of a perfect fit."""
        return 2 * self.nobs * float(self.solution.losses[0])

    @lazy
    def null_deviance(self) -> float:
        """The deviance of an intercept and any offset alone."""
        return 2 * self.nobs * self._loss.null_value()

    @lazy
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals, each times its row's count."""
        return float(self._by_given_row[2] @ self.resid_pearson**2)

    @lazy
    def scale(self) -> float:
        """For amounts, Pearson's estimate of the variance's multiplier; else 1."""
        if self._family.has_unit_dispersion:
            return 1.0
        return self.pearson_chi2 / self.df_resid if self.df_resid > 0 else np.nan

    @lazy
    def family_parameter(self) -> float | None:
        """The negative binomial's dispersion, or the Tweedie's variance power.

        They are statsmodels' `alpha` and `var_power`. Other families have None.
        """
        return self._loss.parameter if self._family.parameter_name else None

    @lazy
    def resid(self) -> pd.Series:
        """The response less its fitted mean; totals count as their share of events."""
        return self._by_given_row[0] - self.fittedvalues

    @lazy
    def resid_pearson(self) -> pd.Series:
        """Residuals divided by their standard deviation under the model."""
        return self._residuals(Family.pearson_residuals)

    @lazy
    def resid_deviance(self) -> pd.Series:
        """The signed square roots of each row's deviance."""
        return self._residuals(Family.deviance_residuals)

    @property
    def _ratio_name(self) -> str:
        return self._family.ratio_name

    @property
    def _family(self) -> type[Family]:
        return FAMILIES[self.model.family]

    @property
    def _errors_are_ratios(self) -> bool:
        return self._family.is_scale_family

    @property
    def _loss(self) -> Family:
        return cast(Family, self.problem.loss)

    def _residuals(self, kind: Callable[[Family, Floats], Floats]) -> pd.Series:
        observed, weights, _ = self._by_given_row
        firsts = self.model.design.firsts
        loss = replace(self._loss.take(firsts), response=observed)
        values = kind(loss, self.linear[firsts] - loss.offset) * np.sqrt(weights)
        return pd.Series(values, self.resid.index)

    @property
    def _by_given_row(self) -> tuple[Floats, Floats, Floats]:
        """Each given row's mean response, its weight, and how many rows it stands for.

        Binomial totals are one row, whose weight is their number of trials.
        """
        design, loss = self.model.design, self._loss
        if not design.has_totals:
            return loss.response, loss.unit_weights, loss.counts
        weights = np.bincount(design.given_row, loss.weights).astype(float)
        events = np.bincount(design.given_row, loss.weights * loss.response)
        return events / weights, weights * self.nobs, np.ones(weights.size)

    @property
    def _clusters(self) -> Ints | None:
        """The given clusters; or else the rows, if they are overdispersed totals."""
        design, clusters = self.model.design, self.problem.clusters
        if clusters is None and design.has_totals:
            df = design.firsts.size - self._n_params
            if df > 0 and chdtrc(df, self.pearson_chi2) < 0.05:
                return design.given_row
        return clusters

    @property
    def _n_estimated(self) -> float:
        is_given = self.model.family_parameter is not None
        return self._n_params + (self._family.estimates_parameter and not is_given)

    def _standard_resid(self) -> Floats:
        return self.resid_deviance.to_numpy() / (np.sqrt(self.scale) or 1.0)

    def _facts(self) -> Facts:
        response, *others = super()._facts()
        facts: Facts = [response, ("Family", self.model.family)]
        if name := self._loss.parameter_name:
            facts.append((name.capitalize(), self.family_parameter))
        if levels := self.model.design.endog_levels:
            facts.append(("Event", f"{levels[1]} (against {levels[0]})"))
        return [*facts, *others]

    def _fit_facts(self) -> Facts:
        deviances = [("Deviance", self.deviance), ("Null deviance", self.null_deviance)]
        scale = None if self._loss.has_unit_dispersion else self.scale
        return [*deviances, ("Scale", scale), *super()._fit_facts()]

    def _notes(self) -> list[str]:
        notes = super()._notes()
        df = self._by_given_row[2].sum() - self._n_params
        if not (dispersion := self.pearson_chi2 / max(df, 1)) > OVERDISPERSED:
            return notes
        if (
            self.model.family == "binomial"
            and self.path.settings.cov_type != "nonrobust"
        ):
            return notes  # The errors allow for it, and the facts count the clusters.
        note = self._loss.overdispersion_note(dispersion, self.model.design.has_totals)
        return [*notes, note] if note else notes
