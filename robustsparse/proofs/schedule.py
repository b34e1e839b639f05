"""Sharing the work of a proof between searches, and saying how it ended.

Which search wins depends on the data as well as its shape, so they take turns. Each
waits until the others have used the steps that it expects to need, which leaves a clear
favourite to run alone. Work is counted in steps, so the outcome is reproducible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from robustsparse.proofs.bounds import Bounds
from robustsparse.proofs.goal import Search

# The steps that "auto" may spend on a proof: a few seconds.
AUTO_STEPS = 6e9
# More steps than any machine takes in a second.
STEPS_PER_SECOND = 1e11
# A better fit makes a proof easier, so this share of the steps goes on new starts.
RESTART_SHARE = 0.05
# The widest gap that counts as closed. Rounding can leave more than `PROOF_GAP`.
OPTIMAL_GAP = 1e-6


@dataclass
class ScheduledSearch:
    """A search, with the steps that it needs at least and may need."""

    search: Search
    least: float
    expected: float
    share: float = 1.0
    steps: int = 0

    def priority(self) -> float:
        """Return its place in the queue; the least goes next."""
        return max(self.expected, self.steps) / self.share


class Restart(NamedTuple):
    """A fresh run of a heuristic, and the steps that it counts for.

    A fallback also runs a few times in place of a proof that is out of reach.
    """

    run: Callable[[], object]
    steps: int
    is_fallback: bool = True


class Limits(NamedTuple):
    """When to stop. With no `time_limit`, only the method "auto" has a budget."""

    method: str
    time_limit: float | None
    gap: float

    @classmethod
    def read(
        cls, method: Any, methods: tuple[str, ...], time_limit: Any, gap: Any
    ) -> "Limits":
        """Check the user's options."""
        if method not in methods:
            listed = ", ".join(map(repr, methods))
            raise ValueError(f"method must be one of {listed}, not {method!r}")
        if time_limit is not None and not (
            isinstance(time_limit, Real) and float(time_limit) > 0
        ):
            raise ValueError(
                f"time_limit must be a positive number of seconds, not {time_limit!r}"
            )
        if not (isinstance(gap, Real) and 0 <= float(gap) < 1):
            raise ValueError(
                f"gap must be a share, at least 0 and under 1, not {gap!r}"
            )
        return cls(
            method, None if time_limit is None else float(time_limit), float(gap)
        )


def prove(
    bounds: Bounds[Any],
    limits: Limits,
    searches: list[ScheduledSearch],
    restart: Restart | None,
) -> str:
    """Run those searches that have some hope within the limits; return the status."""
    reach = np.inf
    if limits.time_limit is not None:
        reach = STEPS_PER_SECOND * max(limits.time_limit, 1.0)
    elif limits.method == "auto":
        bounds.budget = reach = AUTO_STEPS
    searches = [scheduled for scheduled in searches if scheduled.least <= reach]
    alive = _interleave(bounds, limits.gap, searches, restart)

    if restart and not alive:
        # With no proof in sight, look for a better fit: briefly, or for the time given.
        restarts = restart.is_fallback * RESTART_SHARE * AUTO_STEPS // restart.steps
        if limits.time_limit is not None and limits.time_limit < np.inf:
            restarts = np.inf
        while restarts > 0 and bounds.may_continue():
            restart.run()
            restarts -= 1

    if bounds.within(OPTIMAL_GAP):
        return "optimal"
    if bounds.within(limits.gap):
        return "gap_reached"
    if bounds.seconds_left <= 0:
        return "time_limit"
    if alive or bounds.forecast < np.inf:
        return "work_limit"
    return "stalled" if searches else "heuristic"


def _interleave(
    bounds: Bounds[Any],
    gap: float,
    searches: list[ScheduledSearch],
    restart: Restart | None,
) -> bool:
    """Run the searches until the gap is closed, or the steps or the time are spent.

    Returns False if instead they all give up.
    """
    searches, restarts, budget = list(searches), 1, bounds.budget
    while not bounds.within(gap) and bounds.steps < budget and bounds.may_continue():
        if bounds.forecast < np.inf:  # A favourite gave up, so long shots are off too.
            searches = [each for each in searches if each.expected <= budget]
        if not searches:
            return False
        if restart and restarts * restart.steps < RESTART_SHARE * bounds.steps:
            restart.run()
            restarts += 1
            bounds.steps += restart.steps
            continue
        scheduled = min(searches, key=ScheduledSearch.priority)
        taken = next(scheduled.search, None)
        if taken is None:
            searches.remove(scheduled)
        else:
            scheduled.steps += taken
            bounds.steps += taken
    return True
