"""What the results of the generalised linear and Cox models share."""

from dataclasses import replace
from typing import Self, cast

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.arrays import Floats
from robustsparse.data.messages import listing
from robustsparse.exceptions import warn
from robustsparse.inference.separation import runaway_columns
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.records import lazy, record
from robustsparse.report.summary import Table
from robustsparse.results.penalized import PenalizedResults

# The search for runaway coefficients holds this many entries of columns at most.
LARGEST_SEARCH = 2**25


@record
class LikelihoodResults(PenalizedResults):
    """A penalised fit whose coefficients are logarithms of ratios."""

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the selected columns' odds, rate, mean or hazard ratios per unit.

        Their intervals are at level ``1 - alpha``.
        """
        limits = self.conf_int(alpha).loc[self.selected].to_numpy().T
        frame = self._ratios.to_frame()
        frame[f"[{alpha / 2:g}"], frame[f"{1 - alpha / 2:g}]"] = _ratio(limits)
        return frame

    def _coefficient_frame(self, alpha: float) -> pd.DataFrame:
        frame = super()._coefficient_frame(alpha)
        frame.insert(1, self._ratio_name, self._ratios)
        return frame

    @lazy
    def diverging(self) -> pd.Index:
        """The selected columns that separate some rows, and have no finite estimate."""
        loss, matrix = self._loss, self.problem.matrix
        if not 0 < self.df_model * matrix.shape[0] <= LARGEST_SEARCH or self.kkt > 1e-6:
            return self.selected[:0]
        # Where a penalty holds a coefficient back, the gradient is far from zero.
        slack = 1e-6 * (self.path.alpha_max or loss.score_scale)
        (free,) = ((np.abs(self.gradient) <= slack) & ~self._is_at_bound)[
            self.support
        ].nonzero()
        if self._is_shrunk_by_ridge:
            free = free[self.problem.penalty_weights[self.support[free]] == 0]
        if free.size == 0:
            return self.selected[:0]
        index = self.support[free, None]
        linear, intercept = self.linear - loss.offset, self.problem.intercept
        columns = self.selected_columns[free] - intercept * matrix.center[index]
        columns /= matrix.scale[index]
        return self.selected[free[runaway_columns(loss, columns, linear, intercept)]]

    @property
    def _ratio_name(self) -> str:
        raise NotImplementedError

    @property
    def _loss(self) -> SmoothLoss:
        return cast(SmoothLoss, self.problem.loss)

    @property
    def _ratios(self) -> pd.Series:
        values = _ratio(self.slopes[self.support])
        return pd.Series(values, self.selected, name=self._ratio_name)

    def _divergence_note(self) -> str:
        return (
            f"There is no finite estimate for {listing(self.diverging.tolist())}: some "
            "rows are separated, so the likelihood rises without end. The coefficients "
            "shown are where it stopped rising measurably. Merge rare levels, or "
            "penalise these columns with a ridge part or the lasso."
        )

    def _checked(self) -> Self:
        if len(self.diverging):
            warn(self._divergence_note(), ConvergenceWarning)
        return self

    def _notes(self) -> list[str]:
        notes = [self._divergence_note()] if len(self.diverging) else []
        weights = self.model.design.per_row.get("weights")
        if weights is not None and weights.max() > 1 and not (weights % 1).any():
            notes.append(
                "The weights are whole numbers, and were read as relative: each row is "
                "one observation. If they count observations, pass them as "
                "freq_weights."
            )
        if not np.isnan(self._evidence.errors[0, 1:]).all():
            notes.append(
                f"Intervals are for coef, the log {self._ratio_name}; ratios() "
                "has those of the ratio."
            )
        return [*notes, *super()._notes()]

    def _tables(self, alpha: float) -> list[Table]:
        # Beside a ratio, a bare interval would be read as the ratio's.
        lower = f"[{alpha / 2:g}"
        return [
            replace(table, frame=table.frame.rename(columns={lower: f"coef {lower}"}))
            for table in super()._tables(alpha)
        ]


def _ratio(coefs: Floats) -> Floats:
    # A column in tiny units can have a ratio beyond the range of a float.
    with np.errstate(over="ignore"):
        return np.exp(coefs)
