"""Sharing the work of a proof between the searches.

Which search wins depends on the data as well as its shape, so they take turns. Each
waits until the others have used the steps that it expects to need, which leaves a clear
favourite to run alone. Work is counted in steps, so the outcome is reproducible.
"""

from collections.abc import Callable
from dataclasses import dataclass

from robustsparse.robust.lqs.box_search import box_search, least_box_steps
from robustsparse.robust.lqs.goal import TURN, Search
from robustsparse.robust.lqs.heuristic import heuristic_steps
from robustsparse.robust.lqs.problem import Bounds
from robustsparse.robust.lqs.subset_search import (
    least_subset_steps,
    staged_subset_search,
    subset_search,
)

# A better fit makes a proof easier, so this share of the steps goes on new starts.
RESTART_SHARE = 0.1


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


def schedule_searches(
    bounds: Bounds, gap: float, reach: float
) -> list[ScheduledSearch]:
    """Return the searches that have some hope of a bound within `reach` steps."""
    problem = bounds.problem
    subsets, boxes = least_subset_steps(problem), least_box_steps(problem)
    deepening = 1 + (problem.nobs / 100) ** 3
    searches = [
        ScheduledSearch(subset_search(bounds, gap), subsets, subsets * deepening),
        ScheduledSearch(
            staged_subset_search(bounds, gap), subsets, 3 * subsets + TURN, 0.25
        ),
        ScheduledSearch(box_search(bounds, gap), boxes, 3 * boxes + TURN),
    ]
    return [scheduled for scheduled in searches if scheduled.least <= reach]


def interleave(
    bounds: Bounds,
    gap: float,
    searches: list[ScheduledSearch],
    budget: float,
    restart: Callable[[], None] | None,
) -> bool:
    """Run the searches until the gap is closed, or the steps or the time are spent.

    Returns False if instead they all give up.
    """
    restart_steps = heuristic_steps(bounds.problem)
    searches, steps, restarts = list(searches), 0, 1
    while not bounds.within(gap) and steps < budget and bounds.may_continue():
        if not searches:
            return False
        if restart and restarts * restart_steps < RESTART_SHARE * steps:
            restart()
            restarts, steps = restarts + 1, steps + restart_steps
            continue
        scheduled = min(searches, key=ScheduledSearch.priority)
        taken = next(scheduled.search, None)
        if taken is None:
            searches.remove(scheduled)
        else:
            scheduled.steps, steps = scheduled.steps + taken, steps + taken
    return True
