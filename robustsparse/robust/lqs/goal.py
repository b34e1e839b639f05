"""What an exact search is out to prove, as the best fit improves under it."""

from collections.abc import Callable, Iterator

from robustsparse.arrays import Floats
from robustsparse.robust.lqs.heuristic import descend
from robustsparse.robust.lqs.polish import polish
from robustsparse.robust.lqs.problem import PROOF_GAP, Bounds

# A search yields the steps of work that it has done since it last did, and ends when
# it has its bound or gives up. A step is scaled to take about a nanosecond.
Search = Iterator[int]

# The steps between yields.
TURN = 20_000_000
# The gaps that are proven on the way, so that a search cut short leaves a bound.
STAGES = (0.5, 0.1, 0.01)
# A search starts afresh once the objective is under this share of its origin's.
STALE = 0.8


def stages(gap: float) -> list[float]:
    """Return the gaps to prove in turn, ending with `gap`."""
    return [*(stage for stage in STAGES if stage > gap), gap]


class Goal:
    """To show that no fit is better than the best one by more than a relative gap.

    Levels are in units of the objective of `origin`, the best fit at the outset.
    """

    def __init__(self, bounds: Bounds, gap: float) -> None:
        self.bounds, self.gap, self.origin = bounds, gap, bounds.best
        self._margin = PROOF_GAP

    @property
    def target(self) -> float:
        """The level within which no q rows may fit."""
        return self._bound / self.origin.objective

    @property
    def enough(self) -> float:
        """A level above the target at which a fit is still an improvement."""
        objective = self.bounds.best.objective
        return objective * (1 - self._margin / 2) / self.origin.objective

    @property
    def is_stale(self) -> bool:
        """Whether the best fit has left the origin behind."""
        moved = self.bounds.best.objective < STALE * self.origin.objective
        return moved or self.bounds.is_exact

    def accept(self, change: Floats) -> None:
        """Take a fit that the search has found, given as its change from `origin`."""
        bounds, problem = self.bounds, self.bounds.problem
        promised = bounds.best.objective * (1 - self._margin / 4)
        found = problem.evaluate(self.origin.coef + self.origin.objective * change)
        bounds.offer(polish(problem, found))
        if bounds.best.objective < promised:
            descend(bounds, [bounds.best])
        else:
            # Rounding has misled the search. It goes on to prove a weaker bound.
            self._margin = min(4 * self._margin, (1 + self._margin) / 2)

    def reach(self) -> None:
        """Record that the search found no q rows within the target."""
        self.bounds.prove(self._bound)

    @property
    def _bound(self) -> float:
        return self.bounds.target(max(self.gap, self._margin))


def pursue(search: Callable[[Goal], Search], bounds: Bounds, gap: float) -> Search:
    """Run a search for this gap, afresh each time that its goal goes stale."""
    while not bounds.within(gap):
        goal = Goal(bounds, gap)
        yield from search(goal)
        if not goal.is_stale:
            return
