"""The results of a penalised model: its tuning, its summary and its plots."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.data.naming import Labels
from robustsparse.fitting import solve_folds
from robustsparse.path.problem import Problem
from robustsparse.records import lazy, record
from robustsparse.report.plots.paths import plot_cv
from robustsparse.report.plots.residuals import ResidualPlots
from robustsparse.report.summary import Facts, Table
from robustsparse.results.debiased import DebiasedResults
from robustsparse.results.evidence import (
    WIDE_RIDGE_NOTE,
    evidence_notes,
    evidence_tables,
)
from robustsparse.results.path import describe_penalty
from robustsparse.results.penalized_summary import (
    caveats,
    selected_share,
    selection_facts,
)
from robustsparse.results.variants import (
    matching_facts,
    relatedness_notes,
    table_with_variants,
)
from robustsparse.tuning.held_out import Fold, predict_held_out


@record
class PenalizedResults(DebiasedResults):
    """A penalised fit: its selected columns, their tests, its tuning and its plots."""

    @lazy
    def cv(self) -> pd.DataFrame | None:
        """The score of each alpha and gamma tried; None if alpha was given."""
        return self.tuning.frame(self.problem) if self.tuning else None

    @lazy
    def cv_fittedvalues(self) -> pd.Series:
        """Each row's mean prediction by the folds that held it out; else NaN."""
        if not (self.tuning and self.tuning.n_folds):
            raise ValueError("this fit was not cross-validated")
        design, loss = self.model.design, self._unwhitened_problem.loss
        rows, counts, linear = self._held_out()
        means, given = self._mean(linear + loss.offset[rows]), design.given_row[rows]
        shape = rows.size, design.firsts.size
        sums = sparse.csr_array((counts, (np.arange(rows.size), given)), shape)
        tests = sums.sum(axis=0)
        means = means @ sums / np.where(tests, tests, np.nan)
        return self._by_row(means[..., design.given_row])

    def plot_path(
        self, *, max_labels: int = 10, labels: Labels = None, ax: Any = None
    ) -> Any:
        """Draw the path with this fit's alpha marked, and return the figure.

        Parameters
        ----------
        max_labels : int
            How many of the largest coefficients to name.
        labels : mapping, optional
            The text to print for a name, as in `Results.summary`.
        ax : Axes, optional
        """
        alpha = (self.refit_of or self).alpha
        return self.path.plot(alpha=alpha, max_labels=max_labels, labels=labels, ax=ax)

    def plot_cv(self, *, ax: Any = None) -> Any:
        """Draw the tuning score against alpha, and return the figure.

        Parameters
        ----------
        ax : Axes, optional
        """
        if (tuning := self.tuning) is None:
            raise ValueError("alpha was given, so there is no tuning score to draw")
        label = f"Cross-validated {tuning.label}" if tuning.n_folds else tuning.label
        return plot_cv(
            self.cv,
            chosen=float(tuning.alphas[tuning.chosen]),
            chosen_gamma=self.gamma,
            ylabel=label,
            ax=ax,
        )

    def plot_diagnostics(self, *, ax: Any = None) -> Any:
        """Draw four views of the standardised residuals, and return the figure.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            Fewer than four get the first of the views.
        """
        leverage = self.get_influence().hat_matrix_diag.to_numpy(), "Leverage"
        plots = ResidualPlots(self._standard_resid(), self.resid.index)
        return plots.diagnostics(ax, self.fittedvalues.to_numpy(), leverage)

    @property
    def _unwhitened_problem(self) -> Problem:
        """The problem whose rows are those of the data."""
        return self.problem

    def _folds(self) -> list[Fold]:
        """Return the folds' fits at this alpha, which are solved now if need be."""
        if self.tuning and self.tuning.n_folds:
            return self.tuning.folds
        alphas = self.path.down_to((self.refit_of or self).alpha)
        return solve_folds(self.problem, self.model.design, alphas, self.path.settings)

    def _held_out(self) -> tuple[Ints, Floats, Floats]:
        """Return held-out rows, their counts and their linear predictors."""
        return predict_held_out(self._unwhitened_problem, self._folds())

    def _held_out_errors(self) -> tuple[Floats, Floats] | None:
        if self.problem.loss.is_likelihood and not self._errors_are_ratios:
            return None
        rows, counts, linear = self._held_out()
        loss = self._unwhitened_problem.loss
        if self._errors_are_ratios:
            return loss.response[rows] / self._mean(linear + loss.offset[rows]), counts
        return loss.response[rows] - loss.offset[rows] - linear, counts

    def _standard_resid(self) -> Floats:
        """Return residuals that have about unit variance if the model is right."""
        loss = self.problem.loss
        resid = self.resid.to_numpy() * np.sqrt(loss.unit_weights)
        length = np.hypot.reduce(resid * np.sqrt(loss.counts), initial=0)
        return resid / (length / np.sqrt(max(self.df_resid, 1)) or 1.0)

    def _fit_facts(self) -> Facts:
        """Return the summary's measures of fit."""
        return [("Log-likelihood", self.llf), ("AIC", self.aic), ("BIC", self.bic)]

    def _title(self) -> str:
        kind = "refit without the penalty" if self.refit_of else "results"
        return f"{type(self.model).__name__} {kind}"

    def _headline(self) -> Facts:
        return [
            ("Penalty", describe_penalty(self.problem)),
            ("Alpha", self.alpha),
            ("Selected", selected_share(self)),
            *super()._headline(),
        ]

    def _facts(self) -> Facts:
        *data, converged = super()._facts()
        convex = self.convex if self.gamma and not self.refit_of else None
        fit = [*self._fit_facts(), ("Locally convex", convex)]
        data += matching_facts(self.model.design)
        return [*data, *selection_facts(self), *fit, converged, *self._method_facts()]

    def _tables(self, alpha: float) -> list[Table]:
        if not (shown := self._reported()).any():
            return []
        layout, frame = self.model.design.layout, self._coefficient_frame(alpha)
        is_free = layout.arrange(1.0, self.problem.penalty_weights == 0)[shown] > 0
        tables = evidence_tables(frame, is_free, self._evidence, layout.names)
        return [table_with_variants(table, self.model.design) for table in tables]

    def _notes(self) -> list[str]:
        n_clusters, twins = self._n_clusters, (self.refit_of or self).twins
        notes = evidence_notes(self._evidence, self.model.design, n_clusters, twins)
        if self._evidence.columns.size < self.support.size:
            notes = [WIDE_RIDGE_NOTE]
        notes += relatedness_notes(self.model, n_clusters)
        return [*caveats(self), *notes]
