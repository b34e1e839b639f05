"""The path and the results of a penalised mixed model."""

from dataclasses import replace
from os import PathLike
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy.linalg.blas import dnrm2

from robustsparse.arrays import Floats
from robustsparse.data.messages import count
from robustsparse.exceptions import warn
from robustsparse.genomics.recipe import panel_of
from robustsparse.inference.evidence import Evidence
from robustsparse.matrices.whitened import WhitenedMatrix
from robustsparse.mixed.prediction import (
    WITHOUT,
    NewSamples,
    polygenic_parts,
    related_part,
)
from robustsparse.mixed.problem import MixedLoss, WhitenedProblem, whiten
from robustsparse.mixed.relatedness import (
    ClusterIntercepts,
    ColumnKinship,
    GivenKinship,
)
from robustsparse.mixed.reml import Estimate
from robustsparse.path.problem import Problem
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts
from robustsparse.results.ols import SQUARED_ERROR
from robustsparse.results.path import PenalizedPath
from robustsparse.results.penalized import PenalizedResults
from robustsparse.runtime.parallel import own_threads

# The standard errors of a rank correlation that show weights to be wrong.
CLEAR_TREND = 3.5


@record
class MixedPath(PenalizedPath):
    """The fits of a mixed model at descending alphas, all with one covariance."""

    problem: WhitenedProblem

    def predict(  # type: ignore[override]
        self,
        new: Any = None,
        *,
        genotypes: Any = None,
        kinship: Any = None,
        clusters: Any = None,
        which: str = "mean",
        offset: Any = None,
    ) -> pd.DataFrame:
        """Predict the response, with a column for each alpha.

        The parameters are those of the results' `predict`.
        """
        samples = NewSamples(new, genotypes, kinship, clusters, offset)
        design, relatedness = self.model.design, self.model.relatedness
        samples.check(relatedness, which)
        if samples.are_absent:
            design.matrix.require_unchanged()
            linear = self.problem.unwhitened(self.solutions).linear(design.matrix)
            fixed = linear + self.problem.mixed_loss.offset
            values = _part(which, fixed, relatedness.times(self._duals()))
            return design.label_rows(values.T, self._alpha_index)
        if which != "fixed" and isinstance(relatedness, ColumnKinship):
            effects = relatedness.effects(self._duals())
            parts = polygenic_parts(design, samples, *self._on_data_scale, effects)
            return pd.DataFrame(_part(which, *parts[1:]).T, parts[0], self._alpha_index)
        frame = self._predict(new, "mean", samples.per_row)
        if which == "fixed":
            return frame
        effects = relatedness.effects(self._duals())
        random = related_part(design, relatedness, samples, frame.index, effects)
        return _part(which, frame, random.T)

    def _duals(self) -> Floats:
        matrix = self.problem.matrix.require_unchanged()
        return _duals(self.problem, self.solutions.linear(matrix))


@record
class PenalizedMixedLMResults(PenalizedResults):
    """A penalised fit with a random effect.

    `fittedvalues`, `resid` and `predict` include the random part. The tests, `linear`,
    `selected_columns` and the measures of influence are those of the whitened rows.
    """

    path: MixedPath

    @lazy
    def heritability(self) -> float:
        """The random effect's share of the variance, by REML; NaN if it is not known.

        It is the share of what the unpenalised columns and any clear effects leave,
        except that the effects of variants count as heritable. With clusters, it is the
        intraclass correlation.
        """
        estimate = self._estimate_with_variants
        return estimate.share if estimate.known else np.nan

    @lazy
    def residual_heritability(self) -> float:
        """The share beside clear variants too, by which the rows are whitened."""
        estimate = self._loss.estimate
        return estimate.share if estimate.known else np.nan

    @lazy
    def scale(self) -> float:
        """The variance of the random effect and the error together."""
        resid = self.problem.loss.response - self.linear
        return float(dnrm2(resid) ** 2 / self.df_resid) if self.df_resid > 0 else np.nan

    @lazy
    def random_effects(self) -> pd.Series:
        """The best linear unbiased predictor for each cluster, or else for each row."""
        if isinstance(relatedness := self.model.relatedness, ClusterIntercepts):
            return pd.Series(self._effects, relatedness.labels, copy=True)
        return self._by_row(self._random)

    @lazy
    def fittedvalues(self) -> pd.Series:
        """Each training row's fixed part and its random part."""
        return self._by_row(self._fixed + self._random)

    @lazy
    def resid(self) -> pd.Series:
        """The response less both parts, for each training row."""
        return self._by_row(self.model.design.endog - self._fixed - self._random)

    @lazy
    def rsquared_cv(self) -> float:
        """R-squared on held-out rows; NaN unless squared error was cross-validated."""
        tuning, loss = self.tuning, self._loss
        if not tuning or tuning.label != SQUARED_ERROR or self.refit_of:
            return np.nan
        total = float(dnrm2(np.sqrt(loss.weights) * loss.target))
        return 1 - tuning.score / total / total if total else np.nan

    def predict(  # type: ignore[override]
        self,
        new: Any = None,
        *,
        genotypes: Any = None,
        kinship: Any = None,
        clusters: Any = None,
        which: str = "mean",
        offset: Any = None,
        selected_only: bool = False,
    ) -> pd.Series:
        """Predict the response, with its random part.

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
        kinship : DataFrame or array, optional
            If the model was given one, that of the new rows with the fitted rows, on
            the same scale. A frame is matched by its labels, and may have others too.
        clusters : array or str, optional
            The new rows' clusters, if the model has a random intercept. By default, the
            column whose name the model was given. A new cluster's intercept is zero.
        which : {"mean", "fixed", "random"}
            The sum of both parts, or one of them. "linear" is the same as "mean".
        offset : array or str, optional
            The new rows' offsets, if the model has them.
        selected_only : bool
            Read only the columns that the non-zero coefficients need. That cannot give
            a random part which comes from all of the columns.
        """
        samples = NewSamples(new, genotypes, kinship, clusters, offset)
        design, relatedness = self.model.design, self.model.relatedness
        samples.check(relatedness, which)
        if samples.are_absent:
            return self._by_row(_part(which, self._fixed, self._random))
        if which != "fixed" and isinstance(relatedness, ColumnKinship):
            if selected_only:
                raise ValueError(
                    "The random part needs every column. Drop selected_only, "
                    f"{WITHOUT}."
                )
            fit = np.array([self.intercept]), self.slopes[None], self._effects[None]
            index, fixed, random = polygenic_parts(design, samples, *fit)
            return pd.Series(_part(which, fixed[0], random[0]), index)
        values = self._predict(new, "mean", samples.per_row, selected_only)
        if which == "fixed":
            return values
        effects = self._effects[None]
        (random,) = related_part(design, relatedness, samples, values.index, effects)
        return _part(which, values, random)

    def write_scores(self, path: str | PathLike[str]) -> None:
        """Write the variants' coefficients, for ``plink2 --score``.

        If the kinship came from the genotypes, every variant has a line, with its
        `coef` plus its `polygenic` effect. With ``--read-freq PATH --score PATH header
        cols=+scoresums``, plink2's sum is then the whole genetic part of `predict`, up
        to a constant. Any other random part is left out.

        Parameters
        ----------
        path : str or path-like
        """
        super().write_scores(path)
        if isinstance(self.model.relatedness, GivenKinship):
            warn(
                "The scores hold the selected variants alone. The random part comes "
                "from the kinship that was given, which no score can stand for."
            )

    def _checked(self) -> Self:
        # What new rows need of X is read now, before the caller can edit it.
        with own_threads(self.path.settings.n_jobs):
            _ = self._effects, self.heritability, self._fixed
        if self.refit_of is None and self._weights_are_overstated():
            warn(
                "Rows with larger weights are less precise than the weights say. With "
                "a kinship, weights must be the precisions of the errors. Any others, "
                "such as sampling weights, bias the heritability and give false "
                "signals."
            )
        return self

    def _weights_are_overstated(self) -> bool:
        """Tell whether the whitened residuals clearly grow with the rows' weights.

        Errors that are clustered as the random effect is would survive that.
        """
        relatedness = self.model.relatedness
        if isinstance(relatedness, ClusterIntercepts) or not np.ptp(relatedness.roots):
            return False
        from scipy.stats import rankdata

        ranks = rankdata([relatedness.roots, np.abs(self._standard_resid())], axis=1)
        first, second = ranks - ranks.mean(axis=1, keepdims=True)
        spread = np.linalg.norm(first) * np.linalg.norm(second) / np.sqrt(first.size)
        return self._loss.estimate.share > 0 and first @ second > CLEAR_TREND * spread

    @property
    def _loss(self) -> MixedLoss:
        return self.path.problem.mixed_loss

    @property
    def _unwhitened_problem(self) -> Problem:
        return self.path.problem.original

    @lazy
    def _row_duals(self) -> Floats:
        with own_threads(self.path.settings.n_jobs):
            return _duals(self.path.problem, self.linear[None])

    @lazy
    def _effects(self) -> Floats:
        """What new rows need: an effect of each cluster, column or fitted row."""
        return self.model.relatedness.effects(self._row_duals)[0]

    @lazy
    def _random(self) -> Floats:
        with own_threads(self.path.settings.n_jobs):
            return self.model.relatedness.times(self._row_duals)[0]

    @lazy
    def _fixed(self) -> Floats:
        solution = self.path.problem.unwhitened(self.solution)
        return solution.linear(self.model.design.matrix)[0] + self._loss.offset

    @lazy
    def _estimate_with_variants(self) -> Estimate:
        """The share if the variants' clear effects are left to the random effect."""
        loss, relatedness = self._loss, self.model.relatedness
        recipe, beside = self.model.design.recipe, loss.estimate.beside
        if isinstance(relatedness, ColumnKinship):
            others = np.setdiff1d(beside, relatedness.index)
        elif panel_of(recipe) and isinstance(relatedness, GivenKinship):
            others = beside[beside < recipe.n_columns]
        else:
            others = beside
        if others.size == beside.size:
            return loss.estimate
        return loss.effect.estimate_beside(others, loss.target, loss.used)

    def _scanned_problem(self) -> Problem:
        """A scan leaves out the other variants, so their effects are random too."""
        loss, estimate = self._loss, self._estimate_with_variants
        if estimate.share == loss.estimate.share:
            return self.problem
        original = self.path.problem.original
        return whiten(replace(original, loss=loss.with_estimate(estimate)))

    def _weights(self) -> pd.DataFrame:
        weights = super()._weights()
        if not isinstance(self.model.relatedness, ColumnKinship):
            return weights
        return weights.assign(polygenic=self._effects[-len(weights) :])

    def _weigh(self) -> Evidence:
        evidence = super()._weigh()
        units = np.ones(evidence.errors.shape[1])
        units[0] = cast(WhitenedMatrix, self.problem.matrix).level
        estimates, errors = evidence.estimates / units, evidence.errors / units
        return replace(evidence, estimates=estimates, errors=errors)

    def _standard_resid(self) -> Floats:
        return (self.problem.loss.response - self.linear) / (np.sqrt(self.scale) or 1.0)

    @property
    def _n_estimated(self) -> float:
        return self._n_params + (not np.isnan(self.residual_heritability))

    def _fit_facts(self) -> Facts:
        relatedness = self.model.relatedness
        share, residual = self.heritability, self.residual_heritability
        if isinstance(relatedness, ClusterIntercepts):
            source, name = count(len(relatedness.labels), "cluster"), "Intraclass corr."
        elif isinstance(relatedness, ColumnKinship):
            noun = "variant" if panel_of(self.model.design.recipe) else "column"
            source, name = count(relatedness.index.size, noun), "Heritability"
        else:
            source, name = "given kinship", "Heritability"
        return [
            ("Random effect", source),
            ("Variances by", self._variance_method()),
            (name, share),
            ("Residual heritability", None if residual == share else residual),
            ("CV R-squared", self.rsquared_cv),
            *super()._fit_facts(),
        ]

    def _variance_method(self) -> str | None:
        estimate = self._loss.estimate
        if self._loss.effect.beside == "all" or not estimate.beside.size:
            return "REML" if estimate.known else None
        return f"REML, beside {count(estimate.beside.size, 'column')}"

    def _notes(self) -> list[str]:
        if self._loss.estimate.known:
            return super()._notes()
        note = (
            "The data cannot tell a random effect from the error, so the fit has none."
        )
        return [*super()._notes(), note]


def _duals(problem: WhitenedProblem, linear: Floats) -> Floats:
    """Return the vectors whose products with K are the random parts of some fits."""
    loss = problem.mixed_loss
    return loss.estimate.share * loss.duals(problem.loss.response - linear)


def _part(which: str, fixed: Any, random: Any) -> Any:
    """Return a part or their sum; a row that lacks the fixed part has neither."""
    if which == "fixed":
        return fixed
    return 0 * fixed + random if which == "random" else fixed + random
