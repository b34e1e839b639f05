"""The results of least quantile of squares."""

import math

from robustsparse.records import record
from robustsparse.report.numbers import format_value
from robustsparse.report.summary import Facts
from robustsparse.results.bounded import BoundedResults
from robustsparse.results.high_breakdown import HighBreakdownResults


@record
class LeastQuantileResults(HighBreakdownResults, BoundedResults):
    """A least-quantile fit, and what is proven about it.

    Attributes
    ----------
    big_m : float
        NaN, except for ``method="milp"``. Its bound, whatever the status, holds only
        among fits whose fitted values are all this close to those it started from. It
        has the statuses ``"optimal_within_big_m"`` and ``"gap_reached_within_big_m"``.
    converged : bool
        Whether `params` was checked to be the minimax fit of the rows that it covers.
        A time limit leaves no time for the check.
    """

    big_m: float

    def _headline(self) -> Facts:
        return [*super()._headline(), ("Status", self.status)]

    def _facts(self) -> Facts:
        return self._with_proof(super()._facts())

    def _notes(self) -> list[str]:
        return [*self._proof_notes(), *super()._notes()]

    def _scope(self) -> str:
        if math.isnan(self.big_m):
            return super()._scope()
        return (
            f"Among fits that stay within {format_value(self.big_m)} (the big M) of "
            "the start's fitted values, none gives"
        )

    def _what_is_proven(self) -> str:
        if self.status != "optimal_within_big_m":
            return super()._what_is_proven()
        return (
            f"Not proven optimal outright. {self._scope()} a lower objective. "
            'For a proof with no such condition, use method="exact".'
        )
