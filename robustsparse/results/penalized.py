"""The results of a penalised model at one alpha."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.matrices.edits import require_unchanged
from robustsparse.records import lazy, record
from robustsparse.report import plots
from robustsparse.report.summary import Facts
from robustsparse.results.caveats import caveats
from robustsparse.results.inferential import InferentialResults
from robustsparse.results.path import describe_penalty
from robustsparse.tuning.choice import Tuning
from robustsparse.tuning.held_out import Fold, map_held_out


@record
class PenalizedResults(InferentialResults):
    """A penalised fit, with its tuning, its plots and its summary."""

    @lazy
    def cv(self) -> pd.DataFrame | None:
        """The score of each alpha and gamma tried; None if alpha was given."""
        if (tuning := self.tuning) is None:
            return None
        se = tuning.se
        if tuning.owes_errors:
            require_unchanged(self.problem.matrix)
            se = tuning.standard_errors(self.problem)
        return pd.DataFrame(
            {
                "alpha": tuning.alphas,
                "gamma": tuning.gammas,
                "mean": tuning.mean,
                "se": se,
                "n_selected": tuning.n_selected,
            }
        )

    @lazy
    def cv_fittedvalues(self) -> pd.Series:
        """Each row's mean prediction by the folds that held it out; else NaN."""
        if not (self.tuning and self.tuning.n_folds):
            raise ValueError("this fit was not cross-validated")
        design, loss = self.model.design, self.problem.loss
        rows, counts, linear = self._predict_held_out(self.tuning.folds)
        means, given = self._mean(linear + loss.offset[rows]), design.given_row[rows]
        tests = np.bincount(given, counts, design.firsts.size)
        totals = np.bincount(given, counts * means, design.firsts.size)
        return self._by_row((totals / np.where(tests, tests, np.nan))[design.given_row])

    def plot_path(self, *, max_labels: int = 10, ax: Any = None) -> Any:
        """Draw the path with this fit's alpha marked, and return the figure.

        Parameters
        ----------
        max_labels : int
            How many of the largest coefficients to name.
        ax : Axes, optional
        """
        alpha = (self.refit_of or self).alpha
        return self.path.plot(alpha=alpha, max_labels=max_labels, ax=ax)

    def plot_cv(self, *, ax: Any = None) -> Any:
        """Draw the tuning score against alpha, and return the figure.

        Parameters
        ----------
        ax : Axes, optional
        """
        if (tuning := self.tuning) is None:
            raise ValueError("alpha was given, so there is no tuning score to draw")
        label = f"Cross-validated {tuning.label}" if tuning.n_folds else tuning.label
        return plots.plot_cv(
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
        fitted, labels = self.fittedvalues.to_numpy(), self.fittedvalues.index
        leverage = self.get_influence().hat_matrix_diag.to_numpy()
        return plots.plot_diagnostics(
            fitted, self._standard_resid(), labels, leverage=leverage, ax=ax
        )

    # Subclasses extend or replace what follows.

    def _held_out_errors(self) -> tuple[Floats, Floats] | None:
        if self.problem.loss.is_likelihood:
            return None
        if self.tuning and self.tuning.n_folds:
            folds = self.tuning.folds
        else:
            folds = self.model._folds_at(self.path, (self.refit_of or self).alpha)
        rows, counts, linear = self._predict_held_out(folds)
        loss = self.problem.loss
        return loss.response[rows] - loss.offset[rows] - linear, counts

    def _predict_held_out(self, folds: list[Fold]) -> tuple[Any, ...]:
        """Return the rows that some folds test, their counts and their predictions."""
        matrix, loss = require_unchanged(self.problem.matrix), self.problem.loss

        def held_out(fold: Fold, rows: Ints, linear: Floats) -> tuple[Any, ...]:
            return rows, (loss.counts - fold.training.counts)[rows], linear[0]

        pieces = map_held_out(held_out, matrix, folds, None)
        return tuple(map(np.concatenate, zip(*pieces, strict=True)))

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
            ("Selected", self._selected_share()),
            *super()._headline(),
        ]

    def _facts(self) -> Facts:
        *data, converged = super()._facts()
        tuning, original = self.tuning, self.refit_of or self
        scored = tuning and tuning.n_folds and not self.refit_of
        return [
            *data,
            ("Selected columns", self._selected_share()),
            ("Constant columns", self._n_constant or None),
            ("Penalty", describe_penalty(self.problem)),
            ("Alpha", original.alpha),
            ("Gamma", self.gamma),
            ("L1 ratio", None if self.model.l1_ratio == 1 else self.model.l1_ratio),
            ("Tuned by", tuning and self._tuning_rule(tuning)),
            *([(f"CV {tuning.label}", tuning.score)] if tuning and scored else []),
            *self._fit_facts(),
            (
                "Locally convex",
                self.convex if self.gamma and not self.refit_of else None,
            ),
            converged,
        ]

    def _notes(self) -> list[str]:
        return [*caveats(self), *super()._notes()]

    @property
    def _n_constant(self) -> int:
        """Count the constant columns left at zero, but for the user's intercept."""
        idle = np.count_nonzero(self.problem.matrix.constant & (self.slopes == 0))
        return int(idle) - (self.model.design.layout.intercept_column is not None)

    def _selected_share(self) -> str:
        layout = self.model.design.layout
        size = layout.n_columns - (layout.intercept_column is not None)
        return f"{self.df_model:,} of {size:,}"

    @staticmethod
    def _tuning_rule(tuning: Tuning) -> str:
        if not tuning.n_folds:
            return tuning.label
        rule = "1 SE" if tuning.select == "cv1se" else "best"
        return f"CV, {tuning.n_folds} folds, {rule}"
