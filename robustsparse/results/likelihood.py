"""What the results of the generalised linear and Cox models share."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.arrays import Floats
from robustsparse.data.layout import Names
from robustsparse.data.messages import listing
from robustsparse.data.naming import Labels
from robustsparse.exceptions import warn
from robustsparse.inference.separation import runaway_columns
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.records import lazy, record
from robustsparse.report.summary import Summary, Table
from robustsparse.report.tables import P_VALUES
from robustsparse.results.estimates import draw_estimates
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

    def plot_ratios(
        self,
        alpha: float = 0.05,
        *,
        standardize: bool = False,
        label: str = "",
        labels: Labels = None,
        hide: Names = None,
        max_rows: int = 30,
        ax: Any = None,
    ) -> Any:
        """Draw a forest plot of the ratios and their intervals, and return the figure.

        A spline's columns are left out, since only `plot_effect` makes sense of them.

        Parameters
        ----------
        alpha, standardize, label, labels, hide, max_rows, ax
            As in `plot_coefficients`.
        """
        return draw_estimates(
            {label: self},
            alpha,
            ratios=True,
            standardize=standardize,
            labels=labels,
            hide=hide,
            max_rows=max_rows,
            ax=ax,
        )

    def _coefficient_frame(self, alpha: float) -> pd.DataFrame:
        frame, ratios = super()._coefficient_frame(alpha), self.ratios(alpha)
        frame.insert(1, self._ratio_name, self._ratios)
        for place, end in enumerate(ratios.columns[1:], 2):
            if end in frame:
                frame.insert(place, f"ratio {end}", ratios[end])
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
        origin, scale = intercept * matrix.center[index], matrix.scale[index]
        is_runaway = runaway_columns(
            loss, (self.selected_columns[free] - origin) / scale, linear, intercept
        )
        return self.selected[free[is_runaway]]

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
        return [*notes, *super()._notes()]

    def _tables(self, alpha: float) -> list[Table]:
        tables = super()._tables(alpha)
        return [replace(t, frame=self._ratios_first(t.frame)) for t in tables]

    def _ratios_first(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Lead with each ratio, its own interval and its test, and then the logs."""
        if self._ratio_name not in frame:
            return frame
        ends = [name for name in frame if name.startswith("ratio ")]
        plain = {name: name.removeprefix("ratio ") for name in ends}
        ratios = [self._ratio_name, *plain.values()]
        frame = frame.drop(columns=ratios[1:]).rename(columns=plain)
        frame.loc[list(map(self.model.design.naming.is_basis, frame.index)), ratios] = (
            np.nan
        )
        start = frame.columns.get_loc("coef")
        first = [*frame.columns[:start], *ratios, *(n for n in frame if n in P_VALUES)]
        return frame[[*first, *frame.columns.drop(first)]]

    def _summary_at(self, alpha: float) -> Summary:
        # A file may hold a summary whose intervals were for the logs, and said so.
        summary = super()._summary_at(alpha)
        notes = [n for n in summary.notes if not n.startswith("Intervals are for coef")]
        return replace(summary, notes=notes)


def _ratio(coefs: Floats) -> Floats:
    # A column in tiny units can have a ratio beyond the range of a float.
    with np.errstate(over="ignore"):
        return np.exp(coefs)
