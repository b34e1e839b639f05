"""The best fit so far and a lower bound on the optimum, as a search moves them."""

import time
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.runtime.progress import SILENT, Progress

# A proof shows that no fit is better by this share of the objective.
PROOF_GAP = 1e-8


class Fit(NamedTuple):
    """Coefficients and their objective."""

    objective: float
    coef: Floats


class Minimization(Protocol):
    """A problem whose objective is never negative."""

    def is_exact(self, fit: Fit) -> bool:
        """Tell whether the objective of `fit` is zero, up to rounding."""


Posed = TypeVar("Posed", bound=Minimization)


class Bounds(Generic[Posed]):
    """The best fit so far and a lower bound on the optimum, with their history.

    Attributes
    ----------
    steps : int
        The work spent on the proof. A step is scaled to take about a nanosecond.
    budget : float
        The most steps that the proof may take.
    forecast : float
        The steps in all that a search foresaw when it gave up; infinite if none has.
    rises : list
        The steps and the lower bound, each time that it rose.
    runs : list
        The objective that each independent run of the heuristic reached.
    """

    def __init__(
        self,
        problem: Posed,
        time_limit: float | None = None,
        progress: Progress = SILENT,
    ) -> None:
        self.problem = problem
        self.best = Fit(np.inf, np.zeros(0))
        self.lower, self.steps = 0.0, 0
        self.budget = self.forecast = np.inf
        self.is_exact = False
        self.history: list[tuple[float, float, float]] = []
        self.rises: list[tuple[int, float]] = []
        self.runs: list[float] = []
        self._time_limit = np.inf if time_limit is None else time_limit
        self._progress = progress
        self._started = time.perf_counter()

    @property
    def seconds_left(self) -> float:
        """What remains of the time limit."""
        return self._time_limit - (time.perf_counter() - self._started)

    @property
    def gap(self) -> float:
        """The share of the best objective that is not proven necessary."""
        return 0.0 if self.is_exact else 1 - self.lower / self.best.objective

    def target(self, gap: float) -> float:
        """Return the lower bound that would bring the relative gap down to `gap`."""
        return 0.0 if self.is_exact else self.best.objective * (1 - max(gap, PROOF_GAP))

    def within(self, gap: float) -> bool:
        """Tell whether the best fit is proven to be within `gap` of the optimum."""
        return self.lower >= self.target(gap)

    def offer(self, fit: Fit) -> None:
        """Keep `fit` if it is the best so far, by more than rounding."""
        if fit.objective < self.best.objective * (1 - 1e-13) and not self.is_exact:
            self.best, self.is_exact = fit, self.problem.is_exact(fit)
            self.record()

    def offer_run(self, fit: Fit) -> None:
        """Offer the end of a run of the heuristic that knew nothing of the others."""
        self.runs.append(fit.objective)
        self.offer(fit)

    def prove(self, lower: float) -> None:
        """Take note that no fit has an objective under `lower`."""
        if lower > self.lower:
            self.lower = lower
            self.rises.append((self.steps, lower))
            self.record()

    def record(self) -> None:
        """Add the present bounds to the history."""
        seconds = time.perf_counter() - self._started
        self.history.append((seconds, self.best.objective, self.lower))

    def may_continue(self) -> bool:
        """Show progress, and tell whether there is time and reason to go on."""
        if self.is_exact:
            return False
        self._progress.tick(note=f"gap {self.gap:.1%}")
        return self.seconds_left > 0
