"""The results of least trimmed squares."""

from robustsparse.records import record
from robustsparse.report.summary import Facts
from robustsparse.results.bounded import BoundedResults
from robustsparse.results.high_breakdown import HighBreakdownResults


@record
class LeastTrimmedSquaresResults(HighBreakdownResults, BoundedResults):
    """A least trimmed squares fit, with its outliers and efficient refits.

    `params`, `resid` and `predict` belong to the raw fit, which has no standard
    errors. For those, use `reweighted` or `mm`. `converged` says that the fit is
    least squares on its own `h` nearest rows, so a local minimum.

    Attributes
    ----------
    n_starts : int
        The number of random starts.
    """

    n_starts: int

    _summed = True
    _option = "h"

    def _facts(self) -> Facts:
        facts = super()._facts()
        if self.method == "exact":
            return self._with_proof(facts)
        is_searched = self.problem.keep < self.nobs and not self.exact_fit
        search = f"best of {self.n_starts:,} starts, not proven"
        return [*facts, ("Raw fit", search if is_searched else None)]

    def _notes(self) -> list[str]:
        proof = self._proof_notes() if self.method == "exact" else []
        return [*proof, *super()._notes()]
