"""What the results of every search for a proven optimum share."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats
from robustsparse.records import lazy, record
from robustsparse.report.numbers import format_value
from robustsparse.report.plots.bounds import plot_bounds
from robustsparse.report.summary import Facts
from robustsparse.results.base import Results

# Why a fit is not proven optimal, by status.
REASONS = {
    "gap_reached": "the search stopped at the gap that was asked for",
    "gap_reached_within_big_m": "the solver stopped at the gap that was asked for",
    "time_limit": "the time limit was reached",
    "work_limit": "the proof needs more than the default amount of work",
    "stalled": "the search ran out of precision or memory",
    "heuristic": "no proof was attempted",
}
# A longer search is advised if a proof seems to need at most this many times the work.
WORTH_WAITING = 100


@record
class BoundedResults(Results):
    """A fit, and what is proven about its `objective`.

    Attributes
    ----------
    status : str
        ``"optimal"``: no fit has a lower objective, to a relative 1e-6.
        ``"gap_reached"``, ``"time_limit"``, ``"work_limit"`` and ``"stalled"``: the
        proof stopped short, at `lower_bound`. ``"heuristic"``: none was attempted.
    lower_bound : float
        No fit has a lower objective.
    method : str
        The method that was asked for.
    run_objectives : ndarray
        The objective that each independent run of the heuristic reached.
    work_needed : float
        A rough guess at the work of a whole proof, as a multiple of that done. It is
        infinite if there was no sign of an end. It means nothing once `status` is
        ``"optimal"``, and may then be infinite too.
    trace : ndarray
        The numbers of `history`.
    """

    status: str
    lower_bound: float
    method: str
    run_objectives: Floats
    work_needed: float
    trace: Floats

    @property
    def objective(self) -> float:
        """The value that the fit minimises."""
        return float(self.trace[-1, 1])

    @property
    def gap(self) -> float:
        """The share of the objective that is not proven necessary; 1 with no bound."""
        if self.lower_bound == 0:
            return float(self.status != "optimal")
        return 1 - self.lower_bound / self.objective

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

    def _with_proof(self, facts: Facts) -> Facts:
        """Add what is proven, and leave out a convergence that could pass for it."""
        is_open = self.status != "optimal"
        if is_open and self.converged:
            facts = [fact for fact in facts if fact[0] != "Converged"]
        facts = [*facts, ("Method", self.method), ("Status", self.status)]
        if self.lower_bound or not is_open:
            facts += [("Lower bound", self.lower_bound), ("Gap", f"{self.gap:.2%}")]
        if not is_open:
            facts.append(("Proven optimal", True))
        if is_open and (runs := self.run_objectives.size) > 1:
            facts += [
                ("Runs at this objective", f"{self._runs_within(1e-6)} of {runs}")
            ]
        return facts

    def _runs_within(self, share: float) -> int:
        return int(np.sum(self.run_objectives <= self.objective * (1 + share)))

    def _scope(self) -> str:
        """Return the start of a sentence on the fits that the bound covers."""
        return "No coefficients give"

    def _proof_notes(self) -> list[str]:
        """Return the caution on a fit that is not proven optimal."""
        return [] if self.status == "optimal" else [self._what_is_proven()]

    def _what_is_proven(self) -> str:
        scope = self._scope()
        reason = REASONS[self.status]
        if self.status == "heuristic" and self.method in ("auto", "exact"):
            reason = "a proof is out of reach at this size"
        known = "This is the best fit found, and a better one may exist."
        if self.lower_bound:
            known = (
                f"{scope} an objective under {format_value(self.lower_bound)}, which "
                f"is {self.gap:.2%} below this fit's."
            )
        return " ".join([f"Not proven optimal: {reason}.", known, *self._outlook()])

    def _outlook(self) -> list[str]:
        """Return sentences on the runs that agree, and on what more time would do."""
        notes = []
        if (runs := self.run_objectives.size) > 1:
            notes.append(
                f"Of {runs:,} independent runs of the heuristic, "
                f"{self._runs_within(1e-6):,} reached this objective and "
                f"{self._runs_within(0.01):,} came within 1% of it."
            )
        if self.status in ("work_limit", "time_limit") and self.method != "milp":
            notes.append(
                "The work so far suggests that a longer time_limit may finish the "
                "proof."
                if self.work_needed <= WORTH_WAITING
                else "Nothing in the work so far suggests that a proof is near."
            )
        return notes
