"""The results of least quantile of squares."""

import math
from typing import Any

import pandas as pd

from robustsparse.arrays import Floats
from robustsparse.records import lazy, record
from robustsparse.report.numbers import format_value
from robustsparse.report.plots.bounds import plot_bounds
from robustsparse.report.summary import Facts
from robustsparse.results.high_breakdown import HighBreakdownResults

# Why a fit is not proven optimal, by status.
REASONS = {
    "gap_reached": "the search stopped at the gap that was asked for",
    "gap_reached_within_big_m": "the solver stopped at the gap that was asked for",
    "time_limit": "the time limit was reached",
    "work_limit": "the default amount of work ran out; set time_limit to search longer",
    "stalled": "the search ran out of precision or memory",
    "heuristic": "no proof was attempted",
}


@record
class LeastQuantileResults(HighBreakdownResults):
    """A least-quantile fit, and what is proven about it.

    Attributes
    ----------
    status : str
        ``"optimal"``: no coefficients give a lower objective, to a relative 1e-6.
        ``"gap_reached"``, ``"time_limit"``, ``"work_limit"`` and ``"stalled"``: the
        proof stopped short, at `lower_bound`. ``"heuristic"``: none was attempted.
        ``"optimal_within_big_m"`` and ``"gap_reached_within_big_m"``: see `big_m`.
    lower_bound : float
        No coefficients give a lower objective, subject to `big_m`.
    big_m : float
        NaN, except for ``method="milp"``. Its bound, whatever the status, holds only
        among fits whose fitted values are all this close to those it started from.
    method : str
        The method that was asked for.
    converged : bool
        Whether `params` was checked to be the minimax fit of the rows that it covers.
        A time limit leaves no time for the check.
    trace : ndarray
        The numbers of `history`.
    """

    status: str
    lower_bound: float
    big_m: float
    method: str
    trace: Floats

    @property
    def gap(self) -> float:
        """The share of the objective that is not proven necessary; 1 with no bound."""
        return 0.0 if self.exact_fit else 1 - self.lower_bound / self.objective

    @lazy
    def history(self) -> pd.DataFrame:
        """The best objective and lower bound after each change, by seconds elapsed."""
        return pd.DataFrame(self.trace, columns=["seconds", "objective", "lower_bound"])

    def plot_gap(self, *, label: str = "", ax: Any = None) -> Any:
        """Draw the objective and its lower bound over time, and return the figure.

        Parameters
        ----------
        label : str
            The run's name in the legend.
        ax : Axes, optional
            To compare runs, draw each on the same axes with a `label` of its own.
        """
        return plot_bounds({label: self.history}, ax=ax)

    def _headline(self) -> Facts:
        return [*super()._headline(), ("Status", self.status)]

    def _facts(self) -> Facts:
        return [
            *super()._facts(),
            ("Method", self.method),
            ("Status", self.status),
            ("Lower bound", self.lower_bound),
            ("Gap", f"{self.gap:.2%}"),
        ]

    def _notes(self) -> list[str]:
        return [self._what_is_proven(), *super()._notes()]

    def _what_is_proven(self) -> str:
        if self.status == "optimal":
            return "Proven optimal: no coefficients give a lower objective."
        if math.isnan(self.big_m):
            scope = "No coefficients give"
        else:
            scope = (
                f"Among fits that stay within {format_value(self.big_m)} (the big M) "
                "of the start's fitted values, none gives"
            )
        if self.status == "optimal_within_big_m":
            return (
                f"Not proven optimal outright. {scope} a lower objective. "
                'For a proof with no such condition, use method="exact".'
            )
        verdict = f"Not proven optimal: {REASONS[self.status]}."
        if self.status == "heuristic" and self.method == "auto":
            verdict = "Not proven optimal: a proof is out of reach at this size."
        if self.lower_bound == 0:
            return f"{verdict} This is the best fit found, and a better one may exist."
        return (
            f"{verdict} {scope} an objective under {format_value(self.lower_bound)}, "
            f"which is {self.gap:.2%} below this fit's."
        )
