"""Diagnostics of a penalised fit: its rows' influence, and its columns' gradient."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.classes.influence import measure_rows
from robustsparse.inference.influence import leverages, scaled_residuals
from robustsparse.inference.twins import find_twins
from robustsparse.path.basis import make_basis
from robustsparse.path.problem import Problem
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts, ShortRepr


@record
class Influence(ShortRepr):
    """Regression diagnostics, with the selected columns taken as given.

    A row with leverage 1 is fitted exactly, and its other measures are NaN.

    Attributes
    ----------
    resid : Series
        The fit's residuals.
    resid_standardized : Series
        Each row's score over its standard deviation. That is the residual over the
        scale for least squares, and Pearson's residual for a likelihood.
    hat_matrix_diag : Series
        Leverage in the weighted least squares problem of the selected columns.
    df_resid : float
        The degrees of freedom of the scale; infinite if it is known.
    """

    resid: pd.Series
    resid_standardized: pd.Series
    hat_matrix_diag: pd.Series
    df_resid: float

    @lazy
    def resid_studentized(self) -> pd.Series:
        """Standardised residuals, corrected for leverage."""
        return self.resid_standardized / np.sqrt(self._left)

    @property
    def resid_studentized_internal(self) -> pd.Series:
        """The same as `resid_studentized`."""
        return self.resid_studentized

    @lazy
    def resid_studentized_external(self) -> pd.Series:
        """Studentised residuals, with a scale that leaves each row out."""
        if self.df_resid <= 1:
            return self.resid_studentized * np.nan
        share = (1 - self.resid_studentized**2 / self.df_resid) / (
            1 - 1 / self.df_resid
        )
        return self.resid_studentized / np.sqrt(share.clip(lower=0))

    @lazy
    def cooks_distance(self) -> pd.Series:
        """How far the coefficients would move without each row, by one Newton step."""
        hat = self.hat_matrix_diag
        return self.resid_studentized**2 * hat / self._left / max(hat.sum(), 1.0)

    @lazy
    def dffits(self) -> pd.Series:
        """How far each row moves its own fitted value, in standard errors."""
        odds = self.hat_matrix_diag / self._left
        return self.resid_studentized_external * np.sqrt(odds)

    def summary_frame(self) -> pd.DataFrame:
        """Return the measures side by side, with a row for each row fitted."""
        columns = {
            "resid": self.resid,
            "standard_resid": self.resid_studentized,
            "student_resid": self.resid_studentized_external,
            "hat_diag": self.hat_matrix_diag,
            "cooks_d": self.cooks_distance,
            "dffits": self.dffits,
        }
        arrays = {name: column.array for name, column in columns.items()}
        return pd.DataFrame(arrays, self.resid.index)

    @property
    def _left(self) -> pd.Series:
        return 1 - self.hat_matrix_diag.where(self.hat_matrix_diag < 1)

    def _headline(self) -> Facts:
        return [
            ("Observations", len(self.resid)),
            ("Largest leverage", self.hat_matrix_diag.max()),
            ("Largest studentised residual", self.resid_studentized.abs().max()),
            ("Largest Cook's distance", self.cooks_distance.max()),
        ]


def measure_influence(fit: Any) -> Influence:
    """Return the diagnostics of a penalised fit's rows."""
    problem, loss, design = fit.problem, fit.problem.loss, fit.model.design
    linear = fit.linear - loss.offset
    plain = problem.adapted()
    ridge = fit.alpha * (1 - problem.l1_ratio) * plain.penalty_weights[fit.support]
    if problem.is_ridge and problem.standardize:
        ridge *= (make_basis(plain).spread * problem.matrix.scale)[fit.support] ** 2
    hat = leverages(problem, fit.selected_columns, linear, ridge)
    df = round(loss.nobs - hat.sum(), 6)
    return Influence(
        resid=fit.resid,
        resid_standardized=design.label_rows(scaled_residuals(problem, linear, df)),
        hat_matrix_diag=design.label_rows(hat),
        df_resid=np.inf if loss.has_unit_dispersion else df,
    )


def measure_class_influence(fit: Any) -> Influence:
    """Return the same for several classes, whose residuals count by their length."""
    problem = fit.problem.on_columns(fit.support, fit.selected_columns)
    coefs, loss = fit.solution.first_coefs()[:, fit.support], fit.problem.loss
    found = measure_rows(problem, fit.alpha, coefs, fit.linear)
    hat, pearson, studentized, move = map(fit.model.design.label_rows, found)
    influence = Influence(
        resid=fit.model.design.label_rows(-np.expm1(loss.log_probability(fit.linear))),
        resid_standardized=pearson,
        hat_matrix_diag=hat,
        df_resid=np.inf,
    )
    cooks = move**2 / max(hat.sum(), 1.0)
    vars(influence).update(
        resid_studentized=studentized, dffits=move, cooks_distance=cooks
    )
    return influence


def gradient_and_twins(
    problem: Problem, linear: Floats, support: Ints
) -> tuple[Floats, list[tuple[int, Ints]]]:
    """Return the gradient and the selected columns' duplicates, from one pass."""
    noise = np.random.default_rng(0).random(linear.shape[-1]) - 0.5
    score = problem.loss.score(linear - problem.loss.offset)
    products = problem.matrix.correlate(np.vstack([score, noise]))
    gradient = products[:-1] if score.ndim > 1 else products[0]
    return gradient, find_twins(problem.matrix, products[-1], support)
